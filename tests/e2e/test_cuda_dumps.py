"""--cuda-core, and `pyext core` of a GPU's dump. Real cuda-gdbs read dumps that the tests write."""

import contextlib
import gzip
import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.programs import gpu_dump

from .harness.compile import compile_library
from .harness.cuda import LINE, SOURCE, marked_lines, nvcc
from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, forbid_cores, pyext, script
from .harness.matrix import PROGRAMS, PYEXT, program

PYTHON_LINE = marked_lines(PROGRAMS / "gpu_fault.py")
SMALL = "--cuda-core=small"
FAULT = (
    "The CUDA kernel fill faulted: Warp Illegal Address.\n"
    f"  The fault is in store at launches.cu:{LINE['store']}.\n"
    "  That is block (2,1,0), thread (5,3,0), in a grid of (7,3,2) blocks of (64,4,1) threads.\n"
)


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    return nvcc(tmp_path_factory.mktemp("cuda") / "launches.cubin", "-G", "-cubin", "-arch=sm_80")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return compile_library("gpu_driver.cpp", tmp_path_factory.mktemp("driver") / "libcuda.so.1")


@pytest.fixture
def lab(lab):
    lab.env = {name: value for name, value in lab.env.items() if not name.startswith("CUDA_")}
    (lab.folder / "tmp").mkdir()
    lab.env.update(PYEXT_DEBUGGER=program("cuda-gdb-13"), TMPDIR=str(lab.folder / "tmp"))
    return lab


@pytest.fixture
def job(cubin, driver):
    return lambda *ways: script("3.13", "gpu_fault.py", str(cubin), str(driver), *ways)


def crash(lab, argv):
    text, (process,) = lab.supervise(argv, SMALL, status=-signal.SIGABRT)
    return text, process["findings"][0]


def without_cuda_gdb(lab):
    lab.env.update(PYEXT_DEBUGGER="", PATH=str(lab.folder))


def settings(lab, option, **own):
    command = ["sh", "-c", "env; echo LIMIT=$(ulimit -c)"]
    options = {"env": {**lab.env, **own}, "cwd": lab.folder, "preexec_fn": forbid_cores}
    result = pyext("run", option, "--", *command, **options)
    return dict(re.findall(r"(?m)^(CUDA_\w+|LIMIT)=(.*)", result.stdout)), result.stderr


def test_a_whole_dump_is_announced(lab):
    found, text = settings(lab, "--cuda-core")
    assert found["CUDA_ENABLE_COREDUMP_ON_EXCEPTION"] == found["CUDA_COREDUMP_SHOW_PROGRESS"] == "1"
    assert "CUDA_COREDUMP_GENERATION_FLAGS" not in found
    assert found["LIMIT"] != "0"
    assert re.fullmatch(r"pyext: .*all the device memory.*--cuda-core=small leaves.*\n", text)
    assert settings(lab, "--cuda-core=full")[1] == text


def test_a_small_dump_skips_each_kind_of_memory(lab):
    found, text = settings(lab, SMALL)
    header = (Path(program("cuda-gdb-13")).parents[1] / "targets").glob("*/include/cudadebugger.h")
    known = set(
        re.findall(r"CUDBG_COREDUMP_(SKIP_\w+_(?:MEMORY|IMAGES))", next(header).read_text())
    )
    assert set(found["CUDA_COREDUMP_GENERATION_FLAGS"].upper().split(",")) == known
    assert found["LIMIT"] == "0"
    assert "CUDA_LAUNCH_BLOCKING" not in found
    assert "without the device's memory" in text
    assert (
        "it takes small, full or off"
        in pyext("run", "--cuda-core=tiny", "--", "true", status=2).stderr
    )


def test_the_users_own_settings_stay(lab):
    own = {
        "CUDA_COREDUMP_GENERATION_FLAGS": "skip_abort",
        "CUDA_COREDUMP_FILE": "mine.%p",
        "CUDA_COREDUMP_SHOW_PROGRESS": "0",
        "CUDA_COREDUMP_PIPE": "my.pipe",
        "CUDA_ENABLE_USER_TRIGGERED_COREDUMP": "0",
    }
    found, text = settings(lab, SMALL, **own)
    assert own.items() <= found.items()
    assert re.search("all the device memory.*has kept your CUDA_COREDUMP_GENERATION_FLAGS", text)
    found, text = settings(lab, SMALL, CUDA_ENABLE_COREDUMP_ON_EXCEPTION="0")
    assert found["CUDA_ENABLE_COREDUMP_ON_EXCEPTION"] == "0"
    assert "writes no dump" in text


