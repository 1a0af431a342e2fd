"""Each kind of wait, in a real hang within one process or between several."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.compile import compile_library
from .harness.lab import eventually, pyext, script, wait_until_settled
from .harness.matrix import PYEXT, PYTHONS, mostly_wide
from .harness.reports import line_of, named
from .harness.supervised import read_until

STATIC = f"the static variable in table_size at hangs.cpp:{line_of('static', 'hangs.cpp')}"
INITIALIZING = 'which thread "A" is initializing (inferred)'
# The pattern, and words of the message. The ids of threads and processes are left out.
OF_PYTHON = {
    "locks": ("cycle", 'which thread "A" holds (inferred)', 'which thread "B" holds (inferred)'),
    "condition_and_generator": ("cycle", "2 threads wait for each other", "the Lock `lock`"),
    "own_lock": ("cycle", "the Lock `self.guard`, which it holds itself", "Cache.fill at hangs.py"),
    "finalizer": ("cycle", "Request.__del__, which the garbage collector ran", "SimpleQueue"),
    "leaked_lock": ("no_thread_can_run", "waits for the Lock `guard`"),
    "ended_owner": ("lost_owner", "(`guard`), whose owner is gone", "The owner ended"),
    "dead_producer": (
        "no_thread_can_run",
        "an item in the Queue `results`",
        "an item in the SimpleQueue `tasks`",
    ),
    "native_handler_only": ("no_thread_can_run", "can run.\n", "the Queue `results`"),
    "lock_around_logging": ("cycle", 'the Lock `guard`, which thread "MainThread" holds'),
    "blocked_event_loop": ("no_thread_can_run", "blocks its asyncio event loop", "Use await"),
    "missing_task_done": ("no_thread_can_run", "task_done() for each item of the Queue `tasks`"),
    "own_pool": ("own_pool", "still in that pool's queue", "one of 2 threads"),
    "own_pool_through_wait": ("own_pool", "a future, a task still in the queue"),
    "future_needs_lock": ("cycle", "the Future `future`, which thread", "is running"),
    "fork_rlock": ("lost_owner", "this forked process waits for the RLock", '"spawn"'),
    "fork_lock": ("no_thread_can_run", "this forked process", "the Lock `guard`"),
    "fork_file": ("lost_owner", "the lock of the buffered file `log`", "held the lock at the fork"),
}
OF_NATIVE_CODE = {
    "static_variable": ("cycle", STATIC, INITIALIZING, 'the GIL, which thread "MainThread" holds'),
    "call_once": ("cycle", "the call_once in initialize_once", INITIALIZING, "the GIL"),
    "stream": ("cycle", 'the lock of a C stream in flockfile, which thread "A" holds'),
    "loader": ("cycle", 'the dynamic loader\'s lock, which thread "A" holds'),
    "gil_and_pool": ("gil", '"MainThread" holds the GIL while it waits', "in run_in_pool"),
    "gil_and_pool_beside_native_thread": ("gil", "[a guess]", "in run_in_pool"),
    "signal_handler": ("cycle", "inside a signal handler", "a lock of the C library"),
    "fork_static": ("no_thread_can_run", "this forked process", STATIC),
    "fork_openmp": ("lost_owner", "this forked process waits for the OpenMP threads of libgomp"),
    "fork_pool": (
        "no_thread_can_run",
        "has 1 thread of hangs.so, and this forked process has none",
    ),
    "fork_pool_beside_heartbeat": ("lost_owner", "only its parent has. [a guess]"),
}
BETWEEN_PROCESSES = {
    "full_stderr": ("full_pipe", "(head) cannot write to the pipe of its standard", "communicate"),
    "unclosed_stdin": ("empty_pipe", "(cat) waits for data in the pipe of its standard input"),
    "join_before_get": (
        "full_pipe",
        "the pipe of a multiprocessing queue",
        "before joining",
        "in_child at hangs.py",
    ),
    "both_receive": ("empty_pipe", "2 processes wait for each other", "a multiprocessing pipe"),
    "file_lock": ("file_lock", "data.lock, which is held by process", "waits for its child"),
    "own_flock": ("file_lock", "data.lock, which it holds through another descriptor"),
    "shared_lock": ("no_thread_can_run", "a lock or semaphore of multiprocessing"),
    "lost_task": ("lost_task", "a result of a multiprocessing.Pool", "a worker that dies"),
    "input_of_pool_waits": ("no_thread_can_run", "Idle workers and helper threads"),
    "shared_task_done": ("no_thread_can_run", "task_done() for each item of a JoinableQueue"),
    "filter_with_handlers": ("empty_pipe", "(sort) waits for data", "closed the writing end"),
    "gil_and_pipe": ("gil", "holds the GIL", "which is full"),
}
# The words of the note that each gets, if any.
NOT_STUCK = {
    "signal_driven": "Only a signal",
    "woken_by_its_own_ctrl_c_handler": "waits for the Event `stop`",
    "waits_for_ctrl_c": "Only a signal",
    "handler_releases_lock": "Only a signal",
    "shared_lock_beside_an_outsiders": None,
    "sleeps_for_ever": None,
    "lock_given_up_inside_its_block": None,
    "block_that_has_ended": None,
    "slow_reader": "which is full and which only process",
    "future_of_another_pool": None,
    "long_wait_under_the_gil": "The GIL is held by thread",
}


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    output = tmp_path_factory.mktemp("hangs") / "hangs.so"
    return compile_library("hangs.cpp", output, "-g", "-fopenmp")


@contextlib.contextmanager
def hanging(lab, library, python, case, prefix=(), **options):
    argv = [*prefix, *script(python, "hangs.py", case, library)]
    with lab.running(argv, finishes=False, start_new_session=True, **options) as child:
        try:
            wait_until_settled(child.pid)
            yield child
        finally:
            os.killpg(child.pid, signal.SIGKILL)


def dump_job(child, *options):
    return json.loads(pyext("dump", "--children", child.pid, "--json", *options).stdout)


def only_finding(report):
    found = [(each, finding) for each in report["processes"] for finding in each["findings"]]
    assert len(found) == 1, found
    return found[0]


def assert_says(finding, pattern, *words):
    message = finding["message"]
    assert (finding["kind"], finding["facts"]["pattern"]) == ("deadlock", pattern), message
    for tid in finding["tids"]:
        message = message.replace(f"thread {tid} ", "thread ")
    assert [each for each in words if each not in message] == [], message
    assert finding["remedy"]


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.10", "3.14"))
@pytest.mark.parametrize("case", OF_PYTHON)
def test_hang_in_python(lab, library, python, case):
    with hanging(lab, library, python, case) as child:
        report = dump_job(child)
    process, finding = only_finding(report)
    assert_says(finding, *OF_PYTHON[case])
    assert (process["pid"] != child.pid, report["findings"]) == (case.startswith("fork"), [])


@pytest.mark.parametrize("python", mostly_wide(["3.8", "debian", "3.14"], "debian"))
@pytest.mark.parametrize("case", OF_NATIVE_CODE)
def test_hang_in_native_code(lab, library, python, case):
    with hanging(lab, library, python, case) as child:
        assert_says(only_finding(dump_job(child))[1], *OF_NATIVE_CODE[case])


@pytest.mark.parametrize("python", mostly_wide(["3.8", "3.12", "3.14"], "3.12"))
@pytest.mark.parametrize("case", BETWEEN_PROCESSES)
def test_hang_between_processes(lab, library, python, case):
    with hanging(lab, library, python, case) as child:
        report = dump_job(child)
        wait_until_settled(child.pid)
        text = pyext("dump", "--children", child.pid).stdout
    _, finding = only_finding(report)
    assert_says(finding, *BETWEEN_PROCESSES[case])
    (of_job,) = report["findings"]
    assert (of_job["message"], of_job["ranks"]) == (finding["message"], [])
    assert set(of_job["pids"]) == {each["pid"] for each in report["processes"]}
    assert text.startswith(finding["message"] + "\n")


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.14"))
@pytest.mark.parametrize("case", NOT_STUCK)
def test_waiting_is_at_most_a_note(lab, library, python, case):
    if "gil" in case and python.endswith("t"):
        return
    with hanging(lab, library, python, case) as child:
        report = dump_job(child)
    assert [finding for each in report["processes"] for finding in each["findings"]] == []
    notes = [note for each in report["processes"] for note in each["notes"]]
    notes = [note for note in notes if "read while it ran" not in note]
    assert [NOT_STUCK[case] in note for note in notes] == ([True] if NOT_STUCK[case] else []), notes


@pytest.mark.parametrize(
    "case",
    mostly_wide(
        [each for each in {**OF_PYTHON, **OF_NATIVE_CODE} if not each.startswith("fork_pool")],
        "static_variable",
        "fork_openmp",
        "own_pool",
    ),
)
def test_a_core_and_a_debugger_give_the_same_finding(lab, library, case):
    with hanging(lab, library, "3.12", case) as child:
        pid = only_finding(dump_job(child))[0]["pid"]
        _, live = only_finding(json.loads(pyext("dump", pid, "--json").stdout))
        core = lab.folder / "hang.core"
        diagnosis, _ = lab.debug("gdb", ["pyext diagnose", f"gcore {core}"], pid=pid)
    _, saved = only_finding(json.loads(pyext("core", core, "--json").stdout))
    assert diagnosis.startswith(live["message"] + "\n")
    assert (saved["facts"], saved["tids"]) == (live["facts"], live["tids"])
    assert case not in OF_PYTHON or not saved["guess"]
    assert set(live["evidence"]) <= set(saved["evidence"])


def test_a_core_shows_that_a_signal_can_wake_it(lab, library):
    core = lab.folder / "idle.core"
    with hanging(lab, library, "3.12", "signal_driven") as child:
        lab.debug("gdb", [f"gcore {core}"], pid=child.pid)
    (process,) = json.loads(pyext("core", core, "--json").stdout)["processes"]
    assert process["findings"] == []
    assert "Only a signal" in process["notes"][-1]


def test_diagnosis_in_lldb(lab, library):
    with hanging(lab, library, "3.12", "static_variable") as child:
        diagnosis, _ = lab.debug("lldb", ["pyext diagnose", "detach"], pid=child.pid)
    assert diagnosis.startswith(f"A deadlock: 2 threads wait for each other, through {STATIC}")


def test_a_task_that_waits_is_not_lost(lab, library):
    with hanging(lab, library, "3.12", "task_waits_in_pool") as child:
        _, finding = only_finding(dump_job(child))
    assert_says(finding, "empty_pipe", "in take_from_queue at hangs.py")


def test_a_pool_has_lost_the_thread_that_takes_results(lab, library):
    with hanging(lab, library, "3.12", "pool_without_its_thread") as child:
        _, finding = only_finding(json.loads(pyext("dump", child.pid, "--json").stdout))
    assert_says(finding, "lost_owner", "takes its results", "cannot be unpickled")


def test_the_summary_gives_the_line_of_the_deadlock(lab, library):
    with hanging(lab, library, "3.12", "locks") as child:
        assert (
            "deadlocked in crosswise.<locals>.take at"
            in pyext("dump", "--children", child.pid).stdout
        )


@pytest.mark.parametrize("prefix", [[], [PYEXT, "run", "--"]], ids=["dump", "run"])
def test_a_pause_does_not_cut_a_write_short(lab, prefix):
    argv = lab.write("3.12", 'print("stopped", flush=True)\nos.write(2, bytes(1_000_000))')
    if prefix:
        argv = ["sh", "-c", 'exec "$@" 2>&3', "sh", *argv]
    reader, writer = os.pipe()
    argv = [
        "sh",
        "-c",
        f'exec "$@" 3>/dev/fd/{writer} {"" if prefix else "2>&3"}',
        "sh",
        *prefix,
        *argv,
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "pass_fds": [writer]}
    with subprocess.Popen(argv, env=lab.env, text=True, **pipes) as job, open(reader, "rb") as pipe:
        os.close(writer)
        assert job.stdout.readline() == "stopped\n"
        wait_until_settled(job.pid)
        if prefix:
            job.send_signal(signal.SIGUSR1)
        text = read_until(job.stderr, "os.write") if prefix else pyext("dump", job.pid).stdout
        assert "os.write(2" in text
        assert len(pipe.read()) == 1_000_000


def test_only_the_cycle_is_named(lab, library):
    with hanging(lab, library, "3.12", "locks") as child:
        process, finding = only_finding(dump_job(child, "--no-pause"))
    assert finding["tids"] == [named(process, name)["tid"] for name in "AB"]


def test_children_that_are_not_python_are_listed_and_merged(lab, library):
    with hanging(lab, library, "3.12", "full_stderr") as child:
        report = dump_job(child)
    assert [each["command"][0] for each in report["processes"][1:]] == ["sh", "head"]
    text = pyext("merge", input=json.dumps(report)).stdout
    assert text.startswith(report["findings"][0]["message"])
    assert "running `head -c 300000 /dev/zero`" in text
    merged = json.loads(pyext("merge", "--json", input=json.dumps(report)).stdout)
    assert merged["findings"] == report["findings"]


def test_a_reader_outside_the_job_can_end_the_wait(lab, library):
    with hanging(lab, library, "3.12", "full_stderr") as child:
        (writer,) = {each["pid"] for each in dump_job(child)["processes"][2:]}
        with open(f"/proc/{writer}/fd/1", "rb") as pipe:
            outsider = subprocess.Popen(["sleep", "9999"], stdin=pipe)
        with outsider:
            wait_until_settled(child.pid)
            report = dump_job(child)
            outsider.kill()
    assert report["findings"] == []
    assert f"process {outsider.pid} (sleep) can read" in report["processes"][2]["notes"][-1]


def test_run_reports_a_hang_between_processes(lab, library):
    prefix = [PYEXT, "run", "--report", "hang.json", "--"]
    with hanging(lab, library, "3.12", "full_stderr", prefix, stderr=subprocess.PIPE) as run:
        run.send_signal(signal.SIGUSR1)
        text = read_until(run.stderr, "the report is in")
    (finding,) = json.loads((lab.folder / "hang.json").read_text())["findings"]
    assert f"SIGUSR1 asked.\n{finding['message']}\n" in text
    assert "(head) cannot write" in finding["message"]


def test_watch_with_children(lab):
    source = """
import time
if os.fork() == 0:
    while True:
        time.sleep(0.01)
        time.sleep(0.01)
print("stopped", flush=True)
os.wait()
"""
    with lab.running(lab.write("3.12", source), finishes=False, start_new_session=True) as child:
        try:
            eventually(lambda: "wait" in Path(f"/proc/{child.pid}/wchan").read_text())
            processes = dump_job(child, "--watch", "1")["processes"]
        finally:
            os.killpg(child.pid, signal.SIGKILL)
    assert [each["findings"][0]["kind"] for each in processes] == ["idle", "moving"]
