"""Python frames in lldb-dap, through a frame provider. From lldb 22.

lldb asks a provider at every stop, also at each of the hidden ones within a step, and then unwinds
the whole stack. So this one applies only to the stops that the editor is told of, and is registered
anew at each. At its prompt, lldb would then print every thread each time, from a thread that can
deadlock with a command. So only lldb-dap gets the provider.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import lldb

from . import frames
from .adapter import LIVE_OR_CORE
from .plugin import Plugin

if TYPE_CHECKING:
    from pyext_records import Backtrace, BacktraceFrame

IS_AVAILABLE = hasattr(lldb.SBTarget, "RegisterScriptedFrameProvider")
IS_USED = IS_AVAILABLE and os.path.basename(os.path.realpath("/proc/self/exe")).startswith(
    "lldb-dap"
)


class ShownStop:
    """A stop at which the provider applies. It lasts while an expression runs."""

    def __init__(self, process: lldb.SBProcess) -> None:
        self.number = process.GetStopID(False)
        self.backtraces: dict[int, tuple[int, Backtrace]] = {}  # by thread, with its stack pointer


_shown: dict[int, ShownStop] = {}  # by the unique id of the process


def _is_before_inlined_call(thread: lldb.SBThread) -> bool:
    """Whether lldb takes the thread to be still in the caller. It forgets that with its frames."""
    frame = thread.GetFrameAtIndex(0)
    inlined = frame.GetPCAddress().GetBlock().GetContainingInlinedBlock()
    return bool(inlined) and _depth_of(inlined) > _depth_of(frame.GetFrameBlock())


def _depth_of(block: lldb.SBBlock) -> int:
    return 1 + _depth_of(block.GetParent()) if block else 0


class PythonFrame:
    """What lldb calls a scripted frame. lldb's own steps pass over it, as it is artificial."""

    def __init__(self, index: int, facts: BacktraceFrame, module: lldb.SBModule) -> None:
        self._index, self._facts, self._module = index, facts, module

    def get_id(self) -> int:
        return self._index

    def get_pc(self) -> int:
        """lldb tells such frames apart by this alone, so it is the address of the frame."""
        return self._facts.address

    def get_symbol_context(self) -> lldb.SBSymbolContext:
        line, context = lldb.SBLineEntry(), lldb.SBSymbolContext()
        line.SetFileSpec(lldb.SBFileSpec(self._facts.file, False))
        if self._facts.line:
            line.SetLine(self._facts.line)
        context.SetLineEntry(line)
        context.SetModule(self._module)  # Without one, lldb drops the line.
        return context

    def get_function_name(self) -> str:
        return f"[Python] {self._facts.function}"

    get_display_function_name = get_function_name

    def is_artificial(self) -> bool:
        return True

    def is_inlined(self) -> bool:
        return False

    is_hidden = is_inlined

    def get_register_info(self) -> None:
        return None

    def get_variables(self, *_filters: object) -> None:
        """lldb shows only those that have debug info."""


class Provider:
    """The frames of one thread."""

    def __init__(self, native: lldb.SBFrameList, _arguments: object) -> None:
        self.native = native
        self._thread = native.GetThread()
        self._rows: list[int | BacktraceFrame] | None = None  # a number is that of a native frame
        frames.mixed_by_thread[self._thread.GetThreadID()] = self

    @staticmethod
    def get_description() -> str:
        return "pyext: Python frames"

    @staticmethod
    def get_priority() -> None:
        return None

    @staticmethod
    def applies_to_thread(thread: lldb.SBThread) -> bool:
        """lldb asks whenever it has dropped the thread's frames."""
        if not _shown:
            return False
        process = thread.GetProcess()
        frames.mixed_by_thread.pop(thread.GetThreadID(), None)
        stop = _shown.get(process.GetUniqueID())
        if stop and stop.number != process.GetStopID(False):
            _forget(process)
        return process.GetUniqueID() in _shown

    def get_frame_at_index(self, index: int) -> int | PythonFrame | None:
        # A native frame cannot be read from here once lldb has been given it, so all come first.
        if self._rows is None:
            self._rows = self._arrange()
        if not self._rows:
            return index
        if index >= len(self._rows):
            return None
        row = self._rows[index]
        if isinstance(row, int):
            return row
        return PythonFrame(index, row, self._thread.GetProcess().GetTarget().GetModuleAtIndex(0))

    def python_frame_at(self, index: int) -> BacktraceFrame | None:
        row = self._rows[index] if self._rows and index < len(self._rows) else 0
        return None if isinstance(row, int) else row

    def _arrange(self) -> list[int | BacktraceFrame]:
        """Empty for the native frames as they are."""
        process, tid = self._thread.GetProcess(), self._thread.GetThreadID()
        stop, innermost = _shown.get(process.GetUniqueID()), self.native.GetFrameAtIndex(0)
        if not stop or not innermost:
            return []
        if tid not in stop.backtraces:
            plugin = Plugin.of(process.GetTarget().GetDebugger())
            stop.backtraces[tid] = innermost.GetSP(), plugin.backtrace_of(self._thread)
        sp, backtrace = stop.backtraces[tid]
        if sp != innermost.GetSP():  # It runs an expression.
            return []
        return list(frames.in_call_order(self.native, backtrace))


def _forget(process: lldb.SBProcess) -> None:
    _shown.pop(process.GetUniqueID(), None)
    frames.mixed_by_thread.clear()


def renew(process: lldb.SBProcess) -> None:
    """Makes the provider apply to this stop, if the user wants that."""
    if not IS_USED or process.GetState() not in LIVE_OR_CORE:
        return
    target = process.GetTarget()
    is_wanted = Plugin.of(target.GetDebugger()).shows_python_frames
    if process.GetUniqueID() not in _shown:
        moved = (each for each in process if each.GetStopReason() != lldb.eStopReasonNone)
        if not is_wanted or any(map(_is_before_inlined_call, moved)):
            return
    _forget(process)
    if is_wanted:
        _shown[process.GetUniqueID()] = ShownStop(process)
    # This replaces the one before, and makes lldb drop all frames.
    name = f"{__name__}.Provider"
    target.RegisterScriptedFrameProvider(name, lldb.SBStructuredData(), lldb.SBError())
    for thread in process:
        thread.GetFrames()  # Asked later from within lldb, the provider could meet a held lock.
