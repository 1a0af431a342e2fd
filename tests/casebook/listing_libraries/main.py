"""A Python callback of dl_iterate_phdr meets a thread that lists libraries under the GIL.

Report: https://github.com/joblib/threadpoolctl/issues/239
Cause: The callback needs the GIL while it holds the dynamic loader's lock, for which the GIL's
    holder waits.
Python: 3.13
Run: hang
Kind: deadlock
Says: GIL; lister; MainThread; loader|linker|dl_
Core: yes
"""

import ctypes
import sys
import threading

Visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
inside, resume = threading.Event(), threading.Event()


@Visitor
def visit(info, size, data):
    inside.set()
    resume.wait()
    return 0


# backtrace() calls the same function on older versions of glibc. PyDLL keeps the GIL.
list_under_the_gil = ctypes.PyDLL(None).dl_iterate_phdr
sys.setswitchinterval(1000)  # No thread loses the GIL unless it blocks.
threading.Thread(
    target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None), name="lister"
).start()
inside.wait()
print("ready", flush=True)
resume.set()
list_under_the_gil(visit, None)
