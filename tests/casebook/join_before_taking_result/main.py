"""A parent joins a process before it takes its large result.

Report: https://github.com/n8n-io/n8n/pull/19084
Cause: The child cannot exit until its queue's feeder thread has written the result, which the
    parent reads only after the join.
Python: 3.13
Run: hang
Kind: deadlock
Says: pipe|queue; process
Core: no
Across: yes
"""

import multiprocessing


def run_task(results):
    results.put(bytes(1 << 20))


context = multiprocessing.get_context("fork")
results = context.Queue()
runner = context.Process(target=run_task, args=(results,))
runner.start()
print("ready", flush=True)
runner.join()
results.get()
