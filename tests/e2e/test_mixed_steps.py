"""py-native-step, py-native-next and py-native-finish, through each binding and back."""

import re

import pytest

from .harness.debuggers import is_lldb
from .harness.matrix import program, wide
from .harness.tutorials import TUTORIALS, build_tutorial, function_at

PROGRAM = """def callback(number):
    double = number * 2
    return double
{prepare}
result = {call}
done = 1
"""
STEP, NEXT, FINISH = "py-native-step", "py-native-next", "py-native-finish"


def place(output):
    """FILE:LINE, or else the function or its offset. A step must show one frame and nothing else."""
    assert not re.search(r"ctermid|<pyext>|reakpoint -?\d", output), output
    (frame,) = re.findall(r"(?m)^#\d+ +(?:Py|C\+\+) +(.*)", output)
    if line := re.search(r" at (?:\S*/)?([\w.]+:\d+)", frame):
        return line[1]
    offset = re.search(r"\+(0x\w+)\)", frame)
    return offset[1] if offset else frame.partition(" (")[0]


def session(lab, debugger, name, kind, steps):
    tutorial, folder = TUTORIALS[name], build_tutorial(name, kind)
    lab.env |= {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    prepare = tutorial.prepare.format(folder=folder)
    (lab.folder / "program.py").write_text(PROGRAM.format(prepare=prepare, call=tutorial.call))
    commands = ["py-break --temporary program.py:5", "run", *steps, "continue"]
    argv = [program(tutorial.python), "program.py"]
    *outputs, end = lab.debug(debugger, commands, argv=argv, launcher=True)[2:]
    assert re.search("exited (normally|with status = 0)", end), end
    return outputs


def lines_of(name, *marks):
    return [f"{TUTORIALS[name].source}:{TUTORIALS[name].line(mark)}" for mark in marks]


@pytest.mark.parametrize(
    ("name", "kind", "debugger"),
    [
        *((name, "-g -O0", "gdb") for name in TUTORIALS),
        ("pybind11", "-g -O0", "lldb"),
        ("C API", "-g -O0", "cuda-gdb-13"),
        *(wide(name, "-g -O2", "gdb") for name in TUTORIALS),
        *(wide(name, "-g -O0", "lldb") for name in TUTORIALS if name != "pybind11"),
        *(wide("pybind11", "-g -O0", each) for each in ("gdb-12", "gdb-18", "lldb-21")),
    ],
)
def test_in_through_a_callback_and_out(lab, name, kind, debugger):
    first, call, last = lines_of(name, "first", "call", "last")
    outputs = session(lab, debugger, name, kind, [STEP, NEXT, STEP, NEXT, NEXT, FINISH, NEXT])
    places = [place(each) for each in outputs]
    # These compilers leave no instruction of the calling line after the call.
    back = last if places[4] == last and (kind == "-g -O2" or name == "PyO3") else call
    python = [f"program.py:{line}" for line in (2, 3, 5, 6)]
    assert places == [first, call, *python[:2], back, *python[2:]]
    assert re.search(r"(getpid|process::id)\(\)", outputs[0])


@pytest.mark.parametrize("name", ["pybind11", *(wide(n) for n in TUTORIALS if n != "pybind11")])
def test_in_and_out_of_a_stripped_library(lab, name):
    outputs = session(lab, "gdb", name, "stripped", [STEP, STEP, FINISH, NEXT, NEXT])
    places = [place(each) for each in outputs]
    for index in 0, 2:
        if places[index].startswith("0x"):
            places[index] = function_at(build_tutorial(name, "stripped"), places[index])
        # Where the compiler has joined a wrapper and its function, that is the wrapper.
        assert re.search(r"(\b|_\d*)each\b", places[index]), places
    assert places[0] == places[2]
    assert places[1::2] + places[4:] == ["program.py:2", "program.py:5", "program.py:6"]


@pytest.mark.parametrize("debugger", ["gdb", "lldb", wide("cuda-gdb-13"), wide("gdb-18")])
def test_the_debuggers_own_steps_at_a_python_line(lab, debugger):
    first, call, last = lines_of("C API", "first", "call", "last")
    steps = ["step", "next", STEP, "n", "finish", NEXT, FINISH, "next"]
    outputs = session(lab, debugger, "C API", "-g -O0", steps)
    # In native code, `next` is the debugger's own again.
    assert ("step over" if is_lldb(debugger) else "// call") in outputs.pop(1)
    python = [f"program.py:{line}" for line in (2, 3, 5, 6)]
    assert [place(each) for each in outputs] == [first, *python[:2], call, last, *python[2:]]
