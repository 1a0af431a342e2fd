"""Ends an evaluation that takes too long, or that the user has interrupted."""

from __future__ import annotations

import _io
import sys
from posix import getpid

from .modules import c_module, monotonic
from .signals import OWN_FILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

SECONDS_BETWEEN_ALARMS = 0.1
JUMP_ABSOLUTE, JUMP_BACKWARD = 113, 140  # up to Python 3.10, and in 3.11


class Stopped(BaseException):
    def __init__(self, limit: TimeLimit) -> None:
        super().__init__()
        self.limit = limit

    def __del__(self) -> None:
        """CPython drops a trace function that raises. A bare `except` must not get away so."""
        if self.limit.is_running:
            self.limit.trace_from(sys._getframe())


def is_caught(signal: int) -> bool:
    """By a handler of any kind. Python knows only of its own."""
    with _io.FileIO("/proc/self/status") as status:
        return bool(int(status.read().partition(b"\nSigCgt:")[2].split()[0], 16) >> signal - 1 & 1)


def may_jump_to_itself(code: CodeType) -> bool:
    """As `while True: pass` does. Some releases send no event for that line after the first."""
    version, body = sys.version_info[:2], code.co_code
    if version == (3, 11):
        return bytes([JUMP_BACKWARD, 1]) in body
    if version not in ((3, 7), (3, 10)):
        return False
    unit, at = 2 if version == (3, 10) else 1, body.find(JUMP_ABSOLUTE)
    while at >= 0 and (at % 2 or body[at + 1] != at // unit % 256):
        at = body.find(JUMP_ABSOLUTE, at + 1)
    return at >= 0


class TimeLimit:
    """A trace function ends Python code. In the main thread, SIGALRM also ends a wait."""

    def __init__(self, seconds: float, interrupted: bytearray) -> None:
        self.seconds = seconds  # 0 for no limit
        self.deadline = monotonic() + (seconds or float("inf"))
        self.interrupted = interrupted
        self.pid = getpid()
        self.signals = c_module("_signal")
        self.is_running = False
        self.has_struck = False

    def run(self, work: Callable[[], str]) -> str:
        """The caller is a hook, in which CPython calls no other hook unless it is told to."""
        result: str = sys.call_tracing(self.run_traced, (work,))
        return result

    def run_traced(self, work: Callable[[], str]) -> str:
        before = sys.gettrace()
        has_alarm = self.set_alarm()
        try:
            self.is_running = True
            sys.settrace(self)
            return work()
        finally:
            self.is_running = False
            if has_alarm:
                self.clear_alarm()
            sys.settrace(before)

    def __call__(self, frame: FrameType, event: str, _value: object) -> Any:
        if frame.f_code.co_filename == OWN_FILE or not self.is_running:
            return None
        if event == "call" and may_jump_to_itself(frame.f_code):
            frame.f_trace_opcodes = True
        is_over = self.interrupted[0] or monotonic() > self.deadline
        if is_over and event in ("call", "line", "opcode"):
            self.strike()
        return self

    def strike(self) -> None:
        if getpid() != self.pid:  # The evaluation has started a worker, which is to live on.
            self.is_running = False
            sys.settrace(None)
            return
        self.has_struck = True
        raise Stopped(self)

    def trace_from(self, frame: FrameType | None) -> None:
        evaluated = []
        while frame and frame.f_code is not TimeLimit.run_traced.__code__:
            evaluated.append(frame)
            frame = frame.f_back
        if frame:  # Else this is another thread.
            for each in evaluated:
                each.f_trace = self
            sys.settrace(self)

    def on_alarm(self, _number: int, frame: FrameType | None) -> None:
        if self.is_running and frame and frame.f_code.co_filename != OWN_FILE:
            self.strike()

    def set_alarm(self) -> bool:
        """Only if the program has no use for that signal."""
        signals = self.signals
        is_free = signals.getsignal(signals.SIGALRM) == signals.SIG_DFL
        try:
            if not self.seconds or not is_free or is_caught(signals.SIGALRM):
                return False
            if signals.getitimer(signals.ITIMER_REAL)[0]:
                return False
            signals.signal(signals.SIGALRM, self.on_alarm)
        except (OSError, ValueError, IndexError):  # There is no /proc, or this is another thread.
            return False
        signals.setitimer(signals.ITIMER_REAL, self.seconds, SECONDS_BETWEEN_ALARMS)
        return True

    def clear_alarm(self) -> None:
        signals = self.signals
        if signals.getsignal(signals.SIGALRM) == self.on_alarm:
            signals.setitimer(signals.ITIMER_REAL, 0)
            signals.signal(signals.SIGALRM, signals.SIG_IGN)  # which discards one that is pending
            signals.signal(signals.SIGALRM, signals.SIG_DFL)
