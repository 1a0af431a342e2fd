"""Starts tests/programs/launched.py with the real launchers."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from .lab import eventually
from .matrix import PROGRAMS, program

WORLD = 3
SLURM_TASK = {"SLURM_PROCID": "0", "SLURM_NTASKS": "1"}


def on_loopback(lab):
    lab.env.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")


def mpirun(count, *options):
    found = shutil.which("mpirun") or pytest.skip("there is no mpirun")
    loopback = ["--mca", "oob_tcp_if_include", "lo", "--host", f"localhost:{count}"]
    return [
        found,
        "--allow-run-as-root",
        "--bind-to",
        "none",
        *loopback,
        "-n",
        str(count),
        *options,
    ]


def torchrun(torch="torch-2.14"):
    launch = [program(torch), "-m", "torch.distributed.run", f"--nproc-per-node={WORLD}"]
    return [*launch, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def command(launcher, fault, torch="torch-2.14"):
    script = str(PROGRAMS / "launched.py")
    if launcher == "torchrun":
        return [*torchrun(torch), script, "task", fault]
    if launcher == "mpirun":
        return [*mpirun(WORLD), program(torch), script, "task", fault]
    return [program(torch), script, launcher, fault]


def rank_pids(lab):
    """By rank, as the ranks themselves say, once they all have."""
    paths = [lab.folder / f"rank-{rank}" for rank in range(WORLD)]
    eventually(lambda: all(path.exists() for path in paths))
    return [int(path.read_text()) for path in paths]


def faulty_line(lab):
    path = lab.folder / "line"
    return int(eventually(lambda: path.exists() and path.read_text()))


def family(pid):
    """The process, and all below it."""
    found = [pid]
    for each in found:
        for path in Path(f"/proc/{each}/task").glob("*/children"):
            with contextlib.suppress(OSError):
                found += map(int, path.read_text().split())
    return found


@contextlib.contextmanager
def started(lab, argv, **options):
    with subprocess.Popen(argv, cwd=lab.folder, env=lab.env, text=True, **options) as launcher:
        try:
            yield launcher
        finally:
            for pid in family(launcher.pid) if launcher.poll() is None else []:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
