"""Finds the process that traces this one, and sends requests to it if it is pyext's watcher.

This process keeps no state and no descriptor for that. So it works the same in a child, whether
that was forked or has run another program. core/apps/run/watcher_socket.h has the other end.
"""

from __future__ import annotations

import _socket
import os
import sys

from ._program import Error


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _status(process: int | str, key: bytes) -> int:
    words = _read(f"/proc/{process}/status").partition(b"\n" + key + b":")[2].split(maxsplit=1)
    return int(words[0]) if words else 0


def tracer_thread(process: int | str = "self") -> int:
    """0 if the process is not traced."""
    return _status(process, b"TracerPid")


class Tracer:
    def __init__(self, tid: int) -> None:
        self.tid = tid
        self.pid = _status(tid, b"Tgid")
        program, *self.arguments = os.fsdecode(_read(f"/proc/{tid}/cmdline")).split("\0")
        self.name = os.path.basename(program)
        self._address = f"\0pyext-watcher-{os.stat('/proc/self/ns/pid').st_ino}-{tid}"

    def is_pyext(self, *subcommands: str) -> bool:
        return self.name == "pyext" and any(self.arguments[:1] == [each] for each in subcommands)

    def ask(self, *words: str) -> bytes | None:
        """The watcher's answer. None if it has ended, or cannot be reached from this namespace."""
        link = _socket.socket(_socket.AF_UNIX)
        try:
            link.settimeout(None)  # The program may have set a default.
            link.connect(self._address)
            peer = link.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 4)
            if int.from_bytes(peer, sys.byteorder) != self.pid:
                return None
            request = "\0".join(word.replace("\0", " ") for word in words)
            link.sendall(request.encode(errors="backslashreplace"), _socket.MSG_NOSIGNAL)
            link.shutdown(_socket.SHUT_WR)
            outcome, _, answer = b"".join(iter(lambda: link.recv(1 << 16), b"")).partition(b" ")
        except (ConnectionError, PermissionError):
            return None
        finally:
            link.close()
        if outcome == b"error":
            raise Error(answer.decode(errors="replace"))
        return answer if outcome == b"ok" else None


def find_tracer() -> Tracer | None:
    tid = tracer_thread()
    return Tracer(tid) if tid else None


def find_watcher() -> Tracer | None:
    tracer = find_tracer()
    return tracer if tracer and tracer.is_pyext("watch") else None
