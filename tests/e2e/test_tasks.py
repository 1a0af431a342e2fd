"""asyncio tasks and greenlets, beside what the program itself says of them."""

import json
import re

import pytest

from .harness.lab import pyext, script
from .harness.matrix import PYTHONS, mostly_wide, wide
from .harness.reports import assert_frames_match, named, python_frames, unfolded

WITH_TASKS = [each for each in PYTHONS if not getattr(each, "values", [each])[0].startswith("3.7")]


def annotations(report, name):
    frames = named(report, "MainThread")["frames"]
    return [
        (each["function"], each["annotations"][name]) for each in frames if "annotations" in each
    ]


def assert_tasks_are_true(view):
    report, truth = view.report, view.truth["tasks"]
    assert (report["notes"], report["findings"]) == ([], [])
    assert sorted(task["id"] for task in report["suspended"]) == sorted(truth)
    for task in report["suspended"]:
        true = truth[task["id"]]
        assert (task["tid"], task["notes"]) == (true["tid"], [])
        assert task["name"] == true["name"] if true["name"] else task["name"].startswith("Task-")
        chain = [[f["function"].split(".")[-1], f["file"], f["line"]] for f in task["frames"]]
        assert chain == true["chain"], task["name"]
        assert task["waits_for"]["kind"] == (true["name"] or "future").partition(":")[0]

    tasks = {task["name"]: task for task in report["suspended"]}
    for name, awaited in {
        **dict.fromkeys(["task:parent", "task:limited", "gather:", "wait:"], "event:child"),
        "lock:": "future:holder",
        **({"task_group:": "future:member"} if "task_group:" in tasks else {}),
    }.items():
        assert tasks[name]["waits_for"]["tasks"] == [{"id": tasks[awaited]["id"], "name": awaited}]
    eager = [("stop", 'task "eager"')] if "future:eager" in tasks else []
    assert annotations(report, "task") == [*eager, ("main", 'task "main"')]


@pytest.mark.parametrize("python", WITH_TASKS)
def test_tasks_in_c(lab, python):
    assert_tasks_are_true(lab.view("dump", script(python, "tasks.py", "c"), ["py-tasks --json"]))


@pytest.mark.parametrize("python", mostly_wide(WITH_TASKS, "3.8", "3.14"))
def test_tasks_in_python(lab, python):
    argv = script(python, "tasks.py", "python")
    assert_tasks_are_true(lab.view("dump", argv, ["py-tasks --json"]))


@pytest.mark.parametrize(
    ("python", "loop", "viewer"),
    [
        ("incidents", "uvloop", "dump"),
        ("3.14", "c", "core"),
        ("3.12", "c", "gdb"),
        wide("3.12", "c", "lldb"),
        wide("3.9", "c", "gcore"),
    ],
)
def test_other_loops_and_viewers(lab, python, loop, viewer):
    assert_tasks_are_true(lab.view(viewer, script(python, "tasks.py", loop), ["py-tasks --json"]))


UNINSPECTED = """
import asyncio
async def items():
    yield await asyncio.sleep(9999)
async def consume():
    async for _ in items():
        pass
async def main():
    task = asyncio.ensure_future(consume())
    await asyncio.sleep(0)
    native.stop_here(truth())
asyncio.run(main())
"""


def test_chain_that_the_program_has_not_inspected(lab):
    """Python 3.8 sets up the types of some awaitables only when their attributes are read."""
    [task] = lab.view("dump", lab.write("3.8", UNINSPECTED), ["py-tasks --json"]).report[
        "suspended"
    ]
    assert [each["function"] for each in task["frames"]] == ["sleep", "items", "consume"]


def test_text_groups_tasks_below_their_threads_and_survives_merge(lab):
    saved = lab.folder / "report.json"
    with lab.running(script("3.13", "tasks.py", "c")) as child:
        text = pyext("dump", child.pid).stdout
        variables = pyext("dump", child.pid, "-x", "py-tasks --locals").stdout
        saved.write_text(pyext("dump", child.pid, "--json").stdout)
    [process] = json.loads(saved.read_text())["processes"]
    assert json.loads(pyext("merge", "--json", saved).stdout)["processes"] == [process]
    for each in (text, pyext("merge", saved).stdout):
        assert re.search(
            r'20 suspended tasks \("sleep:0", .*: each waits for the end of a sleep', each
        )
        assert re.search(
            r'"task:parent" of thread \d+: waits for another task \("event:child"\)', each
        )
        assert each.count('"main"') == 1
        thread = None
        for heading, owner in re.findall(
            r"(?m)^Thread (\d+)|uspended task.* of thread (\d+)", each
        ):
            thread = heading or thread
            assert owner in ("", thread)
    assert re.search(r'"future:request".*\n.*for_ever.*\n.*\n +request = \'req-42\'', variables)


