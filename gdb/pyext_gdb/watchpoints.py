"""The hidden hardware watchpoints behind watch-tensor."""

from __future__ import annotations

import functools

import gdb

from .console import setting
from .control import GdbControl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from pyext_binding import Core

IN_HARDWARE = (gdb.BP_HARDWARE_WATCHPOINT, gdb.BP_READ_WATCHPOINT, gdb.BP_ACCESS_WATCHPOINT)


class WriteWatchpoint(gdb.Breakpoint):
    def __init__(self, address: int, size: int, on_hit: Callable[[], bool]) -> None:
        with setting("language", "c"):
            expression = f"*(unsigned char (*)[{size}]) {address:#x}"
            super().__init__(expression, gdb.BP_WATCHPOINT, gdb.WP_WRITE, internal=True)
        self.silent = True
        vars(self)["stop"] = on_hit

    def read_again(self) -> None:
        """gdb passes over a write of the value that it saw last. If one instruction meets several
        watchpoints, it sees the new value of only one."""
        with setting("language", "c"):
            self.enabled = False
            self.enabled = True


class GdbWatchpoints(GdbControl):
    def __init__(self) -> None:
        super().__init__()
        self._writes: dict[tuple[int, int], WriteWatchpoint] = {}
        self._spent_writes: list[WriteWatchpoint] = []
        self._stops_for_write = False
        self._watched_inferior = 0

    def connect(self, core: Core) -> None:
        super().connect(core)
        gdb.events.stop.connect(core.hold_signals(self._show_writer))
        gdb.events.stop.connect(core.hold_signals(self.after_stop))  # It must be the last to speak.

    def other_watchpoints(self) -> int:
        if not gdb.parameter("can-use-hw-watchpoints"):
            raise gdb.error("watch-tensor needs `set can-use-hw-watchpoints 1`.")
        if self._writes and self._watched_inferior != gdb.selected_inferior().num:
            raise gdb.error(
                "watch-tensor works in one process at a time. Delete the watches of inferior "
                f"{self._watched_inferior} first."
            )
        return sum(
            each.enabled and each.type in (*IN_HARDWARE, gdb.BP_HARDWARE_BREAKPOINT)
            for each in gdb.breakpoints()
            if not isinstance(each, WriteWatchpoint)
        )

    def write_watchpoints(self) -> list[int]:
        return [address for (address, _), each in self._writes.items() if each.is_valid()]

    def set_write_watchpoints(self, ranges: list[tuple[int, int]]) -> None:
        if self._writes and self._watched_inferior != gdb.selected_inferior().num:
            return
        self._watched_inferior = gdb.selected_inferior().num
        for key in set(self._writes) - set(ranges):
            self._spent_writes.append(self._writes.pop(key))
        self._delete_spent_writes()
        for key in set(ranges) - set(self._writes):
            on_hit = functools.partial(self._on_write, key)
            self._writes[key] = WriteWatchpoint(
                *key, self.core.hold_signals(on_hit, if_interrupted=True)
            )
            if self._writes[key].type not in IN_HARDWARE:
                raise gdb.error("gdb has no hardware watchpoint to spare for this process.")

    def _delete_spent_writes(self) -> None:
        # gdb may not lose a watchpoint while it decides whether to stop at it.
        for each in filter(gdb.Breakpoint.is_valid, self._spent_writes):
            if self.in_callback:
                each.enabled = False
            else:
                each.delete()
        self._spent_writes = [each for each in self._spent_writes if each.is_valid()]

    def _on_write(self, key: tuple[int, int]) -> bool:
        with self.callback():
            stops = key in self._writes and self.notify("written", key[0]).stop
        self._stops_for_write |= stops
        return stops

    def _show_writer(self, _event: object) -> None:
        """Only now has gdb stopped the other threads, one of which may have the Python line."""
        self._delete_spent_writes()
        if not self._stops_for_write:
            return
        self._stops_for_write = False
        self.notify("writer")
        for each in self._writes.values():
            if each.is_valid():
                each.read_again()
