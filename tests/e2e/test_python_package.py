"""pyext_debug.enable() and disable(): the watcher, and how little the program notices of it."""

import os
import select
import signal

import pytest

from tools.dev import environments

from .harness.debuggers import TIMEOUT
from .harness.lab import FORBID_PTRACE, eventually
from .harness.matrix import PYEXT, mostly_wide, program
from .harness.supervised import has_ended, read_until, status_of
from .harness.watched import finished, run, saved, started, write
from .test_out_of_memory import GROWING, assert_names_the_limit, cgroup, entering  # noqa: F401

SEGV = -signal.SIGSEGV
WAITS = "pyext_debug.enable('r.json')\nprint(watcher(), flush=True)\ninput()\n"
NEWER = [each.name for each in environments.PYTHONS if not each.wide and each.name != "3.7"]


@pytest.mark.parametrize("python", ["debian", *mostly_wide(NEWER, "3.8", "3.14t", "3.15")])
def test_a_crash_is_reported(lab, python):
    source = """
def work(answer=42): crash()
assert not pyext_debug.is_enabled()
assert pyext_debug.enable(report="r.json", locals=True) is True
assert pyext_debug.is_enabled()
os.chdir("/")
work()
"""
    with started(lab, write(lab, source, python)) as child:
        assert child.wait(TIMEOUT) == SEGV
        # The report is complete, and its spare copy gone, by when the parent learns of the end.
        assert [path.name for path in lab.folder.glob("r.json*")] == ["r.json"]
        (process,) = saved(lab)
        errors = child.stderr.read()
    assert (process["pid"], process["crash"]["signal"]) == (child.pid, "SIGSEGV")
    assert f"process {child.pid} is dying of SIGSEGV" in errors
    assert "Py  work at" in errors
    assert "answer = 42" in errors


def test_a_healthy_program_gets_no_output_and_no_file(lab):
    assert run(lab, "pyext_debug.enable('r.json')\nsys.exit(3)", status=3) == ("", "")
    assert not list(lab.folder.glob("r.json*"))


def test_a_thread_that_ran_before_is_watched(lab):
    source = """
go = threading.Event()
early = threading.Thread(target=lambda: (go.wait(), crash()), name="early")
early.start()
pyext_debug.enable("r.json")
go.set()
early.join()
"""
    run(lab, source, SEGV)
    (process,) = saved(lab)
    assert process["threads"][0]["name"] == "early"


def test_threads_that_start_meanwhile_are_all_watched(lab):
    source = """
def breed(depth):
    if depth: threading.Thread(target=breed, args=[depth - 1], daemon=True).start()
    else: done.release()
    threading.Event().wait()
done = threading.Semaphore(0)
for _ in range(4): threading.Thread(target=breed, args=[40], daemon=True).start()
pyext_debug.enable()
for _ in range(4): done.acquire()
assert {tracer(f"self/task/{tid}") for tid in os.listdir("/proc/self/task")} == {tracer()} != {0}
"""
    run(lab, source)


def test_later_children_are_watched_and_earlier_ones_are_not(lab):
    source = """
earlier = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
pyext_debug.enable("r.json")
assert tracer(earlier.pid) == 0
forked = os.fork() or crash()
assert os.waitpid(forked, 0)[1] & 127 == signal.SIGSEGV
spawned = subprocess.Popen([sys.executable, "-c", "import os; os.abort()"])
assert spawned.wait() == -signal.SIGABRT
earlier.communicate()
print(forked, spawned.pid)
"""
    forked, spawned = map(int, run(lab, source)[0].split())
    crashes = [(each["pid"], each["crash"]["signal"]) for each in saved(lab)]
    assert crashes == [(forked, "SIGSEGV"), (spawned, "SIGABRT")]


