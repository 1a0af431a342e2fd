"""What `import pyext_debug; pyext_debug.enable()` adds to a program, beside an interpreter's start."""

import os
import statistics
import subprocess
import time

from tests.e2e.harness.matrix import SHARE, program

ENABLE = "import pyext_debug; assert pyext_debug.enable()"
LEAST_RUNS = 51  # A run takes milliseconds.


def _seconds(python, source, env):
    """Not measure(), whose wrapper would be counted as part of the interpreter's start."""
    start = time.perf_counter()
    subprocess.run([python, "-c", source], env=env, check=True)
    return time.perf_counter() - start


def run(lab, runs):
    # pip compiles the package as it installs it. Here the first, uncounted round does that.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env.update(PYTHONPATH=str(SHARE / "python"), PYTHONPYCACHEPREFIX=str(lab.folder / "pyc"))
    print("\npyext_debug.enable(): a bare start, what it adds, and their ratio")
    ratios = []
    for name in ("3.8", "debian", "3.13", "3.15"):
        rounds = [
            [_seconds(program(name), source, env) for source in ("pass", ENABLE)]
            for _ in range(1 + max(runs, LEAST_RUNS))
        ][1:]
        bare = statistics.median(alone for alone, _ in rounds)
        added = statistics.median(watched - alone for alone, watched in rounds)
        ratios.append(added / bare)
        print(f"  {name:<10}{bare * 1000:6.1f} ms{added * 1000:6.1f} ms{ratios[-1]:6.2f}")
    assert max(ratios) <= 1, "enable() adds more than the start of an interpreter"
