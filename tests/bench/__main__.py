"""The benchmarks: ./dev bench."""

import argparse
import tempfile
from pathlib import Path

from tests.e2e.harness.compile import compile_library
from tests.e2e.harness.lab import Lab

from . import (
    attach,
    autograd,
    dump,
    enable,
    jobs,
    launcher,
    memory,
    nans,
    pause,
    snapshots,
    stepping,
    steps,
    tasks,
    tensors,
    variables,
)

BENCHMARKS = {
    "dump": dump.run,
    "pause": dump.pauses,
    "locals": pause.locals_growth,
    "core": dump.cores,
    "snapshots": snapshots.run,
    "tasks": tasks.run,
    "memory": memory.run,
    "attach": attach.run,
    "tensors": tensors.run,
    "autograd": autograd.run,
    "nans": nans.run,
    "launcher": launcher.run,
    "jobs": jobs.run,
    "merge": jobs.merging,
    "enable": enable.run,
    "stepping": stepping.run,
    "steps": steps.run,
    "variables": variables.run,
}

parser = argparse.ArgumentParser("./dev bench")
parser.add_argument("--only", choices=BENCHMARKS, help="run this benchmark alone")
parser.add_argument("--runs", type=int, default=7, help="timed runs of each command")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    lab = Lab(Path(folder), compile_library("native.cpp", Path(folder) / "libnative.so", "-g"))
    for name, run in BENCHMARKS.items():
        if options.only in (None, name):
            run(lab, options.runs)
