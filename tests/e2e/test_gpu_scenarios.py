"""The GPU kit's scenarios, with the CPU, gloo and a stand-in for the driver in place of a GPU."""

import subprocess
from pathlib import Path

import pytest

from tests.gpu import scenarios
from tests.gpu.job import Job, Libraries

from .harness.compile import compile_library
from .harness.cuda import nvcc
from .harness.matrix import PROGRAMS, program

pytestmark = pytest.mark.wide


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path, Libraries(tmp_path, "sm_80"))
    job.env.update(PYEXT_DEBUGGER=program("cuda-gdb-13"), LD_LIBRARY_PATH=str(tmp_path))
    job.env["PYTHONDONTWRITEBYTECODE"] = "1"
    return job


@pytest.fixture
def stand_in(tmp_path):
    cubin = nvcc(tmp_path / "launches.cubin", "-G", "-cubin", "-arch=sm_80")
    driver = compile_library("gpu_driver.cpp", tmp_path / "libcuda.so.1")
    return [program("3.13"), str(PROGRAMS / "gpu_fault.py"), str(cubin), str(driver)]


def test_advice_leads_to_the_launch(job, stand_in):
    kept = []
    advice = scenarios.advice_after(job, stand_in)["facts"]
    facts = scenarios.follow(job, advice["command"], kept.append)
    assert (advice["error"], facts["kernel"]) == ("illegal_address", "fill(float*, float)")
    assert Path(facts["launch_file"]).name == "gpu_fault.py"
    assert [path.exists() for path in kept] == [True, True]


def test_running_kernel(job, stand_in):
    scenarios.check_running_kernel(job, [*stand_in, "hang"], "fill(float*, float)")


def test_memory(job):
    scenarios.check_memory(job, program("torch-2.14"), "cpu")


def test_late_rank(job):
    scenarios.check_late_rank(job, program("torch-2.14"), "cpu", Path.stat)


def test_the_kernels_compile(job):
    assert b"_Z4spinPVKf" in Path(job.argv("cudart", "hang")[2]).read_bytes()
    source = """import triton, gpu_triton
from triton.backends.compiler import GPUTarget
signature = {"values": "*fp32", "stride": "i64", "width": "constexpr"}
kernel = triton.compiler.ASTSource(gpu_triton.stray, signature, {"width": 32})
print(triton.compile(kernel, GPUTarget("cuda", 90, 32)).asm["ptx"])
"""
    env = {**job.env, "PYTHONPATH": str(PROGRAMS), "TRITON_CACHE_DIR": str(job.folder)}
    ptx = subprocess.check_output([program("torch-pypi"), "-c", source], env=env, text=True)
    before_store = ptx.partition("st.global")[0].rpartition(".loc")[2]
    assert int(before_store.split()[1]) == scenarios.TORCH_LINE["stray"]


def test_the_failing_lookup_is_on_its_marked_line(job):
    """The CPU checks the index at once, where a GPU fails an assertion."""
    run = job.run(program("torch-2.14"), scenarios.TORCH_SCRIPT, "cpu", "assert")
    assert f"line {scenarios.TORCH_LINE['assert']}, in look_up" in run.stdout
    assert "IndexError" in run.stdout
