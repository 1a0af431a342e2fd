"""Whatever happens to the debugger, the job ends with the right result and without pyext's hooks."""

import contextlib
import os
import random
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

from .harness.attached import Attached, status_of
from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, forbid_cores, script
from .harness.matrix import PROGRAMS, PYTHONS, mostly_wide, wide

SOURCE = (PROGRAMS / "steady_job.py").read_text().splitlines()
AT = {
    text.rpartition("# line: ")[2]: f"steady_job.py:{n}"
    for n, text in enumerate(SOURCE, 1)
    if "# line: " in text
}
STRESSED = ["3.10", "3.13", "3.14t"]
NEVER_STOPS = {
    "conditional": f"py-break {AT['call']} if number < 0",
    "pending": "py-break nowhere.py:1",
    "unreached": f"py-break {AT['never']}",
}


def hooks(job):
    job.stdin.write("\n")
    job.stdin.flush()
    assert select.select([job.stdout], [], [], TIMEOUT)[0], status_of(job.pid, "State")
    answer = job.stdout.readline()
    print(answer, end="")
    assert answer.startswith("hooks"), (answer, job.wait(TIMEOUT))
    return answer.split(None, 1)[1].strip()


def sleeps_of(tid):
    return int(status_of(tid, "voluntary_ctxt_switches"))


def runs_undisturbed(job):
    """Whether each thread goes through several rounds of its work while the tracer sleeps."""
    tracer = status_of(job.pid, "TracerPid")
    before = sleeps_of(tracer)
    goals = {
        task.name: sleeps_of(task.name) + 20 for task in Path(f"/proc/{job.pid}/task").iterdir()
    }
    eventually(lambda: hooks(job) and all(sleeps_of(tid) >= goal for tid, goal in goals.items()))
    return sleeps_of(tracer) == before


def wait_until_hooked(job, debugger):
    """The hooks show before the last of pyext's hidden breakpoints has been handled. A debugger
    that is killed while it handles one takes the job with it, so this waits for that too."""
    debugger.expect("hooks into Python")
    eventually(lambda: hooks(job) != "[]")
    eventually(lambda: runs_undisturbed(job))


def assert_ends_unharmed(job):
    eventually(lambda: job.poll() is not None or status_of(job.pid, "TracerPid") == "0")
    eventually(lambda: hooks(job) == "[]")
    assert job.communicate(timeout=TIMEOUT)[0] == "hooks []\nwrong []\nfinally\n"
    assert job.returncode == 0


def steady_job(lab, python, threads=0, **options):
    return lab.running(script(python, "steady_job.py", str(threads)), finishes=False, **options)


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
        (python, seed) if seed < 3 else wide(python, seed)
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


@pytest.mark.parametrize("debugger", ["gdb", "gdb-12", "gdb-18"])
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
@pytest.mark.parametrize("python", ["3.10", "3.13"])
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
            assert all("Python breakpoint 1, thread" in each for each in outputs[1::3])
        assert_ends_unharmed(job)


@pytest.mark.parametrize("python", ["3.10", "3.13"])
def test_a_forked_child_drops_the_hooks(lab, python):
    source = """import time
def work():
    return 1
work()
if os.fork() == 0:
    work()
    print("child", sys.getprofile(), vars(sys).get("_pyext"), flush=True)
    os._exit(0)
os.wait()
"""
    commands = ["py-break work", "run", "continue"]
    assert "child None None" in lab.debug("gdb", commands, argv=lab.write(python, source))[-1]


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.7", "3.10", "3.12", "3.14t", "3.15"))
def test_a_loop_of_pure_python_is_reached_without_a_call_by_gdb(lab, python):
    source = "print('stopped', flush=True)\ncount = 0\nwhile True:\n    count += 1"
    with lab.running(lab.write(python, source), finishes=False) as job:
        commands = ["set may-call-functions off", "py-break program.py:5", "continue"]
        assert "<module> at program.py:5" in lab.debug("gdb", commands, pid=job.pid)[-1]


