"""A thread's frames, of which some may be the Python frames that provider.py has added."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Protocol

import lldb

if TYPE_CHECKING:
    from collections.abc import Iterator

    from pyext_records import Backtrace, BacktraceFrame


class Mixed(Protocol):
    """The frames that lldb shows for a thread, in place of those that it has unwound."""

    native: lldb.SBFrameList

    def python_frame_at(self, index: int) -> BacktraceFrame | None: ...


mixed_by_thread: dict[int, Mixed] = {}  # only those that lldb uses now


def in_call_order(
    native: lldb.SBThread | lldb.SBFrameList, backtrace: Backtrace
) -> Iterator[int | BacktraceFrame]:
    """The Python frames, and the numbers of the native ones. Those of the agent are left out."""
    waiting: dict[int, list[BacktraceFrame]] = {}
    for facts in backtrace.frames:
        waiting.setdefault(facts.sp, []).append(facts)
    in_agent = backtrace.at_python_line and bool(waiting)
    for index in itertools.count():
        frame = native.GetFrameAtIndex(index)
        if not frame:
            break
        is_real = waiting and not frame.IsInlined() and not frame.IsArtificial()
        python = waiting.pop(frame.GetSP(), []) if is_real else []
        in_agent = in_agent and not python
        if index == 0 and not in_agent:  # lldb steps from the first frame, so it stays first.
            yield index
            yield from python
        elif not in_agent:
            yield from python
            yield index
    for rest in waiting.values():  # lldb's own stack has ended early.
        yield from rest


def _mixed(thread: lldb.SBThread) -> Mixed | None:
    if not mixed_by_thread:
        return None
    thread.GetFrames()  # If the thread has run, lldb now asks for its frames anew.
    return mixed_by_thread.get(thread.GetThreadID())


def innermost_frame(thread: lldb.SBThread) -> lldb.SBFrame:
    """The one that has the thread's registers."""
    mixed = _mixed(thread)
    return (mixed.native if mixed else thread).GetFrameAtIndex(0)


def python_frame_of(frame: lldb.SBFrame) -> BacktraceFrame | None:
    mixed = _mixed(frame.GetThread())
    return mixed.python_frame_at(frame.GetFrameID()) if mixed else None
