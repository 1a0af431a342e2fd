"""Runs the program for an editor. core/frontends/dap/driver.h explains each method."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING

import lldb

from pyext_records import Binding, Halt

from .control import HIDDEN, execute
from .frames import innermost_frame
from .values import evaluate

if TYPE_CHECKING:
    from pyext_records import Job

    from .plugin import Plugin

TRIES_OF_A_CONDITION = 3
LOOP = "_PyEval_EvalFrameDefault"


def _check(error: lldb.SBError) -> None:
    if error.Fail():
        raise RuntimeError(f"lldb says: {error.GetCString()}")


def _is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


class LldbDriver:
    def __init__(self, debugger: lldb.SBDebugger, plugin: Plugin) -> None:
        self._debugger, self._plugin = debugger, plugin
        self._process = lldb.SBProcess()
        self._passed_signals: list[int] = []
        self._halts: list[Halt] = []
        self._is_prepared = False
        self._last_signal = 0  # at the last stop
        self._hits: dict[int, int] = {}  # by the breakpoint's number
        self._problems: dict[int, str] = {}  # of the conditions that cannot be tested
        debugger.SetAsync(False)
        plugin.adapter.needs_stop_hook = False  # Nobody reads what lldb prints of a stop.
        execute(debugger, "settings set target.process.stop-on-exec false")
        execute(debugger, "settings set target.parallel-module-load false")

    def configure(self, passed_signals: list[int], follows_children: bool) -> None:
        self._passed_signals = passed_signals

    def launch(self, job: Job) -> None:
        if not all(map(_is_utf8, [*job.command, job.folder])):
            raise RuntimeError("lldb cannot start a program whose path is not UTF-8. Use gdb.")
        launch = lldb.SBLaunchInfo(job.command)
        launch.SetArguments(job.command[1:], False)
        launch.SetEnvironmentEntries(list(filter(_is_utf8, job.environment)), False)
        launch.SetWorkingDirectory(job.folder)
        launch.SetLaunchFlags(
            lldb.eLaunchFlagStopAtEntry | lldb.eLaunchFlagLaunchInSeparateProcessGroup
        )
        for number, path in enumerate(job.streams):
            launch.AddOpenFileAction(number, path, number == 0, number != 0)
        error = lldb.SBError()
        self._adopt(self._new_target(job.command[0]).Launch(launch, error), error)

    def attach(self, pid: int) -> None:
        error = lldb.SBError()
        self._adopt(self._new_target("").Attach(lldb.SBAttachInfo(pid), error), error)

    def open_core(self, core: str, program: str, gpu_dump: str) -> None:
        if gpu_dump:
            raise RuntimeError("only cuda-gdb reads a GPU's dump. Set PYEXT_DEBUGGER to cuda-gdb.")
        error = lldb.SBError()
        self._adopt(self._new_target(program).LoadCore(core, error), error)

    def detach(self) -> None:
        if not self._process.is_alive:
            return
        self._plugin.adapter.remove_watchpoints()
        self._plugin.notify("leaving")
        _check(self._process.Detach())

    def threads(self) -> list[tuple[int, int]]:
        pid = self._process.GetProcessID()
        return [(pid, each.GetThreadID()) for each in self._process]

    def select_thread(self, tid: int) -> None:
        if not self._process.SetSelectedThreadByID(tid):
            raise RuntimeError(f"there is no thread {tid}. It may have ended.")
        self._process.GetSelectedThread().SetSelectedFrame(0)
        self._follow_selection()

    def select_device_frame(self, level: int) -> None:
        raise RuntimeError("lldb has no frames on a GPU.")

    def resume(self, is_step: bool, held: list[int]) -> None:
        _check(self._process.Continue())
        self._note_halts()

    def execute(self, command: str) -> str:
        before = self._process.GetStopID()
        result = lldb.SBCommandReturnObject()
        self._debugger.GetCommandInterpreter().HandleCommand(command, result)
        self._plugin.adapter.known_registers.forget()
        if self._process.GetStopID() != before or not self._process.is_alive:
            self._note_halts()
        if not result.Succeeded():
            raise RuntimeError(result.GetError())
        return str(result.GetOutput() or "")

    def take_halts(self) -> list[Halt]:
        halts, self._halts = self._halts, []
        return halts

    def add_breakpoint(self, file: str, line: int, function: str, condition: str) -> int:
        target = self._process.GetTarget()
        if function:
            added = target.BreakpointCreateByName(function)
        else:
            added = target.BreakpointCreateByLocation(file, line)
        if condition:
            added.SetCondition(condition)
        return int(added.GetID())

    def remove_breakpoint(self, number: int) -> None:
        self._process.GetTarget().BreakpointDelete(number)

    def binding(self, number: int) -> Binding:
        breakpoint = self._process.GetTarget().FindBreakpointByID(number)
        lines = [each.GetAddress().GetLineEntry().GetLine() for each in breakpoint]
        return Binding(
            is_bound=bool(lines), line=min(lines, default=0), problem=self._problems.get(number, "")
        )

    def _new_target(self, program: str) -> lldb.SBTarget:
        error = lldb.SBError()
        target = self._debugger.CreateTarget(program, None, None, False, error)
        _check(error)
        self._debugger.SetSelectedTarget(target)
        return target

    def _adopt(self, process: lldb.SBProcess, error: lldb.SBError) -> None:
        _check(error)
        self._process = process
        signals = process.GetUnixSignals()
        for number in self._passed_signals:
            signals.SetShouldStop(number, False)
            signals.SetShouldNotify(number, False)
            signals.SetShouldSuppress(number, False)
        self._follow_selection()

    def _follow_selection(self) -> None:
        """The adapter looks at this thread, except within one of lldb's callbacks."""
        thread = self._process.GetSelectedThread()
        context = lldb.SBExecutionContext(thread if thread else self._process)
        self._plugin.adapter.context = context
        with self._plugin.within(context):  # which tells the core if the process has ended
            pass

    def _note_halts(self) -> None:
        process = self._process
        self._follow_selection()
        if process.GetState() == lldb.eStateExited:
            self._halts.append(
                Halt(pid=0, tid=0, signal="", breakpoints=[], exit_status=self._exit_status())
            )
            return
        self._prepare_for_steps()
        selected = process.GetSelectedThread()
        others = [
            each
            for each in process
            if each != selected and each.GetStopReason() != lldb.eStopReasonNone
        ]
        hits, self._last_signal = dict(self._hits), 0
        self._halts += [self._halt_of(each, hits) for each in [*others, selected]]

    def _prepare_for_steps(self) -> None:
        """A step from native code sets a breakpoint in the interpreter's loop. lldb's first one
        there takes as long as a whole step, as it reads that function's debug info."""
        target = self._process.GetTarget()
        for module in () if self._is_prepared else target.module_iter():
            name = module.GetFileSpec().GetFilename() or ""
            if name.startswith(("python", "libpython")) and (loop := module.FindSymbol(LOOP)):
                added = target.BreakpointCreateBySBAddress(loop.GetStartAddress())
                target.BreakpointDelete(added.GetID())
        self._is_prepared = True

    def _exit_status(self) -> int:
        """lldb gives the number of a fatal signal as if it were an exit status."""
        status = int(self._process.GetExitStatus())
        return status + 128 if status and status == self._last_signal else status

    def _confirms(self, number: int, thread: lldb.SBThread) -> bool:
        """lldb also stops at a condition that it has failed to test, and tells no script of that.

        A signal can make the test fail, so a failure counts only if it repeats.
        """
        condition = self._process.GetTarget().FindBreakpointByID(number).GetCondition()
        for _ in range(TRIES_OF_A_CONDITION if condition else 0):
            try:
                truth = evaluate(innermost_frame(thread), f"({condition}) ? 1 : 0", may_run=True)
            except RuntimeError as error:
                self._problems[number] = str(error)
            else:
                self._problems.pop(number, None)
                return bool(truth.GetValueAsUnsigned())
        return True

    def _halt_of(self, thread: lldb.SBThread, hits_before: dict[int, int]) -> Halt:
        reason, name, hit = thread.GetStopReason(), "", []
        data = list(map(thread.GetStopReasonDataAtIndex, range(thread.GetStopReasonDataCount())))
        if reason == lldb.eStopReasonSignal and data[0] not in self._passed_signals:
            name = signal.Signals(data[0]).name
            self._last_signal = self._last_signal if name == "SIGSTOP" else data[0]
        elif reason == lldb.eStopReasonWatchpoint and not self._plugin.selection.is_own_stop(
            self._process
        ):
            hit = [-data[0]]
        elif reason == lldb.eStopReasonBreakpoint:
            # lldb also lists those at this address whose conditions were false.
            for each in self._process.GetTarget().breakpoint_iter():
                number, count = each.GetID(), each.GetHitCount()
                if number in data[::2] and not each.MatchesName(HIDDEN):
                    self._hits[number] = count
                    hit += [number] if count != hits_before.get(number, 0) else []
        return Halt(
            pid=self._process.GetProcessID(),
            tid=thread.GetThreadID(),
            signal=name,
            breakpoints=[each for each in hit if self._confirms(each, thread)],
            exit_status=0,
        )
