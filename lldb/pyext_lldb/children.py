"""Notices a child process without a breakpoint, which would take a number from the user's own."""

from __future__ import annotations

import contextlib
import glob
import os


def _children_that_run_python(pid: int) -> set[int]:
    found = set()
    for path in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError), open(path) as listed:
            for child in map(int, listed.read().split()):
                program = os.readlink(f"/proc/{child}/exe")
                is_copy = program == os.readlink(f"/proc/{pid}/exe")
                if is_copy or os.path.basename(program).startswith("python"):
                    found.add(child)
    return found


class ChildFinder:
    def __init__(self) -> None:
        self._seen: set[int] = set()

    def finds_one(self, pid: int) -> bool:
        """It must be there at two looks, as every child is a copy of its parent until its exec."""
        before, self._seen = self._seen, _children_that_run_python(pid)
        return bool(before & self._seen)
