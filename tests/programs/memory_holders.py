"""Holds memory in many ways, each with another number of megabytes."""

import collections
import ctypes
import functools
import gc
import sys
import threading
import types

from support import native, truth

MB = 1_000_000
gc.disable()


def chunks(megabytes):
    return [bytes(MB) for _ in range(megabytes)]


class Trainer:
    def __init__(self):
        self.history = {"loss": chunks(40), "accuracy": [0.5]}
        self.name = "small"


class Slotted:
    __slots__ = ("rows",)


class Registry:
    entries = chunks(11)


class Link:
    def __init__(self, following):
        self.following, self.data = following, bytes(MB // 100)


class Handler:
    def __init__(self):
        self.seen = chunks(14)

    def handle(self):
        pass


def make_closure():
    captured = chunks(12)
    return lambda: captured


def with_default(kept=chunks(13)):  # noqa: B008
    pass


@functools.lru_cache(maxsize=None)
def cached(_):
    return bytes(MB)


def produce():
    pending = chunks(17)
    yield pending is None


def fail():
    loaded = chunks(18)
    raise ValueError(len(loaded))


def make_error():
    try:
        fail()
    except ValueError as caught:
        return caught


def make_chain():
    head = None
    for _ in range(1900):
        head = Link(head)
    return head


def make_garbage():
    cycle = chunks(23)
    cycle.append(cycle)


def leak():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(chunks(22)))


def descend(depth):
    level = bytes(MB // 10)
    return descend(depth - 1) if depth > 1 else native.park(len(level))


def work():
    batch = chunks(21)
    descend(len(batch) + 49)


def evaluate():
    outputs = []
    for _ in range(25):
        output = bytes(MB)
        outputs.append(output)
    first = chunks(26)
    second = list(first)
    [*chunks(27), native.stop_here(truth()), second]


trainer = Trainer()
slotted = Slotted()
slotted.rows = chunks(10)
closure = make_closure()
callback = Handler().handle
for number in range(15):
    cached(number)
recent = collections.deque(chunks(16))
generator = produce()
next(generator)
error = make_error()
chain = make_chain()
sys.modules["library"] = types.ModuleType("library")
sys.modules["library"].CACHE = dict(enumerate(chunks(20)))
threading.Thread(target=work, name="loader", daemon=True).start()
native.wait_until_parked(1)
leak()
make_garbage()
members = {bytes(MB + n) for n in range(9)}
odd = {"\x1b[31m": chunks(8)}
evaluate()
