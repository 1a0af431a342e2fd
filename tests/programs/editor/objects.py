"""Python values for an editor to open. The truth is Python's own repr of some expressions."""

import collections
import ctypes
import dataclasses
import enum
import json
import os
import sys

Pair = collections.namedtuple("Pair", "left right")
LIMIT = 7
shadowed = "global"
calls = []


class Colour(enum.Enum):
    RED = 1


class Slotted:
    __slots__ = ("set", "unset")


@dataclasses.dataclass
class Point:
    x: int
    y: list


class Lazy:
    @property
    def size(self):
        calls.append("size")
        return 42


class Doubling(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)


class Noisy:
    def __init__(self):
        self.items = [1, 2]

    def __del__(self):
        calls.append("freed")


def make_counter(count):
    def counter():
        return count

    return counter


def chained():
    try:
        raise KeyError("inner")
    except KeyError as cause:
        error = ValueError("outer", 2)
        error.__cause__ = cause
        return error


def look(size):
    numbers = list(range(size))
    table = {f"key {i}": i for i in range(size)}
    holes = dict(table)
    for i in range(0, size, 3):
        del holes[f"key {i}"]
    ordered = collections.OrderedDict(table)
    ordered.move_to_end("key 0")
    queue = collections.deque(range(size))
    queue.rotate(5)
    members = set(table)
    odd_keys = {Colour.RED: [1], (1, "a"): 2, "it's\n\x1b[31m": 3, 1.5: 4, "x" * 300: 5}
    pair, point, slotted = Pair(1, [2]), Point(3, [4, 5]), Slotted()
    slotted.set = "yes"
    counter, error, lazy, doubling = make_counter(9), chained(), Lazy(), Doubling(a=1)
    grid = memoryview(bytearray(range(24))).cast("B", (2, 3, 4))
    shadowed = "local"
    damaged = [1, Point(0, []), 3]
    ctypes.c_void_p.from_address(id(damaged[1]) + object.__basicsize__ - 8).value = 16
    write_truth(locals())
    if "crash" in sys.argv:
        ctypes.string_at(0)
    sys.stdout.flush()  # the stop
    print(size, numbers[:2], table["key 1"], odd_keys[Colour.RED], point, slotted.set, flush=True)
    print(counter(), grid[1, 2, 3], shadowed, globals()["shadowed"], LIMIT, calls, flush=True)
    os._exit(0)


def write_truth(names):
    truth = {}
    for name in ("numbers", "table", "holes", "ordered", "queue", "members"):
        whole = names[name]
        is_mapping = isinstance(whole, dict)
        rows = list(whole.items() if is_mapping else enumerate(whole))
        starts = (0, 60, len(rows) // 3, 2 * len(rows) // 3, len(rows) - 4)
        pages = {s: [[f"[{k!r}]", repr(v)] for k, v in rows[s : s + 10]] for s in starts}
        truth[name] = {"size": len(rows), "pages": pages}
    with open(os.environ["PYEXT_TRUTH"], "w") as file:
        json.dump(truth, file)


__import__("gc").disable()  # It would trip over the damaged object.
look(int(sys.argv[1]))
