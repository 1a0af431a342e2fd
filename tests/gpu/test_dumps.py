"""GPU dumps that the driver writes. Each is kept, with a note of what it must show."""

import json
import resource
import shlex
import signal
from pathlib import Path

import pytest

from tests.e2e.harness.lab import allow_cores, forbid_cores
from tests.e2e.harness.matrix import PYEXT

from .job import BUILDS, KERNEL_LINE, PYTHON_LINE, assert_in_order, python_frame

pytestmark = pytest.mark.usefixtures("gpu")

NO_MEMORY = ",".join(
    f"skip_{part}"
    for part in ("nonrelocated_elf_images", "global_memory", "shared_memory", "local_memory")
)
# For each of the job's actions: its kernel, the source line that faults, and cuda-gdb's words.
FAULTS = {
    "fault": ("fill", f"launches.cu:{KERNEL_LINE['store']}", "CUDA Exception"),
    "assert": ("check", f"gpu_job.cu:{KERNEL_LINE['check']}", "Assert"),
}
FOR_THE_LOG = ["print $errorpc", "info line *$errorpc", "info cuda devices", "py-native-bt"]


def cores_are_files():
    """Whether the kernel writes a process's core to its working directory."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
    return bool(pattern) and not {"/", "|", "@"} & set(pattern) and limit == resource.RLIM_INFINITY


def forbid_cores_for_good():
    """`pyext run --cuda-core` lifts the soft limit."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.fixture
def keep_dump(gpu, job, keep):
    def keep_it(action, build):
        dumps = list(job.folder.glob("*.nvcudmp"))
        assert len(dumps) == 1, "The driver wrote no dump."
        kernel, line, _ = FAULTS[action]
        truth = {
            **job.truth(),
            "gpu": gpu,
            "nvcc": BUILDS[build],
            "skipped": job.env.get("CUDA_COREDUMP_GENERATION_FLAGS", ""),
            "kernel": kernel,
            "line": line,
            "python_line": PYTHON_LINE["launch" if action == "fault" else "check"],
        }
        (job.folder / "truth.json").write_text(json.dumps(truth, indent=1))
        keep(job.folder / "truth.json")
        keep(dumps[0])
        return dumps[0]

    return keep_it


def crash_alone(job, action, build, limit_cores):
    job.env.update(CUDA_ENABLE_COREDUMP_ON_EXCEPTION="1", CUDA_COREDUMP_FILE="gpu.nvcudmp")
    return job.run(*job.argv("cudart", action, build), preexec_fn=limit_cores).returncode


def assert_cuda_gdb_opens(job, dump, action):
    kernel, _, words = FAULTS[action]
    target = f"target cudacore {dump.name}"
    shown = job.debug([target, "info cuda kernels", "bt", *FOR_THE_LOG])
    assert words in shown[target]
    assert kernel in shown["info cuda kernels"]


@pytest.mark.parametrize(
    ("action", "build"), [("fault", "debug"), ("fault", "optimised"), ("assert", "debug")]
)
def test_small_dump_without_pyext_run(job, keep_dump, action, build):
    job.env["CUDA_COREDUMP_GENERATION_FLAGS"] = NO_MEMORY
    status = crash_alone(job, action, build, forbid_cores)
    dump = keep_dump(action, build)
    assert status == -signal.SIGABRT
    assert_cuda_gdb_opens(job, dump, action)


def test_whole_dump_without_pyext_run(job, keep_dump):
    status = crash_alone(job, "fault", "debug", allow_cores if cores_are_files() else forbid_cores)
    cores = [
        path for path in job.folder.iterdir() if path.name not in ("truth.json", "gpu.nvcudmp")
    ]
    dump = keep_dump("fault", "debug")
    assert status == -signal.SIGABRT
    assert_cuda_gdb_opens(job, dump, "fault")
    read = f"print *(@global float*) {job.truth()['address'] + 4 * 5:#x}"
    assert job.debug([f"target cudacore {dump.name}", read])[read].endswith(" = 5\n")
    if cores_are_files():
        (core,) = cores
        core.rename(job.folder / "host.core")
        commands = [f"target core host.core {dump.name}", "py-native-bt", "py-native-bt all"]
        shown = job.debug(commands, argv=job.argv("cudart", "fault")[:1])
        assert "GPU fill at launches.cu:" in shown["py-native-bt"]
        assert python_frame("main", "synchronise") in shown["py-native-bt all"]


@pytest.mark.parametrize("memory", ["cudart", pytest.param("cuda", marks=pytest.mark.torch)])
def test_dump_with_pyext_run(job, keep, keep_dump, memory):
    """The driver must write its dump although pyext traces the process."""
    with_core = cores_are_files() and memory == "cudart"  # A torch process's core has gigabytes.
    if memory == "cuda":
        job.env["CUDA_COREDUMP_GENERATION_FLAGS"] = NO_MEMORY
    command = [PYEXT, "run", "--cuda-core", "--", *job.argv(memory, "fault")]
    run = job.run(*command, preexec_fn=None if with_core else forbid_cores_for_good)
    dump = keep_dump("fault", "debug")
    assert run.returncode == -signal.SIGABRT
    report = dump.with_name(f"{dump.name}.json")
    keep(report)
    for text in (run.stdout, job.run(PYEXT, "merge", report).stdout):
        assert python_frame("main", "synchronise") in text

    assert "run: pyext cuda-gdb " in run.stdout
    printed = shlex.split(run.stdout.partition("run: pyext ")[2].partition("\n")[0])
    asked = ["-ex", "info cuda kernels", "-ex", "py-native-bt", "-ex", "py-native-bt all"]
    opened = job.run(PYEXT, *printed, "-nx", "-batch", *asked).stdout
    assert_in_order(opened, "CUDA Exception", "fill")
    if with_core:
        assert_in_order(opened, "GPU fill at launches.cu:", python_frame("main", "synchronise"))
