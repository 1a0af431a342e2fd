"""PYEXT_LOG says why something was rejected, and changes nothing else."""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.compile import compile_library
from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, forbid_cores, pyext
from .harness.matrix import PYEXT
from .test_native_frames import THROUGH_JIT

NO_FRAME_POINTER = THROUGH_JIT % False
REJECTED_STEP = r"pyext log: unwind: rejected the frame pointer at 0x\w+: .* \(unwinder.cpp:\d+\)\n"


def logged(setting, *arguments, status=0, **variables):
    env = {**os.environ, "PYEXT_LOG": setting, **variables}
    return pyext(*arguments, status=status, env=env)


def topics(text):
    return set(re.findall(r"(?m)^pyext log: (\w+): ", text))


def test_why_a_library_and_its_debug_file_were_rejected(lab, native_library):
    library = shutil.copy(native_library, lab.folder / "lib\x1b[2Jnative.so")
    lab.env["PYEXT_NATIVE"] = str(library)
    core = lab.kernel_core(lab.write("debian", "native.stop_here(b'')"))
    debug_file = lab.folder / "native.debug"
    other = compile_library("native.cpp", lab.folder / "other.so", "-g", "-O0")
    subprocess.run(["objcopy", "--only-keep-debug", other, debug_file], check=True)
    subprocess.run(["objcopy", "-g", f"--add-gnu-debuglink={debug_file}", library], check=True)
    log = logged("debug", "core", core).stderr
    assert re.search(
        f"rejected the debug file .*{debug_file}: its build id is '\\w+', not \\w+", log
    )

    shutil.copy(other, library)
    log = logged("debug", "core", core).stderr
    assert f"rejected {lab.folder}/lib\\x1b[2Jnative.so: the file is another build" in log
    assert "\x1b" not in log


def test_which_files_are_missing(lab, native_library):
    library, debug_file = shutil.copy(native_library, lab.folder), lab.folder / "native.debug"
    subprocess.run(["objcopy", "--only-keep-debug", library, debug_file], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug_file}", library], check=True)
    debug_file.unlink()
    lab.env["PYEXT_NATIVE"] = str(library)
    argv = lab.write("debian", "native.stop_here(b'')")
    with lab.running(argv) as child:
        assert "unwind" not in topics(logged("debug", "dump", child.pid).stderr)
    core = lab.kernel_core(argv)
    os.unlink(argv[-1])
    log = logged("debug", "core", core).stderr
    assert f"symbols: found no debug file native.debug for {library}" in log
    assert f"shows no lines of {argv[-1]}" in log

    os.truncate(library, 5000)
    assert f"{library} is cut short: it has only 5000 bytes" in logged("debug", "core", core).stderr

    os.unlink(library)
    log = logged("debug", "core", core, "--sysroot", lab.folder).stderr
    assert f"looked for libnative.so at {lab.folder}{library}" in log


def test_why_a_layout_was_rejected(lab):
    layout = lab.folder / "pyext/layouts/torch-2.99.0-cxx11.json"
    layout.parent.mkdir(parents=True)
    layout.write_text('{"format": 1, "cxx11_abi": true}')
    source = "import torch\nx = torch.ones(2)\nnative.stop_here(b'')"
    with lab.running(lab.write("torch-2.14", source)) as child:

        def log_for(version):
            variables = {"PYEXT_TORCH_VERSION": version, "XDG_DATA_HOME": str(lab.folder)}
            return logged("debug", "dump", child.pid, "-x", "py-print x", **variables).stderr

        assert re.search(f"rejected the layout {layout}: .*'offsets' not found", log_for("2.99.0"))
        layout.write_text('{"format": 2}')
        assert f"rejected the layout {layout}: its format is not 1" in log_for("2.99.0")
        assert re.search("rejected the layout for the tensor at .*, whose ", log_for("2.5.1"))
        nightly = log_for("2.14.0a0+git1234")
    assert "rejected pyext's own layouts: torch 2.14.0a0+git1234 is not a release" in nightly
    assert f"there is no layout {layout.parent}/torch-2.14.0a0+git1234-cxx11.json" in nightly
    assert re.search(r"chose the layout of 3\.13\.\d+ for Python 3\.13\.", nightly)


