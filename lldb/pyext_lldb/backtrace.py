"""Python frames in lldb's `bt`, from lldb 22.

At the prompt they are lines between lldb's own, whose numbers stay as they are. A frame provider
would not do there: see provider.py.
"""

from __future__ import annotations

import itertools
import os
from typing import TYPE_CHECKING

import lldb

from . import provider
from .adapter import LIVE_OR_CORE
from .control import execute
from .frames import in_call_order
from .plugin import Plugin

if TYPE_CHECKING:
    from collections.abc import Iterator

    from pyext_records import Backtrace

OWN_COMMAND = "_regexp-bt"


def _text_of(described: lldb.SBThread | lldb.SBFrame, *options: bool) -> str:
    """In the format that the user has set."""
    stream = lldb.SBStream()
    described.GetDescription(stream, *options)
    return str(stream.GetData() or "")


def _lines_of(thread: lldb.SBThread, backtrace: Backtrace, count: int | None) -> Iterator[str]:
    is_selected = thread == thread.GetProcess().GetSelectedThread()
    selected = thread.GetSelectedFrame().GetFrameID()
    yield f"{'*' if is_selected else ' '} {_text_of(thread, True)}"  # as at a stop
    rows = in_call_order(thread, backtrace)
    for row in itertools.islice(rows, count):
        if not isinstance(row, int):
            line = f":{row.line}" if row.line else ""
            yield f"      [Python] {row.function} at {os.path.basename(row.file)}{line}\n"
        elif row == selected or not thread.GetFrameAtIndex(row).IsHidden():
            mark = "*" if is_selected and row == selected else " "
            yield f"  {mark} {_text_of(thread.GetFrameAtIndex(row))}"


class Bt:
    def __init__(self, debugger: lldb.SBDebugger, _variables: object) -> None:
        self._plugin = Plugin.of(debugger)

    def get_short_help(self) -> str:
        return "Show the stack with its Python frames: bt [COUNT | all]. See `thread backtrace`."

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        line: str,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        word, process = line.strip(), context.GetProcess()
        is_plain = word in ("", "all") or (word.isascii() and word.isdigit() and int(word) > 0)
        stacks = []
        if is_plain and self._plugin.shows_python_frames and process.GetState() in LIVE_OR_CORE:
            threads = list(process) if word == "all" else [context.GetThread()]
            stacks = [(thread, self._plugin.backtrace_of(thread)) for thread in threads]
        if not any(backtrace.frames for _, backtrace in stacks):
            debugger.GetCommandInterpreter().HandleCommand(f"{OWN_COMMAND} {line}", result)
            return
        for thread, backtrace in stacks:
            for text in _lines_of(thread, backtrace, int(word) if word.isdigit() else None):
                if debugger.InterruptRequested():
                    result.SetError("Interrupted.")
                    return
                result.Print(text)


class Switch:
    def __init__(self, debugger: lldb.SBDebugger, _variables: object) -> None:
        self._plugin = Plugin.of(debugger)

    def get_short_help(self) -> str:
        return "Set whether `bt` shows Python frames: `pyext python-frames on` or `off`."

    def __call__(
        self,
        _debugger: object,
        line: str,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        word = line.strip()
        if word in ("on", "off"):
            self._plugin.shows_python_frames = word == "on"
            provider.renew(context.GetProcess())
        elif word:
            result.SetError("pyext: give `on` or `off`.")
        else:
            state = "on" if self._plugin.shows_python_frames else "off"
            result.Print(f"Python frames in `bt` are {state}.\n")


def register(debugger: lldb.SBDebugger) -> None:
    if not provider.IS_AVAILABLE:
        return
    add = f"command script add --overwrite --class {__name__}"
    execute(debugger, f"{add}.Switch pyext python-frames")
    if provider.IS_USED:
        Plugin.of(debugger).adapter.add_stop_hook(for_later_targets=True)
        provider.renew(debugger.GetSelectedTarget().GetProcess())
        return
    meaning = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().ResolveCommand("bt", meaning)
    if (meaning.GetOutput() or "").strip() == OWN_COMMAND:  # and not one of the user's
        execute(debugger, "command unalias bt")
        execute(debugger, f"{add}.Bt bt")
