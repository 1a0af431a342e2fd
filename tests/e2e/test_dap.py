"""`pyext dap`: launching, stacks, steps, pause and crashes, as an editor sees them."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from .harness.editor import (
    ALL_DEBUGGERS,
    COUNTING,
    LINE,
    ONE_DEBUGGER,
    TWO_DEBUGGERS,
    Editor,
    place,
    write_program,
)
from .harness.matrix import program
from .harness.terminal import Terminal
from .harness.tutorials import TUTORIALS, build_tutorial

PROGRAM = """def callback(number):
    double = number * 2
    return double
{prepare}
result = {call}
print("result", result > 0)
"""


def tutorial_program(lab, name="pybind11"):
    tutorial, folder = TUTORIALS[name], build_tutorial(name, "-g -O0")
    lab.env |= {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    prepare = tutorial.prepare.format(folder=folder)
    (lab.folder / "program.py").write_text(PROGRAM.format(prepare=prepare, call=tutorial.call))
    return [program(tutorial.python), "program.py"]


@pytest.mark.parametrize("debugger", ALL_DEBUGGERS)
def test_steps_cross_both_languages_with_one_event_each(lab, debugger):
    first, call, last = (
        f"binder.cpp:{TUTORIALS['pybind11'].line(mark)}" for mark in ("first", "call", "last")
    )
    argv = tutorial_program(lab)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        (pending,) = editor.break_at("program.py", 5)
        editor.ask("setExceptionBreakpoints", filters=["uncaught"])
        editor.run()
        assert editor.stop()["hitBreakpointIds"] == [pending["id"]]
        assert not pending["verified"]
        assert editor.event("breakpoint")["breakpoint"]["verified"]
        steps = [editor.step(each) for each in ("stepIn", "next", "stepIn", "next")]
        assert steps == [first, call, "program.py:2", "program.py:3"]
        assert list(map(place, editor.frames())) == ["program.py:3", call, "program.py:5"]
        steps = [editor.step(each) for each in ("stepOut", "next", "stepOut", "next")]
        assert steps == [call, last, "program.py:5", "program.py:6"]
        editor.resume()
        assert editor.exit_code() == 0
        assert len(editor.events("stopped")) == 9
        assert len(editor.events("breakpoint")) == 1
        assert editor.output() == "result True\n"
        editor.ask("disconnect")


def stopped_in_callback(editor, argv, **keys):
    editor.launch(argv, **keys)
    editor.break_at("program.py", 2)
    editor.run()
    editor.stop()
    return editor.frames()


def test_glue_is_dimmed_without_just_my_code(lab):
    argv = tutorial_program(lab)
    with Editor(lab) as editor:
        frames = stopped_in_callback(editor, argv, justMyCode=False)
        own = [place(each) for each in frames if each["presentationHint"] == "normal"]
        assert own == ["program.py:2", "binder.cpp:17", "program.py:5"]
        glue = [each for each in frames if "pybind11::" in each["name"]]
        assert glue
        assert {each["source"]["presentationHint"] for each in glue} == {"deemphasize"}
        assert not any("ctermid" in each["name"] for each in frames)
        page = editor.ask("stackTrace", threadId=editor.thread, startFrame=2, levels=3)
        assert page == {"stackFrames": frames[2:5], "totalFrames": len(frames)}


@pytest.mark.parametrize(("is_just_mine", "file"), [(True, "program.py"), (False, "shlex.py")])
def test_just_my_code_decides_whether_a_step_enters_the_standard_library(lab, is_just_mine, file):
    argv = write_program(lab, ", shlex\nshlex.quote('a b')\ndone = 1\n")
    with Editor(lab) as editor:
        editor.launch(argv, justMyCode=is_just_mine)
        editor.break_at("program.py", 2)
        editor.run()
        editor.stop()
        assert editor.step("stepIn").startswith(file)


@pytest.mark.parametrize("debugger", TWO_DEBUGGERS)
def test_program_gets_its_arguments_variables_and_folder(lab, debugger):
    source = """, json
