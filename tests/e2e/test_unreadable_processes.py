"""A dump of many processes reads all that it can, and names the others with the true reason."""

import json
import os
import resource
import shlex
import shutil
import subprocess

import pytest

from .harness.lab import pyext
from .harness.matrix import PYEXT, program

# Even root then has no more rights than the owner of a process has.
WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]

RENAME = "ctypes.CDLL(None).prctl(15, b'pt_main_thread')\n"
FORBID_TRACING = "ctypes.CDLL(None).prctl(4, 0)\n"
WAIT = "print(os.getpid(), flush=True)\n__import__('time').sleep(999)\n"


def open_files(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


def dump_all(lab, host, commands, setup=":"):
    """The pids that the commands print as they start, and the result of dump --all --json."""
    start = "".join(f"({shlex.join(map(str, each))} &) | head -n 1; " for each in commands)
    script = f"{start} {setup}; {PYEXT} dump --all --json; exit $?"
    result = subprocess.run(
        [*host, *WITHOUT_CAPABILITIES, "sh", "-c", script],
        cwd=lab.folder,
        env=lab.env,
        capture_output=True,
        text=True,
        check=False,
    )
    *pids, report = result.stdout.splitlines()
    return list(map(int, pids)), json.loads(report), result


def pids_in(entries):
    return [entry["pid"] for entry in entries]


def test_more_programs_than_descriptors(lab, host_of_its_own):
    shells = [shutil.copy("/bin/sh", lab.folder / f"shell{number}") for number in range(40)]
    commands = [[shell, "-c", "echo $$; sleep 999; exit"] for shell in shells]
    commands += [lab.write("3.13", RENAME + WAIT)] * 2
    pids, report, result = dump_all(lab, host_of_its_own, commands, "ulimit -n 24")
    assert (pids_in(report["processes"]), report["unreadable"]) == (pids[-2:], [])
    assert (result.returncode, result.stderr) == (0, "")


def test_one_stack_through_more_libraries_than_descriptors(lab):
    source = """import shutil
def enter(n):
    if n == 0: return native.stop_here(b"")
    library = ctypes.CDLL(shutil.copy(os.environ["PYEXT_NATIVE"], f"./copy{n}.so"))
    library.call_back(Callback(lambda: enter(n - 1)))
enter(40)
"""
    with lab.running(lab.write("3.13", source)) as child:
        limited = pyext("dump", "--children", child.pid, "--full", preexec_fn=open_files(16))
        assert limited.stdout == pyext("dump", "--children", child.pid, "--full").stdout
    assert limited.stdout.count(" call_back at ") == 40


@pytest.mark.parametrize("limit", [4, 6, 8])
def test_lack_of_descriptors_is_given_as_the_reason(lab, limit):
    with lab.running(lab.write("3.13", RENAME + "native.stop_here(b'')")) as child:
        result = pyext("dump", "--children", child.pid, status=1, preexec_fn=open_files(limit))
    assert "Too many open files" in result.stderr


def test_forbidden_process_is_named_whatever_it_is_called(lab, host_of_its_own):
    commands = [lab.write("3.13", WAIT), lab.write("3.13", RENAME + FORBID_TRACING + WAIT, "b.py")]
    (readable, forbidden), report, result = dump_all(lab, host_of_its_own, commands)
    assert pids_in(report["processes"]) == [readable]
    (entry,) = report["unreadable"]
    assert (entry["pid"], entry["name"]) == (forbidden, "pt_main_thread")
    assert entry["host"] == os.uname().nodename
    assert "no permission" in entry["reason"]
    assert f"process {forbidden} (pt_main_thread), which may run Python: no perm" in result.stderr
    assert result.returncode == 1

    twice = json.dumps([report, report])
    assert json.loads(pyext("merge", "--json", input=twice).stdout) == report
    named = f"process {forbidden} on {entry['host']} (pt_main_thread) could not be read: no perm"
    assert pyext("merge", input=twice).stdout.count(named) == 1
    assert named in pyext("merge", input=json.dumps({**report, "processes": []})).stdout


def test_agent_that_forbids_tracing_is_named_and_is_no_failure(lab, host_of_its_own):
    as_other_programs = "import signal\nsignal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
    agent = lab.write("3.13", as_other_programs + RENAME + FORBID_TRACING + WAIT)
    pids, report, result = dump_all(lab, host_of_its_own, [agent])
    assert (pids_in(report["unreadable"]), result.returncode) == (pids, 0)


def test_process_whose_main_thread_has_exited(lab, host_of_its_own):
    source = """import threading
def wait():
    while "zombie" not in open("/proc/self/status").read(): pass
    print(os.getpid(), flush=True), native.park()
threading.Thread(target=wait).start()
ctypes.CDLL(None).syscall(60, 0)
"""
    pids, report, _ = dump_all(lab, host_of_its_own, [lab.write("3.13", source)])
    assert pids_in(report["processes"]) == pids


@pytest.mark.parametrize("is_python", [True, False])
def test_program_whose_file_cannot_be_read(lab, host_of_its_own, is_python):
    original = os.path.realpath(program("debian")) if is_python else "/bin/bash"
    copy = shutil.copy(original, lab.folder / "server")
    code = "import os\n" + WAIT if is_python else "echo $$; sleep 999; exit"
    pids, report, _ = dump_all(lab, host_of_its_own, [[copy, "-c", code]], "chmod 0 server")
    assert (pids_in(report["processes"]), report["unreadable"]) == (pids if is_python else [], [])
    assert all("no right to read" in str(each["notes"]) for each in report["processes"])


@pytest.mark.parametrize("limit", range(5, 10))
def test_crash_report_names_a_lack_of_descriptors(lab, limit):
    argv = [program("debian"), "-c", "import os; os.abort()"]
    text = pyext("run", "--", *argv, status=-6, cwd=lab.folder, preexec_fn=open_files(limit)).stderr
    assert "too many" in text.lower()
    assert "exited" not in text
