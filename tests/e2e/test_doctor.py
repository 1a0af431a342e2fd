"""Each finding of pyext doctor, and what --watch says of a process."""

import json
import os
import resource
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from .harness.compile import compile_library
from .harness.cuda import launches_library, toolkit
from .harness.lab import FORBID_PTRACE, forbid_cores, pyext, wait_until_settled
from .harness.matrix import PYEXT, program, wide

MANUAL = "Source: NVIDIA's CUDA-GDB manual, "
# With no driver here, this stands in for its tool.
SMI = """#!/bin/sh
case $1 in --query*) echo {gpu};; *) echo '| NVIDIA-SMI 1.2  Driver Version: 1.2  CUDA Version: {cuda} |';; esac
"""


def doctor(lab, *arguments, tools=(), driver=None, gpu="9.0", env=None, **options):
    """The findings, each as one text."""
    folder = lab.folder / "bin"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for tool in tools:
        (folder / Path(tool).name).write_text(f'#!/bin/sh\nPATH=/usr/bin exec {tool} "$@"\n')
        (folder / Path(tool).name).chmod(0o755)
    if driver:
        (folder / "nvidia-smi").write_text(SMI.format(gpu=gpu, cuda=driver))
        (folder / "nvidia-smi").chmod(0o755)
    text = pyext("doctor", *arguments, env={"PATH": str(folder), **(env or {})}, **options).stdout
    return text.replace("\n    ", " ").splitlines()


def found(findings, *parts):
    return any(all(part in each for part in parts) for each in findings)


def test_basics(lab):
    findings = doctor(lab, tools=[program("gdb"), program("lldb")], preexec_fn=forbid_cores)
    assert found(findings, "ok  gdb loads the plugin")
    assert found(findings, "ok  lldb", "loads the plugin")
    assert found(findings, "!!  A crash leaves no core", "ulimit -c unlimited", "core(5)")
    assert not found(findings, "CUDA")
    cut = doctor(lab, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (4096, 4096)))
    assert found(cut, "cut at 4,096 bytes")
    assert found(cut, "No gdb, lldb or cuda-gdb")
    argv = [*lab.write("3.13", FORBID_PTRACE), PYEXT, "doctor"]
    assert "--cap-add=SYS_PTRACE" in subprocess.check_output(argv, env=lab.env, text=True)


def test_missing_binding(lab):
    copy = lab.folder / "copy"
    for part in ("bin", "lib", "share"):
        ignored = shutil.ignore_patterns("_pyext*")
        shutil.copytree(Path(PYEXT).parents[1] / part, copy / part, ignore=ignored)
    text = subprocess.check_output([copy / "bin/pyext", "doctor"], text=True)
    assert "!!  gdb cannot load the plugin.\n    not built for this debugger's Python" in text


def test_cuda_gdb_without_python(lab):
    findings = doctor(lab, tools=[program("cuda-gdb-bare")])
    assert found(findings, "cuda-gdb has no Python", MANUAL + "Supported Platforms")
    assert found(findings, "no NVIDIA driver", MANUAL)


def test_versions_that_do_not_match(lab):
    debugger, nvcc = program("cuda-gdb-13"), toolkit() / "bin/nvcc"
    findings = doctor(lab, tools=[debugger, nvcc], driver="12.3")
    assert found(findings, "cuda-gdb is of CUDA 13.1, and the driver of 12.3", MANUAL)
    assert found(findings, "newer than the driver", "cannot run its code", "CUDA Compatibility")
    assert found(doctor(lab, tools=[debugger], driver="13.1"), "ok  The CUDA tools on PATH fit")
    newer = lab.folder / "nvcc"
    newer.write_text("#!/bin/sh\necho Cuda compilation tools, release 14.0, V14.0.1\n")
    newer.chmod(0o755)
    assert found(doctor(lab, tools=[debugger, newer]), "older than nvcc 14.0", MANUAL)


