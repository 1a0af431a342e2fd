"""The central scenarios on other C libraries, in other debuggers, and as an ordinary user."""

import json
import os
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from .harness.compile import compile_library, portable_compiler
from .harness.lab import Lab, open_lab, wait_until_settled
from .harness.matrix import GLIBCS, OTHER_DEBUGGERS, PROGRAMS, program, wide
from .harness.reports import assert_matches_truth, assert_whole, in_order, named, shown

NESTED = """import threading
threading.Thread(target=native.park, name="parked", daemon=True).start()
native.wait_until_parked(1)
def inner(rate): native.stop_here(truth())
native.call_back(Callback(lambda: inner(0.25)))
"""


def name_of(parameter):
    return parameter if isinstance(parameter, str) else parameter.values[0]


def combine(python, debugger, user="root", *, always=True):
    is_plain = always and isinstance(python, str) and isinstance(debugger, str)
    words = f"{name_of(python)} {name_of(debugger)} {user}"
    return words if is_plain else wide(words)


# Each is a Python, a debugger, and who runs them.
ON_GLIBCS = [combine(python, "gdb") for python in GLIBCS]
AS_USER = [combine("debian", "gdb", "user")]
TARGETS = [*ON_GLIBCS, *AS_USER]
SYSTEMS = [
    *TARGETS,
    combine("debian", "lldb", "user"),
    *(combine("3.13", debugger) for debugger in OTHER_DEBUGGERS),
    *(
        combine(python, each, always=False)
        for python in GLIBCS
        for each in ("gdb-12", "gdb-18", "lldb-18")
    ),
]


@dataclass
class System:
    lab: Lab
    python: str
    debugger: str
    faults: Path

    def write(self, source):
        load = f"load_faults = lambda: ctypes.CDLL('{self.faults}'); "
        return self.lab.write(self.python, load + "pass\n" + source)

    def debug(self, commands, source):
        """Under `pyext gdb` or `pyext lldb`. The source starts at line 3."""
        return self.lab.debug(self.debugger, commands, argv=self.write(source), launcher=True)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portable")
    for source, name in (("native.cpp", "libnative.so"), ("faults.cpp", "faults.so")):
        compile_library(source, folder / name, "-g", compiler=portable_compiler())
    return folder


@pytest.fixture
def system(request, lab, native_library):
    python, debugger, user = request.param.split()
    if user == "user":
        with open_lab(native_library) as lab:
            faults = shutil.copy(request.getfixturevalue("faults"), lab.folder)
            yield System(lab, python, debugger, faults)
        return
    portable = request.getfixturevalue("portable")
    lab.env["PYEXT_NATIVE"] = str(portable / "libnative.so")
    shutil.copy(PROGRAMS / "deadlocks.py", lab.folder)
    yield System(lab, python, debugger, portable / "faults.so")


def on(systems):
    return pytest.mark.parametrize("system", systems, indirect=True)


@on(TARGETS)
def test_the_system_is_the_one_that_it_claims(system):
    source = "native.stop_here(truth(glibc=os.confstr('CS_GNU_LIBC_VERSION'), uid=os.getuid()))"
    with system.lab.running(system.write(source)):
        truth = system.lab.truth()
    release = system.python.partition("glibc-")[2]
    if release[:1].isdigit():
        assert truth["glibc"] == f"glibc {release}"
    elif release:
        assert truth["glibc"] > os.confstr("CS_GNU_LIBC_VERSION")
    else:
        assert truth["uid"] != 0


def assert_right_stack(view):
    assert_whole(view.report)
    assert_matches_truth(view.report, view.truth)
    wanted = ["stop_here", "inner", "<lambda>", "call_back", "<module>"]
    assert in_order(wanted, shown(named(view.report, "MainThread")))
    assert "park" in shown(named(view.report, "parked"))


@on(TARGETS)
@pytest.mark.parametrize("viewer", ["dump", "core"])
def test_stack(system, viewer):
    assert_right_stack(system.lab.view(viewer, system.write(NESTED)))


@on(SYSTEMS)
@pytest.mark.parametrize("way", ["", ":attach", ":core"])
def test_stack_in_a_debugger(system, way):
    commands = ["py-native-bt all --json", "py-print rate"]
    view = system.lab.view(system.debugger + way, system.write(NESTED), commands)
    assert_right_stack(view)
    assert "0.25" in view.outputs[1]
    if way != ":attach":
        assert view.report["crash"]["address"] == "0x0"


