"""A Pool's worker is killed, and its task is lost.

Report: https://github.com/uqfoundation/pathos/issues/230
Cause: The worker gets SIGKILL from outside while it runs a task. The pool replaces it and reports
    nothing.
Python: 3.12
Run: death
Kind: killed
Says: SIGKILL
Core: no
Signal: SIGKILL
Frame: transform
"""

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys


def transform(part):
    print(os.getpid(), flush=True)
    signal.pause()


with multiprocessing.get_context("fork").Pool(1) as pool:
    ended = os.dup(multiprocessing.active_children()[0].sentinel)
    result = pool.apply_async(transform, (0,))
    multiprocessing.connection.wait([ended])
    sys.exit("no result")  # The report's program waits for ever.
