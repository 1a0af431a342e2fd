"""pyext_debug for an ordinary user, under Yama."""

import signal
from pathlib import Path

from tests.e2e.harness.watched import run, saved


def run_under(scope, lab, source, status=0):
    Path("/proc/sys/kernel/yama/ptrace_scope").write_text(str(scope))
    return run(lab, source, status, python="debian")


# A child may not open its parent's memory, unless the parent has permitted that.
STRANGER = """
def stranger_may_trace():
    command = ["sh", "-c", f"exec 2>/dev/null </proc/{os.getpid()}/mem"]
    return subprocess.call(command) == 0
"""


def test_only_the_watcher_is_permitted(users_lab):
    source = f"""{STRANGER}
ctypes.CDLL(None).prctl(0x59616D61, os.getpid(), 0, 0, 0)
assert stranger_may_trace()
assert pyext_debug.enable("r.json")
assert not stranger_may_trace()
os.waitpid(os.fork() or crash(), 0)
os.waitpid(os.fork() or (pyext_debug.enable("own.json"), crash()), 0)
crash()
"""
    run_under(1, users_lab, source, -signal.SIGSEGV)
    processes = saved(users_lab) + saved(users_lab, "own.json")
    assert len(processes) == 3
    for process in processes:
        assert "crash" in [frame["function"] for frame in process["threads"][0]["frames"]]


def test_a_process_dumps_itself(users_lab):
    source = f"""{STRANGER}
def work():
    (process,) = pyext_debug.dump().processes
    assert process.notes == [] and "work" in [each.function for each in process.threads[0].frames]
    assert not stranger_may_trace()
work()
pyext_debug.enable()
work()
"""
    run_under(1, users_lab, source)


def test_with_scope_2_the_program_runs_unwatched(users_lab):
    output, errors = run_under(2, users_lab, "print(pyext_debug.enable())")
    assert output == "False\n"
    assert "no crash will be reported: kernel.yama.ptrace_scope is 2" in errors
