"""Lets the process go on after a command, as the core asks."""

from __future__ import annotations

import contextlib
import os
import select
import threading
from collections.abc import Iterator

import lldb

from .plugin import POLL_SECONDS, Plugin
from .selection import is_at_users_breakpoint


def resume(plugin: Plugin, process: lldb.SBProcess, result: lldb.SBCommandReturnObject) -> None:
    debugger = process.GetTarget().GetDebugger()
    # lldb shows no stop that a script waits for itself.
    was_asynchronous = debugger.GetAsync()
    debugger.SetAsync(False)
    try:
        with _halting_on_interrupt(plugin, process):
            process.Continue()
    finally:
        debugger.SetAsync(was_asynchronous)
    is_stopped = process.GetState() == lldb.eStateStopped
    if not is_stopped or _is_the_users(process.GetSelectedThread()):
        debugger.GetCommandInterpreter().HandleCommand("process status", result)
    if is_stopped:
        with plugin.within(lldb.SBExecutionContext(process.GetSelectedThread())):
            plugin.notify("stopped")


def _interrupted(plugin: Plugin) -> bool:
    return plugin.core.caught_ctrl_c() or plugin.adapter.interrupted()


def _pass_on_input(process: lldb.SBProcess) -> None:
    """lldb does that only while the program runs in the background."""
    if os.isatty(0) and select.select([0], [], [], 0)[0]:
        process.PutSTDIN(os.read(0, 4096).decode(errors="replace"))


@contextlib.contextmanager
def _halting_on_interrupt(plugin: Plugin, process: lldb.SBProcess) -> Iterator[None]:
    """lldb's own Ctrl-C is lost if it meets the end of a step, or stops the next command too."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            _pass_on_input(process)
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
