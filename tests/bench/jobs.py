"""The cost of `pyext run`, and of `pyext merge` for a large job."""

import json
import os
import re
import signal
import statistics
import subprocess
import tempfile

from tests.e2e.harness.lab import pyext, wait_until_settled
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


# Four gloo ranks, of which rank 2 stays away. In the mesh rank 0 waits for it along one dimension,
# and the other two wait for those along the other.
STUCK_JOB = """
import os, sys, time, torch, torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
def train(rank):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/{sys.argv[1]}", rank=rank, world_size=4)
    groups = [None]
    if sys.argv[1] == "mesh":
        groups = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")).get_all_groups()
    for step in range(100):
        if step == 50:
            os.write(1, f"{os.getpid()}\\n".encode())
        if step == 50 and rank == 2:
            time.sleep(9999)
        for group in groups:
            dist.all_reduce(torch.ones(64, 64), group=group)
for rank in range(4):
    if os.fork() == 0:
        train(rank)
os.wait()
"""

RANKS = int(os.environ.get("PYEXT_BENCH_RANKS", "100000"))
RANKS_OF_HOST = 8
MOST_MEGABYTES = 300


def real_ranks(lab, layout):
    """The reports of the four ranks."""
    (lab.folder / "train.py").write_text(STUCK_JOB)
    argv = [program("torch-2.14"), lab.folder / "train.py", layout]
    env = {**lab.env, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    options = {"cwd": lab.folder, "env": env, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(argv, **options) as job:
        try:
            for _ in range(4):
                wait_until_settled(int(job.stdout.readline()))
            report = json.loads(pyext("dump", "--children", job.pid, "--json").stdout)
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    return {each["rank"]: each for each in report["processes"]}


def as_rank_of(count, rank, model):
    """A real rank's report, as that of a job whose mesh has a row for each host."""
    row, column = divmod(rank, RANKS_OF_HOST)
    groups, names = [], {}
    for group in model["groups"]:
        name, members = group["name"], [0, count, 1]
        if group["description"] == "mesh_dp":
            name, members = (
                str(1 + column),
                [column, count - RANKS_OF_HOST + column + 1, RANKS_OF_HOST],
            )
        if group["description"] == "mesh_tp":
            name, members = (
                str(1 + RANKS_OF_HOST + row),
                [rank - column, rank - column + RANKS_OF_HOST, 1],
            )
        names[group["name"]] = name
        groups.append({**group, "name": name, "members": [members]})
    waits = model["collective"]
    return {
        **model,
        "pid": 1000 + rank,
        "host": f"node{row}",
        "rank": rank,
        "world_size": count,
        "groups": groups,
        "collective": waits and {**waits, "group": names[waits["group"]]},
    }


def write_job(path, count, models):
    """One report for each host, as `dump --all --json` writes them."""
    compact = json.JSONEncoder(separators=(",", ":")).encode
    stacks = {rank: compact(models[rank]["threads"]) for rank in range(3)}

    def process(rank):
        like = 2 if rank == 2 else 0 if rank % RANKS_OF_HOST == 2 else 1
        start = as_rank_of(count, rank, models[like])
        del start["threads"]
        # Each process has its libraries and stacks at other addresses.
        threads = stacks[like].replace('"0x7f', f'"0x{0x10 + rank % 0x6F:x}')
        threads = threads.replace(f'"tid":{models[like]["pid"]},', f'"tid":{start["pid"]},')
        return f'{compact(start)[:-1]},"threads":{threads}}}'

    with path.open("w") as file:
        for first in range(0, count, RANKS_OF_HOST):
            processes = ",".join(map(process, range(first, first + RANKS_OF_HOST)))
            file.write(f'{{"format":1,"processes":[{processes}]}}\n')


def cost(command, output):
    """The CPU seconds and the peak megabytes of one run."""
    with tempfile.NamedTemporaryFile("r") as usage:
        timer = ["time", "--format=%U %S %M", f"--output={usage.name}"]
        subprocess.run([*timer, *command], stdout=output, check=True)
        user, system, kilobytes = map(float, usage.read().split())
    return user + system, kilobytes / 1024


def merge_beside_jq(lab, count, models):
    """The CPU seconds of merge."""
    path, text = lab.folder / "job.json", lab.folder / "merged.txt"
    write_job(path, count, models)
    with text.open("w") as output:
        seconds, megabytes = cost([PYEXT, "merge", path], output)
    peer, _ = cost(["jq", "-c", ".", path], subprocess.DEVNULL)
    print(
        f"  {count:>7,} ranks, {path.stat().st_size / 1e6:6,.0f} MB: merge {seconds:6.1f} s and "
        f"{megabytes:3.0f} MB, jq {peer:6.1f} s, ratio {seconds / peer:.2f}",
        flush=True,
    )
    path.unlink()
    verdict, _, summary = text.read_text().partition(f"{count:,} processes with ")
    assert re.match(r".*\b[Rr]ank 2\b", verdict), verdict
    assert summary.splitlines()[1].startswith("  rank 2 in train at "), summary
    assert seconds <= peer, "merge is slower than jq"
    assert megabytes <= MOST_MEGABYTES, "merge takes too much memory"
    return seconds


def merging(lab, _runs):
    """Each command runs once, as jq takes minutes. CPU time keeps other load out of the ratio."""
    counts = [RANKS // part // RANKS_OF_HOST * RANKS_OF_HOST for part in (10, 1)]
    for layout, title in ("flat", "one process group"), ("mesh", "a two-dimensional mesh"):
        print(f"\npyext merge and jq -c ., {title}")
        models = real_ranks(lab, layout)
        small, large = (merge_beside_jq(lab, count, models) / count for count in counts)
        print(f"  time for each rank, large job to small: {large / small:.2f}")
        assert large / small < 1.5, "merge does not grow linearly"


def run(lab, runs):
    supervised(lab, runs)
    crashing(lab, runs)