@pytest.mark.parametrize("viewer", ["gdb", "lldb", "run"])
def test_why_an_unwind_step_was_rejected(lab, viewer):
    lab.env["PYEXT_LOG"] = "unwind=debug"
    argv = lab.write("debian", NO_FRAME_POINTER)
    if viewer == "run":
        text, _ = lab.supervise(argv, status=-signal.SIGSEGV)
    else:
        text = lab.debug(viewer, ["run", "py-native-bt"], argv=argv)[1]
    assert re.search(REJECTED_STEP, text)
    assert topics(text) == {"unwind"}


def test_settings_choose_the_lines_and_leave_the_output_alone(lab):
    core = lab.kernel_core(lab.write("debian", NO_FRAME_POINTER))
    plain = pyext("core", core, "--json")
    assert plain.stderr == ""

    def log_for(setting):
        result = logged(setting, "core", core, "--json")
        assert result.stdout == plain.stdout
        return result.stderr

    assert log_for("") == log_for("off") == ""
    assert topics(log_for("debug")) >= {"unwind", "cpython"}
    assert set(log_for("trace").splitlines()) > set(log_for("debug").splitlines())
    assert topics(log_for(" cpython = debug, unwind=debug,")) == {"unwind", "cpython"}
    assert topics(log_for("unwind=off,debug")) == topics(log_for("debug")) - {"unwind"}
    assert re.fullmatch(r"pyext: PYEXT_LOG is ignored: '1' is not a level\..*\n", log_for("1"))
    assert re.fullmatch(r".*'unwnd' is not a topic\..* unwind, .*\n", log_for("debug,unwnd=debug"))


@contextlib.contextmanager
def full_pipe():
    ends = os.pipe()
    with open(ends[0], "rb") as reader, open(ends[1], "wb", buffering=0) as writer:
        writer.write(bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        yield reader, writer


def test_a_log_that_nobody_reads_keeps_no_process_paused(lab):
    """Only the pause gives the registers of a thread that spins in generated code."""
    source = """import mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex("31ed50ebfe"))  # xor ebp, ebp; push rax; jmp to itself
spin = Callback(ctypes.addressof(ctypes.c_char.from_buffer(page)))
print("stopped", flush=True)
spin()
"""
    env = {**os.environ, "PYEXT_LOG": "unwind=debug"}
    with lab.running(lab.write("debian", source), finishes=False) as child, full_pipe() as pipe:
        stat = Path(f"/proc/{child.pid}/stat")
        ticks = int(stat.read_text().split()[13])
        eventually(lambda: int(stat.read_text().split()[13]) > ticks + 5)
        command = [PYEXT, "dump", str(child.pid)]
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=pipe[1]) as dump:
            try:
                calls = Path(f"/proc/{dump.pid}/task").glob
                eventually(lambda: any(writes_errors(path) for path in calls("*/syscall")))
                assert "TracerPid:\t0\n" in Path(f"/proc/{child.pid}/status").read_text()
            finally:
                pipe[1].close()
                log = pipe[0].read().decode()
    assert re.search(REJECTED_STEP, log)


def writes_errors(syscall):
    with contextlib.suppress(OSError):  # The thread has just ended.
        return syscall.read_text().startswith("1 0x2 ")
    return False


def test_a_log_that_nobody_reads_does_not_hold_up_a_job(lab):
    source = f"if not os.fork(): exec({NO_FRAME_POINTER!r})\nos.wait()\nprint('done')"
    command = [PYEXT, "run", "--", *lab.write("debian", source)]
    options = {"stdout": subprocess.PIPE, "timeout": TIMEOUT, "preexec_fn": forbid_cores}
    with full_pipe() as (_, writer):
        env = {**lab.crashing_env, "PYEXT_LOG": "trace"}
        result = subprocess.run(command, env=env, stderr=writer, check=True, **options)
    assert result.stdout == b"done\n"