print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd(), sys.flags.optimize]))
print("né", file=sys.stderr)
sys.exit(7)
"""
    folder = lab.folder / "a folder's name"
    folder.mkdir()
    python, _ = write_program(lab, source)
    (lab.folder / "program.py").rename(folder / "the tool.py")
    words = ["", "a b", "$HOME `id` *", "'\"\\", "line\nbreak", "é", "--"]
    variables = {"ODD": " a\nb ", "a.b": "1", "NUMBER": 3, "PYTHONPATH": None}
    with Editor(lab, debugger) as editor:
        editor.ask(
            "launch",
            python=python,
            pythonArgs=["-O"],
            module="the tool",
            args=words,
            env=variables,
            cwd=str(folder),
        )
        editor.run()
        assert editor.exit_code() == 7
        expected = {**editor.env, **variables, "NUMBER": "3", "PWD": str(folder), "TERM": "dumb"}
        del expected["PYTHONPATH"]
        arguments, environment, cwd, optimize = json.loads(editor.output())
        del environment["PYEXT_DEBUGGER"], environment["PYEXT_LOG"]
        assert [arguments, environment, cwd, optimize] == [words, expected, str(folder), 1]
        assert editor.output("stderr") == "né\n"


def test_pytest_stops_in_a_test_and_on_entry(lab):
    (lab.folder / "test_it.py").write_text(
        "def test_sum():\n    total = 2\n    assert total == 2\n"
    )
    with Editor(lab) as editor:
        editor.ask(
            "launch",
            python=program("hosts"),
            module="pytest",
            args="-q 'test_it.py'",
            stopOnEntry=True,
        )
        editor.break_at("test_it.py", 3)
        editor.run()
        assert editor.stop()["reason"] == "entry"
        assert editor.frame()["source"]["path"].endswith("pytest/__main__.py")
        editor.resume()
        editor.stop()
        assert (editor.frame()["name"], editor.place()) == ("test_sum", "test_it.py:3")
        editor.resume()
        assert editor.exit_code() == 0
        assert "1 passed" in editor.output()
        assert "never bound" not in editor.output("console")


@pytest.mark.parametrize("debugger", TWO_DEBUGGERS)
def test_program_in_the_editors_terminal(lab, debugger):
    source = """
name = input("name? ")
try:
    print("hello", name, os.environ["FROM_THE_SHELL"], flush=True)
    time.sleep(1000)
except KeyboardInterrupt:
    print("interrupted")
"""
    python, script = write_program(lab, source)
    with Editor(lab, debugger, supportsRunInTerminalRequest=True) as editor:
        launch = editor.send("launch", python=python, program=script, console="integratedTerminal")
        request = editor.wait(lambda message: message["type"] == "request")
        with Terminal(
            request["arguments"]["args"], {**editor.env, "FROM_THE_SHELL": "yes"}
        ) as terminal:
            answer = {"type": "response", "command": "runInTerminal", "success": True, "body": {}}
            editor.write({**answer, "seq": editor.number(), "request_seq": request["seq"]})
            assert editor.response(launch)["success"]
            editor.run()
            terminal.expect(r"name\? ")
            terminal.type("world\n")
            terminal.expect("hello world yes")
            terminal.type("\x03")
            terminal.expect("interrupted")
            assert editor.exit_code() == 0
            assert not editor.output()


BUSY = """, signal, threading
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
def spin():
    print(threading.get_native_id(), flush=True)
    while not os.path.exists("done"): pass
