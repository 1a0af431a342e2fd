"""What a report says of one rank: its groups, its operations, and which of those it waits for."""

import contextlib
import functools
import json
import os
import subprocess
import time

import pytest

from .harness.lab import pyext, wait_until_settled
from .harness.matrix import PROGRAMS, program, wide

MATRIX = [{"sizes": [2, 3], "dtype": "float32"}]
STACKED = [{"sizes": [2, 2, 3], "dtype": "float32"}]
RECORDER = {"on": "TORCH_FR_BUFFER_SIZE=2000", "off": "TORCH_FR_BUFFER_SIZE=0"}


class Jobs:
    """Runs the scenarios of rank_waits.py, one at a time."""

    def __init__(self, torch, folder, cleanup):
        self.torch = torch
        self.folder = folder
        self.cleanup = cleanup

    @functools.cached_property
    def server(self):
        """It starts within a test, so that it has only a test's capabilities."""
        env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        argv = [program(self.torch), "-W", "ignore", PROGRAMS / "rank_waits.py"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return self.cleanup.enter_context(subprocess.Popen(argv, cwd=self.folder, env=env, **pipes))

    @contextlib.contextmanager
    def run(self, name, count, recorder="on", *, settles=True):
        """The truth that each process has told, in the order of their ranks."""
        print(name, RECORDER[recorder], file=self.server.stdin, flush=True)
        try:
            truths = []
            while len(truths) < count:
                line = self.server.stdout.readline()
                if "{" not in line and line:
                    continue  # Some builds of gloo print as they connect.
                truths.append(json.loads(line[line.index("{") :]))
                assert "error" not in truths[-1], truths[-1]["error"]
            for truth in truths if settles else []:
                wait_until_settled(truth["pid"])
            yield sorted(truths, key=lambda truth: truth.get("rank", 99))
        finally:
            print(file=self.server.stdin, flush=True)
            while (line := self.server.stdout.readline()) and not line.endswith("ended\n"):
                pass

    def records(self, recorder):
        return recorder == "on" and self.torch != "torch-2.5"

    def has_hook(self, recorder):
        """A hook numbers and describes the calls of a group, and not gloo's works."""
        return recorder == "on" and self.torch == "torch-pypi"


@pytest.fixture(
    scope="module", params=["torch-2.14", wide("torch-2.5"), wide("torch-2.8"), wide("torch-pypi")]
)
def jobs(request, tmp_path_factory):
    with contextlib.ExitStack() as cleanup:
        yield Jobs(request.param, tmp_path_factory.mktemp("job"), cleanup)


def report(truth, *options, **settings):
    output = pyext("dump", truth["pid"], "--json", *options, **settings).stdout
    (process,) = json.loads(output)["processes"]
    return process


def members(group):
    return [rank for run in group["members"] for rank in range(*run)]


def pending(process):
    return [
        {**operation, "group": group["name"]}
        for group in process["groups"]
        for operation in group["operations"]
        if operation["state"] == "pending"
    ]


def awaited(process, truth):
    """The one operation that is marked, which must be at the line that the rank has told."""
    (operation,) = [each for each in pending(process) if each["awaited"]]
    assert process["notes"] == []
    assert operation["place"]["file"] == str(PROGRAMS / "rank_waits.py")
    assert operation["place"]["line"] == truth["line"]
    assert process["collective"]["group"] == operation["group"]
    assert process["collective"]["sequence"] == operation["sequence"]
    return operation


def has(found, **wanted):
    assert {key: found[key] for key in wanted} == wanted


def assert_issued_after(operation, truth):
    assert truth["time"] - 0.01 <= operation["issued"] <= time.time()


@pytest.mark.parametrize("recorder", ["on", wide("off")])
def test_ranks_and_groups_come_from_torch_and_not_the_environment(jobs, recorder):
    with jobs.run("groups", 4, recorder) as truths:
        first, last = report(truths[0]), report(truths[3])
    has(first, rank=0, world_size=4, collective=None)
    has(last, rank=3, world_size=4, job=first["job"])
    assert first["job"].endswith("/store")

    def groups(process):
        keys = ("name", "description", "backend", "default", "queues_on_device", "last_issued")
        return [(*(group[key] for key in keys), members(group)) for group in process["groups"]]

    world = ("0", "default_pg", "gloo", True, False, 2, [0, 1, 2, 3])
    assert groups(first) == [world, ("1", "first", "gloo", False, False, 0, [0, 1])]
    assert groups(last) == [world, ("2", "odd", "gloo", False, False, 2, [1, 3])]
    operation = awaited(last, truths[3])
    has(operation, name="broadcast", sequence=2, group="2", peer=1, inputs=MATRIX)
    assert_issued_after(operation, truths[3])
    assert (last["how_to_record"] is None) == jobs.records(recorder)


@pytest.mark.parametrize("recorder", ["off", wide("on")])
def test_every_kind_of_pending_collective_is_listed_and_none_is_awaited(jobs, recorder):
    with jobs.run("queued", 2, recorder) as (truth, _):
        process = report(truth)
    numbers = [{"sizes": [6], "dtype": "int64"}]
    wanted = [
        {"name": "all_reduce", "inputs": MATRIX, "outputs": MATRIX},
        {"name": "all_reduce"},
        {"name": "broadcast", "inputs": MATRIX, "outputs": MATRIX, "peer": 1},
        {"name": "reduce", "inputs": MATRIX, "peer": 1},
        {"name": "all_gather", "inputs": MATRIX, "outputs": STACKED},
        {"name": "all_gather", "inputs": MATRIX},
        {"name": "gather", "inputs": MATRIX, "outputs": STACKED, "peer": 0},
        {"name": "scatter", "inputs": [], "outputs": MATRIX, "peer": 1},
        {"name": "all_to_all", "inputs": numbers, "outputs": numbers},
        {"name": "barrier", "inputs": []},
        {"name": "all_to_all", "inputs": MATRIX * 2, "outputs": MATRIX * 2},
    ][: truth["count"]]
    for number, (found, fields) in enumerate(zip(pending(process), wanted, strict=True), 1):
        if jobs.has_hook(recorder):
            fields.pop("outputs", None)
        has(found, sequence=number, awaited=False, **fields)
    assert process["collective"] is None
    assert process["groups"][0]["last_issued"] == truth["count"]


@pytest.mark.parametrize(
    ("name", "recorder"),
    [
        ("call", "off"),
        ("chain", "on"),
        ("detail", "on"),
        *(
            wide(name, "on")
            for name in ("call", "objects", "wait", "future", "collection", "thread")
        ),
        *(wide(name, "off") for name in ("detail", "objects", "wait", "chain")),
    ],
)
def test_a_blocked_rank_has_its_collective_and_the_other_is_one_behind(jobs, name, recorder):
    with jobs.run(name, 2, recorder) as (truth, absent):
        process, other = report(truth), report(absent)
    assert process["collective"] == {"name": truth["collective"], "sequence": 2, "group": "0"}
    assert awaited(process, truth)["name"] == truth["collective"].removesuffix("_object")
    assert [each["groups"][0]["last_issued"] for each in (process, other)] == [2, 1]
    assert pending(other) == []


@pytest.mark.parametrize("recorder", ["off", wide("on")])
def test_only_the_work_that_is_waited_for_is_awaited(jobs, recorder):
    with jobs.run("second_of_three", 2, recorder) as (truth, _):
        process = report(truth)
    assert [each["awaited"] for each in pending(process)] == [False, True, False]
    line = truth["line"] - 2 if jobs.records(recorder) else truth["line"]
    assert awaited(process, {"line": line})["sequence"] == 2


def test_a_wait_for_another_future_awaits_no_collective(jobs):
    with jobs.run("other_future", 2) as (truth, _):
        process = report(truth)
    assert [each["awaited"] for each in pending(process)] == [False]
    assert process["collective"] is None


@pytest.mark.wide
def test_a_thread_in_the_background_does_not_hold_up_the_rank(jobs):
    with jobs.run("background", 2) as (truth, _):
        process = report(truth)
    assert [each["name"] for each in pending(process)] == ["all_reduce", "barrier"]
    has(awaited(process, truth), name="all_reduce", group="0")


@pytest.mark.parametrize("recorder", ["on", wide("off")])
def test_monitored_barrier(jobs, recorder):
    with jobs.run("monitored", 3, recorder) as truths:
        first, second, absent = map(report, truths)
    for process, truth in zip((first, second), truths, strict=False):
        assert process["collective"]["name"] == "monitored_barrier"
        operation = awaited(process, truth)
        if jobs.has_hook(recorder):
            has(operation, kind="receive", peer=2 if process is first else 0)
            continue
        assert pending(process) == [operation]
        assert operation["sequence"] == absent["groups"][0]["last_issued"] + 1 == 4
        assert process["groups"][0]["last_issued"] == 5
    assert_issued_after(awaited(second, truths[1]), truths[1])


@pytest.mark.parametrize("recorder", ["on", wide("off")])
def test_sends_and_receives(jobs, recorder):
    with jobs.run("transfers", 4, recorder) as truths:
        processes = [report(truth) for truth in truths]
    if jobs.has_hook(recorder):  # It has the line that has issued each.
        truths[0]["line"] -= 2
        truths[3]["line"] -= 2
    batch, send, any_source, timed = map(awaited, processes, truths)
    five = [{"sizes": [5], "dtype": "float32"}]
    has(batch, kind="receive", name="recv", group="0", peer=3, tag=4, outputs=five)
    has(send, kind="send", name="send", group="2", peer=3, tag=7, inputs=MATRIX)
    has(any_source, kind="receive", group="0", peer=None, tag=8, outputs=MATRIX)
    has(timed, kind="receive", group="2", peer=1, tag=9, outputs=MATRIX)
    assert [each["collective"]["name"] for each in processes] == ["recv", "send", "recv", "recv"]
    others = {(e["name"], e["peer"], e["tag"]) for e in pending(processes[0]) if not e["awaited"]}
    assert others == {("send", 2, 3), ("recv", 1, 4)}
    assert_issued_after(send, truths[1])
    assert_issued_after(any_source, truths[2])
    if not jobs.has_hook(recorder):
        assert_issued_after(batch, truths[0])
        assert timed["issued"] is None  # Its timeout is not the group's.


@pytest.mark.parametrize(
    ("name", "recorder"),
    [
        wide(name, recorder)
        for name in ("ddp", "hook", "own_future", "fsdp1", "fsdp2")
        for recorder in RECORDER
    ],
)
def test_training(jobs, name, recorder):
    if jobs.torch == "torch-2.5" and name.startswith("fsdp"):
        name = "ddp"  # Its FSDP needs a GPU.
    with jobs.run(name, 2, recorder) as (truth, _):
        process = report(truth)
    if name == "own_future" and jobs.records(recorder):
        truth["line"] = truth["line_of_hook"]
    has(awaited(process, truth), name=truth["name"], sequence=truth["sequence"])
    assert process["collective"]["name"].startswith(truth["name"])


@pytest.mark.wide
def test_a_dtensor_waits_in_its_dimension_of_the_mesh(jobs):
    with jobs.run("mesh", 4) as truths:
        truth = truths[1]
        process = report(truth)
    has(awaited(process, truth), name="all_gather", group=truth["group"])
    assert process["collective"]["sequence"] == truth["sequence"]
    (group,) = [each for each in process["groups"] if each["name"] == truth["group"]]
    assert members(group) == [1, 3]
    assert (group["description"] or "undefined") == truth["description"]


@pytest.mark.wide
def test_a_pipeline_stage_waits_for_the_one_before(jobs):
    with jobs.run("pipeline", 2) as (_, truth):
        process = report(truth)
    has(awaited(process, truth), kind="receive", peer=0)


def test_new_group(jobs):
    with jobs.run("new_group", 3) as (truth, _, absent):
        process, other = report(truth), report(absent)
    has(process["rendezvous"], function="new_group", group="2")
    assert members(process["rendezvous"]) == [0, 2]
    assert other["rendezvous"] is None
    assert [group["name"] for group in other["groups"]] == ["0"]


def test_ranks_in_init_process_group(jobs):
    with jobs.run("init", 3) as truths:
        processes = [report(truth) for truth in truths[:2]]
        # The third has not come so far, and has only the number that spawn has given it.
        job = pyext("dump", "--children", truths[2]["parent"], "--json").stdout
    ranks = {each["pid"]: each["rank"] for each in json.loads(job)["processes"]}
    assert ranks == {truths[2]["parent"]: None} | {each["pid"]: each["rank"] for each in truths}
    for rank, process in enumerate(processes):
        has(process, rank=rank, world_size=3, job=str(truths[0]["port"]), groups=[])
        has(process["rendezvous"], function="init_process_group", group="0")
        assert members(process["rendezvous"]) == [0, 1, 2]


@pytest.mark.wide
def test_a_group_has_an_entry_for_each_backend(jobs):
    with jobs.run("two_backends", 1) as (truth,):
        process = report(truth)
    assert process["job"] == str(truth["port"])
    found = [(each["name"], each["backend"]) for each in process["groups"]]
    assert found == [("0", "gloo"), ("0", "other")]
    assert process["groups"][0]["last_issued"] == 1


@pytest.mark.parametrize("scenario", ["loader", wide("pinned_loader")])
def test_a_rank_waits_for_the_worker_that_owes_its_batch(jobs, scenario):
    is_pinned = scenario == "pinned_loader"
    if is_pinned and jobs.torch == "torch-2.5":
        scenario, is_pinned = "loader", False  # It pins only with a real GPU.
    with jobs.run(scenario, 2) as (truth, stuck):
        process, worker = report(truth), report(stuck)
    assert any("_pin_memory_loop" in name for name in truth["threads"]) == is_pinned
    name = f"DataLoader worker {stuck['worker']}"
    assert process["awaited_worker"] == {"pid": stuck["pid"], "name": name}
    has(worker, rank=None, child_of_rank=1, groups=None, job=process["job"])
    assert worker["task"] == "loading sample 13 of the batch [12, 13, 14, 15]"


def test_an_orphaned_child_of_a_rank_is_no_rank(jobs):
    with jobs.run("orphan", 2) as (_, child):
        has(report(child), rank=None, child_of_rank=1, groups=None, collective=None)


@pytest.mark.wide
@pytest.mark.parametrize(("name", "count"), [("call", 2), ("transfers", 4)])
def test_a_core_says_the_same_as_the_live_rank(jobs, name, count):
    core = jobs.folder / "core"
    with jobs.run(name, count, "off") as truths:
        live = report(truths[0])
        gdb = [program("gdb"), "-nx", "-batch", "-iex", "set auto-solib-add off"]
        subprocess.run([*gdb, "-p", str(truths[0]["pid"]), "-ex", f"gcore {core}"], check=True)
    (process,) = json.loads(pyext("core", core, "--json").stdout)["processes"]
    core.unlink()
    has(process, rank=0, job=live["job"], collective=live["collective"])
    assert awaited(live, truths[0])["issued"]

    def timeless(operations):
        return [{**each, "issued": None} for each in operations]

    assert timeless(pending(process)) == timeless(pending(live))


def test_a_torch_without_a_layout_gives_what_python_knows(jobs):
    with jobs.run("groups", 4) as truths:
        process = report(truths[3], env={**os.environ, "PYEXT_TORCH_VERSION": "1.0.0"})
    has(process, rank=3, world_size=4)
    assert process["collective"] == {"name": "broadcast", "sequence": None, "group": "2"}
    found = [(e["name"], e["backend"], e["last_issued"], members(e)) for e in process["groups"]]
    assert found == [("0", "gloo", None, [0, 1, 2, 3]), ("2", "gloo", None, [1, 3])]
    assert "pyext layout" in process["how_to_record"]


@pytest.mark.wide
@pytest.mark.parametrize("recorder", RECORDER)
@pytest.mark.parametrize("options", [[], ["--no-pause"]])
def test_a_busy_job_never_gives_a_wrong_operation(jobs, recorder, options):
    with jobs.run("busy", 2, recorder, settles=False) as truths:
        processes = [report(truths[i % 2], *options) for i in range(20)]
    first = truths[0]["sequence"]
    before = 0
    for process in processes:
        (group,) = process["groups"]
        # Neither rank can be more than one collective ahead.
        assert group["last_issued"] >= max(before - 1, first - 1)
        before = group["last_issued"]
        for operation in group["operations"]:
            assert operation["sequence"] <= group["last_issued"]
            if options and operation["name"] is None:  # It was not yet in the recorder.
                assert operation["sequence"] == group["last_issued"]
                assert operation["inputs"] == []
            elif operation["sequence"] >= first:
                name, size = [("all_reduce", 40), ("broadcast", 7)][
                    (operation["sequence"] - first) % 2
                ]
                has(operation, name=name, inputs=[{"sizes": [size], "dtype": "float32"}])
            if operation["awaited"]:
                assert operation["sequence"] == group["last_issued"]
    assert before > first