def test_a_native_exit_is_reported(lab):
    source = "pyext_debug.enable('r.json')\ndef work(): ctypes.CDLL(None).exit(7)\nwork()"
    assert "Py  work at" in run(lab, source, 7)[1]
    (process,) = saved(lab)
    assert (process["crash"], process["death"]["status"]) == (None, 7)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_to_the_whole_group_is_reported(lab, how):
    with started(lab, write(lab, WAITS)) as child:
        child.stdout.readline()
        os.killpg(child.pid, how)
        assert child.wait(TIMEOUT) == -how
        assert "Py  <module> at" in child.stderr.read()
    death = saved(lab)[0]["death"]
    assert death["signal"] == how.name
    assert death["sender"] == (os.getpid() if how == signal.SIGTERM else None)


@pytest.mark.wide
def test_an_oom_kill_is_reported(lab, cgroup):  # noqa: F811
    argv = [*entering(cgroup), *write(lab, "pyext_debug.enable('r.json')" + GROWING)]
    with started(lab, argv) as child:
        child.communicate("\n", TIMEOUT)
    (process,) = saved(lab)
    assert_names_the_limit(process, process["findings"][0], cgroup)


@pytest.mark.parametrize("asked", [False, True])
def test_an_uncaught_exception_is_repeated_only_for_its_variables(lab, asked):
    source = f"def work(answer=42): 1 / 0\npyext_debug.enable(locals={asked})\nwork()"
    errors = run(lab, source, 1)[1].partition("ZeroDivisionError: division by zero\n")[2]
    assert "answer = 42" in errors if asked else errors == ""


def test_the_program_sees_no_child_no_signal_and_no_descriptor(lab):
    source = """
signals = []
signal.signal(signal.SIGCHLD, lambda *_: signals.append(1))
before = os.listdir("/proc/self/fd")
for action in (pyext_debug.enable, pyext_debug.disable):
    action()
    try: print(os.wait())
    except ChildProcessError: pass
    assert os.listdir("/proc/self/fd") == before
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, []) and threading.active_count() == 1
assert not signals
"""
    assert run(lab, source) == ("", "")


def test_the_signal_of_a_real_child_is_not_lost(lab):
    source = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
os.waitpid(os.fork() or os._exit(0), 0)
pyext_debug.enable()
assert signal.SIGCHLD in signal.sigpending()
"""
    run(lab, source)


@pytest.mark.parametrize(
    "setting",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "for fd in range(3): os.close(fd)",
        "import socket; socket.setdefaulttimeout(0)",
        "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')",
        "os.environ.clear()",
    ],
)
def test_the_programs_settings_do_not_matter(lab, setting):
    path = str(lab.folder / "r.json")
    run(lab, f"{setting}\nassert pyext_debug.enable({path!r})\npyext_debug.dump()\ncrash()", SEGV)
    assert saved(lab)[0]["crash"]


def test_the_watcher_holds_no_pipe_open(lab):
    reading, writing = os.pipe()
    source = f"pyext_debug.enable()\nfor fd in (1, 2, {writing}): os.close(fd)\ninput()"
    with started(lab, write(lab, source), pass_fds=[writing]) as child, open(reading) as other:
        os.close(writing)
        assert (child.stdout.read(), child.stderr.read(), other.read()) == ("", "", "")
        assert status_of(child.pid, "TracerPid") != "0"


def test_the_watcher_survives_ctrl_c(lab):
    source = f"try:\n exec({WAITS!r})\nexcept KeyboardInterrupt:\n crash()"
    with started(lab, write(lab, source)) as child:
        child.stdout.readline()
        os.killpg(child.pid, signal.SIGINT)
        assert child.wait(TIMEOUT) == SEGV
    assert saved(lab)[0]["crash"]


def test_the_parent_sees_the_program_stop_and_go_on(lab):
    with started(lab, write(lab, WAITS)) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGSTOP)
        assert os.WSTOPSIG(os.waitpid(child.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
        child.send_signal(signal.SIGCONT)
        child.communicate("\n", TIMEOUT)
        assert child.returncode == 0


def test_the_watcher_ends_with_the_program_and_lets_go_of_its_orphans(lab):
    source = WAITS + "print(subprocess.Popen(['sleep', '999']).pid, flush=True)"
    with started(lab, write(lab, source)) as child:
        watcher = int(child.stdout.readline())
        print(file=child.stdin, flush=True)
        orphan = int(child.stdout.readline())
        eventually(lambda: has_ended(watcher))
        assert status_of(orphan, "TracerPid") == "0"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGUSR2, signal.SIGTERM])
def test_the_program_outlives_its_watcher_and_can_start_another(lab, how):
    source = WAITS + "assert not pyext_debug.is_enabled()\npyext_debug.enable('r.json')\ncrash()"
    with started(lab, write(lab, source)) as child:
        watcher = int(child.stdout.readline())
        os.kill(watcher, how)
        eventually(lambda: has_ended(watcher) and status_of(child.pid, "TracerPid") == "0")
        child.communicate("\n", TIMEOUT)
    assert saved(lab)[0]["crash"]


def test_disable_ends_the_watcher(lab):
    source = """
