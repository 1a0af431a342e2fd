"""A forked child frees a handle of a Rust library.

Report: https://github.com/contentauth/c2pa-python/pull/285
Cause: A thread of the parent held the mutex of the library's table of handles at the fork, so the
    child waits for an owner that it does not have.
Python: 3.12
Run: hang
Kind: deadlock
Says: fork; lock|mutex; libmanifest|manifest_close
Core: yes
"""

import ctypes
import os
import threading
import warnings

warnings.simplefilter("ignore", DeprecationWarning)
library = ctypes.CDLL("libmanifest.so")


class Reader:
    def __init__(self):
        self.handle = library.manifest_open()

    def __del__(self):
        library.manifest_close(self.handle)


visiting, resume = threading.Event(), threading.Event()


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def visit(handle):
    visiting.set()
    resume.wait()


reader = Reader()
auditor = threading.Thread(target=library.manifest_each, args=(visit,))
auditor.start()
visiting.wait()
pid = os.fork()
if pid == 0:
    del reader
    os._exit(0)
resume.set()
auditor.join()
print("ready", flush=True)
os.waitpid(pid, 0)
