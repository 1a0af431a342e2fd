"""Makes gdb's own step, next and finish act as pyext's at a Python line.

A command of gdb that is replaced cannot be run any more, and a hook can cancel one only with an
error, which ends a script. So the hook begins pyext's step, and puts a hidden breakpoint on the
next instruction. gdb's command runs into that at once, and the program then continues from there.
"""

from __future__ import annotations

import contextlib

import gdb

from .console import define_hook, output_or_nothing, setting
from .resume import resume
from .traps import location_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyext_binding import Core

    from .adapter import GdbAdapter

STEPS = "step", "next", "finish"


class Hook(gdb.Command):
    """For pyext's own hooks of step, next and finish."""

    def __init__(self, core: Core, steps: OwnSteps) -> None:
        super().__init__("pyext own-step", gdb.COMMAND_OBSCURE)
        vars(self)["invoke"] = core.hold_signals(
            lambda word, _tty: steps.go_on() if word == "go-on" else steps.begin(word),
            message_type=gdb.GdbError,
        )


class Detour(gdb.Breakpoint):
    """Ends gdb's own command after one instruction."""

    def __init__(self, address: int) -> None:
        super().__init__(location_in(gdb.selected_inferior().num, address), internal=True)
        self.silent = True
        self.thread = gdb.selected_thread().global_num
        # At the prompt, a hookpost runs before the program stops. In a script, these run too late.
        self.commands = "pyext own-step go-on"


class OwnSteps:
    def __init__(self, core: Core, control: GdbAdapter) -> None:
        self._core, self._control = core, control
        self._detour: Detour | None = None
        self._has_arrived = False
        self._quiet = contextlib.ExitStack()
        Hook(core, self)
        for name in STEPS:
            define_hook(f"hook-{name}", f"pyext own-step {name}")
            define_hook(f"hookpost-{name}", "pyext own-step go-on")
        gdb.events.cont.connect(core.hold_signals(lambda _: self._quiet.close()))
        gdb.events.before_prompt.connect(core.hold_signals(self._undo))
        gdb.events.stop.connect(core.hold_signals(self._on_stop))

    def begin(self, name: str) -> None:
        self._undo()
        self._drop_detour()
        interpreter = self._frame_of_python_line()
        if not interpreter:
            if self._control.is_lazy:
                output_or_nothing("pyext symbols --stack")
            return
        try:
            self._core.session.run(f"py-native-{name}", "", gdb.write, False, False)
        except self._core.error as error:
            raise gdb.GdbError(f"pyext: {error}") from None
        frame = gdb.newest_frame()
        size = int(frame.architecture().disassemble(frame.pc())[0]["length"])
        self._detour = Detour(frame.pc() + size)
        self._control.walking = True
        # These keep gdb from naming the function in which the agent waits.
        self._quiet.enter_context(setting("step-mode", "on"))
        self._control.select_frame(interpreter, 0)

    def go_on(self) -> None:
        if self._has_arrived:
            self._drop_detour()
            resume(self._control)

    def _undo(self) -> None:
        """gdb's own command may have refused its argument, and then the program has not run."""
        self._quiet.close()
        thread = gdb.selected_thread()
        if self._detour and self._control.walking and thread and thread.is_stopped():
            self._drop_detour()
            self._control.walking = False
            self._control.before_stop()

    def _frame_of_python_line(self) -> int:
        """The stack pointer of the interpreter's frame, or 0 if this is no Python stop."""
        thread = gdb.selected_thread()
        if not thread or not thread.is_stopped():
            return 0
        return self._core.session.frame_of_python_line()

    def _on_stop(self, event: gdb.StopEvent) -> None:
        if not self._detour:
            return
        self._has_arrived = list(getattr(event, "breakpoints", ())) == [self._detour]
        self._control.walking = False
        if not self._has_arrived:  # Something else has come first, which ends the step.
            self._detour.enabled = False
            self._control.before_stop()

    def _drop_detour(self) -> None:
        if self._detour and self._detour.is_valid():
            self._detour.delete()
        self._detour, self._has_arrived = None, False
