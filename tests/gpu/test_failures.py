"""The commonest failures. `pyext run` advises a command, which must lead to the Python line."""

import sys
from pathlib import Path

import pytest

from .job import KERNEL_LINE, PYTHON_LINE
from .scenarios import TORCH_LINE, TORCH_SCRIPT, advice_after, check_running_kernel, follow

pytestmark = pytest.mark.usefixtures("gpu")


def trace(job, keep, argv, error):
    advice = advice_after(job, argv)["facts"]
    assert advice["error"] == error
    return follow(job, advice["command"], keep)


def launch_of(facts):
    return Path(facts["launch_file"]).name, facts["launch_line"]


def test_illegal_address(job, keep):
    facts = trace(job, keep, job.argv("cudart", "fault", "optimised"), "illegal_address")
    assert launch_of(facts) == ("gpu_job.py", PYTHON_LINE["launch"])
    assert facts["kernel"] == "fill(float*, float)"
    assert (Path(facts["file"]).name, facts["line"]) == ("launches.cu", KERNEL_LINE["store"])


@pytest.mark.torch
def test_torch_device_assert(job, keep):
    facts = trace(job, keep, [sys.executable, str(TORCH_SCRIPT), "cuda", "assert"], "assert")
    assert launch_of(facts) == ("gpu_torch.py", TORCH_LINE["assert"])
    assert "at::native::" in facts["kernel"]


@pytest.mark.torch
def test_triton_fault(job, keep):
    job.env["TRITON_CACHE_DIR"] = str(job.folder / "triton")
    argv = [sys.executable, str(TORCH_SCRIPT), "cuda", "triton"]
    facts = trace(job, keep, argv, "illegal_address")
    assert launch_of(facts) == ("gpu_torch.py", TORCH_LINE["triton"])
    assert (Path(facts["file"]).name, facts["line"]) == ("gpu_triton.py", TORCH_LINE["stray"])


def test_kernel_that_hangs(job):
    check_running_kernel(job, job.argv("cudart", "hang"), "spin(float const volatile*)")
