"""lldb's breakpoints, as the core's state machines want them."""

from __future__ import annotations

import contextlib
import json
from typing import TYPE_CHECKING

import lldb

from pyext_binding import loader_file_names
from pyext_records import Breakpoint, DebuggedProcess

from . import older
from .frames import innermost_frame
from .registers import Registers

if TYPE_CHECKING:
    from collections.abc import Iterator

    from pyext_records import TypedLocation

HIDDEN = "pyext"  # the name that keeps a breakpoint out of the user's list


def execute(debugger: lldb.SBDebugger, line: str) -> str:
    """Unlike SBDebugger.HandleCommand, this prints nothing."""
    result = lldb.SBCommandReturnObject()
    debugger.GetCommandInterpreter().HandleCommand(line, result)
    return str(result.GetOutput() or "")


def _location(breakpoint: lldb.SBBreakpoint) -> str:
    text = lldb.SBStream()
    breakpoint.SerializeToStructuredData().GetAsJSON(text)
    described = json.loads(text.GetData() or "null") or {}
    options = described.get("Breakpoint", {}).get("BKPTResolver", {}).get("Options", {})
    if "FileName" in options:
        return f"{options['FileName']}:{options['LineNumber']}"
    return str(options.get("SymbolNames", [""])[0])


def _breakpoints(target: lldb.SBTarget) -> list[Breakpoint]:
    return [
        Breakpoint(
            number=each.GetID(),
            location=_location(each),
            condition=each.GetCondition() or "",
            enabled=each.IsEnabled(),
            bound=each.GetNumLocations() > 0,
            temporary=each.IsOneShot(),
            hits=each.GetHitCount(),
            ignore=each.GetIgnoreCount(),
        )
        for each in target.breakpoint_iter()
        if not each.MatchesName(HIDDEN)
    ]


def _files(target: lldb.SBTarget) -> list[str]:
    return list(filter(None, (module.GetFileSpec().fullpath for module in target.module_iter())))


