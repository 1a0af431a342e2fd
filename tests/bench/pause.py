"""The pause that a target sees, and how that of `--locals` grows with the size of its values."""

import mmap
import statistics
import subprocess
import time

from tests.e2e.harness.lab import pyext, script
from tests.e2e.harness.matrix import PYEXT

SIZES = (100_000, 1_000_000)
MOST_GROWTH = 1.5


class PauseTimer:
    """The file in which a target keeps its longest pause; see programs/pause_timer.py."""

    def __init__(self, path):
        self.path = path
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self._longest = memoryview(mmap.mmap(file.fileno(), 8)).cast("d")

    def pause_of(self, command):
        """In milliseconds."""
        self._longest[0] = 0
        subprocess.run(command, check=True, capture_output=True)
        time.sleep(0.02)
        return self._longest[0] * 1000


def locals_growth(lab, runs):
    timers = [PauseTimer(lab.folder / f"pause-{size}") for size in SIZES]
    small, large = (
        script("3.13", "large_values.py", str(size), timer.path)
        for size, timer in zip(SIZES, timers)
    )
    with lab.running(small) as first, lab.running(large) as second:
        shown = pyext("dump", second.pid, "--locals").stdout
        for name, text in lab.truth()["reprs"].items():
            assert f"{name} = {text[:170]}" in shown, name  # A number is not cut.
        rounds = [
            [
                timer.pause_of([PYEXT, "dump", str(child.pid), *options])
                for options in ([], ["--locals"])
                for timer, child in zip(timers, (first, second))
            ]
            for _ in range(runs + 1)
        ]
    medians = [statistics.median(each) for each in zip(*rounds[1:])]
    print(f"\n{'the pause, with values of':<32}{SIZES[0]:>10,}{SIZES[1]:>12,} items")
    for name, (short, long) in {"pyext dump": medians[:2], "with --locals": medians[2:]}.items():
        print(f"  {name:<30}{short:7.1f} ms{long:9.1f} ms, ratio {long / short:.2f}")
    assert medians[3] <= MOST_GROWTH * medians[2], f"it grew more than {MOST_GROWTH} times"