@pytest.mark.parametrize("debugger", ["cuda-gdb-13", "cuda-gdb-bare"])
def test_the_advised_command_finds_the_launch(lab, job, debugger):
    lab.env["PYEXT_DEBUGGER"] = program(debugger)
    text, finding = crash(lab, job())
    assert f"It is in train_step at gpu_fault.py:{PYTHON_LINE['synchronise']}" in text
    assert "launch_line" not in finding["facts"]

    lab.env["PATH"] = f"{Path(PYEXT).parent}:{lab.env['PATH']}"
    again = subprocess.run(
        ["sh", "-c", "ulimit -Sc 0; " + finding["facts"]["command"]],
        cwd=lab.folder,
        env=lab.env,
        capture_output=True,
        text=True,
        check=False,
    ).stderr
    launch = f"train_step at gpu_fault.py:{PYTHON_LINE['launch']}"
    opening = re.search(r"(?s)is dying of SIGABRT.\nProcess [^\n]*\n(.*)", again)[1]
    assert opening.startswith(f"{FAULT}  It was launched by {launch}, in thread ")
    assert re.search(
        f"(?s)GPU fill.*still waits in the launch.*cuLaunchKernel.*Py  {launch}", again
    )
    saved = re.search(r"the report is in (.*\.nvcudmp\.json)\.", again)[1]
    assert FAULT in pyext("merge", saved).stdout
    (process,) = json.loads(Path(saved).read_text())["processes"]
    assert process["findings"][0]["facts"] == {
        "exception": "Warp Illegal Address",
        "kernel": "fill(float*, float)",
        "file": str(SOURCE),
        "line": LINE["store"],
        "block": "(2,1,0)",
        "thread": "(5,3,0)",
        "launch_file": str(PROGRAMS / "gpu_fault.py"),
        "launch_line": PYTHON_LINE["launch"],
        "dump": saved[: -len(".json")],
    }
    aborting = next(each for each in process["threads"] if each["tid"] == process["crash"]["tid"])
    assert {frame["kind"] for frame in aborting["frames"]} == {"native"}
    assert os.listdir(lab.folder / "tmp") == []


def test_the_thread_that_launched(lab, job):
    lab.env["CUDA_LAUNCH_BLOCKING"] = "1"
    text, _ = crash(lab, job("worker"))
    assert re.search(rf'by train_step at gpu_fault.py:{PYTHON_LINE["launch"]}, .* "worker"', text)
    _, finding = crash(lab, job("twice"))
    assert re.search(r"(?s)Several threads.*train_step at.*other_launch at", finding["message"])
    assert "launch_line" not in finding["facts"]


def test_a_fault_that_only_the_sm_records(lab, job):
    """cuda-gdb 13 crashes on such a dump, after it has named the fault."""
    lab.env.update(CUDA_LAUNCH_BLOCKING="1", PYTHONUNBUFFERED="")
    text = pyext(
        "run", "--cuda-core", "--", *job("sm"), status=-6, cwd=lab.folder, env=lab.env
    ).stderr
    assert (
        "A CUDA kernel faulted: Warp Illegal Address.\n"
        f"  The fault is in store at launches.cu:{LINE['store']}.\n  The thread had exited"
    ) in text
    assert f"launched by train_step at gpu_fault.py:{PYTHON_LINE['launch']}" in text
    assert "block (" not in text
    (saved,) = lab.folder.glob("*.nvcudmp.json")
    assert "A GPU thread that has exited: Warp Illegal" in pyext("merge", "--full", saved).stdout
    assert os.listdir(lab.folder / "tmp") == []


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("| gzip -9 > 'my %p.gz'", "my %p.gz"),
        ("|cat >plain", "plain"),
        ("at.%t.%p", "at.*[0-9]"),
        ("| cat > $HOME/../unknown", None),
    ],
)
def test_where_the_dump_goes(lab, job, name, file):
    (lab.folder / "home").mkdir()
    lab.env.update(CUDA_COREDUMP_FILE=name, HOME=str(lab.folder / "home"))
    text, processes = lab.supervise(job(), SMALL, status=-signal.SIGABRT)
    if name.startswith("|"):
        assert f"dumps the GPU into the command `{name[1:].strip()}`" in text
    if file:
        (dump,) = lab.folder.glob(file)
        assert processes[0]["findings"][0]["facts"]["dump"] == str(dump)
        assert FAULT in text
    else:
        assert "that went into the command `cat > $HOME/../unknown`. Give its file to" in text
        dump = lab.folder / "unknown"
    assert pyext("core", dump, env=lab.env).stdout.startswith(FAULT)


