"""Which process is which rank, under each launcher, and what had stopped it."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from .harness import slurm
from .harness.lab import eventually, pyext, wait_until_settled
from .harness.launchers import (
    SLURM_TASK,
    WORLD,
    command,
    family,
    faulty_line,
    on_loopback,
    rank_pids,
    started,
)
from .harness.matrix import PROGRAMS, PYEXT, prefix, program
from .harness.supervised import WAITING, status_of, supervised


def dumped(*arguments):
    return json.loads(pyext("dump", *arguments, "--json").stdout)


def roles(processes, key="rank"):
    return {each["pid"]: each[key] for each in processes if each[key] is not None}


def by_pid(pids):
    return {pid: rank for rank, pid in enumerate(pids)}


def blamed(report):
    return report["findings"][0]["ranks"]


def dumped_one_by_one(launcher):
    pythons = [each for each in family(launcher) if "python" in os.readlink(f"/proc/{each}/exe")]
    reports = "".join(pyext("dump", each, "--json").stdout for each in pythons)
    return json.loads(pyext("merge", "--json", input=reports).stdout)


def wait_for_ranks(lab):
    pids = rank_pids(lab)
    for pid in pids:
        # One rank may be the parent of the others, and a store's threads poll.
        eventually(lambda pid=pid: status_of(pid, "State") == "S")
        wait_until_settled(pid)
    return pids


FAMILY = """
import multiprocessing as mp, subprocess, time
def sleep(name): os.write(1, f"{name} {os.getpid()}\\n".encode()), time.sleep(999)
def start(name, **variables):
    subprocess.Popen(["sh", "-c", f"{sys.executable} {__file__} {name}; :"],
                     env={**os.environ, **variables})
if __name__ == "__main__":
    name = sys.argv[1]
    if name == "launcher":
        start("first", LOCAL_RANK="0", NODE_RANK="0", WORLD_SIZE="2", MASTER_PORT="1234")
        start("helper")
    if name == "first":
        start("second", LOCAL_RANK="1")
    if name == "second":
        mp.get_context("forkserver").Process(target=sleep, args=["worker"]).start()
    sleep(name)
