"""The GPU kit, as far as it goes with no GPU, and its runner on tests that are written here."""

import lzma
import os
import re
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tools.dev.environments import find_conda
from tools.dev.gpu_kit import add_sources, build_gpu_kit
from tools.dev.shell import BUILD, ROOT

from .harness.cuda import compiler
from .harness.debuggers import TIMEOUT
from .harness.gpu_node import on_a_node
from .harness.lab import eventually
from .harness.matrix import program

RESULTS = ["captures.tar", "logs.tar.xz", "machine.txt", "summary.txt"]
CUT_SHORT = "The run ended during this test. See its log, and logs/last-stacks.txt."
NO_GPU = "There is no GPU that CUDA can use: NVIDIA's driver is not installed"


def unpacked(path):
    with tarfile.open(path) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def outcomes(folder):
    summary = (folder / "summary.txt").read_text()
    rows = re.findall(r"(?m)^(?:passed|FAILED) +[\d.]+ s  (.*)\n(?:    (.*))?", summary)
    return {test: cause or "passed" for test, cause in rows}


@pytest.mark.wide
def test_kit_in_a_bare_root_with_no_network(tmp_path):
    if not find_conda():
        pytest.skip("the kit takes micromamba or conda")
    kit = tmp_path / "built/gpu-kit"
    (kit / "earlier results").mkdir(parents=True)
    build_gpu_kit(kit)
    (kit / "earlier results").rmdir()  # which a new build has left alone
    assert sum(path.lstat().st_size for path in kit.rglob("*")) <= 56 << 20
    assert not any(path.is_symlink() for path in kit.rglob("*"))
    assert subprocess.call(["git", "check-ignore", "--quiet", "gpu-kit/run"], cwd=ROOT) == 0
    home = tmp_path / "home"
    node = on_a_node(home)
    subprocess.run(["tar", "-cf", home / "kit.tar", "-C", kit.parent, "gpu-kit"], check=True)

    def shell(line):
        return subprocess.run(
            [*node, "sh", "-c", line], capture_output=True, text=True, check=False
        )

    bare = shell("command -v gdb cmake; /sbin/ldconfig -p; cat /proc/net/dev").stdout
    assert "libc.so.6" in bare
    assert not re.search(r"gdb|cmake|lib(python|dw|elf|fmt|archive)", bare)
    assert re.findall(r"(?m)^ *(\w+):", bare) == ["lo"]
    assert "not supported" in shell("cuda-gdb -batch -ex 'python 1'").stderr

    unpack = "mkdir 'a b' && tar -xf kit.tar -C 'a b'"
    run = shell(f"{unpack} && TOKEN=a-secret 'a b/gpu-kit/run' results")
    results = home / "results"
    assert run.returncode == 1, run.stdout + run.stderr
    assert "loads the plugin with the kit's libpython" in run.stdout
    assert sorted(os.listdir(results)) == RESULTS
    by_test = outcomes(results)
    passed = {test for test, cause in by_test.items() if cause == "passed"}
    on_host = set(re.findall(r"def (test_\w+)", (ROOT / "tests/gpu/test_host.py").read_text()))
    assert passed == on_host, unpacked(results / "logs.tar.xz")["logs/pytest.txt"].decode()
    others = [cause for test, cause in by_test.items() if test not in passed]
    assert others
    assert all(cause.startswith(NO_GPU) for cause in others)
    assert f"{len(others)} failed: {NO_GPU}" in run.stdout
    assert not any(b"a-secret" in log for log in unpacked(results / "logs.tar.xz").values())
    machine = (results / "machine.txt").read_text()
    assert re.search(r"== torch\n2\.11\.0.* for CUDA 13", machine)
    assert re.search(r"== cuda-gdb's Python\nPython 3\.12.*\n(.*\n)*gdb.cuda: \w+ ", machine)
    assert "libpython3.12.so.1.0 => not found" in machine
    assert "Cuda compilation tools" in machine


class Kit:
    """The kit's runner, with this build's pyext, and tests that are given as text."""

    def __init__(self, folder):
        self.path, self.results = folder / "kit", folder / "results"
        self.path.mkdir()
        add_sources(self.path)
        (self.path / "pyext").symlink_to(BUILD)
        for test in self.path.glob("tests/gpu/test_*.py"):
            test.unlink()
        (folder / "bin").mkdir()
        (folder / "bin/cuda-gdb").symlink_to(program("cuda-gdb-13"))
        self.env = {"PATH": f"{folder}/bin", "CUDA_MODULE_LOADING": "LAZY", "TOKEN": "a-secret"}

    def start(self, source, *arguments):
        (self.path / "tests/gpu/test_here.py").write_text("import os, sys, time, pytest\n" + source)
        command = [sys.executable, self.path / "run", self.results, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=self.env, **pipes)

    def run(self, source, *arguments, status):
        with self.start(source, *arguments) as child:
            output = child.communicate(timeout=TIMEOUT)[0]
        assert child.returncode == status, output
        return output

    def log(self, test):
        return unpacked(self.results / "logs.tar.xz")[f"logs/{test}.txt"].decode()


@pytest.fixture
def kit(tmp_path):
    return Kit(tmp_path)


KEEPS = """
def test_keeps(job, keep):
    print("for the log")
    (job.folder / "small").write_bytes(bytes(20 << 20))
    keep(job.folder / "small")
def test_large(request):
    (request.config.getoption("--captures") / "large").mkdir()
    (request.config.getoption("--captures") / "large/dump").write_bytes(bytes(16 << 20))
"""


