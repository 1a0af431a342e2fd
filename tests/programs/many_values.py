"""Holds seeded random values of every built-in kind, and writes down their reprs."""

import collections
import enum
import os
import random
import struct
import sys

from support import native, truth

chance = random.Random(int(sys.argv[1]))
Point = collections.namedtuple("Point", "x y")
ALPHABETS = [
    "ab '\"\\\n\t\0\x7f",
    "aé\xa0\xad\x85ÿ",
    "a计é\u200b\u2028\ud800\ue000",
    "a🙂计\U000e0001",
]


class Colour(enum.Enum):
    RED = 1


class Level(enum.IntEnum):
    HIGH = 9


def subclass(base):
    return type("My" + base.__name__, (base,), {})


def text():
    return "".join(chance.choices(chance.choice(ALPHABETS), k=chance.randrange(8)))


def data():
    return bytes(chance.choices(b"a'\"\\\n\0\xff ", k=chance.randrange(8)))


def integer():
    return chance.choice([1, -1]) * chance.getrandbits(chance.choice([1, 8, 30, 31, 64, 900]))


def real():
    special = [0.0, -0.0, 1e16, 1e15, 1e-4, 1e-5, 5e-324, float("inf"), float("nan"), 100.0]
    (any_bits,) = struct.unpack("d", struct.pack("Q", chance.getrandbits(64)))
    return chance.choice([chance.choice(special), any_bits, chance.random()])


HASHABLE = [
    text,
    data,
    integer,
    real,
    lambda: complex(real(), real()),
    lambda: chance.choice([None, True, False, ..., NotImplemented, Colour.RED, Level.HIGH]),
    lambda: range(integer(), integer(), chance.choice([1, -3, 2**70])),
    lambda: chance.choice([int, Point, collections.OrderedDict, os, sys, len, text, "".join]),
    lambda: chance.choice(
        [subclass(str)(text()), subclass(int)(integer()), subclass(float)(real())]
    ),
]


def hashable():
    return chance.choice(HASHABLE)()


def with_deletions(mapping):
    for key in list(mapping)[::3]:
        del mapping[key]
    return mapping


def reordered(mapping):
    if mapping:
        mapping.move_to_end(next(iter(mapping)))
    return mapping


def value(depth):
    if depth == 0 or chance.random() < 0.3:
        return hashable()
    items = [value(depth - 1) for _ in range(chance.choice([0, 1, 2, 5]))]
    pairs = [(chance.choice([text, hashable])(), item) for item in items]
    keys = [key for key, _ in pairs]
    makers = [
        lambda: chance.choice([list, tuple, subclass(list), subclass(tuple)])(items),
        lambda: chance.choice([set, frozenset, subclass(set)])(keys),
        lambda: chance.choice([dict, subclass(dict)])(pairs),
        lambda: with_deletions(dict(pairs)),
        lambda: reordered(collections.OrderedDict(pairs)),
        lambda: collections.defaultdict(chance.choice([list, None]), pairs),
        lambda: Point(value(depth - 1), text()),
        lambda: slice(integer(), None, value(depth - 1)),
        lambda: chance.choice([ValueError, KeyError, subclass(Exception)])(*items),
        lambda: bytearray(data()),
        lambda: collections.deque([*range(150), *items], chance.choice([None, 3, 70])),
    ]
    return chance.choice(makers)()


values = {f"v{index}": value(3) for index in range(300)}
values.update(ring=[1], knot={}, loop=([],), wide={index: str(index) for index in range(400)})
values["ring"].append(values["ring"])
values["knot"]["me"] = values["knot"]
values["loop"][0].append(values["loop"])
reprs = {name: repr(held) for name, held in values.items()}
scope = {"stop": native.stop_here, "facts": truth(reprs=reprs)}
exec(f"def hold({', '.join(values)}):\n    stop(facts)", scope)
scope["hold"](**values)
