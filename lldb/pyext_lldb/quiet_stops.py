"""Keeps lldb from showing the agent and its hidden breakpoint at a Python stop.

pyext has shown the Python line by then. A stop hook runs just before lldb adds its own words. It
selects the interpreter's frame, and changes two settings until the next other stop.
"""

from __future__ import annotations

import re

import lldb

from . import provider
from .control import execute
from .plugin import Plugin

QUIET = {
    "thread-stop-format": r'"thread #${thread.index}, at a Python line\n"',
    "stop-disassembly-display": "never",
}


class Hook:
    def __init__(self, target: lldb.SBTarget, _arguments: object, _variables: object) -> None:
        self._debugger = target.GetDebugger()
        self._saved: dict[str, str] = {}

    def handle_stop(self, context: lldb.SBExecutionContext, _output: lldb.SBStream) -> bool:
        plugin, process = Plugin.of(self._debugger), context.GetProcess()
        sp = 0
        if plugin.selection.is_own_stop(process):
            with plugin.within(lldb.SBExecutionContext(process.GetSelectedThread())) as core:
                sp = core.session.frame_of_python_line()
                if sp:
                    plugin.adapter.select_frame(sp, 0)
        if context.GetThread() == process.GetSelectedThread():
            with plugin.within(context):
                plugin.notify("shown")
        provider.renew(process)
        if sp and not self._saved:
            self._saved = {name: self._value_of(name) for name in QUIET}
            self._set(QUIET)
        elif not sp:
            self._set(self._saved)
            self._saved = {}
        return True

    def _value_of(self, name: str) -> str:
        return re.sub(r"^.*? = ", "", execute(self._debugger, f"settings show {name}"), count=1)

    def _set(self, values: dict[str, str]) -> None:
        for name, value in values.items():
            lldb.SBDebugger.SetInternalVariable(
                name, value.strip().replace(r"\`", "`"), self._debugger.GetInstanceName()
            )
