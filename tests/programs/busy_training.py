"""The benchmark's target: parked inside backward, beside threads that are ten C calls deep."""

import os
import sys
import threading

import torch

from pause_timer import time_pauses
from support import Callback, native, truth


def descend(depth):
    if depth:
        native.call_back(Callback(lambda: descend(depth - 1)))
    else:
        native.park()


class Parked(torch.autograd.Function):
    @staticmethod
    def forward(_context, tensor):
        return tensor * 2

    @staticmethod
    def backward(_context, gradient):
        native.stop_here(truth())
        return gradient


if sys.argv[2:]:
    time_pauses(sys.argv[2])
ballast = b"x" * int(os.environ.get("PYEXT_BALLAST", "0"))
count = int(sys.argv[1])
for _ in range(count):
    threading.Thread(target=descend, args=(10,), daemon=True).start()
native.wait_until_parked(count)
Parked.apply(torch.ones(8, requires_grad=True)).sum().backward()
