"""At a shell's prompt, a job under `pyext run` has the terminal and job control as it does alone.

Each test also runs without pyext, which shows that it expects the right thing.
"""

import contextlib
import os
import re
import signal

import pytest

from .harness.lab import eventually
from .harness.matrix import PYEXT
from .harness.supervised import has_ended, status_of
from .harness.terminal import Terminal

JOB = """
import signal, threading
if "setpgrp" in sys.argv: os.setpgrp()
def say(*words): os.write(2, " ".join(map(str, words)).encode() + b"\\n")
# Python would not wake from input() if the second thread got SIGINT.
mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
threading.Thread(target=native.park, daemon=True).start()
signal.pthread_sigmask(signal.SIG_SETMASK, mask)
say("job", os.getpid(), "foreground", os.tcgetpgrp(2) == os.getpgrp())
"""
ECHO = "while True: say('got', input())"
SLEEP = "import time\nwhile True: time.sleep(0.05)"
PROMPT = r"ready> "

COMMANDS = {"plain": "{}", "setpgrp": "{} setpgrp", "timeout": "timeout 1000 {}"}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


class Shell:
    def __init__(self, lab, terminal, prefix):
        self._lab, self._terminal, self._prefix = lab, terminal, prefix
        self.pid = None

    def line(self, command, source):
        return self._prefix + command.format(" ".join(self._lab.write("3.13", JOB + source)))

    def start(self, line):
        """Returns whether the job found itself in the foreground."""
        pattern = r"job (\d+) foreground (True|False)"
        found = re.search(pattern, self.answer(line + "\n", pattern))
        self.pid = int(found[1])
        return found[2] == "True"

    def answer(self, keys, pattern):
        self._terminal.type(keys)
        return self._terminal.expect("(?s)" + pattern)

    def notice(self, keys, pattern):
        """Waits for news of a background job. With `set -b`, bash can hang as it prints that."""
        self._terminal.type(keys)
        eventually(lambda: re.search(pattern, self.answer("jobs; echo $((6*7))nd\n", "42nd")))

    def wait_for_threads(self, states):
        threads = os.listdir(f"/proc/{self.pid}/task")
        eventually(lambda: all(status_of(tid, "State") in states for tid in threads))

    def interrupt(self):
        # Python puts off a SIGINT that comes just before input() reads, until there is a line.
        self.wait_for_threads("S")
        return self.answer("\x03", "KeyboardInterrupt.*" + PROMPT)

    def suspend(self):
        self.answer("\x1a", "Stopped.*" + PROMPT)
        self.wait_for_threads("tT")

    def resume(self, how):
        self.answer(how + "\n", r"program\.py")
        self.wait_for_threads("SR")


