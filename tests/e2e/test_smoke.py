"""One pass through each way of using pyext, for `./dev test --quick`.

These tests may use only the system's gdb, compiler and Python.
"""

import signal

import pytest

from .harness.reports import assert_matches_truth, assert_whole, in_order, shown

PROGRAM = """def inner(rate):
    native.stop_here(truth())
def outer():
    native.call_back(Callback(lambda: inner(0.25)))
outer()
"""


@pytest.fixture
def argv(lab):
    return lab.write("debian", PROGRAM)


@pytest.mark.parametrize("viewer", ["gdb", "dump", "gcore"])
def test_stack_and_variables(lab, argv, viewer):
    view = lab.view(viewer, argv, ["py-native-bt all --json", "py-bt --locals"])
    assert_whole(view.report)
    assert_matches_truth(view.report, view.truth)
    assert in_order(["stop_here", "inner", "call_back", "outer"], shown(view.report["threads"][0]))
    assert "rate = 0.25" in view.outputs[1]


def test_crash_report(lab, argv):
    text, (report,) = lab.supervise(argv, status=-signal.SIGSEGV)
    assert_matches_truth(report, lab.truth())
    assert "Py  inner at program.py:3" in text


def test_python_breakpoint(lab, argv):
    commands = ["py-break program.py:3", "run", "py-print rate"]
    _, stop, rate = lab.debug("gdb", commands, argv=argv, launcher=True)
    assert "program.py:3" in stop
    assert "0.25" in rate
