"""Runs a program on a terminal of its own."""

import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

from .debuggers import TIMEOUT, assert_debugger_was_well, is_lldb, load_line, target_arguments
from .matrix import program


class Terminal(contextlib.AbstractContextManager):
    def __init__(self, argv, env):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 500, 200, 0, 0))
        self._child = subprocess.Popen(
            ["setsid", "--ctty", *argv], stdin=theirs, stdout=theirs, stderr=theirs, env=env
        )
        os.close(theirs)
        self._unread = self._transcript = b""
        self._finished = False

    @classmethod
    def of_debugger(cls, name, argv, core, env):
        """At its prompt, with the plugin loaded and a core open."""
        if is_lldb(name):
            words = ["--no-lldbinit", "-o", load_line(name), "-o", "pyext version"]
        else:
            words = ["-nx", "-q", "-ex", load_line(name), "-ex", "pyext version"]
        terminal = cls([program(name), *words, *target_arguments(name, argv, core)], env)
        terminal.expect(r"(?s)pyext \d+\.\d+.*\((gdb|lldb)\)")
        return terminal

    def type(self, text):
        os.write(self._ours, text.encode())

    def expect(self, pattern):
        """Reads up to the pattern, and returns what came before its end."""
        while not (found := re.search(pattern.encode(), self._unread)):
            assert select.select([self._ours], [], [], TIMEOUT)[0], self._unread
            try:
                more = os.read(self._ours, 4096)
            except OSError:
                raise AssertionError(
                    f"it ended after {self._unread.decode(errors='replace')}"
                ) from None
            self._unread += more
            self._transcript += more
        text, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return text.decode(errors="replace")

    def finish(self):
        """The exit status, which is then the caller's to judge."""
        self._finished = True
        return self._child.wait(TIMEOUT)

    def __exit__(self, *_):
        status = 0 if self._finished else self._child.poll() or 0
        self._child.kill()
        self._child.wait()
        with contextlib.suppress(OSError):
            while select.select([self._ours], [], [], 0)[0] and (more := os.read(self._ours, 4096)):
                self._transcript += more
        os.close(self._ours)
        assert_debugger_was_well(self._transcript.decode(errors="replace"), status)
