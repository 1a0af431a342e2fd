"""gdb's breakpoints and events, as the core's state machines want them."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import signal

import gdb

from pyext_binding import is_traced_from_here, loader_file_names
from pyext_records import Breakpoint

from . import ctrl_c
from .console import (
    connection_type,
    define_hook,
    filename_of,
    output_of,
    output_or_nothing,
    path_from,
    setting,
)
from .jit import GeneratedSymbols

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pyext_binding import Core
    from pyext_records import Reply, TypedLocation

# The probes at which gdb reads the loader's list. Where there are any, it reads that nowhere else.
LOADER_PROBE = re.compile(r"rtld\s+(?:init|reloc|unmap)_complete\s+(0x\w+)")
LOADER_TRAPS = ("loader", "loader-ahead")
# What each hook runs. A stop reads what its stack needs; an attach leaves that to these commands.
HOOKS = {
    "hook-stop": "pyext before-stop",
    "hook-thread": "pyext symbols --threads",
    "info hook-threads": "pyext symbols --threads",
    **dict.fromkeys(
        [
            f"hook-{name}"
            for name in (
                "backtrace",
                "up",
                "down",
                "frame",
                "finish",
                "next",
                "step",
                "until",
                "return",
                "print",
                "list",
            )
        ],
        "pyext symbols --stack",
    ),
}


def has_colour() -> bool:
    return os.isatty(1) and bool(gdb.parameter("style enabled"))


def read_code(address: int) -> bytes:
    """As much as the longest breakpoint instruction covers."""
    try:
        return bytes(gdb.selected_inferior().read_memory(address, 4))
    except gdb.error:
        return b""


class Trap(gdb.Breakpoint):
    """A hidden breakpoint or watchpoint."""

    def __init__(self, kind: str, address: int, core: Core, on_hit: Callable[[], bool]) -> None:
        if kind == "watch":
            super().__init__(
                f"*(int *) {address:#x}", gdb.BP_WATCHPOINT, gdb.WP_ACCESS, internal=True
            )
        else:
            super().__init__(f"*{address:#x}", internal=True)
        self.silent = True
        self.code = read_code(address) if kind in LOADER_TRAPS else b""
        self.on_hit: Callable[[], bool] | None = on_hit
        vars(self)["stop"] = core.hold_signals(self._stop, if_interrupted=True)

    def _stop(self) -> bool:
        return self.on_hit is not None and self.on_hit()


class HookCommand(gdb.Command):
    """For pyext's own hook-stop and hook-detach."""

    def __init__(self, name: str, core: Core, call: Callable[[], None]) -> None:
        super().__init__(f"pyext {name}", gdb.COMMAND_OBSCURE)
        vars(self)["invoke"] = core.hold_signals(lambda *_: call())


