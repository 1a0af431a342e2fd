"""Loads the core into a debugger's Python, and states what the two expect of each other."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import re
import sys

from pyext_records import Reply

TYPE_CHECKING = False  # as importing typing or dataclasses would slow the start of gdb
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    from pyext_records import (
        Backtrace,
        Binding,
        Breakpoint,
        Command,
        DebuggedProcess,
        Description,
        DeviceFocus,
        Halt,
        Job,
        Mapping,
        NativeValue,
        Origin,
        Printer,
        SignalInfo,
        TypedLocation,
    )

    class Adapter(Protocol):
        """A debugger, as the core sees it. core/inspect/target/debugger.h explains each method."""

        def origin(self) -> Origin | None: ...

        def stop_count(self) -> int: ...

        def threads(self) -> list[int]: ...

        def selected_thread(self) -> int: ...

        def registers(self, tid: int, names: list[str]) -> dict[str, int]: ...

        def signal(self, tid: int) -> SignalInfo | None: ...

        def read(self, address: int, size: int) -> bytes: ...

        def has_device_memory(self) -> bool: ...

        def read_device(self, address: int, size: int) -> bytes: ...

        def device_focus(self) -> DeviceFocus | None: ...

        def mappings(self) -> list[Mapping]: ...

        def files(self) -> list[str]: ...

        def selected_frame(self) -> int: ...

        def select_frame(self, sp: int, depth: int) -> bool: ...

        def evaluate(self, expression: str) -> NativeValue | None: ...

        def breakpoints(self) -> list[Breakpoint]: ...

        def add_breakpoint(self, location: TypedLocation) -> int: ...

        def watch_loads(self, on: bool) -> None: ...

        def set_traps(self, addresses: list[int]) -> None: ...

        def set_watches(self, addresses: list[int]) -> bool: ...

        def set_tensor_condition(self, number: int, condition: str) -> None: ...

        def other_watchpoints(self) -> int: ...

        def set_write_watchpoints(self, ranges: list[tuple[int, int]]) -> None:
            """Each is an address and a size."""

        def write_watchpoints(self) -> list[int]: ...

        def write(self, address: int, content: bytes) -> None: ...

        def set_pc(self, pc: int) -> None: ...

        def confirm_load_notifier(self, address: int) -> None: ...

        def loader_traps(self) -> list[int]: ...

        def selected_process(self) -> DebuggedProcess: ...

        def child_policy(self) -> str:
            """One that says "follow" also has the methods that debugger.h lists for that."""

        def defer_symbols(self) -> bool: ...

        def stop_deferring_symbols(self) -> None: ...

        def read_symbols(self, addresses: list[int]) -> None: ...

        def read_generated_symbols(self, objects: dict[int, bytes], replace: bool) -> None: ...

        def interrupted(self) -> bool:
            """Whether Ctrl-C was pressed. Raising KeyboardInterrupt says so too."""

    class Driver(Protocol):
        """For an editor's session. core/frontends/dap/driver.h explains each method."""

        def configure(self, passed_signals: list[int], follows_children: bool) -> None:
            """It comes before a launch or an attach."""

        def launch(self, job: Job) -> None: ...

        def attach(self, pid: int) -> None: ...

        def open_core(self, core: str, program: str, gpu_dump: str) -> None: ...

        def detach(self) -> None: ...

        def threads(self) -> list[tuple[int, int]]:
            """Each is a pid and a tid."""

        def select_thread(self, tid: int) -> None: ...

        def select_device_frame(self, level: int) -> None: ...

        def resume(self, is_step: bool, held: list[int]) -> None: ...

        def execute(self, command: str) -> str: ...

        def take_halts(self) -> list[Halt]: ...

        def add_breakpoint(self, file: str, line: int, function: str, condition: str) -> int: ...

        def remove_breakpoint(self, number: int) -> None: ...

        def binding(self, number: int) -> Binding: ...

    class Session(Protocol):
        def run(
            self,
            name: str,
            line: str,
            write: Callable[[str], object],
            terminal: bool,
            colour: bool,
            /,
        ) -> bool:
            """Returns whether the plugin is to resume the program."""

        def on_event(self, kind: str, pc: int, colour: bool, /) -> Reply:
            """core/control/action.h has the kinds."""

        def serve_editor(self, link: int, driver: Driver, variables: object, /) -> None: ...

        def processes_behind(self) -> list[int]: ...

        def describe(self, value: NativeValue, with_children: bool, /) -> Description | None: ...

        def evaluate(self, expression: str, subject: NativeValue | None, /) -> int | str:
            """For a breakpoint's condition. In the expression, `_` stands for the subject."""

        def python_frames(self, with_variables: bool, /) -> Backtrace: ...

        def frame_of_python_line(self) -> int: ...

        def select_python_frame(self, sp: int, address: int, /) -> None: ...


SUMMARY = "Debug Python programs that run native code."


class UnavailableError(Exception):
    """The core cannot be loaded. The message is one line that says how to mend that."""