@pytest.mark.parametrize("python", ["3.12", "3.14t"])
def test_a_loop_of_pure_python_is_reached_while_the_main_thread_waits(lab, python):
    source = """import threading
def spin(count=0):
    print("stopped", flush=True)
    while True:
        count += 1
(thread := threading.Thread(target=spin)).start(), thread.join()
"""
    with lab.running(lab.write(python, source), finishes=False) as job:
        outputs = lab.debug("gdb", ["py-break program.py:6", "continue"], pid=job.pid)
        assert "spin at program.py:6" in outputs[-1]


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.7", "debian", "3.13"))
@pytest.mark.parametrize("moment", ["Py_CompileString", "ctermid", "condition"])
def test_a_signal_handlers_exception_reaches_the_job(lab, python, moment):
    """The signal comes as the hooks go in, or as a hook evaluates a condition."""
    if moment == "condition":
        commands = [f"py-break {AT['call']} if [os.kill(os.getpid(), 10), time.sleep(0)] is None"]
    else:
        commands = [NEVER_STOPS["pending"], f"tbreak {moment}", "continue", "queue-signal SIGUSR1"]
    with steady_job(lab, python, stderr=subprocess.PIPE) as job:
        commands = ["handle SIGUSR1 nostop", *commands, "continue"]
        assert "exited with code 01" in lab.debug("gdb", commands, pid=job.pid)[-1]
        assert job.communicate(timeout=TIMEOUT) == ("finally\n", "the handler's exception\n")


@pytest.mark.parametrize("stop", ["select", "PyEval_SaveThread"])
@pytest.mark.parametrize("failing", range(1, 9))
def test_an_error_at_any_write(lab, failing, stop):
    """The write takes effect and then fails, as when gdb is interrupted just after it.

    If the job holds the GIL at the stop, py-break writes at once. Otherwise `continue` does.
    """
    (lab.folder / "fail.py").write_text(f"""
from pyext_gdb.control import GdbControl
calls = []
def failing(method):
    def call(*arguments):
        method(*arguments)
        calls.append(method)
        if len(calls) == {failing}:
            raise gdb.error("it fails here")
    return call
GdbControl.write, GdbControl.set_pc = failing(GdbControl.write), failing(GdbControl.set_pc)
""")
    commands = [f"tbreak {stop}", "continue", "source fail.py", f"py-break {AT['call']}"]
    commands += ["py-break --enable", "continue"] * 2 + ["detach"]
    with steady_job(lab, "3.13") as job:
        outputs = lab.debug("gdb", commands, pid=job.pid)
        assert "pyext: it fails here" in "".join(outputs)
        assert "Python breakpoint 1, thread" in outputs[-2]
        assert_ends_unharmed(job)


def test_hooks_that_cannot_load_leave_the_job_alone(lab):
    source = """def refuse(event, _):
    if event == "compile":
        raise RuntimeError("refused")
sys.addaudithook(refuse)
print("stopped", flush=True)
sys.stdin.read()
for _ in range(9): sorted([1], key=lambda each: each)
print("well")
"""
    with lab.running(lab.write("3.13", source), finishes=False, stderr=subprocess.STDOUT) as job:
        with Attached(lab, "gdb", job.pid, ["py-break program.py:9", "continue"]) as gdb:
            gdb.reach(1)
            job.stdin.close()
            gdb.finish()
        assert "its hooks failed to load" in gdb.text
        assert (job.stdout.read(), job.wait(TIMEOUT)) == ("well\n", 0)


@pytest.mark.parametrize("debugger", ["gdb", wide("gdb-12"), wide("gdb-18")])
def test_ctrl_c_always_ends_step_native(lab, debugger):
    source = """print("stopped", flush=True)
while True:
    total = [each for each in range(100_000)]
"""
    choose = random.Random(0)
    rounds = ["py-break --temporary program.py:4", "continue", "step-native"] * 12
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(lab.running(lab.write("debian", source), finishes=False))
        gdb = stack.enter_context(Attached(lab, debugger, job.pid, rounds))
        for position in range(2, len(rounds), 3):
            gdb.reach(position)
            time.sleep(choose.uniform(0.05, 0.4))
            gdb.send(signal.SIGINT)
        gdb.finish()
        assert "reached no native code" not in gdb.text
        assert job.poll() is None


