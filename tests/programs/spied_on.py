"""Stops with the kinds of threads, frames and values that py-spy tells apart."""

import _thread
import collections
import enum
import json
import threading
import time

from support import Callback, native


class Level(enum.IntEnum):
    HIGH = 3


def values(first, captured, *rest, keyword=1, **more):
    numbers = [0, -1, 2**30, -(2**59), 2**60, True, False, None, Level.HIGH]
    reals = (1.0, -0.0, 0.1, 1e15, 1e16, 1.2345678901234568e16, 1e23, -1.5e-7)
    limits = [float("nan"), float("inf"), -float("inf"), 5e-324]
    texts = ["", 'it\'s "so"\n\tnow', "caf\xe9", "\u4e16\u754c", "\U0001f40d"]
    edges = ("x" * 122, "x" * 123)
    fits, too_long, lines = "y" * 123, "\xe9" * 124, "\n" * 200
    long_list, long_dict = list(range(1000)), {str(i): [i] for i in range(1000)}
    nested = {"a": {"b": [(1,), (), [], {}]}, (1, 2): "z" * 300}
    others = [b"bytes", {1}, len]
    derived = (collections.OrderedDict(a=1), collections.namedtuple("Pair", "x y")(1, 2))
    itself = [1]
    itself.append(itself)
    deleted = 1
    del deleted
    in_cell = 5

    def inner():
        native.stop_here(b"{}")
        return captured, in_cell

    Callback(lambda: [inner() and 0 for _ in "a"] and None)()
    return locals()


def steps():
    yield values(1, 2, 3, keyword=4, other=5)


async def task():
    for _ in steps():
        pass


class Layer:
    def __init__(self, is_last):
        if is_last:
            json.JSONDecoder(object_hook=lambda _: next(task().__await__(), None)).decode("{}")


def build():
    # From 3.13 the later calls have a frame of the interpreter's own below __init__.
    for i in range(100):
        Layer(i == 99)


threading.Thread(target=threading.Event().wait, name="waiter", daemon=True).start()
_thread.start_new_thread(time.sleep, (1000,))
while _thread._count() < 2:
    time.sleep(0.001)
build()