"""


def test_ranks_from_the_environment(lab):
    lab.env.update(SLURM_TASK)
    argv = ["sh", "-c", '"$@"; :', "-", *lab.write("3.13", FAMILY), "launcher"]
    with started(lab, argv, stdout=subprocess.PIPE) as shell:
        lines = [shell.stdout.readline().split() for _ in range(5)]
        pid = {name: int(number) for name, number in lines}
        wait_until_settled(shell.pid)
        processes = dumped("--children", shell.pid)["processes"]
        below_second = family(pid["second"])[1:]
        alone = dumped(*below_second)["processes"]
    assert roles(processes) == {pid["first"]: 0, pid["second"]: 1}
    assert {roles(processes, "job")[pid[name]] for name in ("first", "second")} == {"1234"}
    children = roles(processes, "child_of_rank")
    assert len(below_second) == 3  # the resource tracker, the fork server and the worker
    assert {each: children[each] for each in below_second} == dict.fromkeys(below_second, 1)
    assert not {pid["launcher"], pid["helper"]} & set(children)
    assert (roles(alone), roles(alone, "child_of_rank")) == ({}, {pid["worker"]: 1})


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4", None),
        ("SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=3 SLURM_NTASKS=4", 3),
        ("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8", None),
        ("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4", 5),
        ("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8 SLURM_PROCID=5 SLURM_NTASKS=8", 5),
    ],
)
def test_variables(lab, variables, rank):
    argv = [
        "env",
        *variables.split(),
        *lab.write("3.13", "print('stopped', flush=True)\nsys.stdin.read()"),
    ]
    with lab.running(argv) as child:
        assert dumped(child.pid)["processes"][0]["rank"] == rank


def suspension(pid):
    return dumped(pid)["processes"][0]["suspension"]


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: status_of(pid, "State") in "Tt")


def test_parent_time_and_a_stop_by_a_signal(lab):
    with lab.running(lab.write("3.13", "print('stopped', flush=True)\nsys.stdin.read()")) as child:
        before = time.time()
        (process,) = dumped(child.pid)["processes"]
        assert before <= process["time"] + 0.001 <= time.time() + 0.002
        assert (process["parent"], process["suspension"]) == (os.getpid(), None)
        stop(child.pid)
        assert suspension(child.pid) == "signal"
        os.kill(child.pid, signal.SIGCONT)


def test_tracing_by_pyext_run_is_no_suspension(lab):
    path = lab.folder / "report.json"

    def snapshot(run):
        path.unlink(missing_ok=True)
        run.send_signal(signal.SIGUSR1)
        eventually(path.exists)
        return roles(json.loads(path.read_text())["processes"], "suspension")

    source = f"if os.fork() == 0: exec({WAITING!r})\nos.wait()"
    with supervised(lab, source, "--report", path) as (run, pid):
        assert (snapshot(run), suspension(pid)) == ({}, None)
        stop(pid)
        assert (snapshot(run), suspension(pid)) == ({pid: "signal"}, "signal")
        os.kill(pid, signal.SIGCONT)
        eventually(lambda: status_of(pid, "State") == "S")
        assert snapshot(run) == {}


@contextlib.contextmanager
def held_by_gdb(pid):
    argv = [program("gdb"), "-nx", "-q", "-iex", "set auto-solib-add off", "-p", str(pid)]
    argv += ["-ex", r"echo \nattached\n"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as gdb:
        assert "attached\n" in iter(gdb.stdout.readline, "")
        yield
        gdb.communicate("detach\n")


@contextlib.contextmanager
def frozen(pid, version):
    controller, file, on, off = {
        1: ("freezer", "freezer.state", "FROZEN", "THAWED"),
        2: ("", "cgroup.freeze", "1", "0"),
    }[version]
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    names = [name for _, listed, name in lines if listed == controller]
    root = Path("/sys/fs/cgroup", controller or "unified")
    own = Path(f"{root if root.exists() else root.parent}{names[0]}") if names else None
    if not own or not os.access(own, os.W_OK):
        pytest.skip(f"the tests may not make a cgroup of version {version}")
    folder = own / f"pyext-test-{pid}"
    folder.mkdir()
    try:
        (folder / "cgroup.procs").write_text(str(pid))
        (folder / file).write_text(on)
        state, wanted = (file, on) if version == 1 else ("cgroup.events", "frozen 1")
        eventually(lambda: wanted in (folder / state).read_text())
        yield
    finally:
        (folder / file).write_text(off)
        (own / "cgroup.procs").write_text(str(pid))
        folder.rmdir()


@pytest.mark.wide
@pytest.mark.privileged
@pytest.mark.parametrize("version", [1, 2])
def test_frozen_process(lab, version):
    with lab.running(lab.write("3.13", "print('stopped', flush=True)\nsys.stdin.read()")) as child:
        with frozen(child.pid, version):
            assert suspension(child.pid) == "frozen"
        assert suspension(child.pid) is None


@pytest.mark.wide
def test_rank_that_a_debugger_holds(lab):
    on_loopback(lab)
    with started(lab, command("fork", "late")) as launcher:
        pids = wait_for_ranks(lab)
        with held_by_gdb(pids[1]):
            report = dumped("--children", launcher.pid)
    assert roles(report["processes"]) == by_pid(pids)
    assert roles(report["processes"], "suspension") == {pids[1]: "debugger"}
    assert blamed(report) == [1]


@pytest.mark.wide
@pytest.mark.parametrize(
    ("launcher", "in_slurm"),
    [
        ("torchrun", True),
        ("mpirun", False),
        ("mp-spawn", False),
        ("mp-spawn", True),
        ("mp-fork", True),
        ("mp-forkserver", True),
    ],
)
def test_ranks_and_their_workers(lab, launcher, in_slurm):
    on_loopback(lab)
    lab.env.update(SLURM_TASK if in_slurm else {})
    with started(lab, command(launcher, "loader")) as first:
        line = faulty_line(lab)
        pids = wait_for_ranks(lab)
        workers = {each: rank for rank, pid in enumerate(pids) for each in family(pid)[1:]}
        together, merged = dumped("--children", first.pid), dumped_one_by_one(first.pid)
        text = pyext("dump", "--children", first.pid).stdout
    assert len(workers) >= WORLD
    assert roles(together["processes"], "child_of_rank") == workers
    assert roles(merged["processes"], "child_of_rank").items() <= workers.items()
    for report in (together, merged):
        assert (roles(report["processes"]), blamed(report)) == (by_pid(pids), [1])
    assert f"launched.py:{line}" in text.splitlines()[0] + text.splitlines()[1]


@pytest.mark.wide
@pytest.mark.parametrize("launcher", ["torchrun", "mp-spawn", "mp-fork"])
def test_rank_that_has_not_joined_yet(lab, launcher):
    on_loopback(lab)
    lab.env.update(SLURM_TASK)
    with started(lab, command(launcher, "slow_start")) as first:
        pids = rank_pids(lab)
        # Each of the others has begun to listen for its peers.
        for pid in pids[::2]:
            tasks = Path(f"/proc/{pid}/task")
            eventually(
                lambda tasks=tasks: any("gloo" in each.read_text() for each in tasks.glob("*/comm"))
            )
        together, merged = dumped("--children", first.pid), dumped_one_by_one(first.pid)
    assert (roles(together["processes"]), blamed(together)) == (by_pid(pids), [1])
    assert roles(together["processes"], "child_of_rank") == {}
    assert roles(merged["processes"]).items() <= by_pid(pids).items()


@pytest.mark.wide
@pytest.mark.parametrize("library", ["lightning", "accelerate"])
def test_libraries_with_launchers(lab, host_with_own_network, library):
    on_loopback(lab)
    folders = [
        prefix(name).glob("lib/python3.??/site-packages") for name in ("launchers", "transformers")
    ]
    lab.env["PYTHONPATH"] += "".join(f":{next(each)}" for each in folders)
    lab.env.update(HF_HUB_OFFLINE="1", HF_HOME=str(lab.folder), **SLURM_TASK, SLURM_JOB_NAME="bash")
    argv = [*host_with_own_network, program("torch-2.14")]
    if library == "accelerate":
        # Its launcher for GPUs, which the script then tells to use the CPU.
        argv += ["-m", "accelerate.commands.launch", "--multi_gpu", f"--num_processes={WORLD}"]
    with started(lab, [*argv, PROGRAMS / f"launched_{library}.py"]) as first:
        pids = wait_for_ranks(lab)
        reports = dumped("--children", first.pid), dumped_one_by_one(first.pid)
    for report in reports:
        assert roles(report["processes"]) == by_pid(pids)
        assert blamed(report) == [0 if library == "lightning" else 1]


@pytest.fixture
def host_with_own_network(host_of_its_own):
    """For launchers that listen on all interfaces."""
    return [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]


@pytest.mark.wide
@pytest.mark.privileged
def test_slurm_recipe(lab):
    on_loopback(lab)
    job = " ".join(command("task", "late"))
    with slurm.cluster(lab) as shell:
        number = shell(f"sbatch --parsable -N2 -n3 --wrap 'srun {job}'").stdout.strip()
        line = faulty_line(lab)
        rank_pids(lab)
        result = shell(
            f"srun --overlap --jobid {number} pyext dump --all --json | tee all | pyext merge"
        )
        report = json.loads(shell(f"{PYEXT} merge --json all").stdout)
    print(result.stdout[:2000])
    assert (result.returncode, result.stderr) == (0, "")
    assert f"launched.py:{line}" in "".join(result.stdout.splitlines()[:2])
    hosts = sorted((each["rank"], each["host"]) for each in report["processes"])
    assert (hosts, blamed(report)) == ([(0, "node1"), (1, "node1"), (2, "node2")], [1])
