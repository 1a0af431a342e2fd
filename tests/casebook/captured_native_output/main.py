"""C code prints a lot while a Python thread captures its output.

Report: https://github.com/minrk/wurlitzer/issues/20
Cause: The writer holds the GIL and has filled the pipe, whose reader needs the GIL.
Python: debian
Run: hang
Kind: deadlock
Says: GIL; pipe|write; MainThread
Core: no
"""

import ctypes
import os
import threading


def forward():
    while os.read(captured, 1024):
        pass


print("ready", flush=True)
captured, stream = os.pipe()
os.dup2(stream, 1)
threading.Thread(target=forward, name="forwarder").start()
ctypes.PyDLL(None).puts(b"loss 0.25 " * 100_000)
