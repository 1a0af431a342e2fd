r"""Every worker of an executor waits for a subtask of the same executor.

Report: https://github.com/xorq-labs/xorq/issues/2243
Cause: The subtasks are queued behind the tasks that wait for them, and the pool has no free worker.
Python: 3.12
Run: hang
Kind: deadlock
Says: \bpool|\bexecutor|ThreadPoolExecutor; client_0; client_1
Core: yes
"""

import threading
from concurrent.futures import ThreadPoolExecutor

shared = ThreadPoolExecutor(2, thread_name_prefix="client")
both_started = threading.Barrier(2)


def exchange(number):
    both_started.wait()
    writes, reads = shared.submit(str, number), shared.submit(hex, number)
    return writes.result(), reads.result()


exchanges = [shared.submit(exchange, number) for number in range(2)]
print("ready", flush=True)
for each in exchanges:
    each.result()
