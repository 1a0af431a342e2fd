"""Ends a debugger's pretty-printer that loops, as in a container that is not yet constructed."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any, TypeVar

    Result = TypeVar("Result")

USUAL_LINES = 60_000
# Compiling a pattern and importing a module take many lines, but only once.
NOT_COUNTED = ("re.", "sre_", "enum", "importlib", "_frozen_importlib")
LLDB_API = ("lldb", "lldb.formatters.Logger")  # thin wrappers, which never loop
MESSAGE = "its pretty-printer takes too long; it may not have been constructed yet"


class _Counter:
    """CPython drops a trace function that raises, and a printer may swallow the exception."""

    def __init__(self, lines: int) -> None:
        self.lines = lines
        self.is_running = True

    def count(self, frame: FrameType, event: str, _argument: object) -> Any:
        module = frame.f_globals.get("__name__", "") if event == "call" else ""
        if module.startswith(NOT_COUNTED) or module in LLDB_API:
            return None
        self.lines -= 1
        if self.lines < 0 and self.is_running:
            raise _TooLongError(self)
        return self.count

    def go_on(self, *_: object) -> None:
        if self.is_running:
            sys.settrace(self.count)


class _TooLongError(RuntimeError):
    def __init__(self, counter: _Counter) -> None:
        super().__init__(MESSAGE)
        self._counter = counter

    def __del__(self) -> None:
        self._counter.go_on()


def bounded(work: Callable[[], Result], more_lines: int = 0) -> Result:
    """Raises a RuntimeError if `work` runs too many lines of Python."""
    counter = _Counter(USUAL_LINES + more_lines)
    trace, hook = sys.gettrace(), sys.excepthook
    try:
        sys.excepthook = counter.go_on  # lldb hands it the exceptions of a formatter.
        counter.go_on()
        result = work()
    except Exception:
        if counter.lines >= 0:
            raise
    finally:
        counter.is_running = False
        sys.settrace(trace)
        sys.excepthook = hook
    if counter.lines < 0:
        raise RuntimeError(MESSAGE)
    return result