def test_wsl_and_variables(lab):
    env = {"WSL_DISTRO_NAME": "Ubuntu", "CUDA_MODULE_LOADING": "EAGER"}
    findings = doctor(lab, driver="13.0", env=env)
    assert found(findings, "WSL2", "EnableInterface", MANUAL + "Supported Platforms")
    assert found(findings, "CUDA_MODULE_LOADING is EAGER", "Lazy Loading")
    assert not found(findings, "CUDA_LAUNCH_BLOCKING")
    findings = doctor(lab, driver="12.1", env={"CUDA_LAUNCH_BLOCKING": "1"})
    assert found(findings, "CUDA_MODULE_LOADING is not set")
    assert found(findings, "ok  CUDA_LAUNCH_BLOCKING is 1")
    assert not found(findings, "WSL2")


def with_large_debug_info(library):
    """Moves .debug_info into a hole of 300 MB at the end of the file."""
    sections = subprocess.check_output(["readelf", "-SW", library], text=True)
    number = int(sections.partition("] .debug_info")[0].rpartition("[")[2])
    with open(library, "r+b") as file:
        table = struct.unpack_from("<Q", file.read(64), 40)[0]
        end = file.seek(0, os.SEEK_END)
        file.truncate(end + (300 << 20))
        file.seek(table + 64 * number + 24)
        file.write(struct.pack("<2Q", end, 300 << 20))
    return library


def test_a_process(lab):
    table = lab.folder / "table.cu"
    table.write_text("__device__ int table[1 << 19] = {1};\n")
    flags = ["-arch=sm_80", "-Xfatbin", "-compress=false", table]
    kernels = launches_library(lab.folder / "kernels.so", *flags)
    large = with_large_debug_info(compile_library("plain.cpp", lab.folder / "large.so", "-g"))
    source = f"""import torch
os.environ["CUDA_MODULE_LOADING"] = "EAGER"
ctypes.CDLL("{kernels}"), ctypes.CDLL("{large}")
native.stop_here(b"")
"""
    with lab.running(lab.write("torch-2.14", source)) as child:
        findings = doctor(lab, child.pid, driver="13.0")
        assert found(findings, "kernels.so has no code for this GPU, sm_90", "its PTX", MANUAL)
        assert found(findings, "large.so has 300 MB of debug info", MANUAL + "Debug Compilation")
        assert found(findings, "is EAGER")
        assert found(findings, "ok  pyext knows the layout of this torch")
        assert found(doctor(lab, child.pid, driver="13.0", gpu="7.5"), "Its kernels cannot run")
        assert not found(doctor(lab, child.pid, driver="13.0", gpu="8.6"), "has no code")
        assert "large.so has" in lab.debug("gdb", ["pyext doctor"], pid=child.pid, launcher=True)[0]


def test_small_device_code_is_a_problem_only_if_a_kernel_cannot_run(lab):
    """Each torch wheel for CUDA loads both cuFFT, whose one image is empty, and cuFile's PTX."""
    small = launches_library(lab.folder / "small.so", "-arch=sm_80")
    paths = [str(small), f"{toolkit()}/lib64/libcufft.so"]
    source = f"libraries = list(map(ctypes.CDLL, {paths}))\nnative.stop_here(b'')"
    with lab.running(lab.write("3.13", source)) as child:
        on_newer = doctor(lab, child.pid, driver="13.0")
        on_older = doctor(lab, child.pid, driver="13.0", gpu="7.5")
    assert found(on_newer, "ok  small.so has a little PTX")
    assert not found(on_newer, "has no code")
    assert found(on_older, "!!  small.so has no code for this GPU, sm_75", "Its kernels cannot run")


@pytest.mark.parametrize("gpu", ["9.0", wide("7.5"), wide("8.6"), wide("10.0"), wide("12.0")])
def test_no_alarm_on_the_cuda_wheel(lab, gpu):
    with lab.running(lab.write("torch-pypi", "import torch\nnative.stop_here(b'')")) as child:
        loaded = Path(f"/proc/{child.pid}/maps").read_text()
        findings = doctor(lab, child.pid, driver="13.2", gpu=gpu)
        of_machine = doctor(lab, driver="13.2", gpu=gpu)
    assert "libcufft" in loaded
    assert "libcufile" in loaded
    assert found(findings, "ok  pyext knows the layout of this torch")
    alarms = [each for each in findings if each.startswith("!!")]
    assert [each for each in alarms if each not in of_machine or "CUDA_" in each] == []


