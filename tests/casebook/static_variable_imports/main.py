"""The initializer of a C++ static variable runs Python code.

Report: https://github.com/pybind/pybind11/pull/4877
Cause: One thread initializes the variable and needs the GIL back, while the GIL's holder waits for
    the variable's guard.
Python: 3.11
Run: hang
Kind: deadlock
Says: GIL; static; loader; MainThread
Core: yes
"""

import sys
import threading

import arrays

started, resume = threading.Event(), threading.Event()


def look_up():
    started.set()
    resume.wait()
    return object()


sys.setswitchinterval(1000)  # No thread loses the GIL unless it blocks.
threading.Thread(target=arrays.api_table, args=(look_up,), name="loader").start()
started.wait()
print("ready", flush=True)
resume.set()
arrays.api_table(look_up)
