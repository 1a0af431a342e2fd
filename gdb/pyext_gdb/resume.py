"""Lets the process go on after a command, as the core asks."""

from __future__ import annotations

import gdb

from . import ctrl_c
from .control import GdbControl
from .inferiors import is_running, select, selection_kept


def resume(control: GdbControl) -> None:
    """gdb says nothing of a stop at a hidden breakpoint, so a step is a plain `continue`."""
    stepped = gdb.selected_inferior()
    try:
        with control.scheduler.stepping(), ctrl_c.left_to_gdb():
            gdb.execute("continue")
    except (KeyboardInterrupt, gdb.error):
        control.before_stop()  # The step is over, though the program may not have run at all.
        raise
    if stepped != gdb.selected_inferior() and stepped.is_valid() and not is_running(stepped):
        with selection_kept():  # Another process has stopped first, which ends the step too.
            if select(stepped):
                control.notify("stopped")
