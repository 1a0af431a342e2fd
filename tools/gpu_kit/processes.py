"""Ends the processes that this one started, and runs commands that might hang."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keeps a process among this one's descendants after its parent has died."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[int]:
    """Returns the living descendants of this process, parents first."""
    children: dict[int, list[int]] = defaultdict(list)
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # It has just ended.
            fields = Path("/proc", entry, "stat").read_bytes().rpartition(b")")[2].split()
            state, parent, threads = fields[0], int(fields[1]), int(fields[17])
            if state != b"Z" or threads > 1:
                children[parent].append(int(entry))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def kill_descendants() -> None:
    """Gives up after two seconds, because a process that waits in a GPU driver may never die."""
    deadline = time.monotonic() + 2
    while (pids := descendants()) and time.monotonic() < deadline:
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def output_of(command: Sequence[str | Path], deadline: float, most_seconds: float = 30) -> str:
    """Returns what a command printed, followed by a line in brackets if it did not succeed."""
    seconds = min(most_seconds, deadline - time.monotonic())
    if seconds <= 0:
        return "[not run: no time was left]\n"
    with tempfile.TemporaryFile("w+", errors="backslashreplace") as output:
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
            )
            ending = f"[exit status {child.returncode}]\n" if child.wait(seconds) else ""
        except OSError as error:
            ending = f"[cannot run {command[0]}: {error.strerror}]\n"
        except subprocess.TimeoutExpired:
            kill_descendants()
            ending = f"[killed after {seconds:.0f} s]\n"
        output.seek(0)
        return output.read() + ending