class LldbControl:
    def __init__(self, debugger: lldb.SBDebugger) -> None:
        self._debugger = debugger
        self.context = lldb.SBExecutionContext()  # that of the command or event that is running
        self.known_registers = Registers()
        self.needs_stop_hook = True
        self._loader = lldb.SBBreakpoint()
        self._loader_by_address = lldb.SBBreakpoint()  # if the loader's file is not what was loaded
        self._traps: dict[int, lldb.SBBreakpoint] = {}
        self._wanted: set[int] = set()
        self._heard: set[int] = set()  # within a callback: the threads that have had theirs
        self._heard_at: dict[tuple[int, int], set[int]] = {}
        # The breakpoints and files, while the core hears that a process has ended.
        self.remains: tuple[list[Breakpoint], list[str]] | None = None

    @staticmethod
    def remains_of(target: lldb.SBTarget) -> tuple[list[Breakpoint], list[str]]:
        return _breakpoints(target), _files(target)

    def breakpoints(self) -> list[Breakpoint]:
        return self.remains[0] if self.remains else _breakpoints(self._target())

    def files(self) -> list[str]:
        return self.remains[1] if self.remains else _files(self.context.GetTarget())

    def add_breakpoint(self, location: TypedLocation) -> int:
        if location.file and location.line:
            added = self._target().BreakpointCreateByLocation(location.file, location.line)
        else:
            sources = lldb.SBFileSpecList()
            if location.file:
                sources.Append(lldb.SBFileSpec(location.file))
            name = location.function or location.text
            added = self._target().BreakpointCreateByName(
                name, lldb.eFunctionNameTypeAuto, lldb.SBFileSpecList(), sources
            )
        if location.condition:
            added.SetCondition(location.condition)
        return int(added.GetID())

    def watch_loads(self, on: bool) -> None:
        if on and (not self._loader or self._loader.GetTarget() != self._target()):
            # In all libraries, the name would make lldb index each one's symbols.
            modules = lldb.SBFileSpecList()
            for file in loader_file_names():
                modules.Append(lldb.SBFileSpec(file))
            self._loader = self._target().BreakpointCreateByName(
                "_dl_debug_state", lldb.eFunctionNameTypeAuto, modules, lldb.SBFileSpecList()
            )
            # The name gives its breakpoints their callback, as lldb cannot define one within one.
            name = lldb.SBBreakpointName(self._target(), HIDDEN)
            name.SetAllowList(False)
            name.SetAllowDelete(False)
            name.SetAllowDisable(False)
            name.SetScriptCallbackFunction(f"{__package__}.plugin.on_hit")
            self._loader.AddName(HIDDEN)
            self.add_stop_hook()
            if older.IS_OLDER:
                older.keep_planted(self._loader).AddName(HIDDEN)
        self._loader.SetEnabled(on)
        self._loader_by_address.SetEnabled(on)

    def add_stop_hook(self, *, for_later_targets: bool = False) -> None:
        """Before there is a target, lldb keeps a hook for all that will come."""
        if self.needs_stop_hook:
            execute(self._debugger, f"target stop-hook add -P {__package__}.quiet_stops.Hook")
        self.needs_stop_hook &= not for_later_targets

    def confirm_load_notifier(self, address: int) -> None:
        if address not in self.loader_traps():
            for location in self._loader:  # The breakpoint itself must stay on for the next run.
                location.SetEnabled(False)
            self._loader_by_address = self._target().BreakpointCreateByAddress(address)
            self._loader_by_address.AddName(HIDDEN)

    def forget_process(self) -> None:
        self.set_traps([])
        if self._loader_by_address:
            self._loader.GetTarget().BreakpointDelete(self._loader_by_address.GetID())
            self._loader_by_address = lldb.SBBreakpoint()

    def set_traps(self, addresses: list[int]) -> None:
        if self.remains:
            return
        self._wanted = set(addresses)
        self._delete_spent_traps()
        for address in set(addresses) - set(self._traps):
            self._traps[address] = self._target().BreakpointCreateByAddress(address)
            self._traps[address].AddName(HIDDEN)

    def _waiting_hits(self) -> set[int]:
        """Within a callback: where threads have hit a breakpoint and had no callback yet."""
        return {
            innermost_frame(thread).GetPC()
            for thread in self.context.GetProcess()
            if thread.GetStopReason() == lldb.eStopReasonBreakpoint
            and thread.GetThreadID() not in self._heard
        }

    def _delete_spent_traps(self) -> None:
        spent = set(self._traps) - self._wanted
        # Threads can hit traps together. lldb stops for good at one that is gone by its turn.
        if spent and self._heard:
            spent -= self._waiting_hits()
        for address in spent:
            trap = self._traps.pop(address)
            trap.GetTarget().BreakpointDelete(trap.GetID())

    @contextlib.contextmanager
    def hearing(self, thread: lldb.SBThread) -> Iterator[None]:
        """Around the callback for a thread's hit."""
        stop = thread.GetProcess().GetUniqueID(), thread.GetProcess().GetStopID(True)
        self._heard = self._heard_at.get(stop, set()) | {thread.GetThreadID()}
        self._heard_at = {stop: self._heard}
        try:
            yield
            self._delete_spent_traps()
        finally:
            self._heard = set()

    def set_watches(self, addresses: list[int]) -> bool:
        """lldb does not reliably call a script at a watchpoint."""
        return False

    def write(self, address: int, content: bytes) -> None:
        error = lldb.SBError()
        if self.context.GetProcess().WriteMemory(address, content, error) != len(content):
            raise RuntimeError(error.GetCString())

    def set_pc(self, pc: int) -> None:
        self.known_registers.forget()
        register = innermost_frame(self.context.GetThread()).FindRegister("pc")
        if not register.SetValueFromCString(hex(pc)):
            raise RuntimeError("lldb cannot set the program counter")

    def loader_traps(self) -> list[int]:
        loader = self._loader_by_address or self._loader
        return [location.GetLoadAddress() for location in loader] if loader else []

    def selected_process(self) -> DebuggedProcess:
        return DebuggedProcess(number=0, is_child=False)

    def child_policy(self) -> str:
        """Each trap takes a number from the user's breakpoints, and a script may count on those."""
        return "tell" if self._traps else "ignore"

    def defer_symbols(self) -> bool:
        execute(self._debugger, "settings set target.preload-symbols false")
        # With it, lldb 21 sometimes misses all libraries of a run, and so all breakpoints.
        execute(self._debugger, "settings set show-statusline false")
        return False

    def stop_deferring_symbols(self) -> None:
        """It never does."""

    def read_symbols(self, addresses: list[int]) -> None:
        """lldb reads them when it needs them."""

    def read_generated_symbols(self, objects: dict[int, bytes], replace: bool) -> None:
        """lldb follows a JIT itself."""

    def replant_breakpoints(self) -> None:
        """lldb loses those in a library that is loaded again at the same address."""
        # A hit that still waits for its turn would lose its condition and commands.
        waiting = self._waiting_hits()
        for each in self._target().breakpoint_iter():
            if each.MatchesName(HIDDEN):
                continue
            for location in each:
                if location.IsEnabled() and location.GetLoadAddress() not in waiting:
                    location.SetEnabled(False)
                    location.SetEnabled(True)

    def _target(self) -> lldb.SBTarget:
        target = self.context.GetTarget() or self._debugger.GetSelectedTarget()
        if not target:
            raise RuntimeError("there is no program. Give one with `target create`.")
        return target

    def is_loader(self, breakpoint: lldb.SBBreakpoint) -> bool:
        return breakpoint in (self._loader, self._loader_by_address)
