"""`pyext dump --save` beside `pyext dump --locals`, on torch parked in backward."""

import statistics

from tests.e2e.harness.lab import script
from tests.e2e.harness.matrix import PYEXT

from .dump import check
from .measure import measure
from .pause import PauseTimer


def run(lab, runs):
    path = lab.folder / "saved.pyext"
    timer = PauseTimer(lab.folder / "pause")
    for gigabytes in (0, 10):
        lab.env["PYEXT_BALLAST"] = str(gigabytes << 30)
        with lab.running(script("torch-2.14", "busy_training.py", "16", timer.path)) as child:
            commands = {
                "pyext dump --save": [PYEXT, "dump", str(child.pid), "--save", path],
                "pyext dump --locals": [PYEXT, "dump", str(child.pid), "--locals"],
            }
            timings = measure(commands, runs)
            pauses = [[timer.pause_of(each) for each in commands.values()] for _ in range(runs)]
        check(lab, "core", path, "--locals")
        print(f"\nwith {gigabytes} GB more, the snapshot has {path.stat().st_size / 1e6:.2f} MB")
        for (name, timing), pause in zip(timings.items(), zip(*pauses)):
            print(f"  {name:<22}{timing}, a pause of {statistics.median(pause):.1f} ms")
        saving, looking = timings.values()
        print(f"  ratio: {saving.median / looking.median:.2f}")
    del lab.env["PYEXT_BALLAST"]
