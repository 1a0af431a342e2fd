"""Lets the process go on after a command, as the core asks."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator

import lldb

from pyext_binding import walk
from pyext_records import Reply

from .plugin import POLL_SECONDS, Plugin
from .selection import is_at_users_breakpoint


def resume(
    plugin: Plugin, thread: lldb.SBThread, how: str, result: lldb.SBCommandReturnObject
) -> None:
    debugger = thread.GetProcess().GetTarget().GetDebugger()
    if how in ("step", "run"):
        was_asynchronous = debugger.GetAsync()
        debugger.SetAsync(False)
        try:
            how = _walk(plugin, thread, how, result)
        finally:
            debugger.SetAsync(was_asynchronous)
    if how:
        line = "frame select 0" if how == "show" else "process continue"
        debugger.GetCommandInterpreter().HandleCommand(line, result)


def _walk(
    plugin: Plugin, thread: lldb.SBThread, how: str, result: lldb.SBCommandReturnObject
) -> str:
    process = thread.GetProcess()
    debugger = process.GetTarget().GetDebugger()

    def advance(how: str) -> tuple[int, int] | None:
        if _interrupted(plugin):
            raise KeyboardInterrupt
        if how == "step":
            thread.StepInstruction(False)
        else:
            process.Continue()
        if process.GetState() != lldb.eStateStopped or _is_the_users(process.GetSelectedThread()):
            debugger.GetCommandInterpreter().HandleCommand("process status", result)
            return None
        frame = thread.GetFrameAtIndex(0)
        return frame.GetPC(), frame.GetSP()

    def notify(kind: str, pc: int, sp: int) -> Reply:
        if process.GetState() != lldb.eStateStopped:
            return Reply(stop=True, text="", resume="")
        with plugin.within(lldb.SBExecutionContext(thread)):
            return plugin.notify(kind, pc, sp)

    with _halting_on_interrupt(plugin, process):
        return walk(how, advance, notify)


def _interrupted(plugin: Plugin) -> bool:
    return plugin.core.caught_ctrl_c() or plugin.adapter.interrupted()


@contextlib.contextmanager
def _halting_on_interrupt(plugin: Plugin, process: lldb.SBProcess) -> Iterator[None]:
    """lldb's own Ctrl-C is lost if it meets the end of a step, or stops the next command too."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            if _interrupted(plugin) and not done.wait(POLL_SECONDS):
                process.SendAsyncInterrupt()

    threading.Thread(target=watch, daemon=True).start()
    plugin.core.catch_ctrl_c(on=True)
    try:
        yield
    finally:
        done.set()
        termination = plugin.core.caught_termination()
        if termination:  # lldb would end without detaching, with the thread still set to step.
            process.Detach()
        plugin.core.catch_ctrl_c(on=False)
        if termination:
            os.kill(os.getpid(), termination)


def _is_the_users(thread: lldb.SBThread) -> bool:
    if thread.GetStopReason() != lldb.eStopReasonBreakpoint:
        return thread.GetStopReason() not in (lldb.eStopReasonPlanComplete, lldb.eStopReasonTrace)
    return is_at_users_breakpoint(thread)