class Core:
    """The binding for this Python, with one session on a debugger."""

    def __init__(self, adapter: Adapter) -> None:
        self._module = _load_module()
        self.error: type[Exception] = self._module.Error
        self.session: Session = self._module.Session(adapter)
        self.commands: list[Command] = self._module.commands()

    def notify(self, kind: str, pc: int, write: Callable[[str], object], *, colour: bool) -> Reply:
        """Sends an event. A failure stops the debugger."""
        try:
            reply = self.session.on_event(kind, pc, colour)
        except self.error as error:
            reply = Reply(stop=True, text=f"pyext: {error}\n")
        except KeyboardInterrupt:
            reply = Reply(stop=True, text="Interrupted.\n")
        if reply.text:
            write(reply.text)
        return reply

    def hold_signals(
        self,
        function: Callable[..., Any],
        if_interrupted: object = None,
        message_type: type[Exception] | None = None,
    ) -> Callable[..., Any]:
        """Wraps a function so that SIGINT, SIGTERM and SIGHUP wait until it has returned.

        If it raises a `message_type`, they wait until that exception is freed, so do not keep it.
        """
        held: Callable[..., Any] = self._module.hold_signals(function, if_interrupted, message_type)
        return held

    def catch_ctrl_c(self, *, on: bool) -> None:
        """Takes SIGINT from the debugger, or gives it back, which Python's `signal` cannot."""
        self._module.catch_ctrl_c(on)

    def caught_ctrl_c(self) -> bool:
        return bool(self._module.caught_ctrl_c())

    def caught_termination(self) -> int:
        """SIGTERM or SIGHUP if one was caught in place of Ctrl-C, and otherwise 0."""
        return int(self._module.caught_termination())

    def defer_sigterm(self, *, on: bool) -> None:
        """While on, SIGTERM acts as Ctrl-C. The debugger gets the SIGTERM itself afterwards."""
        self._module.defer_sigterm(on)

    def sigterm_waits(self) -> bool:
        return bool(self._module.sigterm_waits())

    def complete(self, command: Command, word: str) -> list[str]:
        return list(self._module.complete(command.name, word))


@functools.lru_cache(maxsize=None)
def printers() -> list[Printer]:
    return list(_load_module().printers())


@functools.lru_cache(maxsize=4096)
def printer_for(type_name: str) -> int | None:
    """By the name of a type that has no typedef, qualifier or reference."""
    matches = (i for i, each in enumerate(printers()) if re.fullmatch(each.pattern, type_name))
    return next(matches, None)


def as_operand(expression: str) -> str:
    """A C++ expression, in parentheses unless a member or a subscript can follow it."""
    is_plain = re.fullmatch(r"(\w|::|->|\.|\[\w+\])+|\(\*(\w|::|->|\.|\[\w+\])+\)", expression)
    return expression if is_plain else f"({expression})"


def is_traced_from_here(pid: int) -> bool:
    """Whether this debugger itself is the tracer of a process on this machine."""
    return bool(_load_module().is_traced_from_here(pid))


def child_not_followed() -> str:
    """What to tell the user of such a child."""
    return str(_load_module().CHILD_NOT_FOLLOWED)


def loader_file_names() -> list[str]:
    return list(_load_module().loader_file_names())


def has_signal(tid: int, signal_set: str, number: int) -> bool:
    """Whether a set in a thread's status file, such as SigBlk, has this signal."""
    return bool(_load_module().has_signal(tid, signal_set, int(number)))


def missed_by_lldb(path: str, *, jit: bool, runtimes: bool) -> str:
    """What to say of a new library, if lldb no longer looks for a JIT or sanitizer. Often empty."""
    return str(_load_module().missed_by_lldb(os.fsencode(path), jit, runtimes))


def decoy_path() -> str:
    """See core/apps/setup/lldb_attach.h."""
    return os.path.join(os.path.dirname(_load_module().__file__), "pyext_decoy.so")


def _load_module() -> Any:
    if "_pyext" in sys.modules:
        return sys.modules["_pyext"]
    prefix = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
    suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
    path = os.path.join(prefix, "lib", "pyext", "_pyext" + suffix)
    spec = importlib.util.spec_from_file_location("_pyext", path)
    if not os.path.exists(path) or spec is None or spec.loader is None:
        raise UnavailableError(
            f"pyext: not built for this debugger's Python {sys.version.split()[0]}. "
            f"In pyext's source folder, run: {_rebuild_command(prefix)}"
        )
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"pyext: cannot load its library ({error}). "
            f"In pyext's source folder, run: {_rebuild_command(prefix)}"
        ) from error
    sys.modules["_pyext"] = module
    return module


def _rebuild_command(prefix: str) -> str:
    import glob  # noqa: PLC0415 - only a failure should pay for these
    import shlex  # noqa: PLC0415

    debugger = shlex.quote(os.path.realpath("/proc/self/exe"))
    if glob.glob(f"{glob.escape(prefix)}/lib*/python*/*-packages/pyext_debug-*.dist-info"):
        return f"SKBUILD_CMAKE_DEFINE=PYEXT_DEBUGGERS={debugger} pip install --force-reinstall ."
    return f"cmake -S . -B build -DPYEXT_DEBUGGERS={debugger} && cmake --build build"
