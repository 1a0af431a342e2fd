"""Signals reach a job under `pyext run` as they would reach it alone."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, pyext
from .harness.matrix import PYEXT
from .harness.supervised import WAITING, has_ended, read_until, status_of, supervised

HANDLERS = """
for number in signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGSEGV, signal.SIGWINCH:
    signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
import time
print(os.getpid(), flush=True)
while True: time.sleep(0.02)
"""
SIGWAIT = """
numbers = {signal.SIGTERM, signal.SIGWINCH, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print(os.getpid(), flush=True)
while True: print(int(signal.sigwait(numbers)), flush=True)
"""


def assert_arrives_once(run, number):
    assert run.stdout.readline() == f"{number:d}\n"
    run.send_signal(signal.SIGWINCH)  # which is passed on after any second one
    assert run.stdout.readline() == f"{signal.SIGWINCH:d}\n"


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return children + [below for child in children for below in descendants(child)]


@pytest.mark.parametrize("let_go", [False, True], ids=["traced", "let go"])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("start", ["", "os.setpgrp()"], ids=["same group", "own group"])
@pytest.mark.parametrize("source", [HANDLERS, SIGWAIT], ids=["handler", "sigwait"])
def test_signal_arrives_once(lab, source, start, send, let_go):
    with supervised(lab, start + source) as (run, pid):
        if let_go:
            run.send_signal(signal.SIGUSR2)
            eventually(lambda: status_of(pid, "TracerPid") == "0")
        send(run.pid, signal.SIGTERM)
        assert_arrives_once(run, signal.SIGTERM)


@pytest.mark.parametrize("with_job", [True, False], ids=["every process", "every pyext"])
def test_signal_to_processes_one_by_one_arrives_once(lab, with_job):
    with supervised(lab, "os.setpgrp()" + HANDLERS) as (run, job):
        pids = [pid for pid in descendants(run.pid) if with_job or pid != job]
        # While pyext is stopped, the signals seem to come at the same moment.
        run.send_signal(signal.SIGSTOP)
        for pid in [*pids, run.pid]:
            os.kill(pid, signal.SIGTERM)
        run.send_signal(signal.SIGCONT)
        assert_arrives_once(run, signal.SIGTERM)


def test_each_realtime_signal_arrives(lab):
    with supervised(lab, SIGWAIT) as (run, _):
        for _ in range(3):
            run.send_signal(signal.SIGRTMIN)
        assert [run.stdout.readline() for _ in range(2)] == [f"{signal.SIGRTMIN:d}\n"] * 2
        assert_arrives_once(run, signal.SIGRTMIN)


def test_sent_sigsegv_is_passed_on(lab):
    with supervised(lab, HANDLERS) as (run, _):
        run.send_signal(signal.SIGSEGV)
        assert_arrives_once(run, signal.SIGSEGV)


def test_sigkill_to_the_group_reaches_a_job_in_its_own(lab):
    with supervised(lab, "os.setpgrp()\n" + WAITING) as (run, pid):
        os.killpg(run.pid, signal.SIGKILL)
        eventually(lambda: has_ended(pid))


def test_job_in_its_own_group_outlives_pyext(lab):
    with supervised(lab, "os.setpgrp()\n" + WAITING) as (run, pid):
        helpers = set(descendants(run.pid)) - {pid}
        run.kill()
        eventually(lambda: all(map(has_ended, helpers)))
        assert run.communicate("alone\n", timeout=TIMEOUT)[0] == "got alone\n"


def test_helpers_do_not_look_like_pyext_and_end_with_it(lab):
    with supervised(lab, WAITING) as (run, pid):
        helpers = set(descendants(run.pid)) - {pid}
        lines = {Path(f"/proc/{each}/cmdline").read_text().strip("\0") for each in helpers}
        assert lines == {"signal-relay", "signal-witness"}
        run.communicate("\n", timeout=TIMEOUT)
        eventually(lambda: all(map(has_ended, helpers)))


def test_dispositions_and_mask_are_inherited():
    def prepare():
        for number in (
            signal.SIGCHLD,
            signal.SIGINT,
            signal.SIGPIPE,
            signal.SIGUSR1,
            signal.SIGTTOU,
        ):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGBUS, signal.SIGRTMAX})

    show = ["grep", "^Sig[BI]", "/proc/self/status"]
    alone = subprocess.check_output(show, text=True, preexec_fn=prepare)
    assert pyext("run", "--", *show, preexec_fn=prepare).stdout == alone
    pyext("run", "--", "sh", "-c", "exit 3", preexec_fn=prepare, status=3)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2])
def test_pass_signals(lab, number, send):
    with supervised(lab, HANDLERS, "--pass-signals") as (run, pid):
        send(run.pid, number)
        assert_arrives_once(run, number)
        assert status_of(pid, "TracerPid") != "0"
        os.kill(pid, signal.SIGKILL)
        assert run.stderr.read().startswith(f"\npyext: process {pid} is dying of SIGKILL.")


def test_dump_does_not_advise_a_signal_that_is_passed_on(lab):
    with supervised(lab, WAITING, "--pass-signals") as (_, pid):
        text = pyext("dump", pid).stdout
        assert "native frames may be missing" in text
        assert "kill -USR1" not in text


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGUSR2])
def test_taking_a_signal_that_a_worker_handles_is_pointed_out(lab, number):
    with supervised(lab, "if os.fork(): os.wait(), sys.exit()" + HANDLERS) as (run, worker):
        run.send_signal(number)
        text = read_until(run.stderr, "--pass-signals")
        assert f"process {worker} has a handler for {number.name}" in text


def test_no_notice_without_a_handler(lab):
    with supervised(lab, WAITING) as (run, _):
        run.send_signal(signal.SIGUSR1)
        text = read_until(run.stderr, "as SIGUSR1 asked")
        run.stdin.write("\n")
        run.stdin.close()
        assert "--pass-signals" not in text + run.stderr.read()


def test_notice_under_slurm():
    env = {**os.environ, "SLURM_JOB_ID": "17"}
    assert "--pass-signals" in pyext("run", "--", "true", env=env).stderr
    assert pyext("run", "--pass-signals", "--", "true", env=env).stderr == ""


def test_alarm_that_the_caller_set_reaches_the_job():
    argv = [PYEXT, "run", "--", "sleep", "1000"]
    status = subprocess.call(argv, preexec_fn=lambda: signal.alarm(1), timeout=TIMEOUT)
    assert status == -signal.SIGALRM