pyext_debug.disable()
pyext_debug.enable("r.json")
print(watcher(), flush=True)
pyext_debug.disable()
assert tracer() == 0
crash()
"""
    output, errors = run(lab, source, SEGV)
    assert errors == ""
    assert not (lab.folder / "r.json").exists()
    eventually(lambda: has_ended(int(output)))


def test_a_second_call_keeps_the_watcher_unless_it_asks_for_more(lab):
    source = """
pyext_debug.enable("first.json")
first = watcher()
assert pyext_debug.enable("first.json") and pyext_debug.enable() and watcher() == first
assert pyext_debug.enable("second.json") and watcher() != first
assert pyext_debug.enable(locals=True)
crash()
"""
    errors = run(lab, source, SEGV)[1]
    assert errors.count("is dying") == 1
    assert "size = 100" in errors
    assert [path.name for path in lab.folder.glob("*.json")] == ["second.json"]


def test_a_child_can_share_the_watcher_leave_it_or_have_its_own(lab):
    source = """
def in_child(work):
    pid = os.fork() or (work(), crash())
    assert os.waitpid(pid, 0)[1] & 127 == signal.SIGSEGV
    print(pid, flush=True)
pyext_debug.enable("r.json")
shared = watcher()
in_child(lambda: pyext_debug.enable("r.json") and watcher() == shared or os._exit(0))
in_child(pyext_debug.disable)
in_child(lambda: pyext_debug.enable("own.json"))
assert watcher() == shared
"""
    sharing, _, separate = map(int, run(lab, source)[0].split())
    assert [each["pid"] for each in saved(lab)] == [sharing]
    assert [each["pid"] for each in saved(lab, "own.json")] == [separate]


def test_a_child_that_is_starting_programs_can_leave(lab):
    source = """
def start_programs():
    while True: subprocess.call(["true"]), started.set()
pyext_debug.enable()
for _ in range(15):
    if os.fork() == 0:
        started = threading.Event()
        busy = threading.Thread(target=start_programs)
        busy.start()
        started.wait()
        pyext_debug.disable()
        os._exit(bool(tracer() or tracer(busy.native_id)))
    assert os.wait()[1] == 0
"""
    run(lab, source)


def test_a_daemon_that_has_called_enable_stays_watched(lab):
    source = """
pyext_debug.enable("r.json")
reading, writing = os.pipe()
if os.fork():
    os.read(reading, 1)
    os._exit(0)
