"""`pyext dump` and `pyext core` beside py-spy and pystack, on one torch process."""

import json
import statistics
import subprocess

from tests.e2e.harness.lab import pyext, script
from tests.e2e.harness.matrix import PYEXT
from tests.e2e.harness.reports import assert_matches_truth, assert_whole
from tools.dev.environments import PEERS

from .measure import measure
from .pause import PauseTimer

PY_SPY = str(PEERS.prefix / "bin/py-spy")
PYSTACK = str(PEERS.prefix / "bin/pystack")


def dumpers(pid):
    return {
        "pyext dump": [PYEXT, "dump", str(pid)],
        "py-spy dump --native": [PY_SPY, "dump", "--native", "--pid", str(pid)],
        "pystack remote --native-all": [PYSTACK, "remote", "--native-all", str(pid)],
    }


def check(lab, *arguments):
    report = json.loads(pyext(*arguments, "--json").stdout)["processes"][0]
    assert_whole(report)
    assert_matches_truth(report, lab.truth())


def show(title, timings):
    print(f"\n{title}")
    peers = [timing for name, timing in timings.items() if not name.startswith("pyext")]
    for name, timing in timings.items():
        assert "descend" in timing.output, f"{name} printed no stack:\n{timing.output}"
        speed = timing.median / min(each.median for each in peers)
        memory = timing.megabytes / min(each.megabytes for each in peers)
        ratios = f"; to the best peer: time {speed:.3f}, memory {memory:.2f}"
        print(f"  {name:<30}{timing}{ratios if name.startswith('pyext') else ''}")


def run(lab, runs):
    freeze = subprocess.check_output([PEERS.path, "-m", "pip", "freeze"], text=True).split()
    print("Peers:", *(line for line in freeze if line.startswith(("py-spy=", "pystack="))))
    for threads in (16, 160, 1600):
        with lab.running(script("torch-2.14", "busy_training.py", str(threads))) as child:
            check(lab, "dump", child.pid)
            commands = {
                **{
                    f"pyext dump {option}": [PYEXT, "dump", str(child.pid), option]
                    for option in ("--json", "--full")
                },
                **dumpers(child.pid),
            }
            timings = measure(commands, runs if threads < 1000 else 1)
        show(f"torch in backward, and {threads} more threads", timings)


def pauses(lab, runs):
    timer = PauseTimer(lab.folder / "pause")
    for threads in (16, 160):
        with lab.running(
            script("torch-2.14", "busy_training.py", str(threads), timer.path)
        ) as child:
            for options in ([], ["--locals"]):
                commands = {
                    " ".join([name, *options]): [*words, *options]
                    for name, words in dumpers(child.pid).items()
                }
                if not options:
                    commands["pyext dump --no-pause"] = [*commands["pyext dump"], "--no-pause"]
                    commands["nothing"] = ["true"]
                rounds = [[timer.pause_of(each) for each in commands.values()] for _ in range(runs)]
                ours, spy, stack, *_ = medians = [statistics.median(each) for each in zip(*rounds)]
                print(f"\nthe longest pause that the target sees, with {threads} more threads")
                for name, median in zip(commands, medians):
                    print(f"  {name:<40}{median:7.1f} ms")
                print(f"  ratio to the shorter: {ours / min(spy, stack):.4f}")


def cores(lab, runs):
    for gigabytes in (0, 2):
        lab.env["PYEXT_BALLAST"] = str(gigabytes << 30)
        core = lab.kernel_core(script("torch-2.14", "busy_training.py", "16"))
        check(lab, "core", core)
        commands = {
            "pyext core": [PYEXT, "core", core],
            "pystack core --native-all": [PYSTACK, "core", "--native-all", core],
        }
        show(f"a core of {core.stat().st_size >> 20:,} MB", measure(commands, runs))
        core.unlink()
    del lab.env["PYEXT_BALLAST"]