def test_nothing_is_evaluated_if_gdb_would_call_functions(lab):
    (lab.folder / "refuse.gdb").write_text(
        'define set hook-may-call-functions\npython raise gdb.GdbError("refused")\nend\n'
    )
    call = '(int) mkdir("called", 0700)'
    commands = ["source refuse.gdb", "run", f"print-tensor {call}"]
    outputs = lab.debug("gdb", commands, argv=lab.write("3.13", "native.stop_here(b'')"))
    assert "gdb refuses `set may-call-functions off`" in outputs[-1]
    assert not (lab.folder / "called").exists()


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
def test_breakpoints_follow_the_job_into_another_program(lab, debugger):
    source = """def work():
    return 1
work()
if not sys.argv[1:]:
    os.execv(sys.executable, [sys.executable, __file__, "again"])
print("well")
"""
    setup = ["settings set target.process.stop-on-exec false"] * (debugger == "lldb")
    commands = [*setup, "py-break work", "run", "continue", "continue"]
    outputs = lab.debug(debugger, commands, argv=lab.write("3.13", source))
    assert "".join(outputs).count("Python breakpoint 1, thread") == 2
    assert "well" in "".join(outputs)


def test_the_trace_hook_goes_although_a_profiler_has_taken_the_other(lab):
    source = """def work():
    sys.setprofile(lambda *_: None)
    return 1
print("stopped", flush=True)
sys.stdin.read()
work()
print(sys.gettrace(), sys.getprofile().__name__)
"""
    with lab.running(lab.write("3.10", source), finishes=False) as job:
        with Attached(lab, "gdb", job.pid, ["py-break program.py:4", "continue"]) as gdb:
            gdb.reach(1)
            job.stdin.close()
            gdb.finish()
        assert "work at program.py:4" in gdb.text
        assert job.stdout.read() == "None <lambda>\n"


SHARED_COUNTER = """import threading
def main():
    count, truth, lock = 0, [0], threading.Lock()
    def work():
        nonlocal count
        for _ in range(3000):
            with lock:
                count += 1
                truth[0] += 1
            abs(0)
    threads = [threading.Thread(target=work) for _ in range(3)]
    [each.start() for each in threads], [each.join() for each in threads]
    print("counts", count, truth[0])
sys.setswitchinterval(1e-5)
main()
"""


@pytest.mark.parametrize("python", ["3.8", "3.10", "debian", wide("3.7"), wide("3.9"), "3.12"])
@pytest.mark.parametrize("location", ["nowhere.py:1", "program.py:8 if count < 0"])
def test_hooks_undo_no_assignment_of_another_thread(lab, python, location):
    argv = lab.write(python, SHARED_COUNTER)
    assert "counts 9000 9000" in lab.debug("gdb", [f"py-break {location}", "run"], argv=argv)[-1]


@pytest.mark.parametrize("python", ["3.12", "3.13"])
def test_a_condition_keeps_no_value_alive(lab, python):
    source = """import weakref
def train():
    batch = set()
    alive = weakref.ref(batch)
    del batch
    print("alive", alive())
train()
"""
    commands = ["py-break program.py:5 if batch is None", "run"]
    assert "alive None" in lab.debug("gdb", commands, argv=lab.write(python, source))[-1]


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_debugger_that_is_told_to_end_during_step_native(lab, debugger, number):
    source = """import select
print("stopped", flush=True)
while not select.select([0], [], [], 0)[0]:
    total = [each for each in range(100_000)]
print("well")
"""
    commands = ["py-break --temporary program.py:5", "continue", "step-native"]
    with lab.running(lab.write("debian", source), finishes=False) as job:
        with Attached(lab, debugger, job.pid, commands) as attached:
            attached.reach(2)
            stops = int(status_of(job.pid, "voluntary_ctxt_switches"))
            eventually(lambda: int(status_of(job.pid, "voluntary_ctxt_switches")) > stops + 100)
            attached.send(number)
            attached.finish()
        assert job.communicate(timeout=TIMEOUT)[0].endswith("well\n")


@pytest.mark.parametrize("python", ["3.8", "3.10"])
def test_finish_in_a_thread_that_is_handing_over_the_gil(lab, python):
    """Its return to the interpreter loop is no safe point, as it has no thread state yet."""
    source = """import threading
def spin():
    while not done: pass
done = False
threads = [threading.Thread(target=spin) for _ in range(2)]
[each.start() for each in threads], print("stopped", flush=True), sys.stdin.read()
done = True
[each.join() for each in threads]
"""
    with lab.running(lab.write(python, source)) as job:
        commands = ["break pthread_cond_timedwait", "continue", "ignore 1 20"]
        commands += ["py-finish", "detach"]
        assert "SIGSEGV" not in "".join(lab.debug("gdb", commands, pid=job.pid))
