"""Keeps a thread at a hidden breakpoint from being shown as the cause of another thread's stop.

Several threads can have a reason at one stop. lldb stays with the selected thread if it has any
reason, and otherwise takes the first that has one, even a breakpoint whose callback said to go on.
"""

from __future__ import annotations

import lldb

from .control import HIDDEN

# lldb's own breakpoints have negative numbers, which a stop reason holds as unsigned ones.
_FIRST_INTERNAL = 2**31


def is_at_users_breakpoint(thread: lldb.SBThread) -> bool:
    target = thread.GetProcess().GetTarget()
    numbers = map(thread.GetStopReasonDataAtIndex, range(0, thread.GetStopReasonDataCount(), 2))
    breakpoints = [target.FindBreakpointByID(each) for each in numbers if each < _FIRST_INTERNAL]
    return any(each and not each.MatchesName(HIDDEN) for each in breakpoints)


def _stops_for_the_user(thread: lldb.SBThread) -> bool:
    reason = thread.GetStopReason()
    if reason == lldb.eStopReasonBreakpoint:
        return is_at_users_breakpoint(thread)
    if reason == lldb.eStopReasonSignal:
        signals = thread.GetProcess().GetUnixSignals()
        return bool(signals.GetShouldStop(thread.GetStopReasonDataAtIndex(0)))
    return bool(reason == lldb.eStopReasonWatchpoint)


class Selection:
    def __init__(self) -> None:
        self._last_stop = (0, 0)  # the last one that the core asked for

    def is_own_stop(self, process: lldb.SBProcess) -> bool:
        return bool(self._last_stop == (process.GetUniqueID(), process.GetStopID(True)))

    def after_hit(self, thread: lldb.SBThread, *, stops: bool) -> None:
        process = thread.GetProcess()
        stop = process.GetUniqueID(), process.GetStopID(True)
        if stops:
            self._last_stop = stop
            process.SetSelectedThread(thread)
        elif stop != self._last_stop and not _stops_for_the_user(process.GetSelectedThread()):
            cause = next(filter(_stops_for_the_user, process), None)
            if cause:
                process.SetSelectedThread(cause)
