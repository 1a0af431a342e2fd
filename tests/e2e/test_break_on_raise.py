"""break-on-raise. The programs mark the lines at which it must stop."""

import re
import signal

import pytest

from .harness.attached import Attached
from .harness.compile import compile_library, python_config
from .harness.debuggers import TIMEOUT
from .harness.matrix import PROGRAMS, program, wide
from .test_py_eval import matrix, printed


def debug(lab, debugger, python, source, commands):
    (lab.folder / "program.py").write_text(source)
    return lab.debug(debugger, commands, argv=[program(python), "program.py"], launcher=True)


def marked(source, mark):
    return [n for n, text in enumerate(source.splitlines(), 1) if mark in text]


def stops(outputs):
    found = re.findall(
        r"(?s)break-on-raise \d+, thread.*?Py  \S+ at program\.py:(\d+)", "".join(outputs)
    )
    return list(map(int, found))


RAISES = """import contextlib, json, os, threading
class Missing(KeyError):
    pass
class Lazy:
    def __getattr__(self, name):
        raise AttributeError(name)
def deep(depth):
    if depth == 0:
        raise Missing("gone")  # any, lookup
    try:
        deep(depth - 1)
    except KeyError as error:
        raise error
def numbers():
    yield 1
def in_thread():
    with contextlib.suppress(IndexError):
        [][0]  # any, lookup
os.environ.get("NOT THERE"), os.path.exists("/not/there"), hasattr(Lazy(), "x"), list(numbers())
with contextlib.suppress(StopIteration):
    next(iter(()))
with contextlib.suppress(KeyError):
    deep(3)
with contextlib.suppress(ImportError):
    import not_there  # any, text
with contextlib.suppress(ValueError):
    json.loads("{")  # any
with contextlib.suppress(AttributeError):
    Lazy().not_here  # any, text
thread = threading.Thread(target=in_thread)
thread.start(), thread.join()
print("the end")
"""


@pytest.mark.parametrize(("debugger", "python"), matrix("3.9"))
def test_once_for_each_exception_that_is_not_routine(lab, debugger, python):
    first, last, *others = marked(RAISES, "# any")
    commands = ["break-on-raise", "run", "py-eval depth", "py-bt", *["continue"] * 5]
    outputs = debug(lab, debugger, python, RAISES, commands)
    assert stops(outputs) == [first, *others, last]
    assert "Missing: 'gone'" in outputs[1]
    assert printed(outputs[2]) == "0"
    assert "the end" in outputs[-1]


@pytest.mark.parametrize(("debugger", "python"), [wide("gdb", "3.11"), ("lldb", "3.13")])
def test_patterns_and_the_list(lab, debugger, python):
    commands = [f"break-on-raise {each}" for each in ("LookupError", "n?t_*here", "ValueError")]
    commands += ["break-on-raise --delete 3", "break-on-raise --delete 9", "run", *["continue"] * 4]
    outputs = debug(lab, debugger, python, RAISES, [*commands, "break-on-raise --list"])
    first, last = marked(RAISES, ", lookup")
    assert stops(outputs) == [first, *marked(RAISES, ", text"), last]
    assert "there is no break-on-raise 9" in outputs[4]
    assert outputs[-1].count("matched 2 times") == 2


@pytest.mark.parametrize("python", [wide("3.8"), wide("3.13")])
def test_all_stops_within_the_standard_library(lab, python):
    commands = ["break-on-raise --all NOT THERE", "run", "py-print key"]
    assert "'NOT THERE'" in debug(lab, "gdb", python, RAISES, commands)[2]


UNCAUGHT = """import sys, threading
def divide(top, bottom):
    return top / bottom  # stop
def work(name):
    try:
        divide(len(name), 0)
    except ZeroDivisionError as error:
        raise error
try:
    work("caught")
except ZeroDivisionError:
    pass
thread = threading.Thread(target=work, args=("thread",))
thread.start(), thread.join()
sys.excepthook = lambda *_: print("own hook")
work("main")
"""


