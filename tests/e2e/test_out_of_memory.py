"""Real OOM kills, in a cgroup of version 1 below the tests' own. tests/guest has the other kinds."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import eventually
from .harness.matrix import PYEXT
from .harness.reports import python_frames
from .harness.supervised import status_of

pytestmark = pytest.mark.wide
LIMIT = 160 << 20
# Prints its pid, and grows once it has read a line.
GROWING = """
def load():
    kept = []
    while True: kept.append(b"x" * (1 << 20))
print(os.getpid(), flush=True), input()
load()
"""
MANY_SMALL = """import collections
def load(shared):
    rows = {}
    for i in range(10**9): {}
large = b"x" * (30 << 20)
print(os.getpid(), flush=True), input()
load(b"y" * (1 << 20))
"""
FILLING = {
    "list": ("[]", "rows.append((str(i).zfill(300), shared))"),
    "dict": ("{}", "rows[i] = str(i).zfill(300)"),
    "deque": ("collections.deque()", "rows.append(str(i).zfill(300))"),
    "set": ("set()", "rows.add(str(i).zfill(300))"),
}
KEEPING_GRAPHS = """import torch
def evaluate(model):
    losses = []
    while True: losses.append(model(torch.randn(4096, 128)).pow(2).mean())
print(os.getpid(), flush=True), input()
evaluate(torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.GELU()))
"""


@contextlib.contextmanager
def limited_cgroup(parent, limit_file):
    """The folder of a cgroup whose parent has the limit, as with a job step or a pod."""
    outer = parent / f"pyext-test-{os.getpid()}"
    inner = outer / "step"
    inner.mkdir(parents=True)
    try:
        (outer / limit_file).write_text(str(LIMIT))
        if (outer / "memory.swappiness").exists():
            (outer / "memory.swappiness").write_text("0")
        yield inner
    finally:
        eventually(lambda: not (inner / "cgroup.procs").read_text())
        inner.rmdir(), outer.rmdir()


@pytest.fixture
def cgroup():
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = [
        Path("/sys/fs/cgroup/memory" + each.split(":")[2]) for each in lines if ":memory:" in each
    ]
    if not own or not os.access(own[0], os.W_OK):
        pytest.skip("the tests may not make a memory cgroup of version 1")
    with limited_cgroup(own[0], "memory.limit_in_bytes") as folder:
        yield folder


def entering(cgroup):
    return ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs; exec "$@"', "-"]


@contextlib.contextmanager
def growing(lab, python="debian", source=GROWING, *, outside=(), inside=()):
    """pyext, and the pid of a program that is ready to grow."""
    argv = [*outside, PYEXT, "run", "--report", lab.folder / "report.json", "--", *inside]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    argv += lab.write(python, source)
    with subprocess.Popen(argv, env=lab.env, text=True, start_new_session=True, **pipes) as job:
        try:
            yield job, int(job.stdout.readline())
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)


def outcome(lab, job):
    text = job.stderr.read()
    assert job.wait(TIMEOUT) == -signal.SIGKILL
    print(text)
    (process,) = json.loads((lab.folder / "report.json").read_text())["processes"]
    return text, process, process["findings"][0]


def grow(job):
    job.stdin.write("\n"), job.stdin.flush()


def assert_names_the_limit(process, finding, cgroup):
    assert (finding["kind"], finding["guess"]) == ("out_of_memory", False)
    assert (process["death"]["signal"], process["death"]["out_of_memory"]) == ("SIGKILL", True)
    assert finding["facts"]["limit"] == LIMIT
    assert finding["facts"]["cgroup"].endswith("/" + cgroup.parent.name)


def assert_stack_is_right_or_missing(text, process):
    """On a slow machine the kernel takes the victim's memory before pyext has read it."""
    if process["threads"]:
        assert python_frames(process["threads"][0])[0]["function"] == "load"
    else:
        assert "the kernel had already taken its memory" in text


@pytest.mark.parametrize("pyext_is", ["outside", "inside"])
def test_limit_of_a_cgroup(lab, cgroup, pyext_is):
    where = {"inside" if pyext_is == "outside" else "outside": entering(cgroup)}
    with growing(lab, **where) as (job, _):
        grow(job)
        text, process, finding = outcome(lab, job)
    assert_names_the_limit(process, finding, cgroup)
    assert "had reached its limit of 160 MiB." in text
    assert_stack_is_right_or_missing(text, process)
    if process["threads"]:
        assert 0.6 * LIMIT < finding["facts"]["size"] < 1.2 * LIMIT


