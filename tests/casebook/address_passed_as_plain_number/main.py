"""A result's address goes back to the library as a plain number.

Report: https://github.com/openalpr/openalpr/pull/134
Cause: plates_dispose has no argtypes, so ctypes passes the address as a C int, and free gets a
    pointer that is cut to 32 bits.
Python: 3.12
Run: crash by SIGSEGV
Kind: truncated_pointer
Says: 32.bit; argtypes|argument|plates_dispose
Core: yes
"""

import ctypes
import json
from concurrent.futures import ThreadPoolExecutor

library = ctypes.CDLL("libplates.so")
library.plates_recognize.restype = ctypes.c_void_p


def recognize(path):
    address = library.plates_recognize(path)
    text = ctypes.string_at(address)
    library.plates_dispose(address)
    return json.loads(text)


# A thread's heap lies above 4 GiB in every build of Python.
with ThreadPoolExecutor(1) as pool:
    pool.submit(recognize, b"car.jpg").result()
