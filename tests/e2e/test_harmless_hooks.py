"""Putting pyext's hooks into a job, and running them there, changes nothing that the job does."""

import subprocess

import pytest

from .harness.attached import Attached
from .harness.debuggers import TIMEOUT
from .harness.matrix import PYTHONS, mostly_wide, wide
from .harness.steady_job import (
    AT,
    NEVER_STOPS,
    assert_ends_unharmed,
    steady_job,
)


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


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.10", "3.12", "3.14t"))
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


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "debian", "3.13"))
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


def test_nothing_is_evaluated_if_gdb_would_call_functions(lab):
    (lab.folder / "refuse.gdb").write_text(
        'define set hook-may-call-functions\npython raise gdb.GdbError("refused")\nend\n'
    )
    call = '(int) mkdir("called", 0700)'
    commands = ["source refuse.gdb", "run", f"print-tensor {call}"]
    outputs = lab.debug("gdb", commands, argv=lab.write("3.13", "native.stop_here(b'')"))
    assert "gdb refuses `set may-call-functions off`" in outputs[-1]
    assert not (lab.folder / "called").exists()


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


@pytest.mark.parametrize(
    "python", [wide("3.8"), "3.10", wide("debian"), wide("3.7"), wide("3.9"), "3.12"]
)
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
