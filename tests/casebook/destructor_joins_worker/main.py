"""A destructor joins a thread that calls Python.

Report: https://github.com/pybind/pybind11/issues/1446
Cause: The destructor holds the GIL while it joins a worker that needs the GIL.
Python: 3.13
Run: hang
Kind: deadlock
Says: GIL; MainThread; join|to end|to exit|to finish
Core: yes
"""

import service

workers = {"status": service.start(lambda: None)}
print("ready", flush=True)
workers.clear()
