"""One thread keeps two counters within 1 of each other. Parked threads hold one counter each."""

import itertools
import sys
import threading

from support import native, truth

first, second = [0], [0]
kept = []


def hold(counter):
    assert counter
    native.park()


def count(grows):
    for number in itertools.count(1000):
        first[0] = number
        second[0] = number + 0
        if grows:  # Each number then lies in memory that held none a moment ago.
            kept.append(number)
            if len(kept) > 2_000_000:
                kept.clear()


threads = int(sys.argv[1])
for position in range(threads):
    name, counter = ("second", second) if position % 2 else ("first", first)
    threading.Thread(target=hold, args=[counter], name=f"{name} {position}", daemon=True).start()
native.wait_until_parked(threads)
threading.Thread(target=count, args=["grows" in sys.argv], name="counter", daemon=True).start()
while not second[0]:
    pass
native.stop_here(truth())
