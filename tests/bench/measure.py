"""Times whole commands, in turns, so that noise falls on all of them alike."""

import resource
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field


@dataclass
class Timing:
    seconds: list = field(default_factory=list)
    cpu_seconds: list = field(default_factory=list)
    megabytes: float = 0
    output: str = ""

    @property
    def median(self):
        return statistics.median(self.seconds)

    @property
    def cpu_median(self):
        return statistics.median(self.cpu_seconds)

    def __str__(self):
        spread = f"{min(self.seconds) * 1000:.0f} to {max(self.seconds) * 1000:.0f}"
        return f"{self.median * 1000:7.1f} ms ({spread}), {self.megabytes:.0f} MB"


def _cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run_once(command, timing):
    # A child's peak memory starts at its parent's, so a small program has to be the parent.
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as peak:
        wrapped = ["time", "--format=%M", f"--output={peak.name}", *command]
        start, cpu_start = time.perf_counter(), _cpu_seconds_of_children()
        status = subprocess.call(wrapped, stdout=output, stderr=subprocess.STDOUT)
        timing.seconds.append(time.perf_counter() - start)
        timing.cpu_seconds.append(_cpu_seconds_of_children() - cpu_start)
        output.seek(0)
        timing.output = output.read()
        assert status == 0, f"{command} failed:\n{timing.output}"
        timing.megabytes = max(timing.megabytes, int(peak.read()) / 1024)


def measure(commands, runs):
    """A Timing for each named command. An uncounted first round fills the page cache."""
    for command in commands.values():
        _run_once(command, Timing())
    timings = {name: Timing() for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            _run_once(command, timings[name])
    return timings