def test_a_named_pipe_is_not_opened(lab, job):
    os.mkfifo(lab.folder / "stream")
    lab.env["CUDA_COREDUMP_FILE"] = "stream"
    reader = os.open(lab.folder / "stream", os.O_RDONLY | os.O_NONBLOCK)
    text, _ = lab.supervise(job(), SMALL, status=-signal.SIGABRT)
    with open(reader, "rb") as stream:
        assert core(lab, stream.read()).startswith(FAULT)
    assert f"that went into the named pipe {lab.folder}/stream." in text


def test_an_old_dump_explains_no_later_crash(lab, job):
    lab.env["CUDA_COREDUMP_FILE"] = "gpu.dump"
    later = shlex.join(lab.write("3.13", "os.abort()"))
    both = ["sh", "-c", f"{shlex.join(job())}; {later}; true"]
    _, (first, second) = lab.supervise(both, SMALL, status=0)
    assert first["findings"][0]["kind"] == "gpu_fault"
    assert "gpu_fault" not in [each["kind"] for each in second["findings"]]


def test_a_driver_that_does_not_abort(lab, cubin):
    lab.env["CUDA_COREDUMP_GENERATION_FLAGS"] = "skip_abort"
    lab.env["CUDA_COREDUMP_FILE"] = "gpu.dump"
    source = f"""import gpu_dump
with open("gpu.dump", "wb") as dump: dump.write(gpu_dump.dump_of(open("{cubin}", "rb").read()))
raise RuntimeError("CUDA error: an illegal memory access was encountered")
"""
    text, (process,) = lab.supervise(lab.write("3.13", source), SMALL, status=1)
    kinds = [each["kind"] for each in process["findings"]]
    assert kinds == ["gpu_fault", "cuda_error", "python_exception"]
    assert FAULT in text
    assert "launched by" not in text


def test_without_cuda_gdb(lab, job):
    without_cuda_gdb(lab)
    text, _ = lab.supervise(job(), SMALL, status=-signal.SIGABRT)
    assert "there is no cuda-gdb on PATH, so the report will not" in text
    assert re.search(r"(?s)only cuda-gdb can read it.*run: pyext core .*Py  train_step", text)
    (dump,) = lab.folder.glob("*.nvcudmp")
    assert "is the dump of a GPU, but only" in pyext("core", dump, status=1, env=lab.env).stderr


def core(lab, content, *options, name="a.dump", status=0):
    (lab.folder / name).write_bytes(content)
    result = pyext("core", f"./{name}", *options, status=status, cwd=lab.folder, env=lab.env)
    return result.stdout + result.stderr


def test_core_of_a_dump(lab, cubin):
    dump = gpu_dump.dump_of(cubin.read_bytes())
    text = core(lab, dump, name="x\nshell touch made \x1b[2J")
    assert text.startswith(FAULT)
    assert f"#0  GPU store at launches.cu:{LINE['store']}\n#1  GPU fill" in text
    assert f"has run on to launches.cu:{LINE['store'] + 1}" in text
    assert "Thread" not in text
    assert not list(lab.folder.rglob("made"))
    assert core(lab, gzip.compress(dump)) == text
    (lab.folder / "a.json").write_text(core(lab, dump, "--json"))
    assert FAULT in pyext("merge", lab.folder / "a.json").stdout
    assert "run: pyext cuda-gdb -ex 'target cudacore" in core(lab, dump, "-x", "py-bt", status=1)
    assert "is the dump of a GPU, but it is cut short" in core(lab, dump[:900], status=1)
    assert "it is cut short" in core(lab, dump[:-10], status=1)
    hollow = dump[:64] + bytes(len(dump) - 64)
    assert "GPU, but cuda-gdb could not read it" in core(lab, hollow, status=1)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"recorded_by": "sm-pc"}, re.escape(FAULT)),
        ({"exception": "assert"}, "fill faulted: Warp Assert.*only on standard error"),
        ({"exception": None}, "fill was running, and had not faulted.*One of its threads is in"),
        ({"exception": None, "recorded_by": "sm"}, "No kernel was running"),
    ],
    ids=["sm-pc", "assert", "running", "idle"],
)
def test_what_a_dump_can_show(lab, cubin, contents, expected):
    assert re.search(f"(?s){expected}", core(lab, gpu_dump.dump_of(cubin.read_bytes(), **contents)))


@pytest.mark.parametrize(
    ("flags", "place"),
    [
        ([], "It is in store, which has no line info. nvcc adds that with -lineinfo."),
        (["-lineinfo"], f"The fault is in store at launches.cu:{LINE['store'] + 1}."),
    ],
    ids=["plain", "lineinfo"],
)
def test_an_optimised_kernel(lab, flags, place):
    cubin = nvcc(lab.folder / "optimised.cubin", "-cubin", "-arch=sm_80", *flags)
    text = core(lab, gpu_dump.dump_of(cubin.read_bytes()))
    assert text.startswith(f"The CUDA kernel fill faulted: Warp Illegal Address.\n  {place}\n")