def test_unknown_torch(lab):
    source = "import torch\ntorch.version.__version__ = '1.2.3'\nnative.stop_here(b'')"
    with lab.running(lab.write("torch-2.14", source)) as child:
        assert found(doctor(lab, child.pid), "cannot read this torch", "pyext layout")


def watch(pid):
    report = json.loads(pyext("dump", pid, "--watch", 0.6, "--json").stdout)
    return {each["kind"]: each["message"] for each in report["processes"][0]["findings"]}


LOADING = """
import shutil, time
def load(n):
    time.sleep(0.05), ctypes.CDLL(shutil.copy(os.environ["PYEXT_NATIVE"], f"./copy{n}.so"))
__import__("threading").Thread(target=lambda: [load(n) for n in range(9999)], daemon=True).start()
ready(); input()
"""


@pytest.mark.parametrize(
    ("source", "kinds"),
    [
        (
            "ready()\nwhile True:\n    sum(range(999))\n    sum(range(999))",
            {"moving", "python_moves"},
        ),
        ("ready(); sum(range(1 << 60))", {"busy", "python_stays"}),
        ("ready(); input()", {"idle", "python_stays"}),
        ("import time\nready(); any(map(time.sleep, [0.05] * 9999))", {"polling"}),
        ("ready(); os.kill(os.getpid(), 19)", {"stopped"}),
        (LOADING, {"loading"}),
    ],
    ids=["moving", "busy", "idle", "polling", "stopped", "loading"],
)
def test_watch(lab, source, kinds):
    # ready() has no Python frame, and is on the line at which the program then stays.
    ready = "ready = __import__('functools').partial(print, 'stopped', flush=True)\n"
    with lab.running(lab.write("3.13", ready + source), finishes=False) as child:
        if kinds & {"idle", "stopped"}:
            wait_until_settled(child.pid)
        assert kinds <= set(watch(child.pid))


@pytest.mark.privileged
@pytest.mark.parametrize(("device", "is_gpu"), [("nvidia0", True), ("nvidiactl", False)])
def test_watch_mentions_a_gpu_only_where_one_is_open(lab, device, is_gpu):
    """The process has a /dev of its own, with a plain file in the place of the device."""
    source = f"""cuda = ctypes.CDLL("{toolkit()}/lib64/stubs/libcuda.so")
device = open("/dev/{device}", "w")
print("stopped", flush=True); sum(range(1 << 60))
"""
    own_dev = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /dev && exec "$@"', "sh"]
    with lab.running([*own_dev, *lab.write("3.13", source)], finishes=False) as child:
        assert ("GPU" in watch(child.pid)["busy"]) == is_gpu


def test_watch_never_stops_the_process(lab):
    def stops():
        return Path(f"/proc/{child.pid}/status").read_text().partition("voluntary")[2]

    with lab.running(lab.write("3.13", "native.stop_here(b'')")) as child:
        wait_until_settled(child.pid)
        before = stops()
        assert "idle" in watch(child.pid)
        assert "Py  <module> at program.py:2" in pyext("dump", child.pid, "--no-pause").stdout
        assert stops() == before
        pyext("dump", child.pid)
        assert stops() != before


def test_watch_while_a_busy_cuda_gdb_holds_it(lab):
    argv = lab.write("3.13", "native.stop_here(truth())")
    spin = "python print('held', gdb.selected_inferior().pid, flush=True); sum(range(1 << 60))"
    command = [program("cuda-gdb-13"), "-nx", "-batch", "-ex", "run", "-ex", spin, "--args", *argv]
    with subprocess.Popen(command, env=lab.crashing_env, stdout=subprocess.PIPE, text=True) as gdb:
        try:
            findings = watch(
                next(line for line in gdb.stdout if line.startswith("held")).split()[1]
            )
        finally:
            gdb.kill()
    assert "debugger_busy" in findings
    assert f"cuda-gdb (pid {gdb.pid})" in findings["cpu"]
    assert "stayed at program.py:2" in findings["python_stays"]
