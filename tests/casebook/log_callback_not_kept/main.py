"""A library keeps a ctypes callback that Python does not keep.

Report: https://github.com/tdlib/td/pull/3652
Cause: The CFUNCTYPE object is freed after it is registered, and the library calls it later.
Python: 3.12
Run: crash by SIGSEGV
Kind: freed_callback
Says: callback; freed|collected
Core: yes
"""

import ctypes
import gc

client = ctypes.CDLL("libclient.so")
Logger = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p)


def set_up_logging():
    @Logger
    def on_message(level, text):
        print(level, text)

    client.set_logger(on_message)


set_up_logging()
gc.collect()
client.log_in()