class GdbControl:
    def __init__(self) -> None:
        self.callbacks = 0
        self.in_callback = False  # The threads stand still then, though gdb says that they run.
        self.walking = False  # to a stop that is no news
        self._core: Core | None = None
        self._traps: dict[tuple[str, int], Trap] = {}
        self._spent: list[Trap] = []
        self._watching = False
        self._lazy = False
        self._generated = GeneratedSymbols()
        self._language_chosen = False
        self._known_pid = 0
        self._load_notifier = 0  # as the process itself gives it, once the core has read that
        self._late_ctrl_c = False  # gdb had passed one on to the program when it last stopped
        self._last_deleted = 0  # gdb still lists it as it tells of that

    def connect(self, core: Core) -> None:
        self._core = core
        for name, handler in (
            ("cont", self._on_resume),
            ("stop", self._on_stop),
            ("before_prompt", self._on_prompt),
            ("exited", self._on_exit),
            ("new_thread", self._on_new_thread),
            ("new_objfile", self._on_new_objfile),
            ("breakpoint_created", self._on_new_breakpoint),
            ("breakpoint_modified", self._on_changed_breakpoint),
            ("breakpoint_deleted", self._on_deleted_breakpoint),
            ("gdb_exiting", self._on_quit),
        ):
            getattr(gdb.events, name).connect(core.hold_signals(handler))
        HookCommand("before-detach", core, self.before_detach)

    @property
    def core(self) -> Core:
        assert self._core
        return self._core

    def breakpoints(self) -> list[Breakpoint]:
        return [
            Breakpoint(
                number=each.number,
                location=_location(each),
                condition=_condition(each),
                enabled=each.enabled,
                bound=not each.pending,
                temporary=each.temporary,
                hits=each.hit_count,
                ignore=each.ignore_count,
            )
            for each in gdb.breakpoints()
            if each.number > 0 and each.number != self._last_deleted
        ]

    def add_breakpoint(self, location: TypedLocation) -> int:
        with setting("breakpoint pending", "on"):
            output_of(f"break {location.text}")
        return int(gdb.parse_and_eval("$bpnum"))

    def watch_loads(self, on: bool) -> None:
        if on and not self._watching and not self.in_callback:
            define_hook("hook-detach", "pyext before-detach")
        self._watching = on
        # gdb may not quit from here, since the core is in the middle of a change.
        if not self.in_callback and not self.core.sigterm_waits():
            self._defer_sigterm(running=False)
        self._arm_loader()

    def confirm_load_notifier(self, address: int) -> None:
        self._load_notifier = address
        if address not in self.loader_traps():
            self._arm_loader()

    def loader_traps(self) -> list[int]:
        return [address for kind, address in self._traps if kind in LOADER_TRAPS]

    def set_traps(self, addresses: list[int]) -> None:
        self._set("trap", addresses)

    def set_watches(self, addresses: list[int]) -> bool:
        launched = connection_type() == "native" and not gdb.selected_inferior().was_attached
        usable = launched and gdb.parameter("can-use-hw-watchpoints")
        free = all(b.type == gdb.BP_BREAKPOINT or isinstance(b, Trap) for b in gdb.breakpoints())
        self._set("watch", addresses if usable and free else [])
        return bool(usable and free)

    def write(self, address: int, content: bytes) -> None:
        gdb.selected_inferior().write_memory(address, content)

    def set_pc(self, pc: int) -> None:
        gdb.newest_frame().select()
        gdb.parse_and_eval(f"$pc = {pc:#x}")

    def defer_symbols(self) -> bool:
        self._lazy = True
        output_of("set auto-solib-add off")
        output_of("set breakpoint pending on")
        # To guess the language gdb looks for main, which takes seconds in a Python built with LTO.
        if gdb.parameter("language") == "auto" and not gdb.objfiles():
            self._language_chosen = True
            output_of("set language c++")
        HookCommand("before-stop", self.core, self.before_stop)
        for hook, call in HOOKS.items():
            define_hook(hook, call)
        return True

    def stop_deferring_symbols(self) -> None:
        self._lazy = False
        output_of("set auto-solib-add on")
        with ctrl_c.left_to_gdb():
            output_of("sharedlibrary")

    def read_symbols(self, addresses: list[int]) -> None:
        names = filter(None, (path_from(functools.partial(gdb.solib_name, a)) for a in addresses))
        # gdb takes a basic regular expression.
        patterns = ["".join(map(_matching, os.path.basename(name))) + "$" for name in names]
        if patterns:
            with ctrl_c.left_to_gdb():
                output_of("sharedlibrary " + r"\|".join(patterns))

    def read_generated_symbols(self, objects: dict[int, bytes], replace: bool) -> None:
        if replace:
            self._generated.keep_only(list(objects.values()))
        for pc, image in objects.items():
            self._generated.add(pc, image)

    def before_stop(self) -> None:
        inferior = gdb.selected_inferior()
        if inferior.pid and not self.walking:
            if self._language_chosen and gdb.parameter("language") == "c++":
                output_of("set language auto")
            self._language_chosen = False
            first = self._known_pid != inferior.pid and _was_found_running(inferior)
            self.notify("attached" if first else "stopped")

    def before_detach(self) -> None:
        thread = gdb.selected_thread()
        if not self._watching or not thread or not thread.is_stopped():
            return
        if self._late_ctrl_c:
            self.walking = True  # Its stop is no news.
            try:
                ctrl_c.withdraw_from_program()
            finally:
                self.walking = False
        self.notify("leaving")

    def notify(self, kind: str, pc: int = 0) -> Reply:
        self.callbacks += 1
        outer, self.in_callback = (
            self.in_callback,
            kind in (*LOADER_TRAPS, "trap", "watch") or self.in_callback,
        )
        try:
            return self.core.notify(kind, pc, gdb.write, colour=has_colour())
        finally:
            self.in_callback = outer
            self.callbacks += 1

    def _on_hit(self, kind: str, address: int) -> bool:
        """Returns whether to stop."""
        if kind in LOADER_TRAPS:
            self._replant_loader_traps()
        stop = self.notify(kind, address).stop
        if self.walking or not ctrl_c.take():
            return stop
        if not stop:
            gdb.write("Interrupted.\n")
        return True

    def _replant_loader_traps(self) -> None:
        """After dlmopen(), gdb 13 to 16 can take the loader itself for unloaded.

        They then forget the breakpoints in it, and leave the breakpoint instructions behind.
        """
        for (kind, address), trap in list(self._traps.items()):
            if kind not in LOADER_TRAPS:
                continue
            if "<PENDING>" in output_or_nothing(f"maint info breakpoints {trap.number}"):
                self.write(address, trap.code)
                trap.on_hit = None
                self._spent.append(trap)
                self._plant(kind, address)

    def _plant(self, kind: str, address: int) -> None:
        on_hit = functools.partial(self._on_hit, kind, address)
        self._traps[kind, address] = Trap(kind, address, self.core, on_hit)

    def _set(self, kind: str, addresses: list[int]) -> None:
        for key in [key for key in self._traps if key[0] == kind and key[1] not in addresses]:
            trap = self._traps.pop(key)
            trap.on_hit = None
            self._spent.append(trap)
        for address in addresses:
            if (kind, address) not in self._traps:
                self._plant(kind, address)
        self._delete_spent()

    def _delete_spent(self) -> None:
        # gdb may not lose a breakpoint while it decides whether to stop at it.
        for trap in self._spent:
            if trap.is_valid():
                trap.enabled = False
        while self._spent and not self.in_callback:
            with contextlib.suppress(RuntimeError):
                self._spent.pop().delete()

    def _arm_loader(self) -> None:
        probes, notifier = [], []
        if self._watching and gdb.selected_inferior().pid:
            listed = output_or_nothing("info probes stap ^rtld$")
            probes = [int(address, 16) for address in LOADER_PROBE.findall(listed)]
            # Unlike a command, an expression can fail here without ending the user's `run`.
            with contextlib.suppress(gdb.error):
                notifier = [int(gdb.parse_and_eval("&_dl_debug_state"))]
            if self._load_notifier and notifier != [self._load_notifier]:
                probes, notifier = [], [self._load_notifier]
        self._set("loader", probes or notifier)
        self._set("loader-ahead", notifier if probes else [])

    def _on_new_thread(self, event: gdb.NewThreadEvent) -> None:
        # The loader's own symbols are needed to hear of the other libraries.
        inferior = event.inferior_thread.inferior
        if self._lazy and len(inferior.threads()) == 1 and not _was_found_running(inferior):
            output_of("set auto-solib-add on")

    def _on_new_objfile(self, event: gdb.NewObjFileEvent) -> None:
        objfile, inferior = event.new_objfile, gdb.selected_inferior()
        if objfile.owner or not inferior.pid:
            return
        if filename_of(objfile) != filename_of(inferior.progspace):
            # A loader can have any name. cuda-gdb aborts at any command as it opens a GPU's dump.
            may_be_loader = not self.loader_traps() and is_traced_from_here(inferior.pid)
            if self._watching and (may_be_loader or _is_loader(objfile)):
                self._arm_loader()
                if self._lazy and self.loader_traps():
                    output_of("set auto-solib-add off")
        elif self._traps or self._known_pid:
            self._forget_process("exec")
            if self._lazy:
                output_of("set auto-solib-add on")

    def _on_new_breakpoint(self, breakpoint: gdb.Breakpoint) -> None:
        if breakpoint.number > 0 and (self._lazy or ".py" in _location(breakpoint)):
            self.notify("breakpoints")

    def _on_changed_breakpoint(self, breakpoint: gdb.Breakpoint) -> None:
        if ".py" in _location(breakpoint):
            self.notify("breakpoints")

    def _on_deleted_breakpoint(self, breakpoint: gdb.Breakpoint) -> None:
        self._last_deleted = breakpoint.number
        self._on_changed_breakpoint(breakpoint)

    def _defer_sigterm(self, *, running: bool) -> None:
        """Makes a SIGTERM act as Ctrl-C first, so that gdb quits only with the program at rest.

        Otherwise gdb 12 and 13 give up half way through detaching, which can leave breakpoints in
        the program or send it SIGINT. An IDE has no prompt at which a deferred one could be let go.
        """
        if self.walking:
            return
        if not self.core.sigterm_waits():
            wanted = self._watching and (running or not ide_protocol())
            self.core.defer_sigterm(on=wanted and ctrl_c.stops_attached_program())
        elif running:
            signal.raise_signal(signal.SIGINT)
        elif not self._late_ctrl_c:
            self._release_sigterm()

    def _release_sigterm(self) -> None:
        """Makes gdb quit now. A script's next command could resume the program first."""
        ctrl_c.take()
        self.core.defer_sigterm(on=False)
        # gdb notes a SIGTERM as a Ctrl-C too, and would pass that on to the program.
        with contextlib.suppress(KeyboardInterrupt), ctrl_c.left_to_gdb():
            pass
        # gdb acts on a SIGTERM only at certain points. Examining memory is one of them.
        output_or_nothing("x/b $pc")

    def _on_resume(self, _event: Any) -> None:
        self._defer_sigterm(running=True)

    def _on_prompt(self) -> None:
        if self.core.sigterm_waits():
            ctrl_c.take()
            self.before_detach()
            self._release_sigterm()

    def _on_stop(self, _event: Any) -> None:
        self.before_stop()
        self._known_pid = gdb.selected_inferior().pid
        self._delete_spent()
        self._late_ctrl_c = self._watching and not self.walking and ctrl_c.waits_in_program()
        self._defer_sigterm(running=False)
        if self._lazy and ide_protocol() and not self.walking:
            output_of("pyext symbols --threads")

    def _on_exit(self, event: gdb.ExitedEvent) -> None:
        self._late_ctrl_c = False
        self.core.defer_sigterm(on=False)
        if any(other.pid and other != event.inferior for other in gdb.inferiors()):
            return
        by_itself = (
            hasattr(event, "exit_code") or gdb.convenience_variable("_exitsignal") is not None
        )
        self._forget_process("exited" if by_itself else "gone")

    def _on_quit(self, _event: Any) -> None:
        ctrl_c.take()  # It would cut gdb's detach short. A SIGTERM looks like one too.
        if gdb.selected_inferior().was_attached:
            self.before_detach()

    def _forget_process(self, how: str) -> None:
        self._known_pid = self._load_notifier = 0
        for kind in (*LOADER_TRAPS, "trap", "watch"):
            self._set(kind, [])
        self.notify(how)


