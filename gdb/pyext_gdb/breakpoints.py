"""The user's own breakpoints in gdb."""

from __future__ import annotations

import re

import gdb

from pyext_records import Breakpoint

from .console import output_of, setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyext_records import TypedLocation


class GdbBreakpoints:
    last_deleted = 0  # gdb still lists it as it tells of that

    def breakpoints(self) -> list[Breakpoint]:
        return [
            Breakpoint(
                number=each.number,
                location=location_of(each),
                condition=_condition(each),
                enabled=each.enabled,
                bound=not each.pending,
                temporary=each.temporary,
                hits=each.hit_count,
                ignore=each.ignore_count,
            )
            for each in gdb.breakpoints()
            if each.number > 0 and each.number != self.last_deleted
        ]

    def add_breakpoint(self, location: TypedLocation) -> int:
        with setting("breakpoint pending", "on"):
            output_of(f"break {location.text}")
        return int(gdb.parse_and_eval("$bpnum"))


def has_commands() -> bool:
    return any(each.number > 0 and each.enabled and each.commands for each in gdb.breakpoints())


def location_of(breakpoint: gdb.Breakpoint) -> str:
    if breakpoint.type not in (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT):
        return ""
    return breakpoint.location or ""


def _condition(breakpoint: gdb.Breakpoint) -> str:
    if breakpoint.condition or not breakpoint.pending or ".py" not in location_of(breakpoint):
        return breakpoint.condition or ""
    # Before gdb 16, only this shows the condition of one that is pending.
    listed = re.search(r" if (.*)", output_of(f"info breakpoints {breakpoint.number}"))
    return listed[1].strip() if listed else ""
