"""A thread's registers, with few round trips to lldb-server.

lldb asks its server for each register on its own, which would be half of the time of a step. The
server's report of a thread's stop has them all.
"""

from __future__ import annotations

import re

import lldb

from .frames import innermost_frame

IN_REPORT = re.compile(r"(?<=;)([0-9a-f]{2}):([0-9a-f]{16})(?=;)")


def _general(thread: lldb.SBThread) -> lldb.SBValue:
    return innermost_frame(thread).GetRegisters().GetValueAtIndex(0)


def _one_by_one(thread: lldb.SBThread, names: list[str]) -> dict[str, int]:
    general, values = _general(thread), {}
    for name in names:
        error = lldb.SBError()
        value = general.GetChildMemberWithName(name).GetValueAsUnsigned(error)
        if error.Success():
            values[name] = value
    return values


def _reported(thread: lldb.SBThread, numbers: dict[str, int]) -> dict[str, int]:
    result = lldb.SBCommandReturnObject()
    thread.GetProcess().GetTarget().GetDebugger().GetCommandInterpreter().HandleCommand(
        f"process plugin packet send qThreadStopInfo{thread.GetThreadID():x}",
        lldb.SBExecutionContext(thread),
        result,
    )
    digits = {int(number, 16): text for number, text in IN_REPORT.findall(result.GetOutput() or "")}
    return {
        name: int.from_bytes(bytes.fromhex(digits[number]), "little")
        for name, number in numbers.items()
        if number in digits
    }


class Registers:
    def __init__(self) -> None:
        self._stop = (0, 0)
        self._known: dict[tuple[int, tuple[str, ...]], dict[str, int]] = {}  # at that stop
        # The server's numbers for some names, in that process. Empty if its reports are of no use.
        self._numbers: dict[tuple[str, ...], dict[str, int]] = {}

    def forget(self) -> None:
        """Call it if one may have been written."""
        self._known = {}

    def of(self, thread: lldb.SBThread, names: list[str], *, is_selected: bool) -> dict[str, int]:
        process = thread.GetProcess()
        stop = process.GetUniqueID(), process.GetStopID(True)
        if stop[0] != self._stop[0]:
            self._numbers = {}
        if stop != self._stop:
            self._stop, self._known = stop, {}
        key = thread.GetThreadID(), tuple(names)
        if not self._known.get(key):
            # A report also lists all threads, so to get one for each would take quadratic time.
            self._known[key] = (self._read if is_selected else _one_by_one)(thread, names)
        return self._known[key]

    def _read(self, thread: lldb.SBThread, names: list[str]) -> dict[str, int]:
        numbers = self._numbers.get(tuple(names))
        if numbers and len(values := _reported(thread, numbers)) == len(numbers):
            return values
        values = _one_by_one(thread, names)
        if numbers is None and values:
            general, process = _general(thread), thread.GetProcess()
            numbers = {name: general.GetIndexOfChildWithName(name) for name in values}
            is_own_server = process.GetTarget().GetPlatform().GetName() == "host"
            agrees = is_own_server and _reported(thread, numbers) == values
            self._numbers[tuple(names)] = numbers if agrees else {}
        return values
