"""lldb's process, as the core wants to see it."""

from __future__ import annotations

import itertools

import lldb

from pyext_records import Mapping, NativeValue, Origin, SignalInfo

from . import older
from .frames import python_frame_of
from .values import evaluate, native_value
from .watchpoints import LldbWatchpoints

LIVE_OR_CORE = (lldb.eStateStopped, lldb.eStateCrashed, lldb.eStateSuspended)
RUNNING = (lldb.eStateRunning, lldb.eStateStepping)


class LldbAdapter(LldbWatchpoints):
    def origin(self) -> Origin | None:
        if self.remains:
            return None
        process = self.context.GetProcess()
        if process.GetState() in RUNNING:
            raise RuntimeError("the process is running. Stop it with `process interrupt`.")
        if process.GetState() not in LIVE_OR_CORE:
            return None
        if "core" not in process.GetPluginName():
            local = process.GetTarget().GetPlatform().GetName() == "host"
            return Origin(pid=process.GetProcessID(), local=local, core_path="")
        core = older.core_path() if older.IS_OLDER else process.GetCoreFile().fullpath
        return Origin(pid=process.GetProcessID(), local=False, core_path=core or "")

    def stop_count(self) -> int:
        process = self.context.GetProcess()
        return hash((process.GetUniqueID(), process.GetStopID(True), process.GetState())) % (
            1 << 64
        )

    def threads(self) -> list[int]:
        return [thread.GetThreadID() for thread in self.context.GetProcess()]

    def selected_thread(self) -> int:
        return int(self.context.GetThread().GetThreadID())

    def registers(self, tid: int, names: list[str]) -> dict[str, int]:
        is_selected = tid == self.selected_thread()
        return self.known_registers.of(self._thread(tid), names, is_selected=is_selected)

    def signal(self, tid: int) -> SignalInfo | None:
        thread = self._thread(tid)
        if thread.GetStopReason() != lldb.eStopReasonSignal:
            return None
        info = thread.GetSiginfo()
        address = info
        for member in ("_sifields", "_sigfault", "si_addr"):  # lldb 18 follows no path in it.
            address = address.GetChildMemberWithName(member)
        code = info.GetChildMemberWithName("si_code").GetValueAsSigned() if address else 0
        return SignalInfo(
            number=thread.GetStopReasonDataAtIndex(0),
            code=code,
            address=address.GetValueAsUnsigned(),
        )

    def read(self, address: int, size: int) -> bytes:
        return self.context.GetProcess().ReadMemory(address, size, lldb.SBError()) or b""

    def has_device_memory(self) -> bool:
        return False

    def read_device(self, address: int, size: int) -> bytes:
        return b""

    def device_focus(self) -> None:
        return None

    def mappings(self) -> list[Mapping]:
        target = self.context.GetTarget()
        found = []
        for module in target.module_iter():
            path = module.GetPlatformFileSpec().fullpath
            for segment in module.section_iter():
                start = segment.GetLoadAddress(target)
                if segment.GetName().startswith("PT_LOAD") and start != lldb.LLDB_INVALID_ADDRESS:
                    end = start + segment.GetByteSize()
                    found.append(
                        Mapping(start=start, end=end, offset=segment.GetFileOffset(), path=path)
                    )
        return found

    def selected_frame(self) -> int:
        frame = self.context.GetThread().GetSelectedFrame()
        python = python_frame_of(frame)
        return python.sp if python else int(frame.GetSP())

    def select_frame(self, sp: int, depth: int) -> bool:
        thread = self.context.GetThread()
        nested = []
        for index in itertools.count():  # To iterate over a thread would unwind all of it.
            frame = thread.GetFrameAtIndex(index)
            if frame and frame.IsArtificial():
                continue
            if frame and frame.GetSP() == sp:
                nested.append(index)
            if not frame or (nested and nested[-1] != index):
                break
        if nested:
            thread.SetSelectedFrame(nested[max(len(nested) - 1 - depth, 0)])
        return bool(nested)

    def evaluate(self, expression: str) -> NativeValue | None:
        return native_value(evaluate(self.context.GetThread().GetSelectedFrame(), expression))

    def interrupted(self) -> bool:
        if hasattr(self._debugger, "InterruptRequested"):  # from lldb 17
            return bool(self._debugger.InterruptRequested())
        return bool(self._debugger.GetCommandInterpreter().WasInterrupted())

    def _thread(self, tid: int) -> lldb.SBThread:
        return self.context.GetProcess().GetThreadByID(tid)
