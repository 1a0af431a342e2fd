"""A container's process seen from the host, files that are mounted into one, and gVisor."""

import contextlib
import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import FORBID_PTRACE, forbid_cores, pyext, wait_until_settled
from .harness.matrix import PROGRAMS, PYEXT, program, wide
from .harness.reports import assert_matches_truth, assert_whole, named, shown

# Root needs a capability to be root in a new namespace.
pytestmark = pytest.mark.privileged

THREADS = """import threading
threading.Thread(target=native.park, name="parked", daemon=True).start()
native.wait_until_parked(1)
def work(rate): native.stop_here(truth())
work(0.25)
"""
ENTER = ["unshare", "--map-root-user", "--mount", "--pid", "--mount-proc", "--kill-child"]


@contextlib.contextmanager
def in_container(lab, argv, **options):
    """Yields the host's pid. The library and the source are only in there, as are its ids."""
    inside = lab.folder / "inside"
    inside.mkdir()
    python, source, *more = argv
    library = Path(lab.env["PYEXT_NATIVE"])
    lab.env["PYEXT_NATIVE"] = str(inside / library.name)
    job = shlex.join(map(str, [python, inside / Path(source).name, *more]))
    script = f"mount -t tmpfs none {inside} && cp {library} {source} {inside} && exec {job}"
    with lab.running([*ENTER, "sh", "-c", script], **options) as child:
        assert not list(inside.iterdir())
        yield int(Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text())


@pytest.mark.parametrize("python", [wide("3.8"), "3.13"])
@pytest.mark.parametrize(
    "mode", ["", "--no-pause", "--watch=0.1", "--children", "gdb", "lldb", "held"]
)
def test_seen_from_the_host(lab, python, mode):
    with in_container(lab, lab.write(python, THREADS)) as pid:
        wait_until_settled(pid)
        tids = {int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()}
        if mode in ("gdb", "lldb"):
            text, _ = lab.debug(mode, ["py-native-bt all --json", "detach"], pid=pid)
        elif mode == "held":  # by a debugger, so that pyext cannot pause it
            text, _ = lab.debug("gdb", [f"shell {PYEXT} dump {pid} --json", "detach"], pid=pid)
        else:
            text = pyext("dump", pid, "--json", *mode.split()).stdout
    (process,) = json.loads(text)["processes"]
    assert_matches_truth(process, {**lab.truth(), "pid": pid})
    assert {thread["tid"] for thread in process["threads"]} == tids
    assert named(process, "MainThread")["tid"] == pid
    assert "park" in shown(named(process, "parked"))
    if mode in ("", "--children", "gdb", "lldb"):
        assert_whole(process)


@pytest.mark.parametrize("mode", ["", "--no-pause"])
def test_deadlock_seen_from_the_host(lab, faults, mode):
    argv = [program("3.13"), PROGRAMS / "deadlocks.py", "mutexes", faults]
    with in_container(lab, argv, finishes=False) as pid:
        wait_until_settled(pid)
        (process,) = json.loads(pyext("dump", pid, "--json", *mode.split()).stdout)["processes"]
    cycle = {named(process, name)["tid"] for name in "AB"}
    assert [set(each["tids"]) for each in process["findings"]] == [cycle]


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_python_breakpoint_from_the_host(lab, debugger):
    source = (
        "import time\nprint('stopped', flush=True)\nfor turn in range(10**6):\n    time.sleep(0.01)"
    )
    with in_container(lab, lab.write("3.13", source), finishes=False) as pid:
        commands = ["py-break program.py:5", "continue", "py-print turn", "detach"]
        _, stop, turn, _ = lab.debug(debugger, commands, pid=pid, launcher=True)
        assert "Py  <module> at program.py:5" in pyext("dump", pid).stdout
    assert "Python breakpoint 1, " in stop
    assert "time.sleep(0.01)" in stop
    assert "'turn' = " in turn


def test_run_on_the_host_reports_a_crash_in_a_container(lab):
    argv = [*ENTER, "sh", "-c", '"$@"; exit 3', "sh", *lab.write("3.13", THREADS)]
    _, (process,) = lab.supervise(argv, status=3)
    assert_whole(process)
    assert_matches_truth(process, {**lab.truth(), "pid": process["pid"]})


@pytest.mark.parametrize(
    ("source", "reported"),
    [
        ("native.call_null()", "SIGSEGV"),
        ("__import__('faulthandler').enable()\nnative.call_null()", "SIGSEGV"),
        ("os.abort()", "SIGABRT"),
        ("os.kill(1, 3)", None),
    ],
)
def test_the_first_process_of_a_container_ends_as_without_pyext(lab, source, reported):
    argv = [*ENTER, *lab.write("3.13", source)]
    alone = subprocess.run(argv, env=lab.env, preexec_fn=forbid_cores, check=False)
    _, processes = lab.supervise(argv, status=alone.returncode)
    signals = [each["crash"]["signal"] for each in processes if each["python"]]
    assert signals == ([reported] if reported else [])


def test_the_proc_of_another_namespace_is_named(lab):
    enter = [word for word in ENTER if word != "--mount-proc"]
    for words in (["run", "--", "true"], ["dump", "1"], ["doctor"]):
        result = subprocess.run(
            [*enter, PYEXT, *words], capture_output=True, text=True, check=False
        )
        assert "/proc does not show this pid namespace" in result.stdout + result.stderr
        assert result.returncode == (words[0] == "dump")


