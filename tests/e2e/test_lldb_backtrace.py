"""Python frames in the own backtrace of lldb 22, and in lldb-dap."""

import contextlib
import re
from pathlib import Path

import pytest

from .harness.debuggers import load_line
from .harness.ide import Dap
from .harness.matrix import program
from .harness.tutorials import TUTORIALS, build_tutorial

pytestmark = pytest.mark.wide

LLDB = "lldb-22"
THREADS = """import threading
def inner(mark):
    native.stop_here(truth())
def outer(mark):
    sorted([1], key=lambda _: inner("of inner"))
def wait():
    native.park()
threading.Thread(target=wait, daemon=True).start()
native.wait_until_parked(1)
outer("of outer")
"""
CALLBACK = """import example
def callback(number):
    double = number * 2
    return double
result = example.each(callback)
done = 1
"""
BINDER = TUTORIALS["pybind11"]


def python_frames(output):
    return [
        (name.rpartition(".")[2], file, int(line))
        for name, file, line in re.findall(r"\[Python\] (\S+) at ([^:\s]+):(\d+)", output)
    ]


def true_frames(thread):
    return [(each["name"], Path(each["file"]).name, each["line"]) for each in thread["frames"]]


def debug_callback(lab, commands):
    lab.env["PYTHONPATH"] = str(build_tutorial("pybind11", "-g -O0"))
    (lab.folder / "program.py").write_text(CALLBACK)
    return lab.debug(LLDB, commands, argv=[program(BINDER.python), "program.py"], launcher=True)


@pytest.mark.parametrize("way", ["", ":attach", ":core"])
def test_bt_has_the_python_frames_of_all_threads(lab, way):
    commands = ["bt all", "pyext python-frames off", "bt all", "pyext python-frames on", "bt all"]
    view = lab.view(LLDB + way, lab.write("debian", THREADS), commands)
    mixed, _, plain, _, again = view.outputs
    found = [python_frames(each) for each in re.split(r"thread #\d", mixed)[1:]]
    assert sorted(found) == sorted(map(true_frames, view.truth["threads"]))
    assert re.sub(r"(?m)^ +\[Python\].*\n", "", mixed) == plain
    assert "[Python]" not in plain
    assert again == mixed


def test_a_count_and_lldbs_own_options(lab):
    view = lab.view(LLDB, lab.write("debian", THREADS), ["bt 2", "bt -c 2", "thread backtrace"])
    counted, with_option, own = view.outputs
    assert counted == with_option
    assert own.startswith(counted)
    assert "[Python]" not in own


def test_at_a_python_stop_the_line_comes_first(lab):
    commands = ["py-break program.py:3", "run", "bt", "py-locals", "next", "bt", "finish", "bt"]
    _, _, stack, variables, _, later, _, native = debug_callback(lab, commands)
    assert stack.splitlines()[1].strip() == "[Python] callback at program.py:3"
    assert python_frames(stack) == [("callback", "program.py", 3), ("<module>", "program.py", 5)]
    assert not re.search("ctermid|<pyext>", stack)
    assert "number = " in variables
    assert python_frames(later)[0] == ("callback", "program.py", 4)
    assert python_frames(native) == [("<module>", "program.py", 5)]
    assert "example" in native.splitlines()[1]


@contextlib.contextmanager
def launched(lab, argv, *commands, **env):
    with Dap([Path(program(LLDB)).with_name("lldb-dap")], lab) as dap:
        dap.ask("initialize", adapterID="lldb-dap", pathFormat="path")
        dap.send(
            "launch",
            program=argv[0],
            args=argv[1:],
            env=env,
            initCommands=[load_line(LLDB)],
            preRunCommands=list(commands),
        )
        dap.wait("event", "initialized")
        dap.ask("configurationDone")
        thread = dap.wait("event", "stopped")["threadId"]
        dap.ask("threads")  # Its first answer has those of the start.
        yield dap, thread
        dap.ask("disconnect", terminateDebuggee=True)


