"""pyext's hidden breakpoints in one process."""

from __future__ import annotations

import contextlib
import functools
import re
import struct

import gdb

from .console import output_or_nothing
from .killed import is_killed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from pyext_binding import Core

# The probes at which gdb reads the loader's list. Where there are any, it reads that nowhere else.
LOADER_PROBE = re.compile(r"rtld\s+(?:init|reloc|unmap)_complete\s+(0x\w+)")
LOADER_TRAPS = ("loader", "loader-ahead")
ALL_TRAPS = (*LOADER_TRAPS, "trap", "watch")
AT_BASE, AT_ENTRY = 7, 9
ENTRY_IN_ELF_HEADER = 24


def _read_code(address: int) -> bytes:
    """As much as the longest breakpoint instruction covers."""
    try:
        return bytes(gdb.selected_inferior().read_memory(address, 4))
    except gdb.error:
        return b""


def auxiliary_vector(pid: int) -> dict[int, int]:
    with open(f"/proc/{pid}/auxv", "rb") as file:
        return dict(struct.iter_unpack("QQ", file.read()))


def _first_instruction(pid: int) -> int:
    """That of the loader, or else of a static program. 0 if it is not known."""
    try:
        vector = auxiliary_vector(pid)
        if not vector.get(AT_BASE):
            return int(vector.get(AT_ENTRY, 0))
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            memory.seek(vector[AT_BASE] + ENTRY_IN_ELF_HEADER)
            return int(vector[AT_BASE] + struct.unpack("Q", memory.read(8))[0])
    except (OSError, struct.error):
        return 0


class TrapAddress(gdb.Function):
    """For pyext's own use: the address of one of its hidden breakpoints."""

    # gdb plants `break *ADDRESS` in every process, and in another program that address may be the
    # middle of an instruction. It does evaluate the address for each process, though. So in the
    # others, a trap lies at the loader's first instruction, which runs only once. The program's own
    # entry would not do: at an exec, gdb takes out only the breakpoints that lie in libraries.

    def __init__(self, core: Core) -> None:
        super().__init__("_pyext_trap")
        vars(self)["invoke"] = core.hold_signals(self._invoke)

    @staticmethod
    def _invoke(owner: gdb.Value, address: gdb.Value) -> int:
        space = gdb.current_progspace()
        sharers = [each for each in gdb.inferiors() if each.progspace == space]
        if not sharers or any(each.num == int(owner) for each in sharers):
            return int(address)
        return _first_instruction(sharers[0].pid) or int(address)


def location_in(inferior: int, address: int) -> str:
    """For a breakpoint that belongs in one process only."""
    return f"*$_pyext_trap({inferior}, {address:#x})"


class Trap(gdb.Breakpoint):
    """A hidden breakpoint or watchpoint. `owner` is the number of its inferior."""

    def __init__(
        self, kind: str, address: int, owner: int, core: Core, on_hit: Callable[[], bool]
    ) -> None:
        if kind == "watch":
            super().__init__(
                f"*(int *) {address:#x}", gdb.BP_WATCHPOINT, gdb.WP_ACCESS, internal=True
            )
        else:
            try:
                super().__init__(location_in(owner, address), internal=True)
            except gdb.error:
                # gdb keeps a breakpoint that it could not plant in a killed process.
                if not self.is_valid() or not any(map(is_killed, gdb.inferiors())):
                    raise
        self.silent = True
        self.owner = owner
        self.code = _read_code(address) if kind in LOADER_TRAPS else b""
        self.on_hit: Callable[[], bool] | None = on_hit
        vars(self)["stop"] = core.hold_signals(self._stop, if_interrupted=True)

    def _stop(self) -> bool:
        if self.on_hit is None or gdb.selected_inferior().num != self.owner:
            return False
        return self.on_hit()


class SpentTraps:
    """gdb may not lose a breakpoint while it decides whether to stop at it."""

    def __init__(self) -> None:
        self._traps: list[Trap] = []

    def add(self, trap: Trap) -> None:
        trap.on_hit = None
        trap.enabled = False
        self._traps.append(trap)

    def delete(self) -> None:
        while self._traps:
            with contextlib.suppress(RuntimeError):
                self._traps.pop().delete()


class Traps:
    """To plant any, the process must be the selected one."""

    def __init__(self, core: Core, spent: SpentTraps, on_hit: Callable[[str, int], bool]) -> None:
        self.watches_loads = False
        self.load_notifier = 0  # as the process itself gives it, once the core has read that
        self._core = core
        self._spent = spent
        self._on_hit = on_hit
        self._traps: dict[tuple[str, int], Trap] = {}

    def is_empty(self) -> bool:
        return not self._traps

    def at_loader(self) -> list[int]:
        return [address for kind, address in self._traps if kind in LOADER_TRAPS]

    def set(self, kind: str, addresses: list[int]) -> None:
        for key in [key for key in self._traps if key[0] == kind and key[1] not in addresses]:
            trap = self._traps.pop(key)
            if trap.is_valid():
                self._spent.add(trap)
        for address in addresses:
            if (kind, address) not in self._traps:
                self._plant(kind, address)

    def clear(self) -> None:
        self.load_notifier = 0
        for kind in ALL_TRAPS:
            self.set(kind, [])

    def arm_loader(self) -> None:
        probes, notifier = [], []
        if self.watches_loads and gdb.selected_inferior().pid:
            listed = output_or_nothing("info probes stap ^rtld$")
            probes = [int(address, 16) for address in LOADER_PROBE.findall(listed)]
            # Unlike a command, an expression can fail here without ending the user's `run`.
            with contextlib.suppress(gdb.error):
                notifier = [int(gdb.parse_and_eval("&_dl_debug_state"))]
            if self.load_notifier and notifier != [self.load_notifier]:
                probes, notifier = [], [self.load_notifier]
        self.set("loader", probes or notifier)
        self.set("loader-ahead", notifier if probes else [])

    def renew(self) -> None:
        """Call it before gdb reads symbols, which gives each breakpoint new locations.

        A trap has one in each process. If a thread's last stop was at an old one, gdb warns of that
        after every command, for as long as the trap exists.
        """
        for (kind, address), trap in list(self._traps.items()):
            if kind != "watch":
                self._plant(kind, address)
                self._spent.add(trap)

    def replant_at_loader(self) -> None:
        """After dlmopen(), gdb 13 to 16 can take the loader itself for unloaded.

        They then forget the breakpoints in it, and leave the breakpoint instructions behind.
        """
        for (kind, address), trap in list(self._traps.items()):
            if kind not in LOADER_TRAPS:
                continue
            if "<PENDING>" in output_or_nothing(f"maint info breakpoints {trap.number}"):
                gdb.selected_inferior().write_memory(address, trap.code)
                self._spent.add(trap)
                self._plant(kind, address)

    def _plant(self, kind: str, address: int) -> None:
        owner = gdb.selected_inferior().num
        on_hit = functools.partial(self._on_hit, kind, address)
        self._traps[kind, address] = Trap(kind, address, owner, self._core, on_hit)
