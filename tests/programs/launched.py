"""A gloo job of three ranks, in which rank 1 goes wrong.

    launched.py LAUNCH FAULT

LAUNCH is `task` if a launcher starts each rank, `fork` for a launcher of its own, or `mp-` and a start
method of torch.multiprocessing. With `self` rank 0 starts the others, as Lightning's does. With
`restart`, FAULT is a list with commas, one for each attempt. Each rank writes its pid to the file rank-N, and rank 1 the number of
its faulty line to `line`.
"""

import atexit
import ctypes
import multiprocessing.resource_tracker
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

WORLD = 3


def announce(rank):
    Path(f"new-{rank}").write_text(str(os.getpid()))
    Path(f"new-{rank}").rename(f"rank-{rank}")


def await_peers():
    """Until the others sleep in their next collective."""
    for rank in (0, 2):
        while not Path(f"rank-{rank}").exists():
            time.sleep(0.05)
    time.sleep(0.5)


def here(value=None):
    Path("line").write_text(str(sys._getframe(1).f_lineno))
    return value


def go_wrong(fault):
    if fault == "late":
        time.sleep(here(9999))
    elif fault == "stopped":
        os.kill(os.getpid(), here(signal.SIGSTOP))
    elif fault == "killed":
        os.kill(os.getpid(), here(signal.SIGKILL))
    elif fault == "shot":
        subprocess.run(["kill", "-KILL", str(os.getpid())], check=True)
    elif fault == "crashes":
        ctypes.string_at(here(8), 1)
    elif fault == "os_exit":
        os._exit(here(3))
    elif fault == "exits":
        sys.exit(3)
    elif fault == "hoards":
        hoard = []
        while True:
            hoard.append(b"x" * (8 << 20))
    elif fault.startswith("raises") or fault == "recovers":
        raise ValueError(here("a bad batch"))
    elif fault == "shape":
        dist.all_reduce(torch.ones(4000))


def train(rank, fault):
    if fault == "loader":
        train.batches = iter(torch.utils.data.DataLoader(range(9), num_workers=1))
    dist.barrier()
    announce(rank)
    if rank == 2 and fault == "raises_in_two":
        # It sleeps for as many seconds as its status says, after Python has shut down.
        ctypes.CDLL(None).on_exit(ctypes.CDLL(None).sleep, None)
        sys.exit(9)
    if rank == 1 and fault != "none":
        await_peers()
        go_wrong("late" if fault == "loader" else fault)
        if fault.startswith("finishes"):
            return
    if not (rank == 1 and fault == "shape"):
        dist.all_reduce(torch.ones(4))
    dist.barrier()


def join(rank, store="store"):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/{store}", rank=rank, world_size=WORLD)


def run(rank, fault):
    if fault == "slow_start":
        announce(rank)
        if rank == 1:
            time.sleep(here(9999))
    join(rank)
    if fault == "raises_with_atexit":
        atexit.register(dist.destroy_process_group)
    try:
        train(rank, fault)
    except (ValueError, RuntimeError):
        if fault != "recovers":
            raise
        dist.destroy_process_group()
        join(rank, "second-store")
        dist.barrier()
    finally:
        if fault in ("raises_with_finally", "finishes_with_finally", "none"):
            dist.destroy_process_group()


def fork_ranks(fault):
    for rank in range(WORLD):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORLD))
            run(rank, fault)
            return
    sys.exit(any([os.wait()[1] for _ in range(WORLD)]))  # noqa: C419


def start_other_ranks(fault):
    rank = int(os.environ.setdefault("LOCAL_RANK", "0"))
    if rank == 0:
        for other in range(1, WORLD):
            env = dict(os.environ, LOCAL_RANK=str(other), WORLD_SIZE=str(WORLD))
            subprocess.Popen([sys.executable, *sys.argv], env=env)
    run(rank, fault)


def restart_ranks(faults):
    """Like torchrun, it polls, so it may have sent any SIGKILL. Each attempt has a folder."""
    for attempt, fault in enumerate(faults):
        os.mkdir(str(attempt))
        pids = []
        for rank in range(WORLD):
            pids.append(os.fork())
            if pids[-1] == 0:
                os.chdir(str(attempt))
                os.environ.update(RANK=str(rank), WORLD_SIZE=str(WORLD))
                run(rank, fault)
                return
        while pids := [pid for pid in pids if os.waitpid(pid, os.WNOHANG)[0] == 0]:
            time.sleep(0.02)
    sys.exit(1)


if __name__ == "__main__":
    launch, fault = sys.argv[1:]
    if launch == "task":
        names = ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
        run(int(next(filter(None, map(os.environ.get, names)))), fault)
    elif launch == "fork":
        fork_ranks(fault)
    elif launch == "self":
        start_other_ranks(fault)
    elif launch == "restart":
        restart_ranks(fault.split(","))
    else:
        multiprocessing.resource_tracker.ensure_running()
        method = launch.removeprefix("mp-")
        torch.multiprocessing.start_processes(run, (fault,), WORLD, start_method=method)