spinner = threading.Thread(target=spin, name="spinner")
spinner.start()
spinner.join()
"""


@pytest.mark.parametrize("debugger", ALL_DEBUGGERS)
def test_pause_in_a_program_that_blocks_all_signals(lab, debugger):
    argv = write_program(lab, BUSY)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.run()
        editor.wait_for_output("\n")
        pid, spinner = editor.event("process")["systemProcessId"], int(editor.output())
        assert "is running" in editor.refusal("stackTrace", threadId=pid)
        assert editor.ask("threads")["threads"][0]["id"] == pid
        for _ in range(3):
            editor.ask("pause", threadId=spinner)
            assert (editor.stop()["reason"], editor.thread) == ("pause", spinner)
            editor.resume()
        editor.ask("pause", threadId=spinner)
        editor.stop()
        assert editor.ask("threads")["threads"] == [
            {"id": pid, "name": "MainThread"},
            {"id": spinner, "name": f"spinner ({spinner})"},
        ]
        assert "spin" in [each["name"] for each in editor.frames()]
        (lab.folder / "done").touch()
        editor.resume()
        assert editor.exit_code() == 0
        assert len(editor.events("stopped")) == 4


@pytest.mark.parametrize("debugger", TWO_DEBUGGERS)
def test_step_outlasts_a_request_and_a_log_point(lab, debugger, counting):
    source = """; import os
def slow():
    print("waiting")
    while not os.path.exists("done"): pass
    lib.add_up(2)
slow()
after = 1
"""
    argv = write_program(lab, source, counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.break_at("program.py", 6)
        editor.run()
        editor.stop()
        editor.ask("next", threadId=editor.thread)
        editor.wait_for_output("waiting")
        editor.break_at(COUNTING, {"line": LINE["add"], "logMessage": "passed"})
        (lab.folder / "done").touch()
        assert (editor.stop()["reason"], editor.place()) == ("step", "program.py:7")
        assert editor.output("console").count("passed\n") == 2


def assert_shows_the_crash(editor):
    stop = editor.stop()
    assert stop["reason"] == "exception"
    exception = editor.ask("exceptionInfo", threadId=editor.thread)
    assert exception["exceptionId"] == "SIGSEGV"
    assert "null pointer" in exception["description"]
    assert [place(each) for each in editor.frames() if "source" in each] == [
        f"counting.cpp:{LINE['store']}",
        "program.py:3",
        "program.py:4",
    ]


CRASH = "\ndef fail(size):\n    lib.store(None)\nfail(12)\n"


@pytest.mark.parametrize("debugger", ALL_DEBUGGERS)
def test_crash_shows_its_diagnosis(lab, debugger, counting):
    argv = write_program(lab, CRASH, counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.run()
        assert_shows_the_crash(editor)
        editor.resume()
        assert editor.exit_code() == 128 + signal.SIGSEGV


@pytest.mark.parametrize("debugger", ALL_DEBUGGERS)
def test_core_file(lab, debugger, counting):
    python, script = write_program(lab, CRASH, counting)
    core = lab.kernel_core([python, lab.folder / script]).rename(lab.folder / "the job.core")
    with Editor(lab, debugger) as editor:
        editor.attach(coreFile=str(core))
        (refused,) = editor.break_at("program.py", 3)
        assert (refused["verified"], refused["message"]) == (False, "A core file cannot run.")
        editor.run()
        assert_shows_the_crash(editor)
        python_frame = next(each for each in editor.frames() if each["name"] == "fail")
        assert "12" in editor.evaluate("py-print size", frame=python_frame)["result"]
        for request in "continue", "next":
            assert "cannot run" in editor.refusal(request, threadId=editor.thread)


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
def test_commands_in_the_console(lab, debugger):
    argv = tutorial_program(lab)
    with Editor(lab, debugger) as editor:
        inner, native, outer = stopped_in_callback(editor, argv)
        assert "binder.cpp:17" in editor.evaluate("py-native-bt")["result"]
        assert f"number = {editor.thread}" in editor.evaluate("py-locals", frame=inner)["result"]
        assert "  >5 " in editor.evaluate("pyext py-list", frame=outer)["result"]
        assert editor.evaluate("py-eval number - number + 5")["result"] == "5"
        own = "frame variable number" if "lldb" in debugger else "print number"
        assert str(editor.thread) in editor.evaluate(f"-exec {own}", frame=native)["result"]
        assert "no command" in editor.refusal("evaluate", expression="pyext no", context="repl")
        editor.evaluate("py-next")
        editor.event("continued")
        editor.stop()
        assert editor.place() == "program.py:3"
        assert len(editor.events("stopped")) == 2


def test_sources_that_have_moved_or_have_no_file(lab, counting):
    source = """; import linecache
