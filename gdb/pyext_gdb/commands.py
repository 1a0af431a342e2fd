"""Registers the core's command table with gdb."""

from __future__ import annotations

import os
import sys

import gdb

from pyext_binding import SUMMARY

from .resume import resume
from .values import in_host_charset

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyext_binding import Core
    from pyext_records import Command

    from .control import GdbControl

CPYTHONS_SCRIPT = ("libpython", "gdb_libpython")  # the names of its module


class Prefix(gdb.Command):
    def __init__(self, name: str, text: str) -> None:
        self.__doc__ = text
        super().__init__(name, gdb.COMMAND_USER, gdb.COMPLETE_NONE, prefix=True)
        self._name = name

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError(f'There is no "{self._name} {argument}". Try "help {self._name}".')
        gdb.execute(f"help {self._name}", from_tty)


def _fail(error: Exception) -> None:
    raise gdb.GdbError(f"pyext: {error}") from None


class CoreCommand(gdb.Command):
    def __init__(self, core: Core, control: GdbControl, command: Command, name: str) -> None:
        self.__doc__ = in_host_charset(command.help.rstrip().replace("…", "..."))
        super().__init__(name, gdb.COMMAND_STACK)
        self._core = core
        self._control = control
        self._command = command
        self._fail = core.hold_signals(_fail, message_type=gdb.GdbError)
        self._share_requests = core.hold_signals(control.scheduler.share_requests)
        if command.changes_process:
            vars(self)["invoke"] = core.hold_signals(self.invoke, message_type=gdb.GdbError)

    def invoke(self, argument: str, from_tty: bool) -> None:
        terminal = from_tty and os.isatty(1)
        colour = terminal and bool(gdb.parameter("style enabled"))
        try:
            resumes = self._core.session.run(
                self._command.name, argument, gdb.write, terminal, colour
            )
        except self._core.error as error:
            self.dont_repeat()
            self._fail(error)
        if resumes:
            resume(self._control)
        else:
            self.dont_repeat()
            self._share_requests()

    def complete(self, text: str, word: str | None) -> list[str]:
        # gdb breaks words at a dash, and wants only what follows the break.
        whole = text.rpartition(" ")[2]
        start = len(whole) - len(word or "")
        return [found[start:] for found in self._core.complete(self._command, whole)]


def register_prefixes() -> None:
    Prefix("pyext", SUMMARY)
    Prefix("set pyext", "Change a setting of pyext.")
    Prefix("show pyext", "Show a setting of pyext.")


def register_commands(core: Core, control: GdbControl) -> None:
    for command in core.commands:
        CoreCommand(core, control, command, f"pyext {command.name}")
        if not command.only_after_pyext:
            CoreCommand(core, control, command, command.name)


def keep_names_from_cpython(core: Core, control: GdbControl) -> None:
    """conda-forge's gdb imports CPython's script when it reads its first file, and so after pyext.

    That script defines py-bt and others. A script that the user loads is left to keep them.
    """
    seen: set[str] = set()

    def take_back(_event: object) -> None:
        imported = {name for name in CPYTHONS_SCRIPT if name in sys.modules} - seen
        if imported:
            seen.update(imported)
            register_commands(core, control)

    gdb.events.new_objfile.connect(core.hold_signals(take_back))
