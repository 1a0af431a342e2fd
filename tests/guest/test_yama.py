"""An ordinary user, and root without CAP_SYS_PTRACE, under each setting of Yama."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.e2e.harness.debuggers import TIMEOUT
from tests.e2e.harness.lab import forbid_cores, pyext
from tests.e2e.harness.matrix import program
from tests.e2e.harness.py_spy import CONSENT, DUMPS_ITSELF
from tests.e2e.harness.reports import assert_matches_truth, assert_whole
from tests.e2e.harness.supervised import read_until
from tools.dev.shell import ROOT

SETTINGS = Path("/proc/sys/kernel")
STOPPING = "def work(): native.stop_here(truth())\nwork()"


@pytest.fixture(autouse=True)
def as_on_ubuntu():
    (SETTINGS / "yama/ptrace_scope").write_text("1")
    (SETTINGS / "core_pattern").write_text("core")


def set_scope(scope):
    (SETTINGS / "yama/ptrace_scope").write_text(str(scope))


def test_the_remedy_for_a_refused_dump_works(users_lab):
    lab = users_lab
    with lab.running(lab.write("debian", STOPPING)) as child:
        error = lab.pyext("dump", child.pid, status=1).stderr
    assert "kernel.yama.ptrace_scope is 1. Run pyext with sudo." in error
    assert "sysctl" not in error
    manual = (ROOT / "docs/permissions.md").read_text()
    assert error.partition(f"{child.pid}: ")[2] in manual
    (consent,) = re.findall(r"(?s)```python\n(.*?)```", manual)
    with lab.running(lab.write("debian", f"{consent}\n{STOPPING}")) as child:
        (process,) = json.loads(lab.pyext("dump", child.pid, "--json").stdout)["processes"]
    assert_whole(process)
    assert_matches_truth(process, lab.truth())


def test_a_tool_that_runs_py_spy_on_itself(users_lab):
    lab = users_lab
    lab.env["PATH"] = str(lab.prefix / "share/pyext/compat")

    def run(source):
        argv = lab.write("debian", source)
        options = {"capture_output": True, "text": True, "timeout": TIMEOUT, **lab.user}
        return subprocess.run(argv, env=lab.env, check=False, **options)

    refused = run(DUMPS_ITSELF)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "ptrace_scope is 1" in refused.stderr
    assert "prctl(PR_SET_PTRACER)" in refused.stderr
    allowed = run(CONSENT + DUMPS_ITSELF)
    assert (allowed.returncode, allowed.stderr) == (0, "")
    assert "    report (program.py:" in allowed.stdout


@pytest.mark.privileged
def test_sudo_reads_the_users_process(users_lab):
    with users_lab.running(users_lab.write("debian", STOPPING)) as child:
        assert "Py  work at program.py:2" in pyext("dump", child.pid).stdout
    assert "ok  Debuggers may attach to any user's processes." in pyext("doctor").stdout


def test_root_without_the_capability_is_not_told_to_use_sudo(lab):
    with lab.running(lab.write("debian", STOPPING)) as child:
        error = pyext("dump", child.pid, status=1).stderr
    for text in (error, pyext("doctor").stdout):
        assert "ptrace_scope is 1" in text
        assert "--cap-add=SYS_PTRACE" in text
        assert "sudo" not in text


def test_a_process_that_forbids_tracing_is_not_blamed_on_yama(users_lab):
    source = f"ctypes.CDLL(None).prctl(4, 0)\n{STOPPING}"
    with users_lab.running(users_lab.write("debian", source)) as child:
        error = users_lab.pyext("dump", child.pid, status=1).stderr
    assert "has forbidden tracing" in error
    assert "yama" not in error


ORPHAN = f"""import time
reader, writer = os.pipe()
if os.fork():
    os.close(writer)
    os.read(reader, 1)
    sys.exit()
parent = os.getpid()
if os.fork(): os._exit(0)
while os.getppid() == parent: time.sleep(0.01)
{STOPPING}"""


@pytest.mark.parametrize("source", [STOPPING, ORPHAN], ids=["job", "orphan"])
def test_run_reports_a_crash(users_lab, source):
    status = -signal.SIGSEGV if source == STOPPING else 0
    _, (process,) = users_lab.supervise(users_lab.write("debian", source), status=status)
    assert_whole(process)
    assert_matches_truth(process, users_lab.truth())


def test_run_reports_at_a_signal(users_lab):
    lab = users_lab
    argv = [lab.prefix / "bin/pyext", "run", "--", *lab.write("debian", STOPPING)]
    with lab.running(argv, stderr=subprocess.PIPE) as run:
        run.send_signal(signal.SIGUSR1)
        read_until(run.stderr, "Py  work at program.py:2")


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
@pytest.mark.parametrize(
    "source", [STOPPING, ORPHAN, "def work(): os.abort()\nwork()"], ids=["job", "orphan", "abort"]
)
def test_run_hands_a_crash_to_a_debugger(users_lab, debugger, source):
    lab = users_lab
    result = subprocess.run(
        [
            lab.prefix / "bin/pyext",
            "run",
            f"--debug={debugger}",
            "--",
            *lab.write("debian", source),
        ],
        input="py-bt\npy-native-bt\nkill\nquit\n",
        env={**lab.crashing_env, "PYEXT_DEBUGGER": program(debugger)},
        cwd=lab.folder,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        preexec_fn=forbid_cores,
        check=False,
        **lab.user,
    )
    assert ", in work" in result.stdout, result.stdout + result.stderr
    assert ("C++ abort" if "abort" in source else "C++ stop_here") in result.stdout


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_python_breakpoint_has_its_guard(users_lab, debugger):
    argv = users_lab.write("debian", "rate = 0.5\nprint(rate)")
    commands = ["py-break program.py:3", "run", "py-print rate"]
    _, stop, rate = users_lab.debug(debugger, commands, argv=argv, launcher=True)
    assert "Python breakpoint 1, " in stop
    assert "guard" not in stop
    assert "0.5" in rate


def test_doctor_names_yama(users_lab):
    assert "!!  kernel.yama.ptrace_scope is 1, so `pyext dump`" in users_lab.pyext("doctor").stdout
    set_scope(0)
    assert "ok  Debuggers may attach to your processes." in users_lab.pyext("doctor").stdout


def test_doctor_names_a_core_handler_whatever_the_limit_is(lab):
    handler = lab.folder / "keep"
    handler.touch()
    (SETTINGS / "core_pattern").write_text(f"|{handler} %p")
    text = pyext("doctor", preexec_fn=forbid_cores).stdout
    assert f"ok  A crash's core goes to {handler}, which decides" in text


def test_with_scope_2_the_job_runs_unwatched(users_lab):
    set_scope(2)
    argv = users_lab.write("debian", "print('result'); sys.exit(3)")
    result = users_lab.pyext("run", "--", *argv, status=3, env=users_lab.env)
    assert result.stdout == "result\n"
    assert "no crash will be reported: kernel.yama.ptrace_scope is 2" in result.stderr
    assert "Run pyext with sudo" in result.stderr


@pytest.mark.privileged
def test_with_scope_3_no_remedy_is_promised(lab):
    """This comes last, as the setting cannot be lowered again."""
    set_scope(3)
    with lab.running(lab.write("debian", STOPPING)) as child:
        error = pyext("dump", child.pid, status=1).stderr
    assert "forbids all tracing, even by root, until the next boot" in error
    assert "until the next boot" in pyext("doctor").stdout
