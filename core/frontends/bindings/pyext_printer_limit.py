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
MESSAGE = "its pretty-printer takes too long; it may not have been constructed yet"


class _Counter:
    def __init__(self, lines: int, signal: type[BaseException]) -> None:
        self.lines, self.signal = lines, signal
        self.is_running = True

    def count(self, _frame: FrameType, _event: str, _argument: object) -> Any:
        self.lines -= 1
        if self.lines < 0 and self.is_running:
            raise self.signal(_Reason(self))
        return self.count


class _Reason:
    """CPython drops a trace function that raises. A bare `except` must not get away so."""

    def __init__(self, counter: _Counter) -> None:
        self._counter = counter

    def __str__(self) -> str:
        return MESSAGE

    def __del__(self) -> None:
        if self._counter.is_running:
            sys.settrace(self._counter.count)


def bounded(
    work: Callable[[], Result], more_lines: int = 0, signal: type[BaseException] = RuntimeError
) -> Result:
    """Raises a RuntimeError if `work` runs too many lines of Python. It is ended with `signal`."""
    counter, before = _Counter(USUAL_LINES + more_lines, signal), sys.gettrace()
    try:
        sys.settrace(counter.count)
        result = work()
    except BaseException:
        if counter.lines >= 0:
            raise
    finally:
        counter.is_running = False
        sys.settrace(before)
    if counter.lines < 0:
        raise RuntimeError(MESSAGE)
    return result
