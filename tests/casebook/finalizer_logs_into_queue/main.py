"""A finalizer logs while the log's queue is locked.

Report: https://github.com/getsentry/sentry-python/issues/803
Cause: The collector runs a __del__ inside Queue.get, and its log record needs the mutex that get
    holds.
Python: 3.10
Run: hang
Kind: deadlock
Says: garbage|collector|finalizer|__del__; sender; lock|mutex|queue
Core: yes
"""

import logging
import logging.handlers
import queue
import threading


class Outbox(queue.Queue):
    def _get(self):
        # Any allocation can start the collector. These make sure of it.
        self.spans = [[] for _ in range(5000)]
        return super()._get()


class Request:
    def __del__(self):
        logging.error("a request was never answered")


def send():
    request = Request()
    request.retry = request
    del request
    outbox.get()


outbox = Outbox()
logging.root.addHandler(logging.handlers.QueueHandler(outbox))
logging.error("started")
print("ready", flush=True)
sender = threading.Thread(target=send, name="sender")
sender.start()
sender.join()
