"""The cost of `pyext run`, and how `pyext merge` grows."""

import json
import statistics

from tests.e2e.harness.lab import pyext
from tests.e2e.harness.matrix import PYEXT, program

from .measure import measure

TRAINING = """
import torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
optimiser = torch.optim.SGD(model.parameters(), 0.001)
samples = torch.ones(1, 256).expand(100_000, 256)
for batch in torch.utils.data.DataLoader(samples, 64, num_workers=1):
    optimiser.zero_grad()
    model(batch).square().mean().backward()
    optimiser.step()
"""


def supervised(lab, runs):
    argv = [program("torch-2.14"), "-c", TRAINING]
    plain, watched = measure(
        {"plain": argv, "pyext run": [PYEXT, "run", "--", *argv]}, runs
    ).values()
    ratios = sorted(b / a for a, b in zip(plain.seconds, watched.seconds))
    print(f"\ntraining with a DataLoader\n  {'alone':<30}{plain}\n  {'pyext run':<30}{watched}")
    print(f"  ratio: {statistics.median(ratios):.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f})")


CRASHES = """
import ctypes, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        ctypes.string_at(8)
    os.wait()
"""


def crashing(lab, runs):
    argv = [PYEXT, "run", "--report", str(lab.folder / "r.json"), "--", program("3.13"), "-c"]
    timings = measure({count: [*argv, CRASHES, str(count)] for count in (100, 1000)}, runs)
    print("\npyext run --report")
    for count, timing in timings.items():
        print(f"  {f'{count:,} crashes':<30}{timing}")
    print(f"  ratio: {timings[1000].median / timings[100].median:.1f}")


def merging(lab, runs):
    with lab.running(lab.write("3.13", "native.stop_here(b'')")) as child:
        (process,) = json.loads(pyext("dump", child.pid, "--json").stdout)["processes"]
    commands = {}
    for count in (1000, 10_000):
        path = lab.folder / f"{count}.json"
        with path.open("w") as file:
            for rank in range(count):
                waits = {"name": "all_reduce", "sequence": 4 + (rank == 2)}
                each = {**process, "rank": rank, "host": f"node{rank}", "collective": waits}
                print(json.dumps({"format": 1, "processes": [each]}), file=file)
        commands[count] = [PYEXT, "merge", str(path)]
    timings = measure(commands, runs)
    print("\npyext merge")
    for count, timing in timings.items():
        assert f"ranks 0-1,3-{count - 1} in all_reduce #4" in timing.output
        print(f"  {f'{count:,} ranks':<30}{timing}")
    print(f"  ratio: {timings[10_000].median / timings[1000].median:.1f}")


def run(lab, runs):
    supervised(lab, runs)
    crashing(lab, runs)
    merging(lab, runs)
