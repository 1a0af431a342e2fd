"""A Rust library panics in a function that Python calls.

Report: https://github.com/bet4it/udbserver/issues/27
Cause: The panic cannot unwind out of an extern "C" function, so Rust aborts.
Python: 3.13
Run: crash by SIGABRT
Kind: rust_panic
Says: no register number 99
Core: yes
"""

import ctypes

ctypes.CDLL("libstub.so").read_register(99)
