"""Turns searches off around `pyext lldb -p`. core/apps/setup/lldb_attach.h has the design."""

from __future__ import annotations

import contextlib
import os
import re
from typing import TYPE_CHECKING

import lldb

from pyext_binding import decoy_path, missed_by_lldb

from .control import execute

if TYPE_CHECKING:
    from collections.abc import Iterator

JIT_SETTING = "plugin.jit-loader.gdb.enable"
RUNTIMES = "instrumentation-runtime"
STANDARD_ERROR = 2
NOWHERE = 0x7000_0000_0000_0000  # an address that no process can have


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    original = os.dup(STANDARD_ERROR)
    try:
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), STANDARD_ERROR)
        yield
    finally:
        os.dup2(original, STANDARD_ERROR)
        os.close(original)


class QuickAttach:
    def __init__(self, debugger: lldb.SBDebugger) -> None:
        self._debugger = debugger
        self._skips_jit = False
        self._has_shown_decoy = False
        self._undo: list[str] = []
        self._process = 0  # its unique id, if a search stays off in it
        self._known: set[str] = set()  # its libraries so far
        self._count = 0  # and how many lldb had then

    def begin(self, *, skips_jit: bool, skips_runtimes: bool) -> None:
        """What the user has turned on or off stays so."""
        debugger = self._debugger
        if skips_jit and execute(debugger, f"settings show {JIT_SETTING}").endswith("default\n"):
            self._skips_jit = True
            execute(debugger, f"settings set {JIT_SETTING} off")
            self._undo.append(f"settings clear {JIT_SETTING}")
        if not skips_runtimes:
            return
        listed = execute(debugger, f"plugin list {RUNTIMES}")  # from lldb 21
        for name in re.findall(r"\[\+\] (\S+)", listed):
            execute(debugger, f"plugin disable {RUNTIMES}.{name}")
            self._undo.append(f"plugin enable {RUNTIMES}.{name}")
        if not listed and hasattr(lldb.SBPlatform, "SetLocateModuleCallback"):  # from lldb 17
            debugger.GetSelectedPlatform().SetLocateModuleCallback(self._before_module)

    def end(self) -> None:
        while self._undo:
            execute(self._debugger, self._undo.pop())
        if self._has_shown_decoy:
            self._debugger.GetSelectedPlatform().SetLocateModuleCallback(None)
        if self._skips_jit or self._has_shown_decoy:
            target = self._debugger.GetSelectedTarget()
            self._take_new_libraries(target)
            self._process = target.GetProcess().GetUniqueID()

    def notes_on_new_libraries(self, process: lldb.SBProcess) -> list[str]:
        if not self._process or process.GetUniqueID() != self._process:
            return []
        notes = (
            missed_by_lldb(path, jit=self._skips_jit, runtimes=self._has_shown_decoy)
            for path in self._take_new_libraries(process.GetTarget())
        )
        return list(filter(None, notes))

    def _take_new_libraries(self, target: lldb.SBTarget) -> list[str]:
        count, self._count = self._count, target.GetNumModules()
        if count == self._count:
            return []
        paths = {module.GetFileSpec().fullpath or "" for module in target.module_iter()}
        new, self._known = sorted(paths - self._known), self._known | paths
        return new

    def _before_module(self, _module: object, _file: object, _symbols: object) -> lldb.SBError:
        """lldb asks where a library's file is. With no answer, it looks as usual."""
        target = self._debugger.GetSelectedTarget()
        # The program itself comes before lldb knows that it has a process to search.
        if not self._has_shown_decoy and target.GetProcess() and target.GetNumModules():
            self._has_shown_decoy = True
            decoy = target.AddModule(decoy_path(), None, None)
            with _without_warnings():  # of the breakpoints that lldb cannot plant there
                target.SetModuleLoadAddress(decoy, NOWHERE)
            target.ClearModuleLoadAddress(decoy)
            target.RemoveModule(decoy)
        return lldb.SBError()