def test_results_of_a_good_run(kit):
    output = kit.run(KEEPS, status=0)
    assert "cuda-gdb loads the plugin as it is" in output
    assert "There is no nvcc on PATH" in output
    assert f"{sys.executable} has no torch" in (kit.results / "summary.txt").read_text()
    assert (
        "2 of 2 tests passed.\nLeft out of captures.tar for its size: captures/large/dump" in output
    )
    assert sorted(os.listdir(kit.results)) == RESULTS
    ((name, packed),) = unpacked(kit.results / "captures.tar").items()
    assert (name, lzma.decompress(packed)) == ("captures/test_keeps/small.xz", bytes(20 << 20))
    assert "for the log" in kit.log("test_keeps")
    machine = (kit.results / "machine.txt").read_text()
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    assert f"== /proc/sys/kernel/core_pattern\n{pattern}" in machine
    assert re.search(r"gdb.cuda: .*read_global_memory", machine)
    assert "CUDA_MODULE_LOADING=LAZY" in machine
    assert "a-secret" not in machine

    assert "summary.txt exists. Give a new folder" in kit.run(KEEPS, status=2)
    assert (kit.results / "machine.txt").read_text() == machine


# The child writes down its own pid and that of an orphan, which keeps the child's output open.
HANGS = """
CHILD = '''import os, sys, time
if not os.fork():
    os.setsid()
    if os.fork(): os._exit(0)
with open(sys.argv[1], "a") as file: print(os.getpid(), file=file)
print("last words", flush=True)
def stuck_here(): time.sleep(999)
stuck_here()'''
def test_hangs(job): job.run(sys.executable, "-c", CHILD, os.path.abspath("../pids"))
"""
OTHER_FAILURES = """
def test_spins():
    while True: pass
def test_skips(): pytest.skip("for a reason")
@pytest.mark.skip(reason="by a mark")
def test_marked(): pass
def test_passes(): pass
"""


def assert_all_ended(kit):
    pids = (kit.path.parent / "pids").read_text().split()
    assert len(pids) == 2
    assert not any(Path("/proc", pid, "exe").exists() for pid in pids)


def test_each_test_has_its_own_limit_and_a_skip_fails(kit):
    kit.run(HANGS + OTHER_FAILURES, "--test-seconds", "3", status=1)
    assert outcomes(kit.results) == {
        "test_hangs": "It took longer than its limit of 3 s.",
        "test_spins": "It took longer than its limit of 3 s.",
        "test_skips": "for a reason",
        "test_marked": "by a mark",
        "test_passes": "passed",
    }
    assert "last words" in kit.log("test_hangs")
    assert "Py  stuck_here" in kit.log("test_hangs")
    assert_all_ended(kit)


@pytest.mark.wide
def test_the_run_has_a_limit(kit):
    """Even if a test blocks the signal that its own limit sends."""
    source = """import signal
def test_deaf():
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    time.sleep(999)
def test_late(): pass
"""
    assert "The run was out of time" in kit.run(source, "--total-seconds", "12", status=1)
    assert outcomes(kit.results) == {
        "test_deaf": CUT_SHORT,
        "test_late": "The run ended before this test began.",
    }


def test_a_terminated_run_leaves_its_results_and_no_process(kit):
    pids = kit.path.parent / "pids"
    with kit.start("def test_first(): pass\n" + HANGS) as child:
        eventually(lambda: pids.exists() and len(pids.read_text().split()) == 2)
        child.send_signal(signal.SIGTERM)
        assert "The run was interrupted." in child.communicate(timeout=TIMEOUT)[0]
    assert child.returncode == 1
    assert outcomes(kit.results) == {"test_first": "passed", "test_hangs": CUT_SHORT}
    assert f"$ {sys.executable} -c" in kit.log("test_hangs")
    assert "Py  stuck_here" in kit.log("last-stacks")
    assert_all_ended(kit)


@pytest.mark.parametrize(
    "source", ["", "pytest.skip('all', allow_module_level=True)", "import absent"]
)
def test_a_run_of_no_test_fails(kit, source):
    assert "See logs/pytest.txt" in kit.run(source, status=1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--bogus"], 2, "unrecognized arguments: --bogus"),
        (["-k", "other"], 2, "no test matches -k other"),
        (["--collect-only"], 0, "test_here.py::test_one"),
    ],
)
def test_arguments_that_run_no_test_leave_the_folder_free(kit, arguments, status, message):
    assert message in kit.run("def test_one(): pass", *arguments, status=status)
    assert not kit.results.exists()


def test_the_summary_has_the_error_of_an_nvcc_that_a_script_starts(kit):
    scripts = kit.path.parent / "scripts"
    scripts.mkdir()
    (scripts / "nvcc").write_text(f'#!/bin/sh\nexec {compiler()} -include absent.h "$@"\n')
    (scripts / "nvcc").chmod(0o755)
    kit.env["PATH"] += f":{scripts}:/usr/bin"
    kit.run("def test_builds(job): job.argv('cpu', 'fill')", status=1)
    assert re.match(r"nvcc failed: .*absent.h: No such file", outcomes(kit.results)["test_builds"])
    assert f"$ {scripts}/nvcc " in kit.log("test_builds")
