"""Whatever happens to the debugger, the job ends with the right result and without pyext's hooks."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest

from .harness.attached import Attached, status_of
from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, forbid_cores
from .harness.matrix import wide
from .harness.steady_job import (
    AT,
    NEVER_STOPS,
    assert_ends_unharmed,
    steady_job,
    wait_until_hooked,
)

STRESSED = ["3.10", "3.13", "3.14t"]


def random_commands(choose):
    place = lambda: AT[choose.choice(["call", "return", "add"])]  # noqa: E731
    commands = ["break getpgrp", f"py-break {place()}", "continue"]
    for _ in range(choose.randint(2, 5)):
        commands += choose.choice(
            [
                ["py-step"],
                ["py-next"],
                ["py-finish"],
                ["continue"],
                [f"py-break --temporary {AT['call']}", "continue", "step-native"],
                [f"py-break {place()} if number == {choose.randint(0, 30)}", "continue"],
                ["py-break nowhere.py:1", "continue"],
                ["py-break --delete", "continue", f"py-break {place()}", "continue"],
            ]
        )
    return commands + ["detach"] * choose.randint(0, 1)


@pytest.mark.parametrize(
    ("python", "seed"),
    [
        (python, seed) if seed < 1 else wide(python, seed)
        for python in STRESSED
        for seed in range(100)
    ],
)
def test_interrupts_at_random_moments(lab, python, seed):
    choose = random.Random(f"{python} {seed}")
    commands = random_commands(choose)
    moments = sorted(choose.sample(range(1, len(commands)), 3))
    last = choose.choice([signal.SIGINT, signal.SIGINT, signal.SIGINT, signal.SIGTERM])
    with steady_job(lab, python, choose.choice([0, 0, 3])) as job:
        with Attached(lab, "gdb", job.pid, commands) as gdb:
            try:
                for moment, number in zip(moments, [signal.SIGINT, signal.SIGINT, last]):
                    gdb.reach(moment)
                    time.sleep(10 ** choose.uniform(-3.5, -0.7))
                    gdb.send(number)
                gdb.finish()
            finally:
                print(*enumerate(commands), gdb.text, sep="\n")
        assert_ends_unharmed(job)


def leave(job, debugger, how):
    if how in ("detach", "quit"):
        job.send_signal(signal.SIGINT)  # Debuggers stop at it, and do not pass it on.
        debugger.reach(2)
    else:
        debugger.send(signal.Signals[how])
    debugger.finish()


WAYS_OUT = ["detach", "quit", "SIGTERM", "SIGHUP", "SIGKILL"]


@pytest.mark.parametrize(
    ("debugger", "python", "breakpoint", "how"),
    [
        case
        if case[:3] in [("gdb", "3.10", "conditional"), ("gdb", "3.13", "pending")]
        or (case[0] == "lldb" and case[1:3] == ("3.13", "conditional"))
        else wide(*case)
        for debugger, pythons in [
            ("gdb", ["3.7", "3.10", "debian", "3.12", "3.13", "3.14t"]),
            ("lldb", ["3.10", "3.13"]),
            ("gdb-18", ["3.15"]),
            ("cuda-gdb-13", []),
        ]
        for python in pythons
        for breakpoint in NEVER_STOPS
        for how in WAYS_OUT
        for case in [(debugger, python, breakpoint, how)]
    ],
)
def test_no_hook_outlasts_the_debugger(lab, debugger, python, breakpoint, how):
    commands = [NEVER_STOPS[breakpoint], "continue", *["detach"] * (how == "detach")]
    with steady_job(lab, python, 2) as job:
        with Attached(lab, debugger, job.pid, commands) as attached:
            wait_until_hooked(job, attached)
            leave(job, attached, how)
        assert_ends_unharmed(job)


@pytest.mark.parametrize("debugger", ["gdb", "gdb-12", wide("gdb-18")])
def test_gdb_starts_no_other_command_after_sigterm(lab, debugger):
    """gdb 13 can crash if it notices the signal only while it resumes the threads."""
    with steady_job(lab, "3.13", 2) as job:
        with Attached(lab, debugger, job.pid, [NEVER_STOPS["pending"], *["continue"] * 2]) as gdb:
            wait_until_hooked(job, gdb)
            gdb.send(signal.SIGTERM)
            gdb.finish()
        assert "@@2" not in gdb.text
        assert_ends_unharmed(job)


BLOCKED = """import time
def later():
    return 1
