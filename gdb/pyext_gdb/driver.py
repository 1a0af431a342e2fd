"""Runs the program for an editor. core/frontends/dap/driver.h explains each method."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal

import gdb

from pyext_records import Binding, Halt

from . import device
from .adapter import tid_of
from .console import output_of, output_or_nothing
from .inferiors import live_threads
from .resume import resume

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyext_records import Job

    from .adapter import GdbAdapter

# Nobody reads what gdb prints of a stop, so it need not work that out.
QUIET = (
    "confirm off",
    "print thread-events off",
    "print frame-arguments none",
    "print frame-info location",
    "suppress-cli-notifications on",
    "unwindonsignal on",
)


def _signal_name(number: int) -> str:
    return f"SIG{number}" if number >= signal.SIGRTMIN else signal.Signals(number).name


def _plain(path: str) -> str:
    """Another name for a file, if need be. Releases of gdb differ in how they read quotes."""
    if re.fullmatch(r"[\w./+-]+", path, re.ASCII):
        return path
    return f"/proc/{os.getpid()}/fd/{os.open(path, os.O_RDONLY)}"


def _choose_program(path: str) -> None:
    output_of(f"file {shlex.quote(path) if path.isprintable() else _plain(path)}")


class GdbDriver:
    def __init__(self, adapter: GdbAdapter) -> None:
        self._adapter = adapter
        self._first = gdb.selected_inferior()
        self._halts: list[Halt] = []
        self._hits: dict[int, int] = {}  # by the breakpoint's number, as are the next two
        self._conditions: dict[int, str] = {}  # until it is bound
        self._problems: dict[int, str] = {}
        self._focus: tuple[int, re.Match[str]] | None = None  # a thread, and its GPU's thread
        self._expects_trap = True  # as at the end of one of gdb's own steps
        adapter.scheduler.serves_editor = True
        for each in QUIET:
            output_or_nothing(f"set {each}")
        for name, handler in (
            ("stop", self._on_stop),
            ("exited", self._on_exit),
            ("breakpoint_modified", self._set_condition),
        ):
            getattr(gdb.events, name).connect(adapter.core.hold_signals(handler))

    def configure(self, passed_signals: list[int], follows_children: bool) -> None:
        output_of(f"handle {' '.join(map(_signal_name, passed_signals))} nostop noprint pass")
        output_of("handle SIGSTOP stop nopass")
        output_of(f"set pyext follow-children {'on' if follows_children else 'off'}")

    def launch(self, job: Job) -> None:
        os.environ["SHELL"] = "/bin/sh"
        # The wrapper runs the job's own program, whichever file gdb has.
        _choose_program(self._adapter.interpreter.stand_in_for(job.command[0]) or job.command[0])
        output_of("set startup-with-shell on")
        output_of(f"set exec-wrapper {job.wrapper}")
        output_of("starti")

    def attach(self, pid: int) -> None:
        with device.attaching(self._adapter.core):
            output_of(f"attach {pid}")

    def open_core(self, core: str, program: str, gpu_dump: str) -> None:
        _choose_program(program)
        if gpu_dump:
            device.open_dump(_plain(core), _plain(gpu_dump))
        else:
            output_of(f"core-file {_plain(core)}")
        self._adapter.before_stop()
        self._note_focus()

    def detach(self) -> None:
        self._adapter.children.release_all()
        if self._first.pid:
            self._first.threads()[0].switch()
            output_of("detach")

    def threads(self) -> list[tuple[int, int]]:
        return [(each.inferior.pid, tid_of(each)) for each in self._live_threads()]

    def select_thread(self, tid: int) -> None:
        thread: gdb.InferiorThread | None = gdb.selected_thread()
        if not thread or tid_of(thread) != tid or thread.is_exited():
            thread = next((each for each in self._live_threads() if tid_of(each) == tid), None)
        if not thread:
            raise gdb.error(f"there is no thread {tid}. It may have ended.")
        thread.switch()
        if self._focus:
            # Only the command leaves the GPU's thread.
            output_of(f"thread {thread.inferior.num}.{thread.num}")
            if self._focus[0] == tid:
                device.focus_on(self._focus[1])
        gdb.newest_frame().select()

    def select_device_frame(self, level: int) -> None:
        output_of(f"select-frame level {level}")

    def resume(self, is_step: bool, held: list[int]) -> None:
        self._focus = None
        self._adapter.scheduler.share_requests()
        self._adapter.scheduler.hold_only(held)
        self._expects_trap = False
        try:
            if is_step:
                resume(self._adapter)
            else:
                gdb.execute("continue")
        finally:
            self._expects_trap = True
        self._note_focus()

    def execute(self, command: str) -> str:
        self._adapter.interpreter.read()
        output_or_nothing("set suppress-cli-notifications off")
        output_or_nothing("set print frame-arguments scalars")
        try:
            return output_of(command)
        finally:
            for each in QUIET:
                output_or_nothing(f"set {each}")
            self._note_focus()

    def take_halts(self) -> list[Halt]:
        halts, self._halts = self._halts, []
        return halts

    def add_breakpoint(self, file: str, line: int, function: str, condition: str) -> int:
        self._adapter.interpreter.read_for_source(file)
        added = gdb.Breakpoint(function) if function else gdb.Breakpoint(source=file, line=line)
        if condition:
            self._conditions[added.number] = condition
            self._set_condition(added)
        return added.number

    def remove_breakpoint(self, number: int) -> None:
        for each in gdb.breakpoints():
            if each.number == number:
                each.delete()

    def binding(self, number: int) -> Binding:
        is_bound = any(each.number == number and not each.pending for each in gdb.breakpoints())
        # gdb 12 has no Breakpoint.locations.
        listed = output_or_nothing(f"info breakpoints {number}") if is_bound else ""
        line = re.search(r"(?m)\bat .*:(\d+)(?: inf \d+)?$", listed)
        return Binding(
            is_bound=is_bound,
            line=int(line[1]) if line else 0,
            problem=self._problems.get(number, ""),
        )

    def _set_condition(self, breakpoint: gdb.Breakpoint) -> None:
        """gdb would disable a pending breakpoint that has a condition, at the next library."""
        if breakpoint.number in self._conditions and not breakpoint.pending:
            try:
                breakpoint.condition = self._conditions.pop(breakpoint.number)
            except gdb.error as error:
                self._problems[breakpoint.number] = str(error)

    def _live_threads(self) -> list[gdb.InferiorThread]:
        processes = sorted(gdb.inferiors(), key=lambda each: each.num)
        return [thread for each in processes for thread in live_threads(each)]

    def _note_focus(self) -> None:
        thread = gdb.selected_thread()
        found = device.focus() if thread else None
        if thread and found:
            self._focus = tid_of(thread), found

    def _on_stop(self, event: gdb.StopEvent) -> None:
        thread = gdb.selected_thread()
        if not thread or self._adapter.walking:
            return
        # The event also lists those at this address whose conditions were false.
        hit = []
        for each in getattr(event, "breakpoints", ()):
            with contextlib.suppress(RuntimeError):  # A hidden one may be gone by now.
                if each.number > 0 and each.hit_count != self._hits.get(each.number, 0):
                    self._hits[each.number] = each.hit_count
                    hit.append(each.number)
        name = getattr(event, "stop_signal", "")
        if type(event) is gdb.StopEvent and not self._expects_trap:  # gdb does not name this one.
            info = gdb.convenience_variable("_siginfo")
            name = "SIGTRAP" if info is not None and int(info["si_signo"]) == signal.SIGTRAP else ""
        self._halts.append(
            Halt(
                pid=thread.inferior.pid,
                tid=tid_of(thread),
                signal="" if name == "0" else name,
                breakpoints=hit,
                exit_status=0,
            )
        )

    def _on_exit(self, event: gdb.ExitedEvent) -> None:
        if event.inferior == self._first:
            number = gdb.convenience_variable("_exitsignal")
            status = getattr(event, "exit_code", 0 if number is None else 128 + int(number))
            self._halts.append(Halt(pid=0, tid=0, signal="", breakpoints=[], exit_status=status))
