"""`pyext dap`: bad requests, and what is left when the editor or the debugger goes away."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from .harness.attached import status_of
from .harness.editor import COUNTING, LINE, ONE_DEBUGGER, TWO_DEBUGGERS, Editor, write_program
from .harness.lab import eventually
from .harness.matrix import PROGRAMS, wide
from .harness.steady_job import AT, assert_ends_unharmed, hooks, steady_job

DAMAGED = [
    b"{not json",
    b"[1, 2]",
    b'{"type": "request", "command": "threads"}',
    b'{"seq": "one", "type": "request", "command": "threads"}',
    b'{"seq": 1, "command": "\xff"}',
    b"[" * 100_000,
]
WRONG_VALUES = [None, "text", -1, 2**40, 1.5, [], [None], {}, {"path": 3}, [{"line": "x"}], True]
REQUESTS = {
    "setBreakpoints": ["source", "breakpoints"],
    "setFunctionBreakpoints": ["breakpoints"],
    "setExceptionBreakpoints": ["filters", "filterOptions"],
    "stackTrace": ["threadId", "startFrame", "levels"],
    "source": ["sourceReference"],
    "exceptionInfo": ["threadId"],
    "next": ["threadId"],
    "evaluate": ["expression", "frameId", "context"],
    "scopes": ["frameId"],
    "variables": ["variablesReference", "start", "count"],
    "setVariable": ["variablesReference", "name", "value"],
    "launch": ["program", "args"],
    "attach": ["processId"],
}


@pytest.mark.parametrize("debugger", TWO_DEBUGGERS)
def test_session_goes_on_after_malformed_requests(lab, debugger):
    argv = write_program(lab, "\nfirst = 1\nsecond = 2\n")
    with Editor(lab, debugger) as editor:
        assert "no program yet" in editor.refusal("stackTrace", threadId=1)
        editor.launch(argv)
        editor.break_at("program.py", 2)
        editor.run()
        editor.stop()
        for body in DAMAGED:
            editor.write(body)
            assert "has ignored a message" in editor.event("output", category="important")["output"]
        editor.process.stdin.write(b"Content-Length: many\r\n\r\n{}")
        assert "Content-Length" in editor.event("output", category="important")["output"]
        for message in (
            {"type": "request"},
            {"type": "event", "command": "threads"},
            {"type": "request", "command": 3},
            {"type": "request", "command": "threads", "arguments": [1]},
            {"type": "request", "command": "fly"},
        ):
            seq = editor.number()
            editor.write({"seq": seq, **message})
            assert not editor.response(seq)["success"]
        for command, names in REQUESTS.items():
            assert editor.refusal(command, **dict.fromkeys(names, 1.5))
            for value in WRONG_VALUES:
                editor.response(editor.send(command, **dict.fromkeys(names, value)))
        assert editor.step("next") == "program.py:3"


def test_wrong_configurations_name_their_cause(lab):
    python, script = write_program(lab, "\nprint('ran')\n")
    good = {"python": python, "program": script}
    with Editor(lab) as editor:
        for keys, cause in (
            ({"program": None}, 'either "program"'),
            ({"module": "json"}, 'either "program"'),
            ({"program": "gone.py"}, "gone.py: No such file"),
            ({"python": "/no/python"}, "no program /no/python"),
            ({"python": str(lab.folder / script)}, '"python" is wrong'),
            ({"cwd": "/no/folder"}, '"cwd" is wrong'),
            ({"args": [1]}, '"args" has the wrong type'),
            ({"env": {"A": []}}, '"env" must give'),
            ({"console": "window"}, '"console" must be'),
        ):
            assert cause in editor.refusal("launch", **{**good, **keys})
        for keys, cause in (
            ({}, 'either "processId"'),
            ({"processId": "mine"}, "must be a number"),
            ({"processId": 2**22 + 1}, str(2**22 + 1)),
            ({"coreFile": script}, "core"),
            ({"coreFile": "gone.core"}, "gone.core"),
        ):
            assert cause in editor.refusal("attach", **keys)
        editor.launch([python, script], noDebug=True)
        editor.break_at(script, 2)
        editor.run()
        assert (editor.exit_code(), editor.output()) == (0, "ran\n")


def test_debugger_that_cannot_run(lab):
    with Editor(lab, "/no/such/gdb") as editor:
        assert "/no/such/gdb" in editor.refusal("threads")
    with Editor(lab, "gdb-8") as editor:
        assert "needs gdb 12" in editor.refusal("threads")


FAMILY = """, subprocess
subprocess.Popen(["setsid", "sh", "-c", "sleep 1000 &"]).wait()
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"])
print("ready")
time.sleep(1000)
"""
WAYS_TO_CLOSE = {
    "disconnect": lambda editor: editor.ask("disconnect", terminateDebuggee=True),
    "end of input": lambda editor: editor.process.stdin.close(),
    "SIGTERM": lambda editor: editor.process.terminate(),
    "SIGKILL": lambda editor: editor.process.kill(),
}


@pytest.mark.parametrize(
    ("debugger", "way"),
    [
        *(("gdb", way) for way in WAYS_TO_CLOSE),
        *((debugger, "SIGKILL") for debugger in ("gdb-18", "lldb", "cuda-gdb-13")),
        *(wide("lldb", way) for way in list(WAYS_TO_CLOSE)[:-1]),
    ],
)
def test_no_process_outlives_the_editor(lab, debugger, way):
    argv = write_program(lab, FAMILY)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.run()
        editor.wait_for_output("ready")
        assert len(editor.processes()) >= 6
        WAYS_TO_CLOSE[way](editor)
        eventually(lambda: not editor.processes())


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
def test_debugger_that_dies(lab, debugger):
    argv = write_program(lab, FAMILY)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.run()
        editor.wait_for_output("ready")
        job = editor.event("process")["systemProcessId"]
        tracer = status_of(job, "TracerPid")
        os.kill(int(status_of(tracer, "PPid") if "lldb" in debugger else tracer), signal.SIGKILL)
        assert "ended unexpectedly" in editor.event("output", category="important")["output"]
        editor.event("terminated")
        assert job not in editor.processes()
        editor.ask("disconnect")


@pytest.mark.parametrize(
    ("debugger", "way", "is_stopped"),
    [
        *((debugger, "disconnect", True) for debugger in ("gdb", "gdb-18", "lldb", "cuda-gdb-13")),
        *((debugger, "SIGKILL", False) for debugger in ("gdb", "lldb")),
        *(
            wide(debugger, way, way == "SIGKILL")
            for debugger in ("gdb", "gdb-12", "gdb-18", "lldb", "lldb-21", "cuda-gdb-13")
            for way in WAYS_TO_CLOSE
        ),
    ],
)
def test_attached_process_runs_on_unharmed(lab, debugger, way, is_stopped):
    source, line = PROGRAMS / "steady_job.py", int(AT["add"].partition(":")[2])
    with steady_job(lab, "3.13", threads=2) as job:
        with Editor(lab, debugger) as editor:
            editor.attach(processId=str(job.pid))
            editor.ask("setExceptionBreakpoints", filters=["uncaught"])
            editor.break_at(source, line)
            editor.run()
            editor.stop()
            assert editor.place() == AT["add"]
            if not is_stopped:
                editor.break_at(source, {"line": line, "condition": "number < 0"})
                editor.resume()
                assert hooks(job) != "[]"
            WAYS_TO_CLOSE[way](editor)
        assert_ends_unharmed(job)


@pytest.mark.parametrize("debugger", ["gdb", wide("gdb-12"), wide("gdb-18")])
def test_attached_process_survives_a_logout(lab, debugger):
    """Each process of the session gets SIGTERM, while a native breakpoint is planted."""
    with steady_job(lab, "3.13", threads=2) as job:
        with Editor(lab, debugger) as editor:
            editor.attach(processId=job.pid)
            never = {"name": "getpgrp", "hitCondition": "1000000"}
            assert editor.ask("setFunctionBreakpoints", breakpoints=[never])["breakpoints"][0][
                "verified"
            ]
            editor.run()
            eventually(lambda: hooks(job) != "[]")
            for pid in editor.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
        assert_ends_unharmed(job)


def test_attach_names_the_workers_that_it_does_not_debug(lab):
    source = "\nif not os.fork(): sys.exit(len(sys.stdin.read()))\nprint('stopped', flush=True)\nos.wait()\n"
    with lab.running(write_program(lab, source)) as job, Editor(lab) as editor:
        worker = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().strip()
        editor.attach(processId=job.pid)
        assert f"workers that run already: {worker}." in editor.output("console")


@pytest.mark.parametrize("debugger", TWO_DEBUGGERS)
def test_requests_get_through_a_hot_conditional_breakpoint(lab, debugger, counting):
    argv = write_program(lab, "\nprint('ready')\nwhile True: lib.add_up(1000)\n", counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.run()
        editor.wait_for_output("ready")
        for limit in range(10):
            editor.break_at(COUNTING, {"line": LINE["add"], "condition": f"index < -{limit}"})
            editor.ask("threads")
        editor.ask("pause", threadId=editor.event("process")["systemProcessId"])
        assert editor.stop()["reason"] == "pause"


@pytest.mark.parametrize("debugger", TWO_DEBUGGERS)
def test_program_that_is_killed_while_it_is_stopped(lab, debugger):
    argv = write_program(lab, "\ndone = 1\n")
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.break_at("program.py", 2)
        editor.run()
        editor.stop()
        os.kill(editor.thread, signal.SIGKILL)
        assert editor.exit_code() == 128 + signal.SIGKILL
