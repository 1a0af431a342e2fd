"""`py-tasks` beside `python -m asyncio ps`, on 10,000 tasks."""

import json
import statistics

from tests.e2e.harness.lab import script
from tests.e2e.harness.matrix import PYEXT, program

from .measure import measure
from .pause import PauseTimer

TASKS = 10_000


def run(lab, runs):
    timer = PauseTimer(lab.folder / "pause")
    with lab.running(script("3.14", "many_tasks.py", str(TASKS), timer.path)) as child:
        dump = [PYEXT, "dump", str(child.pid)]
        commands = {
            "pyext dump -x py-tasks": [*dump, "-x", "py-tasks"],
            "pyext dump": dump,
            "pyext dump --json": [*dump, "--json"],
            "python -m asyncio ps": [program("3.14"), "-m", "asyncio", "ps", str(child.pid)],
        }
        timings = measure(commands, runs)
        pause = statistics.median(timer.pause_of(dump) for _ in range(runs))
    ours, _, as_json, peer = timings.values()
    assert len(json.loads(as_json.output)["processes"][0]["suspended"]) == lab.truth()["tasks"]
    assert f"{TASKS:,} suspended tasks" in ours.output
    assert peer.output.count("fetch") == TASKS
    print(f"\n{TASKS:,} asyncio tasks")
    for name, timing in timings.items():
        print(f"  {name:<30}{timing}")
    print(f"  the pause of pyext dump       {pause:7.1f} ms")
    print(f"  ratio of py-tasks to asyncio ps: {ours.median / peer.median:.2f}")
    assert ours.median <= peer.median