@pytest.mark.parametrize(("debugger", "python"), matrix("3.13"))
def test_uncaught_has_the_variables_of_the_raising_frames(lab, debugger, python):
    look = ["py-bt", "py-print top", "py-up", "py-print name", "py-eval name.upper()", "continue"]
    outputs = debug(
        lab, debugger, python, UNCAUGHT, ["break-on-raise --uncaught", "run", *look * 2]
    )
    assert stops(outputs) == marked(UNCAUGHT, "# stop") * 2
    for name, (stack, top, _, own, value, _) in [("thread", outputs[2:8]), ("main", outputs[8:])]:
        assert re.findall(r"line (\d+), in (divide|work)", stack) == [
            ("3", "divide"),
            ("6", "work"),
        ]
        assert (top.split()[-1], own.split()[-1]) == (str(len(name)), repr(name))
        assert printed(value) == repr(name.upper())
    assert "own hook" in outputs[-1]


def build_extension(lab, python, *flags):
    include = python_config(program(python), "INCLUDEPY")
    compile_library("raising.cpp", lab.folder / "raising.so", "-g", "-O0", f"-I{include}", *flags)


NATIVE = """import raising
for call, argument in [(raising.resize, -2), (raising.row, 1), (raising.recover, 0), (int, "x")]:
    try:
        call(argument)
    except Exception:
        pass
raising.resize(-3)
"""


@pytest.mark.parametrize(
    ("debugger", "python", "flags"),
    [
        ("gdb", "3.12", "-Wl,-z,lazy"),
        wide("lldb", "3.12", "-Wl,-z,lazy"),
        wide("lldb", "3.7", "-fno-plt -Wl,-z,now"),
        wide("gdb", "debian", "-fno-plt -Wl,-z,now"),
        wide("gdb", "3.10", "-Wl,-z,lazy"),
        wide("gdb", "3.15", "-Wl,-z,now"),
        wide("cuda-gdb-13", "3.13", "-Wl,-z,lazy"),
    ],
)
def test_the_native_frames_that_set_it(lab, debugger, python, flags):
    build_extension(lab, python, *flags.split())
    source = (PROGRAMS / "raising.cpp").read_text()
    (set_at,), (thrown_at,) = marked(source, "line: set"), marked(source, "line: throw")
    commands = ["break-on-raise", "run", "continue", "continue", "break-on-raise --uncaught"]
    commands += ["break-on-raise --delete 1", "continue", "break-on-raise --delete", "continue"]
    _, was_set, thrown, plain, _, _, uncaught, _, end = debug(
        lab, debugger, python, NATIVE, commands
    )
    assert re.search(rf"(?s)bad size -2.*check_size at \S*raising.cpp:{set_at}.*resize", was_set)
    assert re.search(rf"(?s)std::out_of_range.*look_up at \S*raising.cpp:{thrown_at}", thrown)
    assert "invalid literal" in plain
    assert "raising.cpp" not in plain
    assert re.search(r"(?s)uncaught ValueError: bad size -3.*check_size", uncaught)
    assert "ValueError: bad size -3" in end


JOB = """import raising, select, sys
def fail():
    try:
        raising.resize(-1)
    except ValueError as error:
        return error
print("stopped", flush=True)
while not select.select([0], [], [], 0.05)[0]:
    fail()
print(fail(), sys.getprofile(), sys.gettrace(), hasattr(sys, "_pyext"))
"""


@pytest.mark.parametrize(
    ("debugger", "python", "ending"),
    [wide("gdb", "3.9", "detach"), wide("gdb", "3.13", "kill"), wide("lldb", "3.12", "detach")],
)
def test_a_job_goes_on_without_the_debugger(lab, debugger, python, ending):
    build_extension(lab, python)
    (lab.folder / "program.py").write_text(JOB)
    commands = ["break-on-raise ValueError", "continue", "continue", "py-eval 6 * 7"]
    commands += ["detach"] if ending == "detach" else []
    with lab.running([program(python), "program.py"], finishes=False) as job:
        with Attached(lab, debugger, job.pid, commands) as attached:
            attached.reach(len(commands))
            if ending == "kill":
                attached.send(signal.SIGKILL)
            attached.finish()
        assert "check_size" in attached.text
        assert "42\n" in attached.text
        assert job.communicate(timeout=TIMEOUT)[0] == "bad size -1 None None False\n"
