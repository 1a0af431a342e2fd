r"""One thread locks the same file through two descriptors.

Report: https://github.com/tox-dev/filelock/issues/315
Cause: flock treats the two descriptors as rivals, so the process waits for a file lock that it
    holds itself.
Python: 3.15
Run: hang
Kind: deadlock
Says: cache\.lock
Core: no
"""

import contextlib
import fcntl


# filelock has since learnt to raise an exception here.
@contextlib.contextmanager
def exclusive(path):
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def download():
    with exclusive("cache.lock"):
        pass


with exclusive("cache.lock"):
    print("ready", flush=True)
    download()
