"""Who may read which process, the remedy that each refusal gives, and what doctor says of cores.

tests/guest/test_yama.py has the same under Yama.
"""

import json
import os
import re
import resource
import shlex
import subprocess

import pytest

from .harness import privileges
from .harness.lab import USER, pyext
from .harness.matrix import PYEXT

WAITING = "def work(): native.stop_here(truth())\nwork()"
# What Docker takes from root.
AS_IN_DOCKER = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin,-checkpoint_restore"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can run as other users")


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )


@needs_root
def test_a_user_is_told_whose_process_it_is(lab, users_lab):
    with lab.running(lab.write("debian", WAITING)) as child:
        error = users_lab.pyext("dump", child.pid, status=1).stderr
    assert error.endswith("it belongs to user 0. Run pyext as that user, or with sudo.\n")


def test_a_process_that_forbids_tracing(users_lab):
    source = f"ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n{WAITING}"
    with users_lab.running(users_lab.write("debian", source)) as child:
        error = users_lab.pyext("dump", child.pid, status=1).stderr
    assert error.startswith(f"pyext: no permission to trace process {child.pid}: ")
    assert error.endswith("CAP_SYS_PTRACE capability. Run pyext with sudo.\n")


@needs_root
@pytest.mark.privileged
def test_dockers_root_reads_its_own_process(lab):
    with lab.running([*AS_IN_DOCKER, *lab.write("debian", WAITING)]) as child:
        assert "Py  work at program.py:2" in run(*AS_IN_DOCKER, PYEXT, "dump", child.pid).stdout
    assert (
        "to root's processes, but not to other users'" in run(*AS_IN_DOCKER, PYEXT, "doctor").stdout
    )
    assert "ok  Debuggers may attach to any user's processes." in pyext("doctor").stdout


@needs_root
@pytest.mark.privileged
def test_dockers_root_gets_a_command_that_works_for_a_users_process(users_lab):
    lab = users_lab
    with lab.running(lab.write("debian", WAITING)) as child:
        error = run(*AS_IN_DOCKER, PYEXT, "dump", child.pid).stderr
        assert "sudo" not in error
        (remedy,) = re.findall(r"`(setpriv .*?) pyext \.\.\.`", error)
        result = run(*AS_IN_DOCKER, *remedy.split(), lab.prefix / "bin/pyext", "dump", child.pid)
    assert "Py  work at program.py:2" in result.stdout, result.stderr


@needs_root
@pytest.mark.privileged
def test_dockers_root_is_not_sent_in_a_circle_for_a_job_that_changed_its_user(users_lab):
    lab, as_user = users_lab, ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
    lab.user = {}
    with lab.running(
        lab.write("debian", f"os.setgid({USER}); os.setuid({USER})\n{WAITING}")
    ) as child:
        for who in (AS_IN_DOCKER, [*AS_IN_DOCKER, *as_user]):
            error = run(*who, lab.prefix / "bin/pyext", "dump", child.pid).stderr
            assert error.endswith("Start the container with --cap-add=SYS_PTRACE.\n")


@needs_root
@pytest.mark.privileged
@pytest.mark.parametrize("under_sudo", [False, True])
def test_all_under_sudo_has_the_callers_processes(users_lab, under_sudo):
    job = shlex.join(users_lab.write("debian", "print(os.getpid(), flush=True)\nnative.park()"))
    start = "".join(
        f"(setpriv --reuid={uid} --regid={uid} --clear-groups {job} &) | head -n 1; "
        for uid in (0, USER, USER + 1)
    )
    script = f"{start} {f'SUDO_UID={USER}' * under_sudo} {PYEXT} dump --all --json"
    isolate = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    *pids, report = run(*isolate, "sh", "-c", script, env=users_lab.env).stdout.splitlines()
    found = [str(each["pid"]) for each in json.loads(report)["processes"]]
    assert found == pids[: 1 + under_sudo]


SYSTEMD = "|/usr/lib/systemd/systemd-coredump %P %u %g %s %t {} %h"
APPORT = "|/usr/share/apport/apport -p%p -s%s -c%c -d%d -P%P -u%u -g%g -- %E"
UNLIMITED = resource.RLIM_INFINITY


@pytest.mark.parametrize(
    ("pattern", "limit", "words"),
    [
        (SYSTEMD.format("%c"), UNLIMITED, ["ok  ", "`coredumpctl dump PID -o core`"]),
        (
            SYSTEMD.format("%c"),
            0,
            ["!!  systemd-coredump logs a crash, but keeps no core", "coredumpctl"],
        ),
        (SYSTEMD.format(2**63), 0, ["ok  ", "`coredumpctl dump PID -o core`"]),
        ("@/run/systemd/coredump", 0, ["ok  ", "coredumpctl"]),
        (APPORT, UNLIMITED, ["ok  ", "/var/lib/apport/coredump", "apport-unpack"]),
        (APPORT, 0, ["!!  A crash goes to apport", "ulimit -c unlimited", "apport-unpack"]),
        ("|/bin/false", UNLIMITED, ["!!  A crash leaves no core"]),
        ("|/opt/collect %p", 0, ["ok  A crash's core goes to /opt/collect, on the host"]),
        ("/absent/core.%p", UNLIMITED, ["!!  A crash leaves no core", "Make /absent writable"]),
        ("/tmp/core.%p", UNLIMITED, ["ok  A crash leaves a core, by the pattern /tmp/core.%p."]),
    ],
)
def test_doctor_says_where_cores_go(tmp_path, pattern, limit, words):
    """The pattern is a file that hides the kernel's, in a mount namespace of the test's own."""
    (tmp_path / "pattern").write_text(pattern + "\n")
    script = (
        f"mount --bind {tmp_path}/pattern /proc/sys/kernel/core_pattern; PATH= exec {PYEXT} doctor"
    )
    with privileges.granted():
        text = run(
            *("unshare", "--map-root-user", "--mount", "sh", "-ec", script),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (limit, limit)),
        ).stdout
    (finding,) = [each for each in text.replace("\n    ", " ").splitlines() if "crash" in each]
    assert finding.startswith(words[0])
    assert all(each in finding for each in words), finding
