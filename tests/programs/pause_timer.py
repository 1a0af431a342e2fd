"""Lets a benchmark's target measure how long it is paused."""

import mmap
import threading
import time


def _time_pauses(path):
    with open(path, "r+b") as file:
        longest = memoryview(mmap.mmap(file.fileno(), 8)).cast("d")
    last = time.perf_counter()
    while True:
        time.sleep(0.0002)
        before, last = last, time.perf_counter()
        longest[0] = max(longest[0], last - before)


def time_pauses(path):
    """Keeps the longest time between two wakings of a thread in a file, as a number of seconds."""
    threading.Thread(target=_time_pauses, args=[path], daemon=True).start()
