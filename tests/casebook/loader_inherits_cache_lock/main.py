"""A DataLoader forks its worker while a thread holds a cache's lock.

Report: https://github.com/pytorch/pytorch/pull/25158
Cause: The worker inherits a threading.Lock that a thread of the parent held at the fork.
Python: torch-2.14
Run: hang
Kind: deadlock
Says: fork; lock
Core: no
Wide: yes
"""

import threading

from torch.utils.data import DataLoader

cache_guard = threading.Lock()
sweeping, swept = threading.Event(), threading.Event()


def sweep():
    with cache_guard:
        sweeping.set()
        swept.wait()


class Samples:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        with cache_guard:
            return index


sweeper = threading.Thread(target=sweep)
sweeper.start()
sweeping.wait()
batches = iter(DataLoader(Samples(), num_workers=1, multiprocessing_context="fork"))
swept.set()
sweeper.join()
print("ready", flush=True)
next(batches)
