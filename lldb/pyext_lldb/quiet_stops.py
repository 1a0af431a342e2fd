"""Keeps lldb from showing a hidden breakpoint and the agent's machine code at a Python stop.

pyext has shown the Python line by then. A stop hook runs just before lldb adds its own words. It
changes two settings until the next other stop. The line for the frame stays, as `bt` shares it.
"""

from __future__ import annotations

import re

import lldb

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
        at_python_line = False
        if plugin.selection.is_own_stop(process):
            with plugin.within(lldb.SBExecutionContext(process.GetSelectedThread())) as core:
                at_python_line = core.session.python_frames(False).at_python_line
        if at_python_line and not self._saved:
            self._saved = {name: self._value_of(name) for name in QUIET}
            self._set(QUIET)
        elif not at_python_line:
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