pyext_debug.enable()
os.write(writing, b".")
input()
crash()
"""
    with started(lab, write(lab, source)) as child:
        assert child.wait(TIMEOUT) == 0
        assert "is dying of SIGSEGV" in child.communicate("\n", TIMEOUT)[1]


def test_the_first_process_of_a_container(lab, host_of_its_own):
    argv = write(lab, "assert os.getpid() == 1 and pyext_debug.enable('r.json')\ncrash()")
    assert "process 1 is dying of SIGSEGV" in finished(lab, [*host_of_its_own, *argv], SEGV)[1]
    assert saved(lab)[0]["crash"]


def test_under_pyext_run_there_is_one_report(lab):
    argv = write(lab, "assert pyext_debug.enable('r.json')\npyext_debug.disable()\ncrash()")
    errors = finished(lab, [PYEXT, "run", "--", *argv], SEGV)[1]
    assert errors.count("is dying") == 1
    assert "`pyext run` watches this process, so its own options apply." in errors


def test_under_a_debugger_it_says_so(lab):
    argv = write(lab, "print('result', pyext_debug.enable(), pyext_debug.is_enabled())")
    gdb = [program("gdb"), "-nx", "-batch", "--readnever", "-ex", "run", "--args"]
    output, errors = finished(lab, [*gdb, *argv])
    assert "result False False" in output
    assert "no crash will be reported: gdb (pid " in errors


def test_where_ptrace_is_forbidden_the_program_runs_on(lab):
    forbid = lab.write("3.13", FORBID_PTRACE, "forbid.py")
    output, errors = finished(lab, [*forbid, *write(lab, "print(pyext_debug.enable())")])
    assert output == "False\n"
    assert "no crash will be reported: ptrace is forbidden here." in errors


def test_bad_arguments_raise(lab):
    source = """
for arguments in ({"report": "missing/r.json"}, {"timeout": 0}, {"timeout": float("nan")}):
    try: pyext_debug.enable(**arguments)
    except (pyext_debug.Error, ValueError) as error: print(type(error).__name__, error)
assert tracer() == 0
"""
    missing, *timeouts = run(lab, source)[0].splitlines()
    assert missing.startswith("Error ")
    assert missing.endswith("missing/r.json: No such file or directory")
    assert [line.split()[:2] for line in timeouts] == [["ValueError", "timeout"]] * 2


def test_a_timeout_reports_to_a_file_of_choice_and_the_program_runs_on(lab):
    source = "pyext_debug.enable(timeout=0.01, file=sys.stdout)\ninput()"
    with started(lab, write(lab, source)) as child:
        read_until(child.stdout, "the program has run for 0.01 seconds. It runs on.")
        read_until(child.stdout, "Py  <module> at")
        assert child.communicate("\n", TIMEOUT)[1] == ""
        assert child.returncode == 0


def test_a_steady_loop_causes_no_ptrace_stop(lab):
    """The watcher stands still meanwhile, so one stop would last for ever."""
    source = f"""{WAITS}
for _ in range(2000):
    os.stat("/"), bytearray(1 << 20), sum(range(100))
print("done", flush=True)
input()
"""
    with started(lab, write(lab, source)) as child:
        watcher = int(child.stdout.readline())
        os.kill(watcher, signal.SIGSTOP)
        try:
            eventually(lambda: status_of(status_of(child.pid, "TracerPid"), "State") == "T")
            print(file=child.stdin, flush=True)
            assert select.select([child.stdout], [], [], TIMEOUT)[0]
            assert child.stdout.readline() == "done\n"
            child.send_signal(signal.SIGWINCH)  # A signal does cause a stop, and it does last.
            eventually(lambda: status_of(child.pid, "State") == "t")
        finally:
            os.kill(watcher, signal.SIGCONT)


def test_the_watcher_ignores_a_process_that_it_does_not_trace(lab):
    ask = "import sys; from pyext_debug._tracer import Tracer; print(Tracer(int(sys.argv[1])).ask('dump', sys.argv[2]))"
    with started(lab, write(lab, WAITS)) as child:
        child.stdout.readline()
        argv = [program("3.13"), "-c", ask, status_of(child.pid, "TracerPid"), str(child.pid)]
        assert finished(lab, argv)[0] == "None\n"


@pytest.mark.parametrize("python", ["3.8", "3.15"])
def test_enable_imports_no_slow_module(lab, python):
    source = "import sys; before = set(sys.modules); import pyext_debug; pyext_debug.enable(); print(*set(sys.modules) - before)"
    modules = finished(lab, [program(python), "-c", source])[0].split()
    assert [name for name in modules if not name.startswith(("pyext_debug", "_"))] == []
