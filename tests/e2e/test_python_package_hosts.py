"""pyext_debug in a real pytest, with and without xdist, and in a real ipykernel."""

import json
import os
import signal
from xml.etree import ElementTree

import pytest

from .harness.debuggers import TIMEOUT
from .harness.matrix import PROGRAMS, PYEXT, program
from .harness.supervised import read_until
from .harness.watched import finished, package_env, saved, started

TESTS = """
import ctypes, os, sys, pytest

def test_passes(): print("captured")

@pytest.mark.parametrize("case", ["a", "b"])
def test_crashes(case): ctypes.string_at(8, 100)

def test_child_crashes(): os.waitpid(os.fork() or ctypes.string_at(8, 100), 0)

def test_child_dies(): os.waitpid(os.fork() or os.kill(os.getpid(), 9), 0)

def test_exits(): ctypes.CDLL(None).exit(7)

def test_hangs_with_the_gil(): ctypes.PyDLL(None).open(b"fifo", os.O_RDONLY)

def test_is_not_watched():
    assert "TracerPid:\\t0" in open("/proc/self/status").read()
    assert not {"pyext_debug._pytest_watch", "pyext_debug.report"} & set(sys.modules)
"""


def pytest_command(lab, chosen, *options):
    (lab.folder / "test_it.py").write_text(TESTS)
    return [program("hosts"), "-m", "pytest", "-q", "test_it.py", "-k", chosen, *options]


def pytest_env(lab):
    env = package_env(lab)
    return {name: value for name, value in env.items() if not name.startswith("PYTEST_")}


def run_pytest(lab, chosen, *options, status):
    return finished(lab, pytest_command(lab, chosen, *options), status, env=pytest_env(lab))


def test_without_the_option_nothing_changes(lab):
    output, errors = run_pytest(lab, "not_watched", status=0)
    assert "1 passed" in output
    assert errors == ""


def test_a_crash_is_reported_with_its_test(lab):
    options = ["--pyext", "--pyext-locals", "--pyext-report=r.json"]
    errors = run_pytest(lab, "passes or test_crashes", *options, status=-signal.SIGSEGV)[1]
    (process,) = saved(lab)
    assert process["crash"]["address"] == "0x8"
    assert f"{process['pid']} crashed during the test test_it.py::test_crashes[a]." in errors
    assert "Py  test_crashes at" in errors
    assert "case = 'a'" in errors


def test_a_childs_crash_and_death_are_reported_with_their_tests(lab):
    errors = run_pytest(lab, "child", "--pyext", status=0)[1]
    assert "crashed during the test test_it.py::test_child_crashes." in errors
    assert "died during the test test_it.py::test_child_dies." in errors
    assert "pyext: the child process " in errors
    assert "It follows" not in errors


def test_an_exit_is_reported_with_its_test(lab):
    errors = run_pytest(lab, "exits", "--pyext", status=7)[1]
    assert "exited with status 7 during the test test_it.py::test_exits." in errors
    assert "Py  test_exits at" in errors


@pytest.mark.parametrize("name", ["conftest.py", "test_first.py"])
def test_a_crash_at_import_is_reported(lab, name):
    (lab.folder / name).write_text("import ctypes\nctypes.string_at(8, 100)\n")
    errors = run_pytest(lab, "passes", "--pyext", name, status=-signal.SIGSEGV)[1]
    assert f"{name}:2" in errors.partition("is dying of SIGSEGV")[2]
    assert ("during the collection of test_first.py." in errors) == (name == "test_first.py")


def test_a_failing_test_gets_no_report(lab):
    assert run_pytest(lab, "not_watched", "--pyext-locals", "-n1", status=1)[1] == ""