@functools.lru_cache(maxsize=None)
def ide_protocol() -> str:
    """Either mi or dap, which run no hooks, or nothing."""
    with open("/proc/self/cmdline", "rb") as words:
        own = re.split(rb"\0--?(?:ar|arg|args|no-escape-args)\0", words.read())[0]
    found = re.search(rb"\0--?(?:i|int\w*|ui)[=\0](mi|dap)", own)
    return found[1].decode() if found else ""


def _matching(letter: str) -> str:
    if not letter.isascii():
        return ".*"
    return letter if letter.isalnum() or letter in "_-" else "."


def _is_loader(objfile: gdb.Objfile) -> bool:
    return os.path.basename(filename_of(objfile)) in loader_file_names()


def _was_found_running(inferior: gdb.Inferior) -> bool:
    kind = connection_type() or "core"
    return (inferior.was_attached and "remote" not in kind) or "core" in kind


def _location(breakpoint: gdb.Breakpoint) -> str:
    if breakpoint.type not in (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT):
        return ""
    return breakpoint.location or ""


def _condition(breakpoint: gdb.Breakpoint) -> str:
    if breakpoint.condition or not breakpoint.pending or ".py" not in _location(breakpoint):
        return breakpoint.condition or ""
    # Before gdb 16, only this shows the condition of one that is pending.
    listed = re.search(r" if (.*)", output_of(f"info breakpoints {breakpoint.number}"))
    return listed[1].strip() if listed else ""
