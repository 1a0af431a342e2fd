"""A daemon thread computes with tensors while the program exits.

Report: https://github.com/pytorch/pytorch/issues/38228
Cause: The thread asks for the GIL during shutdown, and Python's pthread_exit unwinds into a C++
    destructor.
Python: torch-2.5
Run: crash by SIGABRT
Kind: daemon_thread
Says: daemon; shut|finaliz|exit
Core: yes
Wide: yes
"""

import itertools
import sys
import threading
import time

import torch

started = threading.Event()


class SlowCleanup:
    """Keeps the shutdown going until the thread has asked for the GIL."""

    def __del__(self, sleep=time.sleep):
        sleep(600)


def monitor():
    started.set()
    # The loop is in C, so that the thread gives up the GIL nowhere but in torch.
    any(map(torch.is_complex, map(torch.neg, itertools.repeat(weights))))


weights = torch.ones(100)
sys.setswitchinterval(1000)
sys.modules["cleanup"] = SlowCleanup()
threading.Thread(target=monitor, daemon=True).start()
started.wait()