def test_under_xdist_each_failure_has_its_report(lab):
    options = ["--pyext", "-n2", "-rN", "--junitxml=junit.xml"]
    output, errors = run_pytest(lab, "passes or test_crashes", *options, status=1)
    assert "2 failed, 1 passed" in output
    assert output.count("Py  test_crashes at") == 2
    for case in "ab":
        assert f"crashed during the test test_it.py::test_crashes[{case}]." in errors
    failures = [each.text for each in ElementTree.parse(lab.folder / "junit.xml").iter("error")]
    assert ["Py  test_crashes at" in text for text in failures] == [True, True]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_test_past_the_timeout_is_reported_and_runs_on(lab, workers):
    os.mkfifo(lab.folder / "fifo")
    command = pytest_command(lab, "hangs", "--pyext-timeout=1", workers)
    with started(lab, command, env=pytest_env(lab)) as run:
        read_until(
            run.stderr, "the test test_it.py::test_hangs_with_the_gil has run for 1 seconds."
        )
        # On a slow machine the report may come before the test's own frame has begun.
        assert "frames of pytest" in read_until(run.stderr, "the report is in")
        (lab.folder / "fifo").write_text("")
        assert "1 passed" in run.communicate(timeout=TIMEOUT)[0]


def test_tests_within_the_timeout_get_no_report(lab):
    assert run_pytest(lab, "passes", "--pyext-timeout=1000", "-n1", status=0)[1] == ""
    assert not list(lab.folder.glob("pyext-pytest-*"))


def test_under_pyext_run_the_option_says_what_it_cannot_do(lab):
    command = [PYEXT, "run", "--", *pytest_command(lab, "passes", "--pyext")]
    assert "cannot name or time the tests" in finished(lab, command, env=pytest_env(lab))[1]


LOAD = "%load_ext pyext_debug"
CRASH = "import ctypes\ndef work(): ctypes.string_at(8, 100)\n"
MARKUP = "import threading; threading.current_thread().name = '<b>\\x1b[2J'"


def run_notebook(lab, cells):
    """Each cell's messages, and the server's log."""
    env = package_env(lab, HOME=str(lab.folder), XDG_STATE_HOME="", JPY_SESSION_NAME="a.ipynb")
    argv = [program("hosts"), PROGRAMS / "notebook_server.py", json.dumps(cells)]
    log = finished(lab, argv, env=env)[1]
    return json.loads((lab.folder / "cells.json").read_text()), log


def test_a_dead_kernels_report_is_shown_once_after_the_restart(lab):
    child = "import os\n_ = os.waitpid(os.fork() or work(), 0)"
    cells = [LOAD, CRASH + MARKUP, "work()", LOAD, CRASH + child, "pass", "restart", LOAD]
    (first, _, fatal, second, forked, later, _, third), log = run_notebook(lab, cells)
    assert (first, fatal, later, third) == ([], "died", [], [])
    assert {each["type"] for each in second} == {"stream"}
    text = "".join(each["text"] for each in second)
    assert text.startswith("pyext: an earlier kernel died at ")
    assert "Py  work at" in text
    assert "def work(): ctypes.string_at(8, 100)" in text
    assert "<b>" in text
    assert "\x1b" not in text
    with open(text.rpartition("the report is in ")[2].rstrip(".\n")) as file:
        assert json.load(file)["processes"][0]["crash"]["signal"] == "SIGSEGV"
    assert "Py  work at" in log.partition("is dying of SIGSEGV")[2]
    assert "that this kernel started has died" in "".join(each["text"] for each in forked)
    assert "[cell 2]" in text
    assert "frames of IPython" in text


def test_an_idle_kernel_that_is_killed_was_restarted(lab):
    outputs, _ = run_notebook(lab, [LOAD, "restart now", LOAD])
    assert outputs[-1] == []


def test_a_killed_kernel_is_explained(lab):
    kill = "import os\ndef work(): os.system(f'kill -9 {os.getpid()}; sleep 1')\nwork()"
    (_, fatal, second), _ = run_notebook(lab, [LOAD, kill, LOAD])
    text = "".join(each["text"] for each in second)
    assert fatal == "died"
    assert "SIGKILL" in text
    assert "Py  work at" in text
