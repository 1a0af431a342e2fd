"""The wheel for aarch64, on that processor. Those marked `any_page_size` run under both kernels."""

import json
import mmap
import os
import shutil
import signal

import pytest

from tests.e2e.harness.lab import pyext, script, wait_until_settled
from tests.e2e.harness.reports import (
    assert_matches_truth,
    assert_whole,
    functions,
    in_order,
    named,
    shown,
)
from tests.e2e.test_diagnosis import CRASHES as ON_X86_64
from tests.e2e.test_diagnosis import DEADLOCKS, dump, messages, with_faults
from tests.e2e.test_systems import NESTED, assert_right_stack

PYTHONS = ["debian", "3.9", "3.10", "3.11", "3.12", "3.14"]
any_page_size = pytest.mark.any_page_size

# This processor divides by zero without a trap, gives every address, and traps with a breakpoint.
CRASHES = {
    **{name: case for name, case in ON_X86_64.items() if name != "division"},
    "impossible": (*ON_X86_64["impossible"][:3], "used address 0x"),
    "tagged": (
        "faults.write_to(pointer(0x4141414141414140))",
        signal.SIGSEGV,
        "wild_pointer",
        "used address 0x",
    ),
    "illegal": ("faults.trap()", signal.SIGTRAP, "illegal_instruction", "a trap"),
}
VALUES = """import numpy
def work(count, text, table, array): native.stop_here(b"")
work(2**70, "größe", {"a": [1.5, None]}, numpy.arange(6, dtype="int8").reshape(2, 3) - 3)
"""


@any_page_size
def test_the_machine_is_the_one_that_it_claims():
    assert (os.uname().machine, mmap.PAGESIZE) == ("aarch64", int(os.environ["PAGE_SIZE"]))


@pytest.mark.parametrize("python", [pytest.param(PYTHONS[0], marks=any_page_size), *PYTHONS[1:]])
@pytest.mark.parametrize("viewer", ["dump", "core"])
def test_stack(lab, python, viewer):
    assert_right_stack(lab.view(viewer, lab.write(python, NESTED)))


@any_page_size
@pytest.mark.parametrize("viewer", ["gdb", "gdb:attach", "gdb:core", "gcore"])
def test_stack_in_gdb(lab, viewer):
    view = lab.view(
        viewer, lab.write("debian", NESTED), ["py-native-bt all --json", "py-bt --locals"]
    )
    assert_right_stack(view)
    assert "rate = 0.25" in view.outputs[1]


@any_page_size
def test_stack_without_a_pause(lab):
    with lab.running(lab.write("debian", NESTED)) as child:
        wait_until_settled(child.pid)
        text = pyext("dump", child.pid, "--no-pause", "--json").stdout
    assert_matches_truth(json.loads(text)["processes"][0], lab.truth())


@any_page_size
@pytest.mark.parametrize(
    "call", ["call_back_in_handler(callback)", "call_back_through_jit(callback, True)"]
)
def test_stack_through_code_without_unwind_information(lab, call):
    source = f"callback = Callback(lambda: native.stop_here(truth()))\nnative.{call}"
    view = lab.view("dump", lab.write("debian", source))
    assert_whole(view.report)
    assert_matches_truth(view.report, view.truth)
    wanted = ["stop_here", "<lambda>", call.partition("(")[0], "<module>"]
    assert in_order(wanted, functions(view.report["threads"][0]))


@any_page_size
@pytest.mark.parametrize("viewer", ["dump", "core"])
def test_values(lab, viewer):
    lab.env["PYTHONPATH"] += os.pathsep + os.environ["TORCH_FOLDER"]
    (text,) = lab.view(viewer, lab.write("debian", VALUES), ["py-locals"]).outputs
    assert text.splitlines() == [
        f"count = {2**70}",
        "text = 'größe'",
        "table = {'a': [1.5, None]}",
        "array = <ndarray [2, 3] int8: -3, -2, -1, 0, 1, 2>",
    ]


@pytest.mark.parametrize("handler", [False, True], ids=["plain", "faulthandler"])
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[any_page_size] * (case in ("null", "overflow", "standard")))
        for case in CRASHES
    ],
)
def test_crash(lab, faults, case, handler):
    source, number, kind, words = CRASHES[case]
    source = "__import__('faulthandler').enable()\n" * handler + source
    argv = with_faults(lab, faults, source, "debian")
    _, (process,) = lab.supervise(argv, status=-number)
    assert list(messages(process)) == [kind]
    assert words in messages(process)[kind]
    assert words in pyext("core", lab.kernel_core(argv, number)).stdout.partition("\nThread ")[0]


