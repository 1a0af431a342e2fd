"""Python frames in gdb's own backtrace, through a frame filter."""

from __future__ import annotations

import gdb
from gdb.FrameDecorator import FrameDecorator

from .console import ide_protocol
from .device import focus
from .frames import shares_callers_stack_pointer, stack_pointer
from .values import in_host_charset, text_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from pyext_binding import Core
    from pyext_records import BacktraceFrame

SETTING = "pyext python-frames"


class Name(str):
    """MI takes a str for a symbol, and DAP asks it for this."""

    @property
    def print_name(self) -> str:
        return str(self)


class Variable:
    def __init__(self, name: str, text: str) -> None:
        self._name, self._text = Name(in_host_charset(name)), text

    def symbol(self) -> str:
        return self._name

    def value(self) -> gdb.Value:
        return text_value(self._text)


class PythonFrame(FrameDecorator):
    """Stands on the native frame that runs it, and so has that frame's level and address."""

    def __init__(self, native: Any, facts: BacktraceFrame) -> None:
        super().__init__(native)
        self._facts = facts
        self._variables = [Variable(*each) for each in facts.variables]
        self.callers: list[PythonFrame] = []
        self.has_level = True

    def function(self) -> str:
        return f"[Python] {in_host_charset(self._facts.function)}"

    def filename(self) -> str:
        return in_host_charset(self._facts.file)

    def line(self) -> int | None:
        return self._facts.line or None

    def frame_args(self) -> Any:
        # MI asks for locals by level, but lists the arguments of all frames.
        return None if self.has_level else self._variables

    def frame_locals(self) -> Any:
        return self._variables or None

    def elided(self) -> Any:
        return self.callers or None


class NativeFrame(FrameDecorator):
    """gdb prints what a frame calls its elided frames below it, indented."""

    def __init__(self, native: Any, python: list[PythonFrame]) -> None:
        super().__init__(native)
        self._python = python

    def function(self) -> Any:
        name = super().function()
        # For a bare address gdb 13 prints nothing, where its own backtrace has "??".
        return (self.inferior_frame().name() or "??") if isinstance(name, int) else name

    def elided(self) -> Any:
        others = list(super().elided() or [])
        return [*self._python, *others] or None


class ShowPythonFrames(gdb.Parameter):
    """When this is on, `backtrace` shows Python frames below the native frame that runs them."""

    set_doc = "Set whether backtrace shows Python frames."
    show_doc = "Show whether backtrace shows Python frames."

    def __init__(self) -> None:
        super().__init__(SETTING, gdb.COMMAND_STACK, gdb.PARAM_BOOLEAN)
        self.turn(on=True)

    # In cuda-gdb 12.1 a parameter's `value` attribute is not tied to the setting.
    @staticmethod
    def turn(*, on: bool) -> None:
        gdb.execute(f"set {SETTING} {'on' if on else 'off'}", to_string=True)

    def get_set_string(self) -> str:
        return ""

    def get_show_string(self, svalue: str) -> str:
        return f"Python frames in backtrace are {svalue}."


class PythonFrameFilter:
    name = "pyext"
    priority = 50

    def __init__(self, core: Core) -> None:
        self._core = core
        self._setting = ShowPythonFrames()
        self._frames: dict[int, list[BacktraceFrame]] = {}
        self._at_line = False

    @property
    def enabled(self) -> bool:
        """gdb asks this before each backtrace. Any enabled filter changes how gdb prints frames,
        so this one is enabled only for a thread that has Python frames."""
        self._frames = {}
        if gdb.parameter(SETTING) and not focus():
            try:
                backtrace = self._core.session.python_frames(bool(ide_protocol()))
                self._at_line = backtrace.at_python_line
                for facts in backtrace.frames:
                    self._frames.setdefault(facts.sp, []).append(facts)
            except self._core.error:
                return False
        return bool(self._frames)

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._setting.turn(on=value)

    def filter(self, natives: Iterable[Any]) -> Iterator[Any]:
        waiting, protocol = self._frames, ide_protocol()
        hides_agent = self._at_line and protocol == "dap"
        for native in natives:
            frame = native.inferior_frame()
            real = waiting and frame.type() == gdb.NORMAL_FRAME
            real = real and not shares_callers_stack_pointer(frame)
            found = waiting.pop(stack_pointer(frame), []) if real else []
            python = [PythonFrame(native, facts) for facts in found]
            hides_agent = hides_agent and not python
            if python and protocol == "mi":  # in which a native frame has one level
                python[0].callers = python[1:]
                for caller in python[1:]:
                    caller.has_level = False
                yield python[0]
            elif python and protocol == "dap":
                yield from python
            elif not hides_agent:
                yield NativeFrame(native, python)


def install_frame_filter(core: Core) -> None:
    gdb.frame_filters[PythonFrameFilter.name] = PythonFrameFilter(core)
