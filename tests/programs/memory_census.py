"""Objects of many types, with the interpreter's own count and size of each."""

import array
import asyncio
import collections
import gc
import sys

from support import json, native


class Plain:
    def __init__(self):
        self.first, self.second = [], None


class Slotted:
    __slots__ = ("value",)


class Looped:
    pass


def numbers(count):
    yield from range(count)


def of_size(count):
    """Values that have nothing in them but None and small numbers, which all share."""
    grown = []
    for _ in range(count):
        grown.append(None)
    return [
        "a" * count,
        "é" * count,
        "€" * count,
        "😀" * count,
        b"b" * count,
        bytearray(count),
        7 ** (count + 9),
        -(7 ** (count + 9)),
        count + 0.5,
        complex(count, 1),
        grown,
        (None,) * count,
        set(range(count % 250)),
        frozenset(range(count % 250)),
        dict.fromkeys(range(count % 250)),
        collections.OrderedDict.fromkeys(range(count % 250)),
        collections.defaultdict(None, dict.fromkeys(range(count % 250))),
        collections.deque([None] * count),
        array.array("d", range(count)),
        array.array("h", range(count)),
        Slotted(),
    ]


def make_garbage():
    for _ in range(3000):
        looped = Looped()
        looped.itself = looped


def census():
    counts, sizes = collections.Counter(), collections.Counter()
    for each in gc.get_objects():
        kind = type(each)
        counts[kind] += 1
        sizes[kind] += sys.getsizeof(each)
    named = {}
    for kind, count in counts.items():
        name = repr(kind) if type(kind) is type else type.__repr__(kind)
        before = named.get(name[8:-2], (0, 0))
        named[name[8:-2]] = (before[0] + count, before[1] + sizes[kind])
    facts = {
        "types": named,
        "samples": [(type(each).__name__, sys.getsizeof(each)) for each in samples],
        "frozen": gc.get_freeze_count(),
    }
    return json.dumps(facts).encode()


gc.collect()
gc.disable()
samples = of_size(1200)
plain = [Plain() for _ in range(5000)]
for each in plain[:100]:
    vars(each)
generators = [numbers(n) for n in range(50)]
loop = asyncio.new_event_loop()
make_garbage()
census()  # which leaves objects of its own behind the first time
stop = native.stop_here
stop(census())
