"""Stock PyTorch."""

import json
import re

import pytest

from .harness.lab import pyext, script
from .harness.matrix import NEWER_TORCH, wide
from .harness.reports import assert_matches_truth, assert_whole, in_order, line_of, shown

OTHER_DEBUGGERS = ["gdb-18", "lldb", "lldb-21", "cuda-gdb-13"]


def without_ids(text):
    return re.sub(r"Thread \d+", "Thread", text)


def places(report):
    """All that two runs of a program have in common."""
    return [{**frame, "pc": None, "sp": None} for frame in report["threads"][0]["frames"]]


@pytest.mark.parametrize("torch", NEWER_TORCH)
@pytest.mark.parametrize("debuggers", [["gdb"], wide(OTHER_DEBUGGERS)], ids=["gdb", "others"])
def test_crash_in_a_custom_backward(lab, torch, debuggers):
    argv = script(torch, "bad_backward.py")
    commands = ["py-native-bt --json", "py-native-bt"]
    first = lab.view("core", argv, commands)
    assert_whole(first.report)
    assert_matches_truth(first.report, first.truth)
    wanted = [
        "stop_here",
        "BadScale.backward",
        "torch::autograd::PyNode::apply",
        "torch::autograd::Engine::evaluate_function",
        "Tensor.backward",
        "train_step",
    ]
    assert in_order(wanted, shown(first.report["threads"][0]))
    text = first.outputs[1]
    assert len(text.splitlines()) <= 30
    assert f"#0  C++ stop_here at native.cpp:{line_of('stop_here')} (libnative.so)" in text
    assert "frames of the autograd engine" in text
    assert "at torch/_tensor.py:" in text
    assert "loss.backward()" in text
    assert "_PyEval" not in text

    for debugger in debuggers:
        outputs = lab.debug(debugger, commands, argv=argv, core=lab.folder / "kernel.core")
        assert outputs == first.outputs, debugger
    for viewer in debuggers if debuggers == ["gdb"] else ["gcore", *debuggers]:
        other = lab.view(viewer, argv, commands)
        assert places(other.report) == places(first.report), viewer
        assert without_ids(other.outputs[1]) == without_ids(text), viewer


@pytest.mark.parametrize("torch", NEWER_TORCH)
@pytest.mark.parametrize(
    ("case", "operators"),
    [
        ("addmm", ["aten::addmm"]),
        ("sum", ["aten::sum"]),
        ("log_softmax", ["aten::_log_softmax", "aten::log_softmax"]),
    ],
)
def test_dispatcher_is_folded_down_to_the_operator(lab, torch, case, operators):
    core = lab.kernel_core(script(torch, "bad_operator.py", case))
    thread = json.loads(pyext("core", core, "--json").stdout)["processes"][0]["threads"][0]
    names = [name or "" for name in shown(thread)]
    assert [name for name in names if name.startswith("aten::")] == operators
    assert any(name.startswith("at::native::") for name in names)
    assert names[-2:] == [operators[-1], "<module>"]
    assert not [name for name in names[1:] if re.match("c10::|at::_ops|torch::autograd", name)]
    assert "frames of the torch dispatcher" in pyext("core", core).stdout
