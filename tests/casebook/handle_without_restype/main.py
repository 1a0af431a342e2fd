"""A function that returns a handle has no restype.

Report: https://github.com/pykler/yajl-py/pull/1
Cause: ctypes takes the result for an int, which cuts the pointer to 32 bits.
Python: 3.13
Run: crash by SIGSEGV
Kind: truncated_pointer
Says: 32; restype|ctypes|pointer
Core: yes
"""

import ctypes

library = ctypes.CDLL("libparser.so")
handle = library.parser_new()
library.parser_feed(handle, b"[1, 2]")
