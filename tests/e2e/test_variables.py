"""Python variables, and the commands that choose a frame."""

import json
import re

import pytest

from .harness.debuggers import is_lldb
from .harness.lab import pyext, script
from .harness.matrix import GENERATIONS, PROGRAMS, PYTHONS, wide
from .harness.reports import python_frames

VIEWERS = ["dump", "core", "gdb", "lldb", *map(wide, ("gdb-18", "lldb-21", "cuda-gdb-13"))]


@pytest.mark.parametrize("seed", [1, 2, wide(3), wide(4)])
@pytest.mark.parametrize("python", PYTHONS)
def test_values_equal_their_repr(lab, python, seed):
    argv = script(python, "many_values.py", str(seed))
    view = lab.view("dump", argv, ["py-native-bt --json --locals --length 1000000"])
    found = python_frames(view.report["threads"][0])[0]["locals"]
    assert list(found) == list(view.truth["reprs"])
    for name, wanted in view.truth["reprs"].items():
        assert found[name] == wanted


LOCALS = {
    "argument": "42",
    "first": "Plain(a=1, b=2)",
    "second": "Plain(b=2, a=1)",
    "with_dict": "Plain(a=1, b=2, c=Plain(...))",
    "slotted": "Slotted(x=[Plain(a=1, b=2)])",
    "deep": "[[[[[[[[[[[...]]]]]]]]]]]",
    "long": repr(list(range(1000)))[:199] + "… (1,000 items in all)]",
    "shared": "'in a cell'",
}
PATHS = {
    "argument": "local 'argument' = 42",
    "LIMIT": "global 'LIMIT' = 10",
    "len": "builtin 'len' = <built-in function len>",
    'batch["x"][-1].x[0].b': """local 'batch["x"][-1].x[0].b' = 2""",
    "batch[3]": "local 'batch[3]' = 'three'",
    "batch[(1, 2)]": "local 'batch[(1, 2)]' = 'pair'",
    "batch['a b]']": "local 'batch['a b]']' = 'odd'",
    "batch[1,2]": "local 'batch[1,2]' = 'pair'",
    "long[first.b]": "local 'long[first.b]' = 2",
    "first.kind": "local 'first.kind' = 'class attribute'",
    "long --length 5": "local 'long' = [0, 1… (1,000 items in all)]",
}


def check_scopes(lab, viewer, python):
    commands = ["py-locals", *(f"py-print {path}" for path in PATHS)]
    listed, *printed = lab.view(viewer, script(python, "scopes.py"), commands).outputs
    found = dict(line.split(" = ", 1) for line in listed.splitlines())
    assert {name: found.get(name) for name in LOCALS} == LOCALS
    assert "gone" not in found
    neighbours = r"\['before', <unreadable at 0x\w+: {}>, 'after'\]"
    assert re.fullmatch(neighbours.format("not a Python object"), found["overwritten"])
    assert re.fullmatch(neighbours.format("a freed object"), found["freed"])
    assert [output.strip() for output in printed] == list(PATHS.values())


@pytest.mark.parametrize("python", PYTHONS)
def test_scopes_on_every_python(lab, python):
    check_scopes(lab, "core", python)


@pytest.mark.parametrize("viewer", VIEWERS[2:])
def test_scopes_in_every_debugger(lab, viewer):
    check_scopes(lab, viewer, "debian")


def test_errors_say_which_step_fails(lab):
    core = lab.kernel_core(script("debian", "scopes.py"))
    for command, message in {
        "py-print nothing": "'nothing' not found in outer.<locals>.inner",
        "py-print gone": "the local variable 'gone' has no value",
        "py-print first.total": "cannot read first.total: that is a property",
        "py-print slotted.unset": "cannot read slotted.unset: this Slotted has no such attribute",
        "py-print batch['y'].z": "cannot read batch['y']: it has no such key",
        "py-print long[1000]": "it has only 1,000 items",
        "py-print sum(long)": "or use py-eval",
        "py-locals -histogram": "py-locals has no option -histogram",
        "py-locals --length": "--length needs a value",
        "py-print": "give a name",
        "py-locals --length 0": "--length takes a number from 1",
        "print-tensor long": "long is no tensor or array, but of type list",
        "py-list 9,2": "is no range of lines",
        "py-frame 99": "there is no frame 99",
        "py-down": "this is the innermost Python frame",
    }.items():
        assert message in pyext("core", core, "-x", command, status=1).stderr


