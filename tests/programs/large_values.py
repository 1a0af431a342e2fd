"""Holds values of every kind that can be large, each in 21 frames, and writes down how they start.

The first argument is the number of items in each. With a second one, the program times its pauses
in that file.
"""

import collections
import enum
import itertools
import sys
import types

from pause_timer import time_pauses
from support import native, truth

SIZE = int(sys.argv[1])
SHOWN = 200  # characters


class Record:
    pass


class Colour(enum.Enum):
    RED = 1


class OwnHash:
    def __hash__(self):
        return 42


def without(container, keys):
    remove = container.remove if isinstance(container, set) else container.pop
    for key in keys:
        remove(key)
    return container


def start_of(value):
    """A value of the same type with only the first items, whose repr starts the same."""
    if isinstance(value, collections.defaultdict):
        return collections.defaultdict(list, itertools.islice(value.items(), SHOWN))
    if isinstance(value, dict):
        kind = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
        return kind(itertools.islice(value.items(), SHOWN))
    return value


def make_values():
    numbers = list(range(SIZE))
    names = [f"name{number}" for number in numbers]
    ordered = collections.OrderedDict.fromkeys(numbers)
    ordered.move_to_end(SIZE - 1, last=False)
    plain = dict(zip(names, numbers))
    record = Record()
    vars(record).update(plain)
    module = types.ModuleType("large")
    vars(module).update(plain)
    popped = set(names)
    for _ in range(SIZE - 2):
        popped.pop()
    keyed = dict.fromkeys(numbers)
    keyed.update((key, index) for index, key in enumerate(KEYS.values()))
    keyed.update((key, name) for name, key in OBJECT_KEYS.items())
    return {
        "plain": plain,
        "keyed": keyed,
        "ordered": ordered,
        "default": collections.defaultdict(list, plain),
        "counter": collections.Counter(plain),
        "queue": collections.deque(numbers),
        "sequence": numbers,
        "members": set(numbers),
        "text": "é" * (SIZE * 10),
        "data": b"x" * (SIZE * 10),
        "buffer": bytearray(SIZE * 10),
        "integer": (1 << SIZE) // 7,
        "record": record,
        "module": module,
        "emptied_dict": without(dict(plain), names),
        "emptied_set": without(set(numbers), numbers),
        "first_of_dict": without(dict(plain), names[2:]),
        "last_of_dict": without(dict(plain), names[:-2]),
        "last_of_set": without(set(numbers), numbers[:-2]),
        "popped_set": popped,
    }


KEYS = {
    source: eval(source)
    for source in [
        *("-1", "-2", "2**70", "-(2**61 - 1)", "0.1", "-1e300", "None", "()", "(-5,)"),
        *("'key'", "''", "'café'", "'计算'", "'🙂'", r"'a\n'", "'12345678'", r"b'\x00key'"),
        "('a b', (1, None), 2.5, True)",
    ]
}
OBJECT_KEYS = {"instance": Record(), "colour": Colour.RED, "long": "long " * 50, "kind": Record}
OBJECT_KEYS.update(pair=(Colour.RED, Record()), own_hash=OwnHash())

if hasattr(sys, "set_int_max_str_digits"):
    sys.set_int_max_str_digits(0)
values = make_values()
reprs = {name: repr(start_of(value))[: SHOWN + 1] for name, value in values.items()}
reprs["record"] = "Record(" + ", ".join(f"name{number}={number}" for number in range(SHOWN))
facts = truth(reprs=reprs, keys=[repr(key) for key in KEYS.values()])

# The globals of these frames are large too.
scope = {**values["plain"], **OBJECT_KEYS, "stop": native.stop_here, "facts": facts}
arguments = ", ".join(values)
exec(
    f"def hold(depth, {arguments}):\n"
    f"    return hold(depth - 1, {arguments}) if depth else stop(facts)",
    scope,
)
if sys.argv[2:]:
    time_pauses(sys.argv[2])
hold, held = scope["hold"], iter(list(values.values()))
del values, scope, reprs  # or they would be listed as this module's variables
hold(20, *held)
