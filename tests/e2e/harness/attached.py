"""A debugger that is attached to a job, and that a test disturbs while it runs its commands."""

import contextlib
import os
import re
import select
import subprocess
from pathlib import Path

from .debuggers import TIMEOUT, assert_debugger_was_well, is_lldb
from .matrix import PYEXT, program


def status_of(pid, key):
    return re.search(rf"{key}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text())[1]


class Attached(contextlib.AbstractContextManager):
    """After the commands, the debugger waits for finish() and then quits."""

    def __init__(self, lab, name, pid, commands):
        if is_lldb(name):
            words = ["lldb", "--no-lldbinit", "-O", "settings set auto-confirm true"]
            flag, echo, wait = "-o", "script print('@@{}', flush=True)", []
        else:
            words = ["gdb", "-nx", "-batch", "-iex", "set auto-load python-scripts off"]
            # gdb 13 has a printer of its own in Python, which prints and loses a Ctrl-C.
            words += ["-iex", "disable pretty-printer global builtin"]
            flag, echo, wait = "-ex", r"echo @@{}\n", ["shell cat", "echo"]
        lines = [line for n, each in enumerate([*commands, ""]) for line in (echo.format(n), each)]
        self._child = subprocess.Popen(
            [PYEXT, *words, "-p", str(pid), *(w for x in [*lines[:-1], *wait] for w in (flag, x))],
            env={**lab.env, "PYEXT_DEBUGGER": program(name)},
            cwd=lab.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.pid = self._child.pid
        self.text = ""
        self._signals = set()

    def read(self, seconds=TIMEOUT):
        """Returns False if nothing comes within that time."""
        if not select.select([self._child.stdout], [], [], seconds)[0]:
            return False
        more = os.read(self._child.stdout.fileno(), 65536)
        assert more, self.text
        self.text += more.decode(errors="replace")
        return True

    def expect(self, words):
        while words not in self.text:
            assert self.read(), self.text

    def reach(self, position):
        """Waits until the command at this position, or a later one, has begun."""
        while max(map(int, re.findall(r"(?m)@@(\d+)$", self.text)), default=-1) < position:
            assert self.read(), self.text

    def send(self, signal):
        self._signals.add(signal)
        self._child.send_signal(signal)

    def finish(self):
        self.text += self._child.communicate(timeout=TIMEOUT)[0].decode(errors="replace")
        status = self._child.returncode
        assert_debugger_was_well(self.text, 0 if -status in self._signals else status)

    def __exit__(self, *_):
        self._child.kill()
        self._child.wait()
        self._child.stdin.close()
        self._child.stdout.close()
