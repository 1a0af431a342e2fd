"""Makes so many objects of one form, and times its own collection. Arguments: FORM COUNT."""

import gc
import random
import sys
import time

from support import native, truth


class Record:
    def __init__(self, number):
        self.name, self.tags, self.score = str(number + 1000), [], number + 0.5


class Link:
    __slots__ = ("after", "before")


def records(count):
    return [Record(number) for number in range(count // 4)]


def rows(count):
    return {str(n + 1000): {"id": n + 1000, "tags": [n + 0.5]} for n in range(count // 5)}


def lists(count):
    return [[] for _ in range(count)]


def shuffled(count):
    made = records(count)
    random.Random(0).shuffle(made)
    return made


def linked(count):
    head = last = Link()
    for _ in range(count):
        last.after = Link()
        last.after.before, last = last, last.after
    return head


def seconds_of_collection():
    start = time.process_time()
    gc.collect()
    return time.process_time() - start


gc.disable()
data = globals()[sys.argv[1]](int(sys.argv[2]))
native.stop_here(truth(seconds=sorted(seconds_of_collection() for _ in range(3))[1]))