print("stopped", flush=True)
sys.stdin.read()
later()
import _decimal
print("well", vars(sys).get("_pyext"))
"""


def is_running(pid):
    return status_of(pid, "State") == "S" and status_of(pid, "TracerPid") != "0"


def guards_of(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] * path.read_bytes().endswith(b"pyext\0guard\0%d\0" % pid)
    return found


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
@pytest.mark.parametrize("python", [wide("3.10"), "3.13"])
def test_a_killed_debugger_leaves_no_hidden_breakpoint(lab, debugger, python):
    """The job waits all the while, so the breakpoints that would bring the hooks in are planted."""
    with lab.running(lab.write(python, BLOCKED), finishes=False) as job:
        with Attached(lab, debugger, job.pid, ["py-break later", "continue"]) as attached:
            attached.reach(1)
            eventually(lambda: is_running(job.pid))
            assert guards_of(job.pid)
            attached.send(signal.SIGKILL)
            eventually(lambda: not guards_of(job.pid))
        assert (job.communicate(timeout=TIMEOUT)[0], job.returncode) == ("well None\n", 0)


@pytest.mark.parametrize("python", ["3.10", "3.13"])
def test_the_agent_leaves_without_the_guard(lab, python):
    with steady_job(lab, python, 2) as job:
        with Attached(lab, "gdb", job.pid, [NEVER_STOPS["conditional"], "continue"]) as gdb:
            wait_until_hooked(job, gdb)
            (guard,) = guards_of(job.pid)
            os.kill(int(guard.parent.name), signal.SIGKILL)
            gdb.send(signal.SIGKILL)
        assert_ends_unharmed(job)


@pytest.mark.parametrize("python", ["3.10", "3.13"])
def test_a_second_debugger_after_the_first(lab, python):
    with steady_job(lab, python, 2) as job:
        for _ in range(2):
            commands = [f"py-break {AT['return']}", "continue", "detach"]
            commands += [f"attach {job.pid}", "continue"]
            outputs = lab.debug("gdb", commands, pid=job.pid)
            assert all("Python breakpoint 1, thread" in each for each in outputs[1::3]), outputs
        assert_ends_unharmed(job)


@pytest.mark.parametrize("debugger", ["gdb", wide("gdb-12"), wide("gdb-18")])
def test_ctrl_c_always_ends_step_native(lab, debugger):
    source = """print("stopped", flush=True)
while True:
    any(map(os.path.exists, iter(lambda: "go", 0)))
"""
    choose = random.Random(0)
    to_the_line = ["shell touch go", "py-break --temporary program.py:4", "continue"]
    rounds = [*to_the_line, "shell rm go", "step-native"] * 12
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(lab.running(lab.write("debian", source), finishes=False))
        gdb = stack.enter_context(Attached(lab, debugger, job.pid, rounds))
        for position in range(4, len(rounds), 5):
            gdb.reach(position)
            time.sleep(choose.uniform(0.05, 0.4))
            gdb.send(signal.SIGINT)
        gdb.finish()
        assert "called no native code" not in gdb.text
        assert job.poll() is None


@pytest.mark.parametrize(
    ("debugger", "command", "complaint"),
    [
        ("gdb", "python import os; os.abort()", "ended with status"),
        ("gdb", "python gdb.events.stop.connect(lambda _: 1 / 0)", "escaped from a plugin"),
        ("lldb", "script import pyext_binding; pyext_binding.printer_for(0)", "escaped from"),
    ],
)
def test_the_harness_notices_a_broken_debugger(lab, debugger, command, complaint):
    argv = lab.write("3.13", "native.stop_here(b'')")
    with pytest.raises(AssertionError, match=complaint):
        lab.debug(debugger, [command, "run"], argv=argv, preexec_fn=forbid_cores)


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_debugger_that_is_told_to_end_during_step_native(lab, debugger, number):
    source = """import select
print("stopped", flush=True)
def is_over(): return select.select([0], [], [], 0)[0]
while not select.select([0], [], [], 0)[0]:
    os.path.exists("go") and (open("inside", "w").close(), any(is_over() for _ in iter(int, 1)))
print("well")
"""
    commands = [
        "py-break --temporary program.py:6 if not open('go', 'w').close()",
        "continue",
        "step-native",
    ]
    with lab.running(lab.write("debian", source), finishes=False) as job:
        with Attached(lab, debugger, job.pid, commands) as attached:
            attached.reach(2)
            eventually((lab.folder / "inside").exists)
            attached.send(number)
            attached.finish()
        assert job.communicate(timeout=TIMEOUT)[0].endswith("well\n")