@pytest.mark.parametrize("python", mostly_wide(WITH_TASKS, "3.8", "debian", "3.14t"))
def test_only_cycles_with_no_way_out_are_deadlocks(lab, python):
    with lab.running(script(python, "task_cycles.py")) as child:
        [report] = json.loads(pyext("dump", child.pid, "--json").stdout)["processes"]
    blamed = []
    for finding in report["findings"]:
        assert (finding["kind"], finding["facts"]["pattern"]) == ("deadlock", "await_cycle")
        names = [line.split('"')[1] for line in finding["evidence"]]
        assert len({name.split("-")[1] for name in names}) == 1
        blamed += names
    assert sorted(blamed) == sorted(lab.truth()["stuck"])


def test_a_dump_has_the_variables_of_a_few_alike_tasks(lab):
    source = """
import asyncio
async def serve(number): await asyncio.sleep(9999)
async def main():
    tasks = [asyncio.create_task(serve(n)) for n in range(500)]
    await asyncio.sleep(0)
    native.stop_here(truth())
asyncio.run(main())
"""
    with lab.running(lab.write("debian", source)) as child:
        text = pyext("dump", child.pid, "--locals").stdout
    assert (text.count("number = "), "497 suspended tasks" in text) == (3, True)


def test_stuck_request_among_idle_connections(lab):
    with lab.running(script("incidents", "stuck_request.py")) as child:
        text = pyext("dump", child.pid, "--locals").stdout
    assert lab.truth()["connections"] == 1001
    [request] = [part for part in text.split("\n\n") if "waits for an item in a Queue" in part]
    assert re.findall(r"Py  (\S+)", request)[:3] == ["Queue.get", "wait_for_batcher", "app"]
    assert "request_id = 'req-42'" in request
    assert "deadlock" not in text


@pytest.mark.parametrize(
    ("python", "library", "viewer"),
    [
        ("gevent", "gevent", "dump"),
        ("gevent", "plain", "core"),
        *(
            wide(f"greenlet-{version}", "plain", "dump")
            for version in ("3.8", "3.9", "3.10", "3.11", "3.13", "3.14", "3.15")
        ),
    ],
)
def test_greenlets(lab, python, library, viewer):
    commands = ["py-native-bt all --json", "py-native-bt --json", "py-tasks --json --locals"]
    view = lab.view(viewer, script(python, "greenlets.py", library), commands)
    report, truth = view.report, view.truth["greenlets"]
    found = {each["id"]: each for each in json.loads(view.outputs[2])["processes"][0]["suspended"]}
    assert (report["notes"], len(found)) == ([], len(report["suspended"]))
    untouched = found.pop(view.truth["untouched"])
    assert [each["function"] for each in untouched["frames"]] == [*["nested"] * 3, "handler"]
    assert untouched["frames"][-1]["locals"]["request"] == "'untouched'"
    assert found.keys() == truth.keys()
    for key, each in found.items():
        assert (each["kind"], each["tid"], each["notes"]) == ("greenlet", truth[key]["tid"], [])
        assert_frames_match(python_frames(each), truth[key]["frames"])
    [main] = [each for each in found.values() if each["name"] == "main"]
    assert main["frames"][-1]["function"] == "<module>"

    label = 'greenlet "runner"' if library == "gevent" else "greenlet"
    assert annotations(report, "greenlet") == [("running", label)]
    [alone] = json.loads(view.outputs[1])["processes"][0]["threads"]
    for thread in (named(report, "MainThread"), alone):
        assert (unfolded(thread)[-1]["function"], thread["unplaced"], thread["notes"]) == (
            "running",
            0,
            [],
        )


@pytest.mark.wide
def test_greenlets_of_a_free_threaded_build_get_a_note(lab):
    view = lab.view("dump", script("greenlet-3.14t", "greenlets.py", "plain"), ["py-tasks"])
    assert "could not list all greenlets" in view.outputs[0]