def test_an_old_fault_is_not_blamed_for_a_later_signal(lab, faults):
    source = (
        "faults.fault_and_survive()\n__import__('faulthandler').enable()\nos.kill(os.getpid(), 11)"
    )
    _, (process,) = lab.supervise(
        with_faults(lab, faults, source, "debian"), status=-signal.SIGSEGV
    )
    assert (process["findings"], process["crash"]["address"]) == ([], None)


@pytest.mark.parametrize(
    ("call", "words"), [("write_to(16)", "A null pointer: write_to"), ("trap()", "It is a trap")]
)
def test_diagnose_in_gdb(lab, faults, call, words):
    argv = with_faults(lab, faults, f"faults.{call}", "debian")
    assert words in lab.view("gdb", argv, ["pyext diagnose"]).outputs[0]


@pytest.mark.parametrize(
    ("python", "case"),
    [
        *(
            pytest.param("debian", case, marks=[any_page_size] * (case == "gil"))
            for case in DEADLOCKS
        ),
        *((python, case) for python in ("3.10", "3.14") for case in ("gil", "rlocks")),
    ],
)
def test_deadlock(lab, faults, python, case):
    # Under emulation, a thread that wakes every 5 ms to ask for the GIL is awake much of the time.
    lab.env["SWITCH_INTERVAL"] = "1000"
    with lab.running(script(python, "deadlocks.py", case, faults), finishes=False) as child:
        wait_until_settled(child.pid)
        process = dump(child)
    (finding,) = process["findings"]
    assert DEADLOCKS[case] in finding["message"]
    names = ("A", "native-worker" if case == "native_join" else "B")
    assert set(finding["tids"]) == {named(process, name)["tid"] for name in names}


@any_page_size
def test_breakpoints_in_gdb(lab, faults):
    argv = with_faults(lab, faults, "faults.divide(6, 3)\nfaults.throw_and_catch(1)", "debian")
    commands = [
        "break-on-load faults",
        "break divide",
        "break-on-throw",
        "run",
        "continue",
        "continue",
    ]
    *_, loaded, called, thrown = lab.debug("gdb", commands, argv=argv, launcher=True)
    assert f"break-on-load 1: loaded {faults}" in loaded
    assert "divide (" in called
    assert "OutOfCheese: no cheese left" in thrown


def test_what_is_not_ported_says_so_and_the_program_runs_on(lab):
    argv = lab.write("debian", "native.wait_until_parked(0)\nprint('finished')")
    refused = ["py-break program.py:2", "break-on-launch"]
    steps = ["py-step", "py-next", "py-finish", "step-native"]
    commands = [*refused, "break wait_until_parked", "run", *steps, "continue"]
    outputs = dict(zip(commands, lab.debug("gdb", commands, argv=argv, launcher=True)))
    for command in (*refused, *steps):
        assert "only on x86-64" in outputs[command]
    assert "finished" in outputs["continue"]


@any_page_size
def test_leaves_a_core_for_the_host(lab):
    core = lab.kernel_core(lab.write("debian", NESTED))
    for file in (core, lab.folder / "truth.json", lab.folder / "program.py"):
        shutil.copy(file, "/run/out")
    assert "stop_here" in shown(
        json.loads(pyext("core", core, "--json").stdout)["processes"][0]["threads"][0]
    )


def test_torch(lab):
    source = """import torch
class Parked(torch.autograd.Function):
    @staticmethod
    def forward(context, x): return x * 2
    @staticmethod
    def backward(context, gradient):
        weights, plain = WEIGHTS, torch.tensor([[1, 2], [3, 4]]).t()
        native.stop_here(b"")
        return gradient
WEIGHTS = torch.tensor([0.5, 1.5], requires_grad=True)
Parked.apply(WEIGHTS).sum().backward()
"""
    lab.env["PYTHONPATH"] += os.pathsep + os.environ["TORCH_FOLDER"]
    commands = ["py-locals", "autograd-queue", "py-native-bt --json"]
    variables, queue, stack = lab.view("dump", lab.write("debian", source), commands).outputs
    assert "weights = <Tensor [2] float32 cpu requires_grad: 0.5, 1.5>" in variables
    assert "plain = <Tensor [2, 2] int64 cpu strides=[1, 2]: 1, 3, 2, 4>" in variables
    assert "ParkedBackward" in queue
    assert_whole(json.loads(stack)["processes"][0])
