"""A forked child searches an index that its parent has searched.

Report: https://github.com/facebookresearch/faiss/issues/5206
Cause: The child's parallel region waits for OpenMP threads that only the parent has.
Python: 3.12
Run: hang
Kind: deadlock
Says: fork; OpenMP|libgomp
Core: yes
"""

import ctypes
import multiprocessing

index = ctypes.CDLL("libindex.so")
index.search(1000)
child = multiprocessing.get_context("fork").Process(target=index.search, args=(1000,))
child.start()
print("ready", flush=True)
child.join()
