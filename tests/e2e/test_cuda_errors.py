"""`pyext run` knows the exceptions with which a CUDA kernel's fault ends a program."""

import json
import re
import shlex
import signal
import subprocess

import pytest

from .harness.compile import compile_library
from .harness.cuda import toolkit
from .harness.lab import pyext
from .harness.matrix import PYEXT, program, wide

RERUN = "CUDA_LAUNCH_BLOCKING=1 pyext run --cuda-core=small -- "
ILLEGAL = "an illegal memory access was encountered"
TORCH_HINT = (
    "\nCUDA kernel errors might be asynchronously reported at some other API call."
    "\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"
)


@pytest.fixture
def lab(lab):
    """On a machine that has a driver: the toolkit's stub of one."""
    (lab.folder / "driver").mkdir()
    (lab.folder / "driver/libcuda.so.1").symlink_to(toolkit() / "lib64/stubs/libcuda.so")
    lab.env["LD_LIBRARY_PATH"] = str(lab.folder / "driver")
    lab.env.pop("CUDA_LAUNCH_BLOCKING", None)
    return lab


def error_of(lab, source, *options, python="3.13"):
    """The first finding; None if there is no report."""
    (lab.folder / "report.json").unlink(missing_ok=True)
    text, processes = lab.supervise(lab.write(python, source), *options, status=1)
    assert ("pyext:" in text) == bool(processes)
    return processes[-1]["findings"][0] if processes else None


WORDINGS = {
    f"CUDA error: {ILLEGAL}{TORCH_HINT}": "illegal_address",
    f"CUDA error: device-side assert triggered{TORCH_HINT}": "assert",
    "cuda runtime error (710) : device-side assert triggered at THCGeneral.cpp:313": "assert",
    f"Triton Error [CUDA]: {ILLEGAL}": "illegal_address",
    "Triton Error [CUDA]: misaligned address": "misaligned_address",
    f"cudaErrorIllegalAddress: {ILLEGAL}": "illegal_address",
    "INTERNAL: Failed to synchronize the stream: CUDA_ERROR_ILLEGAL_ADDRESS": "illegal_address",
    "Call to cuMemcpyDtoH results in CUDA_ERROR_LAUNCH_FAILED": "launch_failure",
    "cuCtxSynchronize failed: misaligned address": "misaligned_address",
    f"NCCL error\nLast error:\nCuda failure '{ILLEGAL}'": "illegal_address",
    "Warp CUDA error 715 (in function copy)": "illegal_instruction",
    "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling": "CUBLAS_STATUS_EXECUTION_FAILED",
    f"CUDA error: out of memory{TORCH_HINT}": None,
    f"HIP error: {ILLEGAL}\nCUDA kernel errors might be asynchronously reported": None,
    "a misaligned address in the file": None,
    "CUDA error 7000": None,
    f'Traceback:\n  File "a.py", line 1, in f\n    check("CUDA error: {ILLEGAL}")\nKeyError': None,
}


@pytest.mark.parametrize("message", WORDINGS, ids=lambda text: re.sub(r"\W+", "-", text[:40]))
def test_the_words_of_each_library(lab, message):
    found = error_of(lab, f"raise RuntimeError({message!r})")
    assert (found and found["facts"]["error"]) == WORDINGS[message]
    if found:
        assert (found["kind"], found["guess"]) == ("cuda_error", "CUBLAS" in message)


def test_the_words_of_the_real_runtime(lab):
    source = f"""words = ctypes.CDLL("{toolkit()}/lib64/libcudart.so").cudaGetErrorString
words.restype = ctypes.c_char_p
raise RuntimeError("CUDA error: " + words({{}}).decode())
"""
    found = {code: error_of(lab, source.format(code)) for code in (700, 701, 710, *range(714, 720))}
    assert found.pop(701) is None  # The launch was refused, and no kernel ran.
    assert len({each["facts"]["error"] for each in found.values()}) == len(found)


FAULT = f"def fault(): raise RuntimeError('CUDA error: {ILLEGAL}')\n"
WRAPPINGS = {
    "cause": "try: fault()\nexcept Exception as error: first = error\nraise KeyError(1) from first",
    "context": "try: fault()\nfinally: {}[1]",
    "group": "try: fault()\nexcept Exception as e: f = e\nraise ExceptionGroup('', [OSError(), f])",
    "argument": "try: fault()\nexcept Exception as error: first = error\nraise OSError(first)",
    "cycle": "a, b = KeyError(), KeyError()\na.__cause__, b.__cause__ = b, a\n"
    "try: fault()\nexcept Exception as error: b.__context__ = error\nraise a",
    "numba": "class CudaAPIError(Exception): pass\n"
    "raise CudaAPIError(700, 'Call to cuCtxSynchronize results in UNKNOWN_CUDA_ERROR')",
    "pool": "import concurrent.futures as f, multiprocessing as m\n"
    "def task():\n    try: fault()\n    finally: {}[1]\n"
    "with f.ProcessPoolExecutor(1, m.get_context('fork')) as pool: pool.submit(task).result()",
}


