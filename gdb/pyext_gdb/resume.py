"""Lets the process go on after a command, as the core asks."""

from __future__ import annotations

import contextlib

import gdb

from pyext_binding import walk

from . import ctrl_c
from .console import setting
from .control import GdbControl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def resume(control: GdbControl, how: str) -> None:
    if how in ("step", "run"):
        how = _walk(control, how)
    if how == "show":
        gdb.execute("frame")
    elif how:
        try:
            with ctrl_c.left_to_gdb():
                gdb.execute("continue")
        except KeyboardInterrupt:
            control.before_stop()  # The step is over, though the program may not have run at all.
            raise


def _walk(control: GdbControl, how: str) -> str:
    """Signals stay held throughout, since gdb loses a Ctrl-C that meets the end of a step."""
    stops: list[str] = []  # the reason for each, or nothing for one of the walk's own
    note = control.core.hold_signals(lambda stop: stops.append(_users_reason(stop)))
    pressed = False

    def advance(how: str) -> tuple[int, int] | None:
        stops.clear()
        if ctrl_c.is_wanted_out():
            raise KeyboardInterrupt
        gdb.execute("stepi" if how == "step" else "continue")
        if not stops or any(stops):
            return None
        frame = gdb.newest_frame()
        return frame.pc(), int(frame.read_register("sp"))

    def notify(kind: str, pc: int, sp: int) -> Any:
        nonlocal pressed
        control.walking = kind == "arrived"
        if not control.walking:
            pressed = ctrl_c.take()
        if kind == "arrived" or gdb.selected_inferior().pid:
            return control.notify(kind, pc, sp)
        return None

    with contextlib.ExitStack() as undo:
        gdb.events.stop.connect(note)
        undo.callback(gdb.events.stop.disconnect, note)
        control.walking = True
        undo.callback(control.end_walk)
        undo.enter_context(setting("scheduler-locking", "step"))
        undo.enter_context(setting("suppress-cli-notifications", "on"))
        undo.enter_context(ctrl_c.halting_the_program(control.core))
        how = walk(how, advance, notify)
    pressed = ctrl_c.take() or pressed
    for reason in filter(None, stops):  # of which gdb was told to say nothing
        gdb.write(f"Stopped by {reason}.\n")
    if pressed and not any(stops):
        gdb.write("Interrupted.\n")
        if how == "continue":
            control.notify("stopped")
    return "show" if gdb.selected_inferior().pid and (pressed or any(stops)) else how


def _users_reason(stop: Any) -> str:
    if isinstance(stop, gdb.SignalEvent):
        return stop.stop_signal
    # By now pyext may have deleted the hidden breakpoint that caused the stop.
    visible = [
        each for each in getattr(stop, "breakpoints", []) if each.is_valid() and each.visible
    ]
    return ", ".join(f"breakpoint {each.number}" for each in visible)