def frames_of(dap, thread):
    return dap.ask("stackTrace", threadId=thread)["stackFrames"]


def shown_in_python(dap, thread):
    return [
        (re.split("[ .]", each["name"])[-1], Path(each["source"]["path"]).name, each["line"])
        for each in frames_of(dap, thread)
        if "[Python]" in each["name"]
    ]


def assert_all_threads_are_true(dap, truth):
    found = [shown_in_python(dap, each["id"]) for each in dap.ask("threads")["threads"]]
    assert sorted(found) == sorted(map(true_frames, truth["threads"]))


def test_lldb_dap(lab):
    argv = lab.write("debian", THREADS)
    with launched(lab, argv, "py-break --temporary program.py:6", PYEXT_STOP="crash") as (
        dap,
        main,
    ):

        def console(line, frame):
            dap.ask("scopes", frameId=frame["id"])  # which selects it
            return dap.ask("evaluate", expression=line, context="repl", frameId=frame["id"])[
                "result"
            ]

        assert shown_in_python(dap, main) == [
            ("outer", "program.py", 6),
            ("<module>", "program.py", 11),
        ]
        assert frames_of(dap, main)[0]["name"] == "[Python] outer"
        assert "of outer" in console("`py-locals", frames_of(dap, main)[0])
        dap.ask("continue", threadId=main)
        dap.wait("event", "stopped")
        assert_all_threads_are_true(dap, lab.truth())
        frames = frames_of(dap, main)
        by_name = {each["name"]: each for each in frames}
        assert "of outer" in console("`py-locals", by_name["[Python] outer"])
        assert "of inner" in console("`py-locals", by_name["[Python] inner"])
        assert "stop_here" in console("`py-native-bt", by_name["[Python] inner"])
        assert str(lab.truth()["pid"]) in console("(int) getpid()", frames[0])
        assert frames_of(dap, main) == frames
        console("`pyext python-frames off", frames[0])
        assert [each["name"] for each in frames_of(dap, main)] == [
            each["name"] for each in frames if "[Python]" not in each["name"]
        ]


def test_lldb_dap_on_a_core(lab):
    argv = lab.write("debian", THREADS)
    core = lab.kernel_core(argv)
    with Dap([Path(program(LLDB)).with_name("lldb-dap")], lab) as dap:
        dap.ask("initialize", adapterID="lldb-dap", pathFormat="path")
        first = ["settings set target.parallel-module-load false", load_line(LLDB)]
        dap.send("attach", program=argv[0], coreFile=str(core), initCommands=first)
        dap.wait("event", "initialized")
        dap.ask("configurationDone")
        dap.wait("event", "stopped")
        assert_all_threads_are_true(dap, lab.truth())


@pytest.mark.parametrize("kind", ["-g -O0", "-g -O2"])
def test_lldb_daps_steps_and_variables_are_the_same_with_and_without(lab, kind):
    lab.env["PYTHONPATH"] = str(build_tutorial("pybind11", kind))
    (lab.folder / "program.py").write_text(CALLBACK)
    argv = [program(BINDER.python), "program.py"]

    def places(switch):
        commands = f"pyext python-frames {switch}", f"b binder.cpp:{BINDER.line('first')}"
        seen = []
        with launched(lab, argv, *commands) as (dap, main):
            for move in ["next", "stepIn", "stepOut", "next", "next", *["stepOut"] * 2]:
                dap.ask(move, threadId=main)
                dap.wait("event", "stopped")
                if kind == "-g -O0":  # Otherwise it may stand just before an inlined call.
                    assert bool(shown_in_python(dap, main)) == (switch == "on")
                native = [each for each in frames_of(dap, main) if "[Python]" not in each["name"]]
                scope = dap.ask("scopes", frameId=native[1]["id"])["scopes"][0][
                    "variablesReference"
                ]
                variables = dap.ask("variables", variablesReference=scope)["variables"]
                seen.append([(each["name"], each["line"]) for each in native])
                seen.append([each["name"] for each in variables])
        return seen

    for on, off in zip(places("on"), places("off")):
        assert on == off