@pytest.mark.parametrize("python", GENERATIONS)
def test_locals_on_every_stack(lab, python):
    core = lab.kernel_core(script(python, "scopes.py"))
    for arguments in (["--locals"], ["-x", "py-bt --locals"], ["-x", "py-native-bt --locals"]):
        text = pyext("core", core, *arguments).stdout
        assert re.search(r"Callback\(middle\)\)\n +shared = 'in a cell'\n +step = 41\n", text)
        assert re.search(r'outer\("in a cell", 41\)\n( +native = .*\n)? +LIMIT = 10\n', text)
    report = json.loads(pyext("core", core, "--json").stdout)["processes"][0]
    assert {frame["locals"] for frame in report["threads"][0]["frames"]} == {None}


@pytest.mark.parametrize("viewer", VIEWERS[2:])
def test_choosing_a_frame_moves_the_debugger(lab, viewer):
    if is_lldb(viewer):
        where = "script print(lldb.process.GetSelectedThread().GetSelectedFrame().GetSP())"
        innermost = "script _ = lldb.process.GetSelectedThread().SetSelectedFrame(0)"
    else:
        where, innermost = "output (long) $sp", "frame 0"
    commands = ["py-native-bt --json", "py-up", "py-up", where, "py-print step", "py-list"]
    commands += ["py-down 2", "py-frame 3", where, "py-frame", innermost, "py-frame", "py-up 9"]
    view = lab.view(viewer, script("debian", "scopes.py"), commands)
    _, middle, outer, sp, step, listing, inner, native, native_sp, after, _, back, top = (
        view.outputs
    )
    assert middle.startswith("#2  Py  outer.<locals>.middle at scopes.py:")
    assert outer.startswith("#4  Py  outer at scopes.py:")
    frames = view.report["threads"][0]["frames"]
    runner = frames[[frame["function"] for frame in frames].index("<module>") + 1]
    assert int(sp) == int(runner["sp"], 16)
    assert step == "local 'step' = 41\n"
    assert re.search(r"(?m)^ >\d+ +native.call_back\(Callback\(middle\)\)$", listing)
    assert inner.startswith("#1  Py  outer.<locals>.inner at")
    assert native.startswith("#3  C++ call_back at native.cpp:")
    assert int(native_sp) == next(int(f["sp"], 16) for f in frames if f["function"] == "call_back")
    assert (after, back) == (outer, inner)
    assert top.startswith("#5  Py  <module>")


def test_py_list_takes_the_arguments_of_cpythons(lab):
    core = lab.kernel_core(script("debian", "scopes.py"))
    source = (PROGRAMS / "scopes.py").read_text().splitlines()
    line = lab.truth()["line"]
    for arguments, numbers in [
        ("", range(line - 5, line + 6)),
        ("3", range(3, 14)),
        ("2, 4", [2, 3, 4]),
    ]:
        wanted = [f"{'>' * (n == line) + str(n):>4}    {source[n - 1]}" for n in numbers]
        assert pyext("core", core, "-x", f"py-list {arguments}").stdout.splitlines() == wanted


def test_commands_of_one_run_share_the_chosen_frame(lab):
    with lab.running(script("debian", "scopes.py"), finishes=False) as child:
        text = pyext("dump", child.pid, "-x", "py-up 2", "-x", "py-print step").stdout
    assert text.endswith("local 'step' = 41\n")
