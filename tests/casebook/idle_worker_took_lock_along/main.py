r"""An idle worker of a Pool is killed, and no task runs afterwards.

Report: https://github.com/python/cpython/issues/96062
Cause: The worker died while it held the task queue's lock, for which its replacement waits.
Python: 3.11
Run: hang
Kind: deadlock
Says: lock|semaphore; died|dead\b|killed|gone|ended|exited|no longer|no process|no living
Core: no
"""

import multiprocessing
import os
import signal
import time

pool = multiprocessing.get_context("fork").Pool(1)
worker = pool.apply(os.getpid)
while not pool._inqueue._rlock._semlock._is_zero():  # It takes the lock to wait for a task.
    time.sleep(0.01)
os.kill(worker, signal.SIGKILL)
while [each.pid for each in pool._pool] in ([], [worker]):
    time.sleep(0.01)
print("ready", flush=True)
pool.apply(os.getpid)