text = "def made():\\n    lib.add_up(1)\\n"
linecache.cache["<made>"] = len(text), None, text.splitlines(True), "<made>"
exec(compile(text, "<made>", "exec"))
made()
"""
    argv = write_program(lab, source, counting)
    copy = Path(shutil.copy(COUNTING, lab.folder))
    with Editor(lab, linesStartAt1=False) as editor:
        editor.launch(argv, sourceFileMap={str(COUNTING.parent): str(lab.folder)})
        editor.break_at(copy, LINE["return"] - 1)
        editor.run()
        editor.stop()
        native, made, _ = editor.frames()
        assert (native["source"]["path"], native["line"]) == (str(copy), LINE["return"] - 1)
        text = editor.ask("source", sourceReference=made["source"]["sourceReference"])["content"]
        assert text.splitlines()[made["line"]] == "    lib.add_up(1)"


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
def test_trap_of_the_program_is_a_stop(lab, debugger):
    """lldb itself passes over a SIGTRAP from kill(), which it takes for the end of a step."""
    argv = write_program(lab, ", signal\nsignal.raise_signal(signal.SIGTRAP)\n")
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.run()
        assert "SIGTRAP" in editor.stop()["text"]
        editor.resume()
        assert editor.exit_code() == 0


BLOCKED = """; import os, threading
def wait(): print("waiting"); lib.system(b"until test -e done; do sleep 0.05; done")
def work():
    done = 1
threading.Thread(target=work).start()
"""


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
def test_pause_ends_the_wait_for_an_evaluation(lab, debugger):
    argv = write_program(lab, BLOCKED, "libc.so.6")
    with Editor(lab, debugger) as editor:
        editor.launch(argv, subProcess=False)
        editor.break_at("program.py", 4)
        editor.run()
        editor.stop()
        evaluation = editor.send(
            "evaluate", expression="py-eval --timeout 0 wait()", context="repl"
        )
        editor.wait_for_output("waiting")
        editor.send("threads")
        editor.ask("pause", threadId=editor.thread)
        assert "waits in native code" in editor.response(evaluation)["message"]
        editor.event("continued")
        editor.stop()
        assert "wait" in [each["name"] for each in editor.frames()]
        (lab.folder / "done").touch()
        editor.resume()
        editor.stop()
        assert editor.place() == "program.py:4"
        editor.resume()
        assert editor.exit_code() == 0


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
def test_debuggers_own_command_runs_the_program(lab, debugger, counting):
    argv = write_program(lab, "\nlib.add_up(2)\n", counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.break_at(COUNTING, LINE["add"])
        editor.run()
        editor.stop()
        editor.evaluate("-exec continue")
        editor.event("continued")
        assert editor.stop()["reason"] == "breakpoint"
        assert editor.evaluate("index")["result"] == "1"
        editor.evaluate("-exec continue")
        assert editor.exit_code() == 0


@pytest.mark.parametrize("debugger", TWO_DEBUGGERS)
def test_pause_in_a_python_loop_can_evaluate(lab, debugger):
    argv = write_program(lab, "\ngoing = print('ready') or True\nwhile going:\n    count = 1\n")
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.run()
        editor.wait_for_output("ready")
        editor.ask("pause", threadId=editor.event("process")["systemProcessId"])
        assert editor.stop()["reason"] == "pause"
        editor.evaluate("going = False")
        editor.resume()
        assert editor.exit_code() == 0