@pytest.fixture(params=["", f"{PYEXT} run -- "], ids=["alone", "pyext"])
def shell(lab, request):
    env = {**lab.env, "PS1": PROMPT, "TERM": "dumb", "HISTFILE": ""}
    with Terminal(["bash", "--norc", "-i"], env) as terminal:
        terminal.expect(PROMPT)
        shell = Shell(lab, terminal, request.param)
        yield shell
        if shell.pid and not has_ended(shell.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(shell.pid, signal.SIGKILL)


@each_command
def test_reading_suspending_and_interrupting(shell, command):
    assert shell.start(shell.line(command, ECHO))
    shell.answer("one\n", "got one")
    shell.suspend()
    if "timeout" not in command:  # which ignores SIGTTIN
        shell.notice("bg\n", "Stopped")  # It reads from the background.
    shell.resume("fg")
    shell.answer("two\n", "got two")
    shell.interrupt()
    shell.answer("echo status $?\n", "status 130")


@each_command
def test_started_in_the_background(shell, command):
    # A job that is already running gets no SIGCONT from fg.
    source = "while os.tcgetpgrp(2) == int(os.environ['SHELL_PID']): pass\n" + ECHO
    assert not shell.start("SHELL_PID=$$ " + shell.line(command, source) + " &")
    shell.resume("fg")
    shell.answer("one\n", "got one")
    shell.interrupt()


@each_command
@pytest.mark.parametrize("source", [ECHO, SLEEP], ids=["reading", "sleeping"])
def test_whole_pipeline_is_suspended_and_interrupted(shell, command, source):
    shell.start(shell.line(command, source) + " | sleep 1000")
    if source == ECHO:
        shell.answer("one\n", "got one")
    shell.suspend()
    shell.resume("fg")
    shell.interrupt()


@each_command
def test_job_and_pager_take_turns_at_the_terminal(shell, command, lab):
    os.mkfifo(turn := lab.folder / "turn")
    source = f"print(input(), flush=True)\nopen('{turn}').read()\nsay('got', input())"
    pager = f"read a; read b </dev/tty; echo pager has $a $b; echo >{turn}; cat"
    shell.start(f"{shell.line(command, source)} | sh -c '{pager}'")
    shell.answer("one\ntwo\n", "pager has one two")
    shell.answer("three\n", "got three.*" + PROMPT)


@pytest.mark.parametrize("ending", ["", " | cat"])
def test_ctrl_c_arrives_once(shell, ending):
    source = """
numbers = {signal.SIGINT, signal.SIGWINCH}
while True: say("got", signal.sigwait(numbers).name)
"""
    blocking = "env --block-signal=INT,WINCH {} setpgrp"
    shell.start(shell.line(blocking, source) + ending.replace("cat", "(trap '' INT; cat)"))
    shell.answer("\x03", "got SIGINT")
    # Through pyext, this comes after any second SIGINT.
    parent = int(status_of(shell.pid, "PPid"))
    os.kill(parent if status_of(parent, "Name") == "pyext" else shell.pid, signal.SIGWINCH)
    assert "SIGINT" not in shell.answer("", "got SIGWINCH")


@each_command
@pytest.mark.parametrize("name", ["TERM", "KILL"])
def test_kill_of_the_shells_job(shell, command, name):
    shell.start(shell.line(command, SLEEP))
    shell.suspend()
    shell.resume("bg")
    shell.notice("kill -STOP %1\n", "Stopped")
    shell.wait_for_threads("tT")
    shell.resume("bg")
    shell.notice(f"kill -{name} %1\n", "Terminated|Killed")
    eventually(lambda: has_ended(shell.pid))


def test_job_that_stops_itself_and_is_continued_alone(shell):
    shell.start(shell.line("{}", "os.kill(os.getpid(), signal.SIGSTOP)\nsys.exit(7)"))
    shell.answer("", "Stopped")
    os.kill(shell.pid, signal.SIGCONT)
    shell.notice("", "Exit 7")


def test_job_is_a_group_leader(shell):
    shell.start(shell.line("{}", "os.killpg(os.getpid(), signal.SIGTERM)"))
    shell.answer("", "Terminated")


def test_script_without_job_control_stops_at_ctrl_c(shell):
    shell.start(f"bash -c '{shell.line('{}', ECHO)}; echo went $((1+1))'")
    shell.answer("one\n", "got one")
    shell.suspend()
    shell.resume("fg")
    assert "went 2" not in shell.interrupt()


def test_script_keeps_the_terminal_from_a_job_that_leaves_its_group(shell):
    script = f"{shell.line('{} setpgrp', '')}; read word; echo script has $word"
    assert not shell.start(f"bash -c '{script}'")
    shell.answer("one\n", "script has one")


@pytest.mark.parametrize("prefix", [[], [PYEXT, "run", "--"]], ids=["alone", "pyext"])
def test_ctrl_z_does_not_stop_a_session_without_a_shell(lab, prefix):
    argv = [*prefix, "timeout", "1000", *lab.write("3.13", JOB + ECHO)]
    with Terminal(argv, lab.env) as terminal:
        terminal.expect("foreground True")
        terminal.type("\x1aone\n")
        terminal.expect("got one")
        terminal.type("\x04")
        assert terminal.finish() == 1
