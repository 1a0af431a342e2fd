"""Speaks to gdb as an IDE does."""

import contextlib
import json
import os
import re
import select
import subprocess
import tempfile

from .debuggers import TIMEOUT, assert_debugger_was_well


class Peer(contextlib.AbstractContextManager):
    def __init__(self, argv, lab):
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - __exit__ closes it
        self._gdb = subprocess.Popen(
            argv, cwd=lab.folder, env=lab.env, bufsize=0, stderr=self._log, **pipes
        )
        self._unread = b""

    def __exit__(self, *_):
        status = self._gdb.poll() or 0
        self._gdb.kill()
        self._gdb.wait()
        with self._log:
            self._log.seek(0)
            assert_debugger_was_well(self._log.read().decode(errors="replace"), status)

    def _take(self, pattern):
        while not (found := re.search(pattern, self._unread)):
            assert select.select([self._gdb.stdout], [], [], TIMEOUT)[0], self._unread
            more = os.read(self._gdb.stdout.fileno(), 65536)
            assert more, self._unread
            self._unread += more
            self._log.write(more)
        self._unread = self._unread[found.end() :]
        return found


class Mi(Peer):
    def ask(self, command):
        self._gdb.stdin.write(command.encode() + b"\n")
        answer = self._take(rb"(?m)^\^.*\n")[0].decode()
        assert not answer.startswith("^error"), (command, answer)
        return answer

    def stop(self):
        return self._take(rb"(?m)^\*stopped.*\n")[0].decode()


class Dap(Peer):
    def __init__(self, argv, lab):
        super().__init__(argv, lab)
        self._count = 0
        self._heard = []

    def send(self, command, **arguments):
        self._count += 1
        request = {"seq": self._count, "type": "request", "command": command}
        body = json.dumps({**request, "arguments": arguments}).encode()
        self._gdb.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        return self._count

    def wait(self, key, value):
        while not (found := [each for each in self._heard if each.get(key) == value]):
            length = int(self._take(rb"Content-Length: (\d+)\r\n\r\n")[1])
            self._heard.append(json.loads(self._take(rb"(?s)\A.{%d}" % length)[0]))
        self._heard.remove(found[0])
        assert found[0].get("success", True), found[0]
        return found[0].get("body")

    def ask(self, command, **arguments):
        return self.wait("request_seq", self.send(command, **arguments))
