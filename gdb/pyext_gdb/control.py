"""gdb's events, as the core's state machines want them."""

from __future__ import annotations

import contextlib
import os

import gdb

from pyext_binding import is_traced_from_here, loader_file_names
from pyext_records import DebuggedProcess

from . import ctrl_c, sigterm
from .breakpoints import GdbBreakpoints, has_commands, location_of
from .children import Children
from .console import (
    HookCommand,
    connection_type,
    define_hook,
    filename_of,
    ide_protocol,
    output_of,
)
from .killed import is_killed
from .scheduler import Scheduler
from .symbols import GdbSymbols
from .traps import LOADER_TRAPS, SpentTraps, Trap, TrapAddress, Traps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from pyext_binding import Core
    from pyext_records import Reply

C_LIBRARIES = ("libc.so", "libc-2", "ld-musl")


class ProcessState:
    """What the plugin keeps for each of gdb's inferiors."""

    def __init__(self, traps: Traps) -> None:
        self.traps = traps
        self.known_pid = 0  # at its last stop
        self.changes = 0  # grows whenever it may have run


class GdbControl(GdbBreakpoints, GdbSymbols):
    def __init__(self) -> None:
        super().__init__()
        self.in_callback = False  # The threads stand still then, though gdb says that they run.
        self.walking = False  # to a stop that is no news
        self.children = Children(self)
        self.scheduler = Scheduler(self, self.children)
        self._core: Core | None = None
        self._states: dict[int, ProcessState] = {}
        self._spent = SpentTraps()
        self._stops = 0
        self._late_ctrl_c = False  # gdb had passed one on to the program when it last stopped

    def connect(self, core: Core) -> None:
        self._core = core
        for name, handler in (
            ("cont", self._on_resume),
            ("stop", self._on_stop),
            ("before_prompt", self._on_prompt),
            ("exited", self._on_exit),
            ("new_thread", self._on_new_thread),
            ("new_objfile", self._on_new_objfile),
            ("clear_objfiles", lambda _event: self._count_change()),
            ("inferior_deleted", lambda event: self._states.pop(event.inferior.num, None)),
            ("breakpoint_created", self._on_new_breakpoint),
            ("breakpoint_modified", self._on_changed_breakpoint),
            ("breakpoint_deleted", self._on_deleted_breakpoint),
            ("gdb_exiting", self._on_quit),
        ):
            getattr(gdb.events, name).connect(core.hold_signals(handler))
        HookCommand("before-detach", core, self._before_detach_command)
        HookCommand("before-stop", core, self.before_stop)
        TrapAddress(core)
        self.children.connect(core)
        self.scheduler.connect(core)

    @property
    def core(self) -> Core:
        assert self._core
        return self._core

    @property
    def state(self) -> ProcessState:
        """That of the selected process."""
        number = gdb.selected_inferior().num
        if number not in self._states:
            self._states[number] = ProcessState(Traps(self.core, self._spent, self._on_hit))
        return self._states[number]

    def selected_process(self) -> DebuggedProcess:
        number = gdb.selected_inferior().num
        return DebuggedProcess(number=number, is_child=self.children.has(number))

    def child_policy(self) -> str:
        return self.children.policy()

    def expect_child(self, birth: str) -> None:
        self.children.expect(birth)

    def followed_children(self) -> list[int]:
        return [each.pid for each in self.children.inferiors()]

    def release_child(self, pid: int) -> None:
        self.children.release_soon(pid)
        self.scheduler.post()

    def watch_loads(self, on: bool) -> None:
        traps = self.state.traps
        if on and not traps.watches_loads and not self.in_callback:
            define_hook("hook-detach", "pyext before-detach")
        traps.watches_loads = on
        # gdb may not quit from here, since the core is in the middle of a change.
        if not self.in_callback and not self.core.sigterm_waits():
            self._defer_sigterm(running=False)
        self._arm_loader()

    def confirm_load_notifier(self, address: int) -> None:
        self.state.traps.load_notifier = address
        if address not in self.loader_traps():
            self._arm_loader()

    def loader_traps(self) -> list[int]:
        return self.state.traps.at_loader()

    def set_traps(self, addresses: list[int]) -> None:
        self.state.traps.set("trap", addresses)
        self.delete_spent_traps()

    def set_watches(self, addresses: list[int]) -> bool:
        inferior = gdb.selected_inferior()
        launched = connection_type() == "native" and not inferior.was_attached
        usable = launched and gdb.parameter("can-use-hw-watchpoints")
        # gdb counts the debug registers of all processes together.
        free = not self.children.has(inferior.num) and all(
            each.type == gdb.BP_BREAKPOINT or isinstance(each, Trap) for each in gdb.breakpoints()
        )
        self.state.traps.set("watch", addresses if usable and free else [])
        self.delete_spent_traps()
        return bool(usable and free)

    def write(self, address: int, content: bytes) -> None:
        gdb.selected_inferior().write_memory(address, content)

    def set_pc(self, pc: int) -> None:
        self.set_register("pc", pc)

    def set_register(self, name: str, value: int) -> None:
        gdb.newest_frame().select()
        gdb.parse_and_eval(f"${name} = {value:#x}")

    def read_symbols(self, addresses: list[int]) -> None:
        if len(gdb.inferiors()) > 1:
            self.state.traps.renew()
            self.delete_spent_traps()
        super().read_symbols(addresses)

    def before_stop(self) -> None:
        self.delete_spent_traps()
        self.children.chatter.end_all()
        if self.children.inferiors() and not self.walking and has_commands():
            self._run_breakpoint_commands()
        inferior = gdb.selected_inferior()
        if inferior.pid and not self.walking:
            self.restore_language()
            first = self.state.known_pid != inferior.pid and _was_found_running(inferior)
            self.notify("attached" if first and not self.children.has(inferior.num) else "stopped")

    def after_stop(self, _event: object) -> None:
        if gdb.selected_inferior().pid and not self.walking:
            self.notify("shown")

    def before_detach(self) -> None:
        thread = gdb.selected_thread()
        if not self.state.traps.watches_loads or not thread or not thread.is_stopped():
            return
        if self._late_ctrl_c:
            self.walking = True  # Its stop is no news.
            try:
                ctrl_c.withdraw_from_program()
            finally:
                self.walking = False
        self.notify("leaving")

    def notify(self, kind: str, pc: int = 0) -> Reply:
        self._count_change()
        chatter, in_child = self.children.chatter, self.children.has(gdb.selected_inferior().num)
        write = _write_unless_killed if in_child else gdb.write
        try:
            colour = chatter.is_output_a_terminal() and gdb.parameter("style enabled")
            with chatter.dropped() if in_child else contextlib.nullcontext():
                return self.core.notify(kind, pc, write, colour=bool(colour))
        finally:
            self._count_change()

    @contextlib.contextmanager
    def callback(self) -> Iterator[None]:
        """Around the work for a trap that has been hit."""
        outer, self.in_callback = self.in_callback, True
        try:
            yield
        finally:
            self.in_callback = outer

    def retire(self, trap: Trap) -> None:
        self._spent.add(trap)

    def delete_spent_traps(self) -> None:
        if not self.in_callback:
            self._spent.delete()

    def _run_breakpoint_commands(self) -> None:
        """gdb runs them after any command of a plugin, and they may resume the program. That must
        not happen within a command that the core has asked for."""
        stops = None
        while stops != self._stops:
            stops = self._stops
            with ctrl_c.left_to_gdb():
                gdb.execute("echo")

    def _count_change(self) -> None:
        if not self.scheduler.is_signalling:
            self.state.changes += 1

    def _on_hit(self, kind: str, address: int) -> bool:
        """Returns whether to stop."""
        self.state.changes += 1
        if kind in LOADER_TRAPS:
            self.state.traps.replant_at_loader()
        with self.callback():
            stop = self.notify(kind, address).stop
        if not self.scheduler.is_signalling:
            self.children.after_hit(gdb.selected_inferior().num)
        if self.walking or not ctrl_c.take():
            return self.scheduler.stops_at_trap(is_wanted=stop)
        if not stop:
            gdb.write("Interrupted.\n")
        return self.scheduler.stops_at_trap(is_wanted=True)

    def _arm_loader(self) -> None:
        self.state.traps.arm_loader()
        self.delete_spent_traps()

    def _on_new_thread(self, event: gdb.NewThreadEvent) -> None:
        self._count_change()
        inferior = event.inferior_thread.inferior
        if self.children.has(inferior.num):
            self.children.on_new_thread(inferior.num)
            self.scheduler.post()
        elif self.is_lazy and len(inferior.threads()) == 1 and not _was_found_running(inferior):
            self.await_loader(on=True)

    def _on_new_objfile(self, event: gdb.NewObjFileEvent) -> None:
        objfile, inferior = event.new_objfile, gdb.selected_inferior()
        # At a fork, gdb reads the child's program while the parent is still selected.
        if objfile.progspace != inferior.progspace:
            return
        self._count_change()
        if objfile.owner or not inferior.pid:
            return
        state, name = self.state, os.path.basename(filename_of(objfile))
        if name.startswith(C_LIBRARIES):
            self._on_c_library()
        if filename_of(objfile) == filename_of(inferior.progspace):
            if not state.traps.is_empty() or state.known_pid or self.children.has(inferior.num):
                self._forget_process("exec")
                self.children.on_exec(inferior.num)
                self.await_loader(on=True)
        elif state.traps.watches_loads:
            # A loader can have any name. cuda-gdb aborts at any command as it opens a GPU's dump.
            may_be_loader = not self.loader_traps() and is_traced_from_here(inferior.pid)
            if may_be_loader or name in loader_file_names():
                self._arm_loader()
                if self.loader_traps():
                    self.await_loader(on=False)

    def _on_c_library(self) -> None:
        inferior = gdb.selected_inferior()
        if self.children.has(inferior.num):
            self.children.on_c_library(inferior.num)
        elif (
            not self.state.traps.watches_loads
            and is_traced_from_here(inferior.pid)
            and any(each.number > 0 for each in gdb.breakpoints())
        ):
            self.notify("breakpoints")  # The core now finds the functions that start a child.

    def _on_new_breakpoint(self, breakpoint: gdb.Breakpoint) -> None:
        if breakpoint.number <= 0:
            return
        pid = gdb.selected_inferior().pid
        if self.is_lazy or ".py" in location_of(breakpoint) or (pid and is_traced_from_here(pid)):
            self.notify("breakpoints")

    def _on_changed_breakpoint(self, breakpoint: gdb.Breakpoint) -> None:
        if ".py" in location_of(breakpoint):
            self.notify("breakpoints")

    def _on_deleted_breakpoint(self, breakpoint: gdb.Breakpoint) -> None:
        self.last_deleted = breakpoint.number
        self._on_changed_breakpoint(breakpoint)

    def _defer_sigterm(self, *, running: bool) -> None:
        if not self.walking:
            sigterm.defer(
                self.core,
                has_traps=self.state.traps.watches_loads,
                running=running,
                may_quit=not self._late_ctrl_c,
            )

    def _before_detach_command(self) -> None:
        self.scheduler.select_first()
        self.before_detach()

    def _on_resume(self, _event: Any) -> None:
        self._count_change()
        if not self.scheduler.is_acting:
            self._defer_sigterm(running=True)

    def _on_prompt(self) -> None:
        if self.core.sigterm_waits():
            ctrl_c.take()
            self.before_detach()
            sigterm.release(self.core)

    def _on_stop(self, _event: Any) -> None:
        self._stops += 1
        self._count_change()
        self.before_stop()
        state = self.state
        state.known_pid = gdb.selected_inferior().pid
        self.delete_spent_traps()
        self._late_ctrl_c = (
            state.traps.watches_loads and not self.walking and ctrl_c.waits_in_program()
        )
        self._defer_sigterm(running=False)
        if self.is_lazy and ide_protocol() and not self.walking:
            output_of("pyext symbols --threads")

    def _on_exit(self, event: gdb.ExitedEvent) -> None:
        """gdb selects a process before it tells of its end."""
        inferior = event.inferior
        is_child = self.children.has(inferior.num)
        if not is_child:
            self._late_ctrl_c = False
            self.core.defer_sigterm(on=False)
        if inferior != gdb.selected_inferior():
            return
        is_last = not any(
            other.pid and other != inferior and not self.children.has(other.num)
            for other in gdb.inferiors()
        )
        by_itself = (
            hasattr(event, "exit_code") or gdb.convenience_variable("_exitsignal") is not None
        )
        self._forget_process("exited" if by_itself and is_last and not is_child else "gone")

    def _on_quit(self, _event: Any) -> None:
        ctrl_c.take()  # It would cut gdb's detach short. A SIGTERM looks like one too.
        self.children.release_all()
        self.children.chatter.end_all()
        if gdb.selected_inferior().was_attached:
            self.before_detach()

    def _forget_process(self, how: str) -> None:
        self.state.known_pid = 0
        self.interpreter.forget_program()
        self.state.traps.clear()
        self.delete_spent_traps()
        self.notify(how)


def _write_unless_killed(text: str) -> None:
    """Of a killed child, the core can only say what has failed."""
    if not is_killed(gdb.selected_inferior()):
        gdb.write(text)


def _was_found_running(inferior: gdb.Inferior) -> bool:
    kind = connection_type() or "core"
    return (inferior.was_attached and "remote" not in kind) or "core" in kind
