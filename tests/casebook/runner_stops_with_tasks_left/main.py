"""A test runner ends its workers early, and then cannot exit.

Report: https://github.com/WebKit/WebKit/pull/8564
Cause: The exit joins the task queue's feeder thread, which writes to a full pipe that no process
    reads any more.
Python: debian
Run: hang
Kind: deadlock
Says: pipe; feeder|queue; full|read
Core: no
"""

import multiprocessing
import signal


def work(tasks, results):
    name, _ = tasks.get()
    results.put((name, "failed"))
    signal.pause()  # The next test is slow.


context = multiprocessing.get_context("fork")
tasks, results = context.Queue(), context.Queue()
workers = [context.Process(target=work, args=(tasks, results)) for _ in range(2)]
for worker in workers:
    worker.start()
for number in range(500):
    tasks.put((f"test_{number}", bytes(1000)))

failures = [results.get() for _ in workers]
for worker in workers:
    worker.terminate()
    worker.join()
print("ready", flush=True)
