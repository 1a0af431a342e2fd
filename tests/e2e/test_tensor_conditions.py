"""Conditions on the tensors of stock torch, which has no debug info."""

import pytest

from .harness.debuggers import is_lldb, pending_allowed
from .harness.matrix import DEBUGGERS, GDBS, mostly_wide, wide

RELU = "_ZN2at6native4reluERKNS_6TensorE"
SOURCE = """
import torch
for step, shape in enumerate([(2,), (2, 3), (4, 3), (4, 3, 5), (4, 3, 5), (7,), (8,), (9,)]):
    torch.relu(torch.ones(shape, dtype=torch.float64 if step == 4 else None))
"""


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_condition_on_the_callers_array(lab, debugger):
    """A Python name means the innermost Python frame's variable."""
    source = """import numpy
for n in range(1, 6):
    x = numpy.ones((n, 2))
    os.getppid()
"""
    commands = [*pending_allowed(debugger), "b getppid", "break-if 1 x.shape == (4, 2)", "run"]
    assert (
        lab.debug(debugger, [*commands, "py-print n"], argv=lab.write("tvm", source))[-1]
        == "global 'n' = 4\n"
    )


@pytest.mark.parametrize("debugger", [*mostly_wide(DEBUGGERS), wide("lldb-18")])
def test_break_if(lab, debugger):
    first = f"breakpoint set --name {RELU}" if is_lldb(debugger) else f"break {RELU}"
    steps = {
        "arg0.shape == (4, 3)": 2,
        'arg0.ndim == 3 and arg0.size(2) == 5 and arg0.dtype == "float64"': 4,
        "len(arg0) > 7 or step == 99": 6,
        "arg0.shape[1] == 3": 7,
    }
    commands = [first, "break-if 1 arg0.shape ==", "break-if 9 arg0.ndim"]
    for n, condition in enumerate(steps):
        commands += [f"break-if 1 {condition}", "continue" if n else "run", "py-print step"]
    argv = lab.write("torch-2.14", SOURCE)
    _, wrong, unknown, *outputs = lab.debug(debugger, commands, argv=argv, launcher=True)
    assert "the condition ends too early" in wrong
    assert "there is no breakpoint 9" in unknown
    assert outputs[2::3] == [f"global 'step' = {step}\n" for step in steps.values()]
    assert "index 1 is out of range for torch.Size([9])" in outputs[-2]


@pytest.mark.parametrize("debugger", mostly_wide(GDBS))
def test_convenience_functions(lab, debugger):
    commands = ["set may-call-functions off", f'break {RELU} if $_shape("arg0", 0) == 4', "run"]
    wanted = {
        "py-print step": "= 2\n",
        'print $_ndim("arg0")': "= 2\n",
        'print $_numel("arg0[0]")': "= 3\n",
        'print $_tensor("arg0.dtype")': '= "float32"\n',
        'print $_shape("arg1", 0)': "pyext finds no tensor arg1 here. It finds arg0.",
        "print $_shape(3, 0)": "a value of type int is no tensor",
        'print $_shape("arg0")': "the usage is $_shape(TENSOR, DIM)",
    }
    argv = lab.write("torch-2.14", SOURCE)
    outputs = lab.debug(debugger, [*commands, *wanted], argv=argv, launcher=True)[3:]
    for (command, text), output in zip(wanted.items(), outputs):
        assert text in output, command
