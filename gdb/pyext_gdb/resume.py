"""Lets the process go on after a command, as the core asks."""

from __future__ import annotations

import gdb

from . import ctrl_c
from .control import GdbControl


def resume(control: GdbControl) -> None:
    """gdb says nothing of a stop at a hidden breakpoint, so a step is a plain `continue`."""
    try:
        with control.scheduler.stepping(), ctrl_c.left_to_gdb():
            gdb.execute("continue")
    except KeyboardInterrupt:
        control.before_stop()  # The step is over, though the program may not have run at all.
        raise
