"""A signal handler sets an Event that the main thread is clearing.

Report: https://github.com/vm0-ai/vm0/issues/22417
Cause: The handler runs on the main thread while that holds the Event's lock, and waits for the same
    lock.
Python: 3.14
Run: hang
Kind: deadlock
Says: MainThread; lock|condition; itself|own|already|it holds|same thread|MainThread.*MainThread
Core: yes
"""

import signal
import threading


class Request(threading.Event):
    def clear(self):
        with self._cond:
            signal.raise_signal(signal.SIGUSR1)  # It happens to arrive here.
            self._flag = False


def on_flush_signal(number, frame):
    flush.set()


flush = Request()
signal.signal(signal.SIGUSR1, on_flush_signal)
print("ready", flush=True)
flush.clear()
