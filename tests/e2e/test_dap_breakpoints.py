"""`pyext dap`: breakpoints, exception filters and workers."""

import shutil
import subprocess

import pytest

from .harness.compile import compile_library
from .harness.cuda import toolkit
from .harness.editor import (
    COUNTING,
    LINE,
    ONE_DEBUGGER,
    TWO_DEBUGGERS,
    Editor,
    place,
    write_program,
)
from .harness.matrix import PROGRAMS, program, wide
from .harness.tutorials import TUTORIALS, build_tutorial
from .test_dap import tutorial_program

LOOP = """
for index in range(10):
    # a comment
    print(index)
lib.add_up(10)
"""
FILES = {"python": ("program.py", 3, 4), "native": (COUNTING, LINE["comment"], LINE["add"])}


def stops_until_exit(editor, expression):
    """The value at each stop."""
    values = []
    while (end := editor.stop_or_exit())["event"] == "stopped":
        values.append(int(editor.evaluate(expression, "watch")["result"]))
        editor.resume()
    assert end["body"]["exitCode"] == 0
    return values


@pytest.mark.parametrize("debugger", TWO_DEBUGGERS)
@pytest.mark.parametrize("language", FILES)
def test_condition_hit_count_and_moved_line(lab, debugger, language, counting):
    file, comment, line = FILES[language]
    argv = write_program(lab, LOOP, counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        wanted = {"line": comment, "condition": "index % 2 == 1", "hitCondition": "%2"}
        (pending,) = editor.break_at(file, wanted)
        editor.run()
        assert stops_until_exit(editor, "index") == [3, 7]
        assert not pending["verified"]
        assert editor.events("breakpoint") == [
            {
                "reason": "changed",
                "breakpoint": {"id": pending["id"], "verified": True, "line": line},
            }
        ]


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
@pytest.mark.parametrize("language", FILES)
def test_log_message(lab, debugger, language, counting):
    file, _, line = FILES[language]
    argv = write_program(lab, LOOP, counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        message = "{{at}} {index} and {index * 2}"
        editor.break_at(file, {"line": line, "logMessage": message, "hitCondition": ">8"})
        editor.run()
        assert editor.exit_code() == 0
        logged = [each for each in editor.output("console").splitlines() if "{at}" in each]
        assert logged == ["{at} 8 and 16", "{at} 9 and 18"]


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
def test_breakpoints_are_replaced_and_keep_their_counts(lab, debugger, counting):
    argv = write_program(lab, LOOP, counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        third = {"line": 4, "hitCondition": ">= 3"}
        (kept,) = editor.break_at("program.py", third)
        editor.run()
        editor.stop()
        same, wrong, beyond = editor.break_at(
            "program.py", third, {"line": 5, "hitCondition": "often"}, 99
        )
        assert (same["id"], same["verified"]) == (kept["id"], True)
        assert "is no hit count" in wrong["message"]
        editor.resume()
        editor.stop()
        assert editor.output().split() == ["0", "1", "2"]
        failed = editor.events("breakpoint")[-1]["breakpoint"]
        assert (failed["id"], failed["reason"]) == (beyond["id"], "failed")
        editor.break_at("program.py")
        (native,) = editor.break_at(COUNTING, LINE["add"])
        assert native["verified"]
        editor.resume()
        assert editor.stop()["hitBreakpointIds"] == [native["id"]]
        editor.break_at(COUNTING)
        editor.resume()
        assert editor.exit_code() == 0


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
@pytest.mark.parametrize("language", FILES)
def test_wrong_condition_stops_and_says_why(lab, debugger, language, counting):
    file, _, line = FILES[language]
    argv = write_program(lab, LOOP, counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.break_at(file, {"line": line, "condition": "nonesuch > 1"})
        editor.run()
        assert "nonesuch" in editor.stop()["text"]


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
def test_unbound_breakpoint_says_why_while_the_program_runs(lab, debugger):
    library = compile_library("counting.cpp", lab.folder / "counting.so")
    argv = write_program(lab, "; import time\ntime.sleep(1000)\n", library)
    source = shutil.copy(COUNTING, lab.folder)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.break_at(source, LINE["add"])
        editor.run()
        changed = editor.event("breakpoint")["breakpoint"]
        assert not changed["verified"]
        assert "counting.so" in changed["message"]
        assert "-g" in changed["message"]
        assert not editor.events("stopped")


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
def test_function_breakpoints_in_both_languages(lab, debugger, counting):
    argv = write_program(lab, "\ndef outer():\n    lib.add_up(1)\nouter()\n", counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.ask("setFunctionBreakpoints", breakpoints=[{"name": "outer"}, {"name": "add_up"}])
        editor.run()
        for name in "outer", "add_up":
            editor.stop()
            assert editor.frame()["name"] == name
            editor.resume()
        assert editor.exit_code() == 0
        assert "never bound" not in editor.output("console")


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])
@pytest.mark.parametrize("name", ["C API", "Cython", "PyO3"])
def test_breakpoints_in_other_languages(lab, debugger, name):
    argv, tutorial = tutorial_program(lab, name), TUTORIALS[name]
    source = build_tutorial(name, "-g -O0") / tutorial.source
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.break_at(source, tutorial.line("call"))
        editor.run()
        editor.stop()
        frame = editor.frame()
        assert (frame["source"]["path"], frame["line"]) == (str(source), tutorial.line("call"))
        assert editor.step("stepIn") == "program.py:2"


def test_breakpoint_in_the_host_code_of_a_cuda_file(lab):
    source, library = PROGRAMS / "launches.cu", lab.folder / "launches.so"
    build = ["-g", "-shared", "-Xcompiler", "-fPIC", source, "-o", library]
    subprocess.run([f"{toolkit()}/bin/nvcc", *build], check=True)
    line = next(n for n, text in enumerate(source.read_text().splitlines(), 1) if "<<<" in text)
    argv = write_program(lab, "\nlib.by_chevrons(None, 1)\n", library)
    with Editor(lab, "cuda-gdb-13") as editor:
        editor.launch(argv)
        editor.break_at(source, line)
        editor.run()
        editor.stop()
        assert list(map(place, editor.frames())) == [f"launches.cu:{line}", "program.py:2"]


RAISING = """
try:
    raise KeyError("caught")
except KeyError:
    lib.recover()
raise ValueError("the end")
"""


@pytest.mark.parametrize("debugger", ONE_DEBUGGER)
@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"filters": ["uncaught"]}, [("ValueError", "the end", "program.py:6")]),
        (
            {"filters": ["throw"], "filterOptions": [{"filterId": "raised", "condition": "Key"}]},
            [
                ("KeyError", "'caught'", "program.py:3"),
                ("std::out_of_range", "no such row", f"counting.cpp:{LINE['throw']}"),
            ],
        ),
    ],
)
def test_exception_filters(lab, debugger, filters, expected, counting):
    argv = write_program(lab, RAISING, counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.ask("setExceptionBreakpoints", filters=["raised"])
        editor.ask("setExceptionBreakpoints", **filters)
        editor.run()
        for each in expected:
            assert editor.stop()["reason"] == "exception"
            found = editor.ask("exceptionInfo", threadId=editor.thread)
            assert (found["exceptionId"], found["description"], editor.place()) == each
            editor.resume()
        assert editor.exit_code() == 1
        assert editor.output("console") == "The program has ended with status 1.\n"


def test_exception_in_a_library_opens_the_users_frame(lab):
    argv = write_program(lab, ", json\njson.loads('{')\n")
    with Editor(lab) as editor:
        editor.launch(argv)
        editor.ask("setExceptionBreakpoints", filters=["uncaught"])
        editor.run()
        editor.stop()
        *library, own = editor.frames()
        assert {each["source"]["presentationHint"] for each in library} == {"deemphasize"}
        assert (place(own), own["presentationHint"]) == ("program.py:2", "normal")


WORKERS = """; import multiprocessing, os, time
def work(barrier):
    barrier.wait()
    print(os.getpid())
    lib.add_up(1)
    done = 1
def wait(barrier):
    while not os.path.exists("go"): time.sleep(0.01)
    work(barrier)
if __name__ == "__main__":
    context = multiprocessing.get_context("{method}")
    barrier = context.Barrier(2)
    workers = [context.Process(target=wait, args=[barrier]) for _ in range(2)]
    for each in workers: each.start()
    print(*(each.pid for each in workers), "started")
    for each in workers: each.join()
    assert [each.exitcode for each in workers] == [0, 0]
"""


@pytest.mark.parametrize("debugger", ["gdb", *map(wide, ["gdb-12", "gdb-18", "cuda-gdb-13"])])
@pytest.mark.parametrize("method", ["fork", wide("spawn")])
def test_workers_appear_and_stop(lab, debugger, method, counting):
    argv = write_program(lab, WORKERS.format(method=method), counting)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.run()
        editor.wait_for_output("started")
        workers = set(map(int, editor.output().split()[:2]))
        for pid in workers:
            editor.event("thread", reason="started", threadId=pid)
        listed = {each["id"]: each["name"] for each in editor.ask("threads")["threads"]}
        assert all(listed[pid] == f"Worker {pid}: MainThread" for pid in workers)
        editor.break_at("program.py", 5)
        (lab.folder / "go").touch()
        hit = []
        while (message := editor.stop_or_exit())["event"] == "stopped":
            assert editor.place() == "program.py:5"
            hit.append(editor.thread)
            if len(hit) == 1:
                assert (editor.step("next"), editor.thread) == ("program.py:6", hit[0])
            editor.resume()
        assert sorted(hit) == sorted(workers)
        assert message["body"]["exitCode"] == 0
        ended = {each["threadId"] for each in editor.events("thread") if each["reason"] == "exited"}
        assert ended >= workers


POOL = """; import multiprocessing
def work(count):
    return lib.add_up(count)
with multiprocessing.get_context("fork").Pool(2) as pool:
    totals = pool.map(work, [2, 2, 2])
    after = 1
"""


def test_log_points_in_workers_do_not_hold_up_a_step(lab, counting):
    argv = write_program(lab, POOL, counting)
    with Editor(lab) as editor:
        editor.launch(argv)
        editor.break_at("program.py", 5)
        editor.break_at(COUNTING, {"line": LINE["return"], "logMessage": "total {total}"})
        editor.run()
        editor.stop()
        assert editor.step("next") == "program.py:6"
        assert editor.output("console").splitlines()[1:] == ["total 1"] * 3


def test_files_of_other_languages_are_refused(lab):
    argv = write_program(lab, "\n")
    with Editor(lab) as editor:
        editor.launch(argv)
        (refused,) = editor.break_at("page.ts", 1)
        assert (refused["verified"], refused["reason"]) == (False, "failed")


@pytest.mark.parametrize(
    ("condition", "text"),
    [("number > 0 and True", ""), ("number < 0", None), ("callback", "Python object")],
)
def test_condition_in_a_cython_file(lab, condition, text):
    argv, tutorial = tutorial_program(lab, "Cython"), TUTORIALS["Cython"]
    source = build_tutorial("Cython", "-g -O0") / tutorial.source
    with Editor(lab) as editor:
        editor.launch(argv)
        editor.break_at(source, {"line": tutorial.line("call"), "condition": condition})
        editor.run()
        if text is None:
            assert editor.exit_code() == 0
        else:
            said = editor.stop().get("text", "")
            assert text in said if text else not said


def test_raised_filter_passes_what_a_library_catches_itself(lab):
    test = "def test_it():\n    try:\n        {}['key']\n    except KeyError:\n        pass\n"
    (lab.folder / "test_it.py").write_text(test)
    with Editor(lab) as editor:
        editor.ask("launch", python=program("hosts"), module="pytest", args=["-q", "test_it.py"])
        editor.ask("setExceptionBreakpoints", filters=["raised"])
        editor.run()
        assert (editor.stop()["text"], editor.place()) == ("KeyError: 'key'", "test_it.py:3")
        editor.resume()
        assert editor.exit_code() == 0


INCLUDED = """def classify(int size):
    cdef int kind = 0
    if size > 0:
        if size > 1:
            kind = 2
    kind += 1
    return kind
"""


@pytest.mark.wide
def test_included_cython_file(lab):
    (lab.folder / "part.pxi").write_text(INCLUDED)
    (lab.folder / "whole.pyx").write_text('include "part.pxi"\n')
    build = [program("binders"), "-m", "Cython.Build.Cythonize", "-i", "whole.pyx"]
    subprocess.run(build, cwd=lab.folder, env={**lab.env, "CFLAGS": "-g -O0"}, check=True)
    argv = write_program(lab, ", whole\nwhole.classify(2)\n", python="binders")
    with Editor(lab) as editor:
        editor.launch(argv)
        editor.break_at("part.pxi", 5)
        editor.run()
        editor.stop()
        assert [editor.place(), editor.step("next")] == ["part.pxi:5", "part.pxi:6"]


@pytest.mark.parametrize("python", ["3.13", "3.8"])
def test_step_leaves_a_comprehension_that_has_a_breakpoint(lab, python):
    argv = write_program(lab, "\nsquares = [n * n for n in range(3)]\ndone = 1\n", python=python)
    with Editor(lab) as editor:
        editor.launch(argv)
        editor.break_at("program.py", 2)
        editor.run()
        editor.stop()
        assert editor.step("next") == "program.py:3"
