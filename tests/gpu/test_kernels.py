"""A running program in cuda-gdb: stops in kernels, faults, and values in device memory."""

import json
import re

import pytest

from .job import FILLED, KERNEL_LINE, PYTHON_LINE, assert_in_order, python_frame

pytestmark = pytest.mark.usefixtures("gpu")

WITH_TORCH = pytest.mark.torch
# `pyext cuda-gdb` reads libraries' symbols late, so the plugin is tried with and without it.
WAYS = [
    pytest.param("cudart", False, id="sourced"),
    pytest.param("cudart", True, id="launched"),
    pytest.param("cuda", True, id="launched-torch", marks=WITH_TORCH),
]
RECORDED_LAUNCH = (
    "as it was at launch",
    python_frame("launch", "launch"),
    python_frame("main", "call"),
)
FOR_THE_LOG = ["bt", "info cuda kernels", "info cuda contexts", "info threads"]


def triple(text, name):
    return [int(each) for each in re.search(rf"{name} \((\d+),(\d+),(\d+)\)", text).groups()]


@pytest.mark.parametrize(("memory", "launcher"), WAYS)
def test_stop_in_a_kernel_shows_its_python_line(job, memory, launcher):
    commands = ["set breakpoint pending on", "break-on-launch --log"]
    commands += [f"break launches.cu:{KERNEL_LINE['store']}", "run", "cuda block thread"]
    commands += ["py-native-bt", "py-native-bt --json", "break-on-launch --history", "print value"]
    commands += [*FOR_THE_LOG, "delete", "continue"]
    shown = job.debug(commands, argv=job.argv(memory, "fill"), launcher=launcher)
    assert_in_order(
        shown["py-native-bt"],
        f"GPU store at launches.cu:{KERNEL_LINE['store']}\n",
        f"GPU fill at launches.cu:{KERNEL_LINE['fill']}\n",
        *RECORDED_LAUNCH,
    )
    (thread,) = json.loads(shown["py-native-bt --json"])["processes"][0]["threads"]
    for name in ("block", "thread"):
        assert thread["device"][name] == triple(shown["cuda block thread"], name)
    assert shown["print value"].endswith(" = 2\n"), "pyext left the GPU's frame"
    if memory == "cuda":  # torch's own kernel
        assert f"from gpu_job.py:{PYTHON_LINE['arange']}\n" in shown["break-on-launch --history"]
    assert_in_order(shown["continue"], FILLED, "exited normally")


@pytest.mark.parametrize(("memory", "launcher"), WAYS)
def test_fault_is_traced_to_its_launch(job, memory, launcher):
    commands = ["break-on-launch --log", "run", "py-native-bt", "print $errorpc", *FOR_THE_LOG]
    shown = job.debug(commands, argv=job.argv(memory, "fault"), launcher=launcher)
    assert "CUDA Exception" in shown["run"]
    assert_in_order(shown["py-native-bt"], "GPU fill at launches.cu:", *RECORDED_LAUNCH)


@WITH_TORCH
def test_values_of_a_cuda_tensor(job):
    before = ["py-print tensor[1:4]", "print-tensor columns[1]", "print-tensor tensor --stats"]
    commands = ["break-on-launch fill", "run", "py-up", *before, "py-locals"]
    # The job calls this once its kernel has finished.
    commands += ["break download", "continue", "py-print tensor[446:450]", "cont"]
    shown = job.debug(commands, argv=job.argv("cuda", "fill"), launcher=True)
    assert "float32 cuda:0: 1.0, 2.0, 3.0>" in shown["py-print tensor[1:4]"]
    assert re.search(r"\b1\.0, +33\.0, +65\.0", shown["print-tensor columns[1]"])
    assert re.search(r"max +1023\b", shown["print-tensor tensor --stats"])
    assert "cuda:0: 2.0, 2.0, 448.0, 449.0>" in shown["py-print tensor[446:450]"]
    assert FILLED in shown["cont"]


@WITH_TORCH
def test_values_of_a_cuda_tensor_at_a_stop_in_a_kernel(job):
    commands = ["set breakpoint pending on", f"break launches.cu:{KERNEL_LINE['fill']}", "run"]
    commands += ["py-native-bt --locals", "frame"]
    shown = job.debug(commands, argv=job.argv("cuda", "fill"))
    assert_in_order(
        shown["py-native-bt --locals"],
        "GPU fill",
        "tensor = <Tensor [1024] float32 cuda:0: 0.0, 1.0",
    )
    assert "fill" in shown["frame"], "pyext left the GPU's frame"