@pytest.mark.parametrize(
    ("python", "way"),
    [*(("3.13", way) for way in WRAPPINGS), ("3.8", "cause"), wide("3.15", "group")],
)
def test_wrapped_errors(lab, python, way):
    found = error_of(lab, FAULT + WRAPPINGS[way], python=python)
    assert found["facts"]["error"] == "illegal_address"


def test_the_report_and_its_command(lab):
    """The command is that of the whole job, and a shell gives it back word for word."""
    job = ["sh", "-c", '"$@"\nexit $?', "Ann's \x1b[2J", *lab.write("3.13", FAULT + "fault()")]
    text, (process,) = lab.supervise(job, status=1)
    assert [each["kind"] for each in process["findings"]] == ["cuda_error", "python_exception"]
    assert re.search(
        r"(?s)A CUDA kernel made an illegal memory access.*later call.*Py  fault at program.py:2",
        text,
    )
    assert "\x1b" not in text
    (line,) = re.findall(f"(?m)run: ({RERUN}.*)", text)
    assert line == process["findings"][0]["facts"]["command"]
    echo = 'pyext() { printf "%s\\0" "$CUDA_LAUNCH_BLOCKING" "$@"; }; '
    words = subprocess.check_output(["bash", "-c", echo + line], text=True).split("\0")
    assert words == ["1", "run", "--cuda-core=small", "--", *job, ""]
    assert process["threads"][0]["frames"][0].get("locals") is None


def test_with_blocking_launches_and_locals(lab):
    lab.env["CUDA_LAUNCH_BLOCKING"] = "1"
    source = f"def step(batch): raise RuntimeError('CUDA error: {ILLEGAL}')\nstep(17)"
    text, _ = lab.supervise(lab.write("3.13", source), "--locals", status=1)
    assert "the error came at the launch" in text
    assert "batch = 17" in text


def test_an_error_that_was_handled_gets_no_report(lab):
    assert error_of(lab, FAULT + "try: fault()\nexcept Exception: pass\n{}[1]") is None


def test_a_crash_at_shutdown_does_not_hide_the_error(lab):
    source = "class Bad:\n    def __del__(self, abort=os.abort): abort()\nbad = Bad()\nfault()"
    _, (process,) = lab.supervise(lab.write("3.13", FAULT + source), status=-signal.SIGABRT)
    assert process["findings"][0]["kind"] == "cuda_error"


@pytest.mark.privileged
def test_the_environment_changes_only_where_there_is_a_driver():
    """In a /dev and a /proc/driver of its own, so that this holds on a machine with a GPU too."""
    hide = 'mount -t tmpfs none /proc/driver; mount -t tmpfs none /dev; touch /dev/null $0; "$@"'

    def path_with(device):
        command = ["unshare", "-rm", "sh", "-c", hide, device, PYEXT, "run", "--"]
        command += [program("3.13"), "-c", "import os; os.execv('/usr/bin/env', ['env'])"]
        return "PYTHONPATH=" in subprocess.check_output(
            command, env={"PATH": "/usr/bin"}, text=True
        )

    assert path_with("/dev/nvidiactl")
    assert not path_with("/dev/zero")


def test_no_dump_is_said(lab):
    text, _ = lab.supervise(lab.write("3.13", FAULT + "fault()"), "--cuda-core=small", status=1)
    assert f"The driver has written no dump to {lab.folder}/cuda." in text


WATCHDOG = f"""#include <stdexcept>
#include <thread>
extern "C" void watch() {{
  std::thread([] {{ throw std::runtime_error("watchdog: CUDA error: {ILLEGAL}"); }}).join();
}}
"""


def test_a_cpp_exception_in_a_core(lab):
    (lab.folder / "watchdog.cpp").write_text(WATCHDOG)
    library = compile_library(lab.folder / "watchdog.cpp", lab.folder / "watchdog.so")
    core = lab.kernel_core(lab.write("3.13", f"ctypes.CDLL('{library}').watch()"), signal.SIGABRT)
    error, symptom = json.loads(pyext("core", core, "--json").stdout)["processes"][0]["findings"]
    assert (error["kind"], symptom["kind"]) == ("cuda_error", "uncaught_exception")
    assert error["facts"]["command"] == f"{RERUN}COMMAND"


REAL_TORCH = {
    "python": "torch._C._cuda_synchronize()",
    # As from a destructor or NCCL's watchdog, where nothing catches the C++ exception.
    "c++": "library = ctypes.CDLL(os.path.dirname(torch.__file__) + '/lib/libc10_cuda.so')\n"
    "library._ZN3c104cuda18device_synchronizeEv()",
}


