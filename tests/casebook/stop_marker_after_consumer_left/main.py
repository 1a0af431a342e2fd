"""A teardown sends a stop marker to a thread that has already ended.

Report: https://github.com/scylladb/scylla-cluster-tests/pull/1695
Cause: Queue.join waits for task_done on an item that no thread is left to take.
Python: 3.10
Run: hang
Kind: deadlock
Says: queue; task_done|unfinished|no (other )?thread|only thread|nobody|no one|ended|exited
Core: yes
"""

import queue
import threading


class Decoder:
    def __init__(self):
        self.backlog = queue.Queue()
        self.terminating = threading.Event()
        self.thread = threading.Thread(target=self.decode, daemon=True)
        self.thread.start()

    def decode(self):
        while not self.terminating.is_set():
            try:
                self.backlog.get(timeout=0.05)
            except queue.Empty:
                continue
            self.backlog.task_done()

    def stop(self):
        self.terminating.set()
        self.thread.join()
        self.backlog.put(None)
        print("ready", flush=True)
        self.backlog.join()


decoder = Decoder()
decoder.backlog.put("0x4011f6")
decoder.stop()