@on(TARGETS)
@pytest.mark.parametrize(
    ("call", "number", "words"),
    [
        ("write_to(16)", signal.SIGSEGV, "A null pointer: write_to at faults.cpp"),
        (
            "throw_one(0)",
            signal.SIGABRT,
            "An uncaught C++ exception, std::out_of_range: row 7 of 3",
        ),
        ("check_positive(0)", signal.SIGABRT, "Assertion `count > 0' failed"),
        ("free_twice()", signal.SIGABRT, "double free"),
    ],
    ids=["null", "exception", "assert", "heap"],
)
def test_crash(system, call, number, words):
    argv = system.write(f"import faulthandler\nfaulthandler.enable()\nload_faults().{call}")
    _, (process,) = system.lab.supervise(argv, status=-number)
    (finding,) = process["findings"]
    assert words in finding["message"]
    assert_whole(process)
    assert words in system.lab.pyext("core", system.lab.kernel_core(argv, number)).stdout


@on(TARGETS)
@pytest.mark.parametrize("case", ["mutexes", "rlocks", "native_join", "gil"])
def test_deadlock(system, case):
    argv = [program(system.python), "deadlocks.py", case, system.faults]
    with system.lab.running(argv, finishes=False) as child:
        wait_until_settled(child.pid)
        (process,) = json.loads(system.lab.pyext("dump", child.pid, "--json").stdout)["processes"]
    (finding,) = process["findings"]
    names = ("A", "native-worker" if case == "native_join" else "B")
    assert finding["kind"] == "deadlock"
    assert set(finding["tids"]) == {named(process, name)["tid"] for name in names}


@on(SYSTEMS)
def test_deadlock_in_a_debugger(system):
    argv = [program(system.python), "deadlocks.py", "mutexes", system.faults]
    with system.lab.running(argv, finishes=False) as child:
        wait_until_settled(child.pid)
        text, _ = system.lab.debug(system.debugger, ["pyext diagnose", "detach"], pid=child.pid)
    assert text.startswith("A deadlock:")


RELOAD = """import _ctypes
for turn in range(2):
    faults = load_faults()
    faults.divide(6, 3)
    _ctypes.dlclose(faults._handle)
"""


@on(SYSTEMS)
def test_break(system):
    commands = ["b initialise_faults", "b divide", "run", "py-bt", "continue", "py-bt", "continue"]
    *_, first, at_load, second, at_call, _ = system.debug(commands, RELOAD)
    assert "initialise_faults" in first
    assert "line 5, in <module>" in at_load
    assert "divide" in second
    assert "line 6, in <module>" in at_call


@on(SYSTEMS)
def test_break_on_load(system):
    commands = ["break-on-load faults", "run", "b initialise_faults", "continue", "continue"]
    source = "load_faults()\nprint('done')"
    _, loaded, _, in_initializer, end = system.debug(commands, source)
    assert f"break-on-load 1: loaded {system.faults}, not yet initialised." in loaded
    assert "Py  <lambda> at program.py:2" in loaded
    assert "initialise_faults" in in_initializer
    assert "exited" in end
    assert "never bound" not in end


@on(SYSTEMS)
def test_break_on_throw(system):
    source = "load_faults().throw_and_catch(0)"
    _, stop, end = system.debug(["break-on-throw row", "run", "continue"], source)
    assert "break-on-throw 1: std::out_of_range: row 7 of 3\n" in stop
    assert "exited" in end


@on(SYSTEMS)
def test_python_breakpoint(system):
    source = "def scale(rate):\n    return rate * 2\nprint('result', scale(0.25))"
    commands = ["py-break program.py:4", "run", "py-print rate", "continue"]
    _, stop, rate, end = system.debug(commands, source)
    assert "Python breakpoint 1, " in stop
    assert "0.25" in rate
    assert "exited" in end
    assert "did not start" not in stop


@on(SYSTEMS)
def test_says_at_the_exit_what_never_loaded(system):
    # lldb 16 tells a script nothing as it quits, so it takes a moment or another command there.
    more = ["pyext version"] * (system.debugger == "lldb-16")
    output = "".join(system.debug(["break-on-load absent", "run", *more], "pass"))
    assert "break-on-load 1: no library matched absent" in output


@on([each for each in SYSTEMS if "3.13" in name_of(each)] + AS_USER + ["debian lldb user"])
def test_the_programs_arguments_stay_its_own(system):
    words = [
        "-i",
        "mi",
        "--interpreter=dap",
        "--quick",
        "-ex",
        "a b",
        "",
        "$HOME",
        "`id`",
        "*",
        "--",
    ]
    argv = [*system.write("native.stop_here(truth(words=sys.argv[1:]))"), *words]
    (stop,) = system.lab.debug(system.debugger, ["run"], argv=argv, launcher=True)
    assert system.lab.truth()["words"] == words
    assert "SIGSEGV" in stop