@pytest.mark.parametrize("pyext_is", ["outside", "inside"])
def test_holders_of_the_victims_memory(lab, cgroup, pyext_is):
    where = {"inside" if pyext_is == "outside" else "outside": entering(cgroup)}
    with growing(lab, **where) as (job, _):
        grow(job)
        text, _, finding = outcome(lab, job)
    facts = finding["facts"]
    assert (facts["holder"], facts["holder_scope"]) == ("kept", "load")
    assert 0.7 * facts["size"] < facts["holder_bytes"] < facts["size"]
    assert " MiB: `kept` in load (" in text


@pytest.mark.parametrize("pyext_is", ["outside", "inside"])
def test_holders_of_a_victim_that_keeps_graphs(lab, cgroup, pyext_is):
    (cgroup.parent / "memory.limit_in_bytes").write_text(str(5 * LIMIT))
    where = {"inside" if pyext_is == "outside" else "outside": entering(cgroup)}
    with growing(lab, "torch-2.14", KEEPING_GRAPHS, **where) as (job, _):
        grow(job)
        text, _, finding = outcome(lab, job)
    facts = finding["facts"]
    assert (facts["holder"], facts["holder_scope"]) == ("losses", "evaluate")
    assert 0.5 * facts["size"] < facts["holder_bytes"] < facts["size"]
    assert "tensors, which keep their graphs)" in text


@pytest.mark.parametrize("container", ["list", "dict", "deque", "set"])
def test_many_small_objects_outweigh_one_large_one(lab, cgroup, container):
    source = MANY_SMALL.format(*FILLING[container])
    with growing(lab, "debian", source, outside=entering(cgroup)) as (job, _):
        grow(job)
        text, _, finding = outcome(lab, job)
    facts = finding["facts"]
    assert (facts["holder"], facts["holder_search"]) == ("rows", "partial")
    assert facts["holder_bytes"] == pytest.approx(facts["size"] - (40 << 20), rel=0.2)
    assert " MiB: `rows` in load (" in text.partition("about ")[2]


def test_py_memory_stays_within_the_limit_that_it_shares(lab, cgroup):
    source = "rows = [[i] for i in range(1_150_000)]\nnative.stop_here(truth())"
    with lab.running([*entering(cgroup), *lab.write("debian", source)]) as child:
        argv = [*entering(cgroup), PYEXT, "dump", str(child.pid), "-x", "py-memory"]
        text = subprocess.check_output(argv, text=True, timeout=TIMEOUT)
    assert "too little free memory" in text
    assert "`rows` in __main__" in text


def test_victim_whose_memory_the_kernel_has_taken(lab, cgroup):
    with growing(lab, inside=entering(cgroup)) as (job, pid):
        job.send_signal(signal.SIGSTOP)
        eventually(lambda: status_of(job.pid, "State") == "T")
        grow(job)
        eventually(lambda: status_of(pid, "State") == "t" and status_of(pid, "RssAnon") == "0")
        job.send_signal(signal.SIGCONT)
        text, process, finding = outcome(lab, job)
    assert_names_the_limit(process, finding, cgroup)
    assert (process["threads"], "size" in finding["facts"]) == ([], False)
    assert "the kernel had already taken its memory" in text
    assert "holder" not in finding["facts"]


def test_oom_kill_of_another_process_is_not_blamed(lab, cgroup):
    with growing(lab) as (job, pid):
        other = [*entering(cgroup), *lab.write("debian", GROWING, "other.py")]
        assert subprocess.run(other, input=b"\n", env=lab.env, check=False).returncode == -9
        os.kill(pid, signal.SIGKILL)
        _, process, finding = outcome(lab, job)
    assert (finding["kind"], process["death"]["out_of_memory"]) == ("killed", False)


@pytest.mark.wide
def test_an_earlier_oom_kill_in_the_same_cgroup_is_forgotten(lab, cgroup):
    with growing(lab, outside=entering(cgroup)) as (job, pid):
        other = [*entering(cgroup), *lab.write("debian", GROWING, "other.py")]
        assert subprocess.run(other, input=b"\n", env=lab.env, check=False).returncode == -9
        time.sleep(22)  # pyext forgets a kill after at most 20 seconds.
        os.kill(pid, signal.SIGKILL)
        _, process, finding = outcome(lab, job)
    assert (finding["kind"], process["death"]["out_of_memory"]) == ("killed", False)
