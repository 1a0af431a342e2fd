"""The work that steps and launches leave out changes no result."""

import pytest

from .harness.compile import compile_library
from .harness.editor import Editor
from .harness.matrix import PYTHONS, mostly_wide, wide
from .test_mixed_steps import FINISH, NEXT, STEP, place

CALLBACKS = """def inner():
    value = 1
    return value
def outer():
    native.call_back_again(Callback(inner))
    return 2
for _ in range(3):
    native.call_back(Callback(outer))
    done = 1
"""
AT_INNER = ["py-break program.py:3", "run"]


@pytest.fixture
def plain_lab(lab):
    lab.env["PYEXT_NATIVE"] = str(compile_library("native.cpp", lab.folder / "n.so", "-g", "-O0"))
    return lab


def files_or_lines(outputs):
    return [each.replace("program.py:", "").partition(":")[0] for each in map(place, outputs)]


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.12"))
def test_a_step_out_to_python_takes_over_from_the_one_before(lab, python):
    """gdb itself counts the agent's messages. To bring it a new step would take one more."""
    count = "python print('messages', len(hits)); hits.clear()"
    watch = (
        "python hits = []; type('T', (gdb.Breakpoint,), {'stop': lambda _: hits.append(1)})"
        "('*ctermid', internal=True)"
    )
    commands = [*AT_INNER, watch, FINISH, count, FINISH, count, FINISH, FINISH, NEXT]
    outputs = lab.debug("gdb", commands, argv=lab.write(python, CALLBACKS), launcher=True)[3:]
    steps = [outputs[0], outputs[2], *outputs[4:]]
    assert files_or_lines(steps) == ["native.cpp", "6", "native.cpp", "9", "10"]
    assert outputs[3] == "messages 1\n"


@pytest.mark.wide
@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
@pytest.mark.parametrize("python", ["3.10", "3.13"])
@pytest.mark.parametrize(
    ("between", "last", "end"),
    [
        ([NEXT], FINISH, "6"),
        ([NEXT], NEXT, "6"),
        ([NEXT], STEP, "6"),
        (["py-break program.py:7", "py-break --delete 2"], FINISH, "6"),
        (["py-break program.py:7"], FINISH, "6"),
        (["stepi"], FINISH, "6"),
        ([], "py-next", "7"),
    ],
)
def test_whatever_comes_between(plain_lab, debugger, python, between, last, end):
    argv = plain_lab.write(python, CALLBACKS)
    outputs = plain_lab.debug(
        debugger, [*AT_INNER, FINISH, *between, last], argv=argv, launcher=True
    )
    assert files_or_lines(outputs[-1:]) == [end]


@pytest.mark.parametrize(
    "debugger", [wide("gdb"), wide("cuda-gdb-13"), wide("gdb-12"), wide("gdb-18")]
)
def test_gdb_reads_the_interpreters_debug_info_when_needed(plain_lab, debugger):
    """conda-forge's Python has it. gdb must unwind through it to a native caller."""
    with Editor(plain_lab, debugger) as editor:
        editor.launch(plain_lab.write("3.12", CALLBACKS))
        editor.break_at("program.py", 3)
        editor.run()
        editor.stop()
        caller = next(each for each in editor.frames() if each["name"].startswith("call_back_a"))
        assert "0x" in editor.evaluate("callback", "watch", caller)["result"]
        assert "Py_RunMain" in editor.evaluate("-exec bt")["result"]
        editor.break_at("program.py")
        editor.resume()
        assert editor.exit_code() == 0


@pytest.mark.wide
def test_a_breakpoint_in_the_interpreters_source_binds(lab):
    argv = lab.write("3.12", "max(1, 2)\n")
    (listed,) = lab.debug("gdb", ["info line builtin_max"], argv=argv, load=False)
    line = int(listed.split()[1])
    with Editor(lab) as editor:
        editor.launch(argv)
        editor.ask(
            "setBreakpoints", source={"path": listed.split('"')[1]}, breakpoints=[{"line": line}]
        )
        editor.run()
        assert editor.stop()["reason"] == "breakpoint"