@pytest.mark.parametrize(
    ("way", "code", "error"),
    [("python", 700, "illegal_address"), wide("python", 710, "assert"), wide("c++", 710, "assert")],
)
def test_the_errors_of_the_cuda_wheel(lab, way, code, error):
    """torch's own code makes the exception, from the code that a preloaded function returns."""
    source = lab.folder / "failing.cpp"
    source.write_text(
        f'extern "C" int cudaDeviceSynchronize() {{ return {code}; }}\n'
        'extern "C" int cudaGetDeviceCount(int* count) { return *count = 0; }\n'
    )
    preload = f"LD_PRELOAD={compile_library(source, lab.folder / 'failing.so')}"
    job = ["env", preload, *lab.write("torch-pypi", f"import torch\n{REAL_TORCH[way]}")]
    text, (process,) = lab.supervise(job, status=1 if way == "python" else -signal.SIGABRT)
    first = process["findings"][0]
    assert (first["kind"], first["facts"]["error"]) == ("cuda_error", error)
    assert f"run: {RERUN}{shlex.join(job)}\n" in text


RANK = f"""import torch, torch.distributed as dist
dist.init_process_group("gloo")
{FAULT}
try:
    if dist.get_rank() == 1: fault()
    dist.barrier()
finally:
    {{}}
"""


@pytest.mark.wide
@pytest.mark.parametrize("cleanup", ["dist.destroy_process_group()", "pass"])
def test_a_rank_gets_the_command_of_the_launcher(lab, cleanup):
    _, script = lab.write("torch-2.14", RANK.format(cleanup))
    job = [program("torch-2.14"), "-m", "torch.distributed.run", "--nproc-per-node=2"]
    job += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script]
    lab.env["GLOO_SOCKET_IFNAME"] = "lo"
    text, processes = lab.supervise(job, status=1)
    assert f"run: {RERUN}{shlex.join(job)}\n" in text
    errors = [each for each in processes if "cuda_error" in json.dumps(each["findings"])]
    assert {each["rank"] for each in errors} == {1}
    assert "A CUDA kernel made an illegal" in pyext("merge", lab.folder / "report.json").stdout


@pytest.mark.parametrize(
    "source",
    [
        "os.CUDA_ERROR_ASSERT",
        "cudaErrorIllegalAddress",
        "{}['cudaErrorAssert']",
        "open('cudaErrorAssert')",
        "import subprocess\nsubprocess.run(['false', 'device-side assert triggered'], check=True)",
    ],
)
def test_an_exception_that_only_quotes_the_words(lab, source):
    assert error_of(lab, source) is None


def test_the_advice_never_repeats_the_command(lab):
    lab.env["CUDA_LAUNCH_BLOCKING"] = "1"
    assert error_of(lab, FAULT + "fault()", "--cuda-core=small")["remedy"] is None
    lab.env["CUDA_ENABLE_COREDUMP_ON_EXCEPTION"] = "0"
    remedy = error_of(lab, FAULT + "fault()", "--cuda-core=small")["remedy"]
    assert f"run: CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1 {RERUN}" in remedy


def test_a_shell_script_keeps_its_default_for_the_path(lab):
    del lab.env["PYTHONPATH"]
    show = "import os; print(os.environ.get('PYTHONPATH'))"
    entry_point = lab.folder / "train"
    entry_point.write_text(f"#!{program('3.13')}\n{show}")
    entry_point.chmod(0o755)

    def output(*words):
        return pyext("run", *words, env=lab.env).stdout

    assert output("--", "sh", "-c", "echo ${PYTHONPATH:=mine}") == "mine\n"
    assert output("--cuda-core=off", "--", entry_point) == "None\n"
    assert output("--", entry_point).endswith("/startup\n")
    assert output("--", "env", program("3.13"), "-c", show).endswith("/startup\n")


UNSEEN_ENDS = {
    "caught": ("try: fault()\nexcept Exception: sys.exit(1)", True),
    "process": (
        "import multiprocessing as m\nworker = m.get_context('fork').Process(target=fault)\n"
        "worker.start(); worker.join(); sys.exit(worker.exitcode)",
        True,
    ),
    "another error": ("{}[1]", False),
    "no GPU": ("os.close(device); sys.exit(1)", False),
}


@pytest.mark.privileged
@pytest.mark.parametrize("way", UNSEEN_ENDS)
def test_an_end_whose_exception_pyext_cannot_see(lab, way):
    """The job has a /dev of its own, with a plain file in the place of the device."""
    source, is_advised = UNSEEN_ENDS[way]
    own_dev = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "sh"]
    opening = "device = os.open('/dev/nvidia0', os.O_CREAT)\n"
    job = [*own_dev, *lab.write("3.13", FAULT + opening + source)]
    text, _ = lab.supervise(job, status=1)
    assert text.count(f"this finds the line: {RERUN}unshare") == is_advised
