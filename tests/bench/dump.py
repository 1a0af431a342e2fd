"""`pyext dump` beside py-spy and pystack, on one torch process."""

import json
import subprocess

from tests.e2e.harness.lab import pyext, script
from tests.e2e.harness.matrix import PYEXT
from tests.e2e.harness.reports import assert_matches_truth, assert_whole
from tools.dev.environments import PEERS

from .measure import measure

PY_SPY = str(PEERS.prefix / "bin/py-spy")
PYSTACK = str(PEERS.prefix / "bin/pystack")


def compare(lab, threads, runs):
    with lab.running(script("torch-2.14", "busy_training.py", str(threads))) as child:
        pid = str(child.pid)
        report = json.loads(pyext("dump", pid, "--json").stdout)["processes"][0]
        assert_whole(report)
        assert_matches_truth(report, lab.truth())
        commands = {
            "pyext dump": [PYEXT, "dump", pid],
            "py-spy dump --native": [PY_SPY, "dump", "--native", "--pid", pid],
            "pystack remote --native-all": [PYSTACK, "remote", "--native-all", pid],
        }
        timings = measure(commands, runs)
    print(f"\ntorch in backward, and {threads} more threads")
    for name, timing in timings.items():
        assert "descend" in timing.output, f"{name} printed no stack:\n{timing.output}"
        print(f"  {name:<30}{timing}")
    ours = timings.pop("pyext dump")
    print(
        f"  ratio to the faster peer: {ours.median / min(t.median for t in timings.values()):.3f}"
    )


def run(lab, runs):
    freeze = subprocess.check_output([PEERS.path, "-m", "pip", "freeze"], text=True).split()
    print("Peers:", *(line for line in freeze if line.startswith(("py-spy=", "pystack="))))
    for threads in (16, 160):
        compare(lab, threads, runs)