@pytest.mark.parametrize("folder_is_read_only", [False, True])
def test_report_file_that_is_mounted(lab, folder_is_read_only):
    outside, inside = lab.folder / "outside.json", lab.folder / "the app/report.json"
    outside.write_text("an older report, " * 10000)
    inside.parent.mkdir()
    inside.touch()
    twice = "for _ in range(2):\n    if not os.fork(): os.abort()\n    os.wait()"
    script = f"""mount -o bind{",ro" * folder_is_read_only} "$1" "$1"
mount --bind {outside} "$1/report.json"
{PYEXT} run --report "$1/report.json" -- true
grep -q older {outside}
exec {PYEXT} run --report "$1/report.json" -- {shlex.join(lab.write("3.13", twice))}"""
    command = [*ENTER, "sh", "-ec", script, "sh", inside.parent]
    subprocess.run(command, env=lab.env, preexec_fn=forbid_cores, check=True)
    crashes = [each["crash"]["signal"] for each in json.loads(outside.read_text())["processes"]]
    assert crashes == ["SIGABRT", "SIGABRT"]
    assert list(inside.parent.iterdir()) == [inside]


def test_init_file_that_is_mounted(lab):
    outside, inside = lab.folder / "outside", lab.folder / ".gdbinit"
    outside.write_text("set pagination off\n")
    inside.touch()
    script = f"mount --bind {outside} {inside}; HOME={lab.folder} exec {PYEXT} setup"
    subprocess.run([*ENTER, "sh", "-ec", script], env={"PATH": "/usr/bin"}, check=True)
    first, *_, last = outside.read_text().splitlines()
    assert (first, last.split()[0]) == ("set pagination off", "source")


def test_where_ptrace_is_forbidden_the_job_runs_unwatched(lab):
    argv = [*lab.write("3.13", FORBID_PTRACE), PYEXT, "run", "--", "sh", "-c", "echo done; exit 3"]
    result = subprocess.run(argv, env=lab.env, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (3, "done\n")
    assert "the command runs, but no crash will be reported: ptrace is forbidden" in result.stderr


def under_gvisor(lab, script):
    """What the script printed. Its changes to files stay in the sandbox."""
    sandbox = [
        program("gvisor"),
        "--network=none",
        "--ignore-cgroups",
        f"--root={lab.folder}/runsc",
    ]
    return subprocess.run(
        [*sandbox, "do", "sh", "-c", f"exec 2>&1; test ! -e /proc/self/syscall || exit; {script}"],
        env=lab.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        timeout=TIMEOUT,
        check=True,
    ).stdout


HEALTHY = """import multiprocessing, signal, subprocess, threading, time
signal.signal(signal.SIGALRM, lambda *_: print("alarm"))
signal.raise_signal(signal.SIGALRM)
ctypes.CDLL(sys.argv[1]).fault_and_survive()
threads = [threading.Thread(target=time.sleep, args=[0.05]) for _ in range(8)]
[each.start() for each in threads], [each.join() for each in threads]
with multiprocessing.get_context("fork").Pool(2) as pool: print(sum(pool.map(abs, range(-9, 0))))
child = subprocess.Popen(["sh", "-c", "kill -STOP $$; echo continued"], stdout=subprocess.PIPE, text=True)
os.waitpid(child.pid, os.WUNTRACED)
child.send_signal(signal.SIGCONT)
print(child.communicate()[0], end="")
sys.exit(7)
"""


@pytest.mark.wide
def test_gvisor_healthy_job(lab, faults):
    job = shlex.join([*lab.write("3.13", HEALTHY), str(faults)])
    assert under_gvisor(lab, f"{PYEXT} run -- {job}; echo $?") == "alarm\n45\ncontinued\n7\n"


@pytest.mark.wide
@pytest.mark.parametrize(
    "handler", ["", "__import__('faulthandler').enable()\n"], ids=["plain", "faulthandler"]
)
def test_gvisor_crash(lab, handler):
    job = shlex.join(lab.write("3.13", handler + THREADS))
    report = lab.folder / "report.json"
    script = f"PYEXT_STOP=crash {PYEXT} run --report {report} -- {job} 2>/dev/null; echo $?"
    *_, status, text, truth = under_gvisor(lab, f"{script}; cat {report} $PYEXT_TRUTH").splitlines()
    (process,) = json.loads(text)["processes"]
    assert int(status) == 128 + signal.SIGSEGV
    assert_whole(process)
    assert_matches_truth(process, json.loads(truth))
    assert process["findings"][0]["message"].startswith("A null pointer: stop_here")


@pytest.mark.wide
@pytest.mark.parametrize("mode", ["", "--no-pause"])
def test_gvisor_dump(lab, mode):
    source = f"""import subprocess, threading
def work():
    command = "{PYEXT} dump {mode} --json %d" % os.getpid()
    threading.Thread(target=lambda: (native.wait_until_parked(1), os.system(command), os._exit(5))).start()
    native.park()
work()"""
    text, status = under_gvisor(
        lab, f"{shlex.join(lab.write('3.13', source))}; echo $?"
    ).splitlines()
    thread = named(json.loads(text)["processes"][0], "MainThread")
    assert (shown(thread)[-2:], status) == (["work", "<module>"], "5")
    assert ("park" in shown(thread)) == (not mode)


@pytest.mark.wide
def test_gvisor_debugger(lab):
    job = shlex.join(lab.write("3.13", THREADS))
    refused = under_gvisor(lab, f"{PYEXT} gdb -nx -batch -ex 'py-break work' -- {job}; true")
    assert "do not work under gVisor" in refused
    handed = under_gvisor(
        lab, f"echo py-bt | PYEXT_STOP=crash {PYEXT} run --debug=gdb -- {job}; true"
    )
    assert "line 5, in work" in handed
