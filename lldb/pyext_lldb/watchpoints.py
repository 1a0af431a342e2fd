"""The hardware watchpoints behind watch-tensor, and the conditions of break-if."""

from __future__ import annotations

import contextlib
import ctypes
import json
import sys

import lldb

from .control import LldbControl, execute

# bool SBCommandInterpreter::SetCommandOverrideCallback(const char*, bool (*)(void*, const char**),
# void*). Before lldb 19, Python has no binding for it.
SET_OVERRIDE = "_ZN4lldb20SBCommandInterpreter26SetCommandOverrideCallbackEPKcPFbPvPS2_ES3_"
Override = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_void_p)


def _lldb_library() -> ctypes.CDLL:
    """lldb's Python module is built into that library, or is a link to it."""
    return ctypes.CDLL(getattr(sys.modules.get("lldb._lldb"), "__file__", None))


class LldbWatchpoints(LldbControl):
    def __init__(self, debugger: lldb.SBDebugger) -> None:
        super().__init__(debugger)
        self._writes: dict[tuple[int, int], int] = {}  # lldb's number for each
        self._spent_writes: list[int] = []
        self._watched = lldb.SBTarget()
        self._override: object = None  # lldb calls it, so it must be kept
        self.in_watchpoint_callback = False

    def other_watchpoints(self) -> int:
        own = {*self._writes.values(), *self._spent_writes}
        return sum(
            (each.GetWatchSize() + 7) // 8
            for each in self._target().watchpoint_iter()
            if each.IsEnabled() and each.GetID() not in own
        )

    def write_watchpoints(self) -> list[int]:
        return [address for address, size in self._writes if self._is_armed((address, size))]

    def set_write_watchpoints(self, ranges: list[tuple[int, int]]) -> None:
        for key in set(self._writes) - set(ranges):
            self._spent_writes.append(self._writes.pop(key))
        if self.remains:  # lldb has disabled them, and this may be the wrong thread to call it.
            return
        if self.in_watchpoint_callback:  # lldb still uses the one that was hit.
            for number in self._spent_writes:
                self._watched.FindWatchpointByID(number).SetEnabled(False)
            return
        while self._spent_writes:
            self._watched.DeleteWatchpoint(self._spent_writes.pop())
        for key in ranges:
            if not self._is_armed(key):
                self._add_watchpoint(*key)

    def remove_watchpoints(self) -> None:
        """lldb leaves them in a process that it detaches from, which then dies of SIGTRAP."""
        process = self._watched.GetProcess()
        if not self._writes or not process.IsValid():
            return
        if process.GetState() in (lldb.eStateRunning, lldb.eStateStepping):
            process.Stop()
        for number in self._writes.values():
            self._watched.DeleteWatchpoint(number)

    def _is_armed(self, key: tuple[int, int]) -> bool:
        return (
            key in self._writes and self._watched.FindWatchpointByID(self._writes[key]).IsEnabled()
        )

    def _add_watchpoint(self, address: int, size: int) -> None:
        self._watched = self._target()
        self._remove_before_detach()
        error = lldb.SBError()
        if hasattr(lldb, "SBWatchpointOptions"):  # from lldb 18, which can compare values itself
            options = lldb.SBWatchpointOptions()
            options.SetWatchpointTypeWrite(lldb.eWatchpointWriteTypeAlways)
            added = self._watched.WatchpointCreateByAddress(address, size, options, error)
        else:
            added = self._watched.WatchAddress(address, size, False, True, error)
        if not added:
            raise RuntimeError(f"lldb cannot set a watchpoint: {error.GetCString()}")
        self._writes[address, size] = added.GetID()
        call = f"return {__package__}.tensor_stops.on_write(frame, wp)"
        execute(self._debugger, f"watchpoint command add -s python -o '{call}' {added.GetID()}")

    def _remove_before_detach(self) -> None:
        def before_command(_baton: object, _words: object) -> bool:
            self.remove_watchpoints()
            return False  # so the command still runs

        if self._override:
            return
        self._override = Override(before_command)
        interpreter = self._debugger.GetCommandInterpreter()
        # Where that fails, `pyext guard` removes the watchpoints just after the detach.
        with contextlib.suppress(OSError, AttributeError):
            set_override = _lldb_library()[SET_OVERRIDE]
            for command in (b"process detach", b"target delete"):
                set_override(ctypes.c_void_p(int(interpreter.this)), command, self._override, None)

    def set_tensor_condition(self, number: int, condition: str) -> None:
        breakpoint = self._target().FindBreakpointByID(number)
        commands = execute(self._debugger, f"breakpoint command list {number}")
        if "Breakpoint commands" in commands and "tensor_stops.on_condition" not in commands:
            raise RuntimeError(
                f"breakpoint {number} has commands, and in lldb the condition takes their place. "
                f"Remove them with `breakpoint command delete {number}`."
            )
        execute(self._debugger, f"breakpoint command delete {number}")
        if condition:
            arguments = lldb.SBStructuredData()
            arguments.SetFromJSON(json.dumps({"condition": condition}))
            callback = f"{__package__}.tensor_stops.on_condition"
            breakpoint.SetScriptCallbackFunction(callback, arguments)
