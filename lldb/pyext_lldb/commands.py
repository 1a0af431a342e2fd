"""Registers the core's command table with lldb."""

from __future__ import annotations

import importlib.util
import os
import shlex
from typing import TYPE_CHECKING, Any, ClassVar

import lldb

from pyext_binding import SUMMARY

from .adapter import RUNNING
from .control import execute
from .frames import python_frame_of
from .plugin import Plugin
from .resume import resume

if TYPE_CHECKING:
    from pyext_records import Command

OWN_STEPS = {
    **dict.fromkeys(["s", "step"], "py-native-step"),
    **dict.fromkeys(["n", "next"], "py-native-next"),
    "finish": "py-native-finish",
}


class RawCommand:
    """Hands the core the command line as it was typed."""

    command: ClassVar[Command]

    def __init__(self, debugger: lldb.SBDebugger, _variables: object) -> None:
        self._plugin = Plugin.of(debugger)

    def get_short_help(self) -> str:
        return self.command.help.partition("\n")[0]

    def get_long_help(self) -> str:
        return self.command.help.partition("\n")[2]

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        line: Any,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        core = self._plugin.core
        # One of pyext's callbacks may be waiting for the lock that lldb holds for this command.
        if context.GetProcess().GetState() in RUNNING:
            result.SetError("pyext: the process is running. Stop it with `process interrupt`.")
            return
        self._plugin.adapter.known_registers.forget()
        terminal = os.isatty(1)
        colour = terminal and debugger.GetUseColor()
        try:
            with self._plugin.within(context):
                python = python_frame_of(context.GetThread().GetSelectedFrame())
                if python:
                    core.session.select_python_frame(python.sp, python.address)
                resumes = core.session.run(self.command.name, line, result.Print, terminal, colour)
            result.SetStatus(lldb.eReturnStatusSuccessFinishResult)
            if resumes:
                resume(self._plugin, context.GetProcess(), result)
        except core.error as error:
            result.SetError(f"pyext: {error}")
        except KeyboardInterrupt:
            result.SetError("Interrupted.")


class ParsedCommand(RawCommand):
    """lldb completes only options that it parses itself, so this joins the line up again."""

    _words: list[str]

    def get_long_help(self) -> str:
        # lldb lists the options itself.
        return super().get_long_help().partition("\n\n  --")[0]

    def get_flags(self) -> int:
        return 0

    def get_options_definition(self) -> dict[str, dict[str, object]]:
        return {
            option.name: {
                "short_option": option.letter,
                "help": option.help,
                **({"value_type": lldb.eArgTypeValue} if option.value else {}),
            }
            for option in self.command.options
        }

    def get_args_definition(self) -> list[list[dict[str, object]]]:
        return [[{"arg_type": lldb.eArgTypeName, "repeat": "optional"}]]

    def option_parsing_started(self) -> None:
        self._words = []

    def set_option_value(self, _context: object, name: str, value: str | None) -> bool:
        self._words += [f"--{name}", value] if value else [f"--{name}"]
        return True

    def handle_argument_completion(self, words: list[str], index: int, end: int) -> object:
        word = words[index][:end] if index < len(words) else ""
        return {"values": self._plugin.core.complete(self.command, word)}

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        line: Any,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        operands = [line.GetItemAtIndex(i).GetStringValue(4096) for i in range(line.GetSize())]
        super().__call__(debugger, shlex.join(self._words + operands), context, result)


class OwnStep(RawCommand):
    """One of lldb's short names for a step. At a Python line it is pyext's step."""

    elsewhere: ClassVar[str]

    def get_short_help(self) -> str:
        return f"At a Python line, `{self.command.name}`. Elsewhere, `{self.elsewhere}`."

    def __call__(
        self,
        debugger: lldb.SBDebugger,
        line: Any,
        context: lldb.SBExecutionContext,
        result: lldb.SBCommandReturnObject,
    ) -> None:
        at_python_line = False
        if context.GetFrame() and context.GetProcess().GetState() not in RUNNING:
            self._plugin.adapter.known_registers.forget()
            with self._plugin.within(context) as core:
                at_python_line = bool(core.session.frame_of_python_line())
        if at_python_line:
            super().__call__(debugger, line, context, result)
        else:
            debugger.GetCommandInterpreter().HandleCommand(f"{self.elsewhere} {line}", result)


def _take_over_steps(debugger: lldb.SBDebugger, commands: list[Command]) -> None:
    """Only those aliases that still mean what lldb has made them mean."""
    for alias, name in OWN_STEPS.items():
        meaning = lldb.SBCommandReturnObject()
        debugger.GetCommandInterpreter().ResolveCommand(alias, meaning)
        elsewhere = (meaning.GetOutput() or "").strip()
        if not elsewhere.startswith(("thread step-", "_regexp-step")):
            continue
        command = next(each for each in commands if each.name == name)
        fields = {"command": command, "elsewhere": elsewhere}
        globals()[f"Own_{alias}"] = type(f"Own_{alias}", (OwnStep,), fields)
        execute(debugger, f"command unalias {alias}")
        execute(debugger, f"command script add --overwrite --class {__name__}.Own_{alias} {alias}")


def register(debugger: lldb.SBDebugger) -> None:
    commands = Plugin.of(debugger).core.commands
    can_parse = importlib.util.find_spec("lldb.plugins.parsed_cmd") is not None  # from lldb 19
    execute(debugger, f'command container add --overwrite --help "{SUMMARY}" pyext')
    # break-on-load and its kin would make these short forms ambiguous.
    for short in ("br", "bre", "brea", "break"):
        if not debugger.GetCommandInterpreter().AliasExists(short):
            execute(debugger, f"command alias {short} breakpoint")
    for command in commands:
        parsed = can_parse and bool(command.options) and not command.takes_expression
        # lldb finds a command's class by its name.
        name = "Command_" + command.name.replace("-", "_")
        globals()[name] = type(
            name, (ParsedCommand if parsed else RawCommand,), {"command": command}
        )
        add = f"command script add --overwrite {'--parsed' * parsed} --class {__name__}.{name}"
        execute(debugger, f"{add} pyext {command.name}")
        if not command.only_after_pyext:
            execute(debugger, f"{add} {command.name}")
    _take_over_steps(debugger, commands)
