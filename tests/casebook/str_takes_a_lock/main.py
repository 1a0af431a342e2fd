"""An object's __str__ takes a lock while a log handler formats it.

Report: https://github.com/rhinstaller/anaconda/pull/599
Cause: One thread holds the handler's lock and wants the storage lock. The other holds the storage
    lock and logs.
Python: 3.8
Run: hang
Kind: deadlock
Says: scanner; MainThread; lock
Core: yes
"""

import logging
import threading

storage = threading.Lock()
formatting = threading.Event()


class Disk:
    def __str__(self):
        formatting.set()
        with storage:
            return "sda"


logging.basicConfig(level=logging.INFO)
with storage:
    threading.Thread(target=logging.info, args=("found %s", Disk()), name="scanner").start()
    formatting.wait()
    print("ready", flush=True)
    logging.info("partitioning")
