"""`pyext dump` leaves its target as it found it, and says why when it cannot read one."""

import json
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import pyext, script
from .harness.matrix import GENERATIONS, PYEXT
from .harness.reports import assert_matches_truth, shown

WAITING = "native.stop_here(truth())"


def thread_states(pid):
    texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    return {text.rpartition(") ")[2][0] for text in texts}


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        os.sched_yield()


def test_no_such_process():
    free = Path("/proc/sys/kernel/pid_max").read_text().strip()
    result = pyext("dump", free, status=1)
    assert result.stderr.startswith(f"pyext: there is no process {free}. Find its pid")
    assert result.stdout == ""


@pytest.mark.parametrize("arguments", [["dump"], ["dump", "abc"], ["core"], ["frobnicate"], []])
def test_bad_usage(arguments):
    assert "--help" in pyext(*arguments, status=2).stderr


def test_one_bad_pid_does_not_hide_the_others(lab):
    with lab.running(lab.write("debian", WAITING)) as child:
        result = pyext("dump", 0, child.pid, status=1)
    assert "there is no process 0" in result.stderr
    assert "Py  <module> at program.py:2" in result.stdout


def test_zombie():
    with subprocess.Popen(["true"]) as child:
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert "has exited" in pyext("dump", child.pid, status=1).stderr


@pytest.mark.parametrize("python", GENERATIONS)
def test_traced_process_gives_its_python_stacks(lab, python):
    with lab.running(script(python, "many_threads.py")) as child:
        dump = f"shell {PYEXT} dump {child.pid}"
        as_json, text, _ = lab.debug("gdb", [f"{dump} --json", dump, "detach"], pid=child.pid)
    assert_matches_truth(json.loads(as_json)["processes"][0], lab.truth())
    assert "The process is already traced by gdb (pid " in text
    assert "Py  middle at many_threads.py" in text


def test_dumps_at_the_same_time_take_turns(lab):
    with lab.running(script("3.13", "many_threads.py")) as child, ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: pyext("dump", child.pid, "--json"), range(36)))
    for result in results:
        report = json.loads(result.stdout)["processes"][0]
        assert report["notes"] == []
        assert_matches_truth(report, lab.truth())


def test_stopped_process_stays_stopped(lab):
    with lab.running(script("debian", "many_threads.py")) as child:
        child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, child.pid, os.WSTOPPED)
        report = json.loads(pyext("dump", child.pid, "--json").stdout)["processes"][0]
        wait_for(lambda: thread_states(child.pid) == {"T"})
        child.send_signal(signal.SIGCONT)
    assert_matches_truth(report, lab.truth())


def test_thread_id_stands_for_its_process(lab):
    with lab.running(script("debian", "many_threads.py")) as child:
        tid = max(int(name) for name in os.listdir(f"/proc/{child.pid}/task"))
        assert pyext("dump", tid).stdout.startswith(f"Process {child.pid}: ")


def test_forked_child(lab):
    source = """
import os
if os.fork() == 0:
    native.stop_here(truth())
else:
    os.wait()
"""
    with lab.running(lab.write("debian", source)):
        report = json.loads(pyext("dump", lab.truth()["pid"], "--json").stdout)["processes"][0]
    assert_matches_truth(report, lab.truth())
    assert shown(report["threads"][0])[-2:] == ["stop_here", "<module>"]


# Deep stacks make the pause long enough to be caught in the act.
DEEP = """
import sys, threading
sys.setrecursionlimit(10**6)
def descend(depth):
    return descend(depth - 1) if depth else native.park()
for _ in range(8):
    threading.Thread(target=descend, args=(50_000,), daemon=True).start()
native.wait_until_parked(8)
native.stop_here(b"")
"""


def test_target_runs_on_when_pyext_is_killed_during_the_pause(lab):
    chance = random.Random(1)
    with lab.running(lab.write("3.13", DEEP)) as child:
        caught = 0
        while caught < 10:
            with subprocess.Popen(
                [PYEXT, "dump", str(child.pid)], stdout=subprocess.DEVNULL
            ) as dump:
                wait_for(lambda: "t" in thread_states(child.pid) or dump.poll() is not None)
                dump.send_signal(chance.choice([signal.SIGKILL, signal.SIGINT, signal.SIGTERM]))
                caught += dump.wait() < 0
            wait_for(lambda: thread_states(child.pid) == {"S"})


# A real-time signal is queued, so each one that is sent must arrive.
SIGNALLED = """
import os, signal, sys, threading
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.signal(signal.SIGRTMIN, lambda *_: None)
signal.set_wakeup_fd(writer)
done = threading.Event()
threading.Thread(target=lambda: (sys.stdin.read(), done.set())).start()
print("stopped", flush=True)
while not done.is_set():
    signal.raise_signal(signal.SIGRTMIN)
    os.set_blocking(reader, False)
    os.read(reader, 1)
    worker = threading.Thread(target=int)
    worker.start()
    worker.join()
"""


def test_no_signal_is_lost_while_threads_come_and_go(lab):
    with lab.running(lab.write("debian", SIGNALLED)) as child:
        for _ in range(100):
            assert "Py  <module> at program.py" in pyext("dump", child.pid).stdout


def test_thread_that_cannot_be_stopped(lab):
    # The parent of vfork() sleeps until its child ends, and only a fatal signal wakes it.
    with lab.running(lab.write("debian", "native.stop_in_vfork()")) as child:
        wait_for(lambda: thread_states(child.pid) == {"D"})
        assert "Py  <module> at program.py:2" in pyext("dump", child.pid).stdout
