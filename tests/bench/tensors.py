"""`print-tensor --stats` beside only reading the bytes, and summaries of 1 KB and of 1 GB."""

import math
import re

from tests.e2e.harness.compile import compile_program
from tests.e2e.harness.matrix import PYEXT

from .measure import measure

TARGET = """
import torch
small, large = torch.randn(256), torch.randn(1 << 28)
figures = {"mean": large.double().mean().item(), "std": large.double().std().item()}
native.stop_here(truth(address=large.data_ptr(), size=large.nbytes, **figures))
"""


def run(lab, runs):
    reader = compile_program("read_bytes.cpp", lab.folder / "read_bytes")
    with lab.running(lab.write("torch-2.14", TARGET)) as child:
        truth, pid = lab.truth(), str(child.pid)
        commands = {"only reading": [reader, pid, str(truth["address"]), str(truth["size"])]}
        for command in ("print-tensor large --stats", "py-print small", "py-print large"):
            commands[command] = [PYEXT, "dump", pid, "-x", command]
        timings = measure(commands, runs)
    reading, stats, small, large = timings.values()
    for name in ("mean", "std"):
        found = float(re.search(rf"{name} +(\S+)", stats.output)[1])
        assert math.isclose(found, truth[name], rel_tol=1e-5), stats.output
    print("\na float32 tensor of 1 GB")
    for name, timing in timings.items():
        print(f"  {name:<30}{timing}")
    print(f"  --stats as a ratio to only reading: {stats.median / reading.median:.2f}")
    print(f"  a summary of 1 GB as a ratio to one of 1 KB: {large.median / small.median:.2f}")
