"""Keeps gdb from reading the interpreter's own debug info until something needs it.

gdb expands the debug info around each breakpoint and each stop. For a Python that was built with
LTO, as conda-forge's is, that takes seconds, and pyext's hidden breakpoints lie there.
"""

from __future__ import annotations

import os
import struct

import gdb

from pyext_binding import has_debug_info

from .console import output_of, output_or_nothing
from .traps import AT_ENTRY, ENTRY_IN_ELF_HEADER, auxiliary_vector


class InterpreterSymbols:
    """Without the debug info gdb has the program's names, but cannot unwind through it."""

    def __init__(self) -> None:
        self._waiting = 0  # the number of the inferior that lacks it
        self._added: dict[int, str] = {}  # the file's name in gdb, by that number

    def file_command(self, program: str) -> str:
        """The one with which to open it."""
        if not os.path.basename(program).startswith("python") or not has_debug_info(program):
            return "file"
        self._waiting = gdb.selected_inferior().num
        return "file -readnever"

    def read_if_it_holds(self, addresses: list[int]) -> None:
        inferior = gdb.selected_inferior()
        if inferior.num != self._waiting:
            return
        # Under its usual name, the new objfile would look like an exec.
        path = f"/proc/{inferior.pid}/exe"
        try:
            entry, size = auxiliary_vector(inferior.pid)[AT_ENTRY], os.path.getsize(path)
            with open(path, "rb") as file:
                (linked_entry,) = struct.unpack_from("Q", file.read(64), ENTRY_IN_ELF_HEADER)
        except OSError:
            return
        if any(abs(each - entry) < size and not gdb.solib_name(each) for each in addresses):
            self._waiting, self._added[inferior.num] = 0, path
            output_of(f"add-symbol-file {path} -o {entry - linked_entry:#x}")

    def forget_program(self) -> None:
        number = gdb.selected_inferior().num
        self._waiting = 0 if number == self._waiting else self._waiting
        if number in self._added:
            output_or_nothing(f"remove-symbol-file {self._added.pop(number)}")
