"""pyext run leaves the job as it would have been."""

import json
import os
import signal
import subprocess

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import FORBID_PTRACE, eventually, forbid_cores, pyext
from .harness.matrix import PYEXT, program
from .harness.reports import assert_matches_truth, functions
from .harness.supervised import WAITING, read_until, status_of, supervised
from .harness.terminal import Terminal


@pytest.mark.parametrize(
    "command", ["exit 0", "exit 7", "kill -TERM $$", "kill -KILL $$", "kill -INT $$"]
)
def test_status_is_the_commands_own(command):
    wanted = subprocess.call(["sh", "-c", command])
    assert pyext("run", "--", "sh", "-c", command, status=wanted).stderr == ""


def test_arguments_streams_and_signal_state_are_untouched():
    show = [
        "sh",
        "-c",
        'grep ^Sig[BI] /proc/self/status; ls /proc/self/fd; cat; echo "$@"',
        "-",
        "--",
        "[a,b]",
        "--help",
        "",
    ]
    options = {
        "input": "typed\n",
        "preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    }
    assert pyext("run", "--", *show, **options).stdout == subprocess.check_output(
        show, text=True, **options
    )


def test_follows_exec_fork_and_threads(lab):
    source = """
import threading
secret = 41
if os.fork() == 0:
    thread = threading.Thread(target=lambda: native.stop_here(b""), name="deep")
    thread.start(), thread.join()
print(os.wait()[1] & 127, file=sys.stderr)
"""
    text, (process,) = lab.supervise(["env", *lab.write("3.12", source)], "--locals", status=0)
    assert text.endswith("\n11\n")
    assert process["threads"][0]["name"] == "deep"
    assert "secret = 41" in text
    assert (lab.folder / "report.json").stat().st_mode & 0o777 == 0o600


def test_report_is_true(lab):
    _, (process,) = lab.supervise(lab.write("3.10", "native.stop_here(truth())"), status=-11)
    assert_matches_truth(process, lab.truth())


def test_signal_that_is_survived_prints_nothing(lab, faults):
    argv = lab.write("3.13", f"ctypes.CDLL('{faults}').fault_and_survive()")
    assert lab.supervise(argv, status=0) == ("", [])


def test_job_that_is_stopped_alone_is_woken_alone(lab):
    argv = [PYEXT, "run", "--", *lab.write("3.13", WAITING)]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(argv, env=lab.env, text=True, process_group=0, **pipes) as run:
        try:
            pid = int(run.stdout.readline())
            os.kill(pid, signal.SIGTSTP)
            eventually(lambda: status_of(pid, "State") in "tT")
            os.kill(pid, signal.SIGCONT)
            assert run.communicate("on\n", timeout=TIMEOUT)[0] == "got on\n"
        finally:
            run.kill()


def test_reader_sees_the_job_close_its_output(lab):
    with supervised(lab, "print(os.getpid(), flush=True)\nos.close(1)\nos.read(0, 1)") as (run, _):
        assert run.stdout.read() == ""


def test_debug_with_threads_that_fault_together(lab, faults):
    source = f"""
import threading
for _ in range(4): threading.Thread(target=ctypes.CDLL('{faults}').write_together, args=[4]).start()
"""
    argv = [PYEXT, "run", "--debug=gdb", "--", *lab.write("3.13", source)]
    with Terminal(argv, {**lab.env, "HOME": str(lab.folder), "TERM": "dumb"}) as terminal:
        terminal.expect(r"(?s)is dying of SIGSEGV.*\(gdb\) ")
        terminal.type("py-native-bt\n")
        terminal.expect(r"SIGSEGV at address 0x0\s+#0  C\+\+ write_to")


def test_terminal_and_job_control(lab):
    source = "print('tty', os.isatty(0), flush=True)\nwhile True: print('got', input(), flush=True)"
    with Terminal(
        ["bash", "--norc", "-i"], {**lab.env, "PS1": "ready> ", "TERM": "dumb"}
    ) as terminal:
        for keys, answer in [
            (f"{PYEXT} run -- {' '.join(lab.write('3.13', source))}\n", "tty True"),
            ("\x1a", r"(?s)Stopped.*ready> "),
            ("fg\n", r"program\.py"),
            ("one\n", "got one"),
            ("\x1a", r"(?s)Stopped.*ready> "),
            ("fg\n", r"program\.py"),
            ("two\n", "got two"),
            ("\x03", r"(?s)KeyboardInterrupt.*ready> "),
            ("echo status $?\n", "status 130"),
        ]:
            terminal.type(keys)
            terminal.expect(answer)


def test_report_now_dump_beside_it_and_let_go(lab):
    with supervised(lab, WAITING) as (run, pid):
        eventually(lambda: status_of(pid, "State") == "S")
        held = json.loads(pyext("dump", pid, "--json").stdout)["processes"][0]
        assert f"kill -USR1 {run.pid}" in held["notes"][0]
        assert {"read", "<module>"} <= set(functions(held["threads"][0]))
        run.send_signal(signal.SIGUSR1)
        assert "Py  <module> at program.py:4" in read_until(run.stderr, "input()")
        run.send_signal(signal.SIGUSR2)
        eventually(lambda: status_of(pid, "TracerPid") == "0")
        assert "<module>" in lab.debug("gdb", ["py-bt"], pid=pid)[0]
        assert run.communicate("on\n", timeout=TIMEOUT)[0] == "got on\n"
        assert run.returncode == 0


def test_timeout_reports_and_the_job_runs_on(lab):
    source = f"import threading\nlock = threading.RLock()\nlock.acquire()\n{WAITING}"
    with supervised(lab, source, "--timeout", "1.5", "--report", lab.folder / "r.json") as (
        run,
        pid,
    ):
        assert "has run for 1.5 seconds" in read_until(run.stderr, "the report is in")
        assert json.loads((lab.folder / "r.json").read_text())["processes"][0]["pid"] == pid
        assert run.communicate("on\n", timeout=TIMEOUT)[0] == "got on\n"


def test_job_outlives_pyext(lab):
    with supervised(lab, WAITING) as (run, _):
        run.kill()
        assert run.communicate("alone\n", timeout=TIMEOUT)[0] == "got alone\n"


def test_steady_training_causes_no_stops(lab):
    """pyext would have to wake for each."""
    source = """
import torch
model = torch.nn.Linear(64, 64)
optimiser = torch.optim.SGD(model.parameters(), 0.01)
def train():
    for _ in range(300):
        model(torch.ones(256, 64)).sum().backward(), optimiser.step()
def wakings():
    tasks = f"/proc/{os.getppid()}/task"
    return [open(f"{tasks}/{t}/status").read().split("voluntary")[1] for t in os.listdir(tasks)]
train()
before = wakings()
train()
assert wakings() == before
os.system("true")
assert wakings() != before
"""
    assert lab.supervise(lab.write("torch-2.14", source), status=0)[1] == []


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_debug_hands_over_at_the_fault(lab, debugger):
    source = """
import threading
thread = threading.Thread(target=lambda: native.stop_here(b""), name="deep")
thread.start(), thread.join()
"""
    argv = [PYEXT, "run", f"--debug={debugger}", "--", *lab.write("3.13", source)]
    env = {
        **lab.crashing_env,
        "PYEXT_DEBUGGER": program(debugger),
        "HOME": str(lab.folder),
        "TERM": "dumb",
    }
    with Terminal(argv, env) as terminal:
        terminal.expect(r"(?s)is dying of SIGSEGV.*\*nowhere = 1.*\((gdb|lldb)\) ")
        terminal.type("py-native-bt\n")
        terminal.expect(r'"deep": SIGSEGV at address 0x0\s+#0  C\+\+ stop_here')
        terminal.type("continue\n")
        terminal.expect(r"(received|reason = ) ?signal SIGSEGV")


def test_says_how_to_allow_ptrace(lab):
    argv = [*lab.write("3.13", FORBID_PTRACE), PYEXT, "run", "--", "sh", "-c", "exit 5"]
    result = subprocess.run(
        argv, env=lab.env, capture_output=True, text=True, check=False, preexec_fn=forbid_cores
    )
    assert result.returncode == 5
    assert "--cap-add=SYS_PTRACE" in result.stderr


def test_bad_input(tmp_path):
    assert "cannot run no-such" in pyext("run", "--", "no-such", status=127).stderr
    assert "Give the command" in pyext("run", status=2).stderr
    assert "Put -- before" in pyext("run", "python", "-c", "1", status=2).stderr
    assert "seconds" in pyext("run", "--timeout", "nan", "--", "true", status=2).stderr
    refused = pyext("run", "--report", "/no/r.json", "--", "touch", tmp_path / "ran", status=1)
    assert "cannot write /no/r.json" in refused.stderr
    assert not (tmp_path / "ran").exists()