@contextlib.contextmanager
def hanging(lab, argv, *options):
    """The supervisor, and the file that has its standard error."""
    log = lab.folder / "errors"
    with log.open("w") as errors:
        command = [PYEXT, "run", *options, "--", *argv]
        with lab.running(command, finishes=False, stderr=errors, preexec_fn=forbid_cores) as run:
            try:
                yield run, log
            finally:
                run.terminate()
                run.wait(TIMEOUT)


def offered_command(run, log):
    run.send_signal(signal.SIGUSR1)
    return eventually(lambda: re.search(r"run: pyext (dump .*)\n", log.read_text()))[1].split()


def test_a_hang_dumps_the_running_kernel_only_on_request(lab, job):
    with hanging(lab, job("hang"), SMALL) as (run, log):
        command = offered_command(run, log)
        assert "which ends the job" in log.read_text()
        assert "Py  train_step" in pyext("dump", command[-1]).stdout
        assert not list(lab.folder.glob("*.nvcudmp"))
        result = pyext(*command, env=lab.env)
        assert run.wait(TIMEOUT) == -signal.SIGABRT
    assert "and then aborts that process" in result.stderr
    for text in (result.stdout, log.read_text()):
        assert "The CUDA kernel fill was running, and had not faulted." in text
        assert re.search(
            rf"(?s)GPU fill.*Py  train_step at gpu_fault.py:{PYTHON_LINE['synchronise']}", text
        )
    assert os.listdir(lab.folder / "tmp") == []


def test_a_job_that_runs_on_after_its_dump(lab, job):
    lab.env["CUDA_COREDUMP_GENERATION_FLAGS"] = "skip_abort"
    with hanging(lab, job("idle"), SMALL) as (run, _):
        result = pyext("dump", "--children", run.pid, "--cuda-core", "--json", env=lab.env)
        assert run.poll() is None
    (process,) = json.loads(result.stdout)["processes"]
    assert process["findings"][0]["kind"] == "gpu_idle"
    assert "lets it run on" in result.stderr


def test_a_request_needs_the_drivers_pipe(lab):
    """A file that only has the pipe's name stays as it is."""
    lab.env.update(CUDA_ENABLE_USER_TRIGGERED_COREDUMP="1", CUDA_COREDUMP_PIPE="notes")
    (lab.folder / "notes").write_text("mine")
    with lab.running(lab.write("3.13", "native.stop_here(b'')")) as child:
        result = pyext("dump", child.pid, "--cuda-core", status=1)
    assert "Py  <module>" in result.stdout
    assert "no process has the driver's pipe" in result.stderr
    assert (lab.folder / "notes").read_text() == "mine"


def test_a_thread_that_spins_in_its_launch(lab, job):
    lab.env.update(CUDA_LAUNCH_BLOCKING="1", DRIVER_SPINS="1")
    with hanging(lab, job("hang"), SMALL) as (run, log):
        text = pyext(*offered_command(run, log), env=lab.env).stdout
        run.wait(TIMEOUT)
    launch = f"launched by train_step at gpu_fault.py:{PYTHON_LINE['launch']}"
    assert re.search(f"It was (probably )?{launch}", text)
    assert f"It was {launch}" in log.read_text()


def test_a_dump_is_mentioned_though_the_error_was_caught(lab, cubin):
    lab.env.update(CUDA_COREDUMP_GENERATION_FLAGS="skip_abort", CUDA_COREDUMP_FILE="gpu.dump")
    source = f"""import gpu_dump
with open("gpu.dump", "wb") as dump: dump.write(gpu_dump.dump_of(open("{cubin}", "rb").read()))
sys.exit(1)
"""
    text, _ = lab.supervise(lab.write("3.13", source), SMALL, status=1)
    assert f"was dumped. To read that, run: pyext core {lab.folder}/gpu.dump" in text


@pytest.mark.parametrize("command", ["tee kept > /dev/null", "sh -c 'cat > kept' > log; true"])
def test_a_command_that_puts_the_dump_elsewhere(lab, job, command):
    lab.env["CUDA_COREDUMP_FILE"] = f"| {command}"
    text, _ = lab.supervise(job(), SMALL, status=-signal.SIGABRT)
    assert f"that went into the command `{command}`" in text
    assert pyext("core", lab.folder / "kept", env=lab.env).stdout.startswith(FAULT)


def test_a_folder_whose_name_looks_like_a_placeholder(lab, job):
    folder = lab.folder / "100%path"
    folder.mkdir()
    assert FAULT in pyext("run", SMALL, "--", *job(), status=-6, cwd=folder, env=lab.env).stderr
