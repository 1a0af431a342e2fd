"""Keeps gdb from reading the interpreter's own debug info until something needs it.

gdb expands the debug info around each breakpoint and each stop. For a Python that was built with
LTO, as conda-forge's is, that takes seconds, and pyext's hidden breakpoints lie there.
"""

from __future__ import annotations

import os
import struct

import gdb

from .console import output_of, output_or_nothing
from .traps import AT_ENTRY, ENTRY_IN_ELF_HEADER, auxiliary_vector

CPYTHONS_FOLDERS = {"Include", "Modules", "Objects", "Parser", "Programs", "Python"}
ELF_HEADER = struct.Struct("5s35xQ10xH2xH")  # its start, e_shoff, e_shentsize and e_shstrndx
SECTION_HEADER = struct.Struct("24xQQ")  # sh_offset and sh_size


def _hide_debug_sections(program: str) -> int:
    """A copy in memory in which they have other names, or -1 if there are none.

    gdb's own -readnever would also drop the unwind information.
    """
    with open(program, "rb") as file:
        start, headers, header_size, index = ELF_HEADER.unpack(file.read(ELF_HEADER.size))
        if start != b"\x7fELF\2":
            return -1
        header = os.pread(file.fileno(), SECTION_HEADER.size, headers + index * header_size)
        offset, size = SECTION_HEADER.unpack(header)
        names = os.pread(file.fileno(), min(size, 1 << 20), offset)
        if b".debug_info\0" not in names:
            return -1
        copy = os.memfd_create("interpreter")
        copied = 0
        while count := os.sendfile(copy, file.fileno(), copied, 1 << 30):
            copied += count
    os.pwrite(copy, names.replace(b".debug_", b".hidden"), offset)
    return copy


class InterpreterSymbols:
    def __init__(self) -> None:
        self.program = ""  # that has a stand-in
        self._waiting = 0  # the number of the inferior that lacks the debug info
        self._added = 0  # or that of the one that has got it

    def stand_in_for(self, program: str) -> str:
        """The file that gdb is to open in place of this program, if any."""
        if not os.path.basename(program).startswith("python") or not program.isprintable():
            return ""
        try:
            copy = _hide_debug_sections(program)
        except (OSError, OverflowError, AttributeError, struct.error):  # Some lack memfd_create.
            return ""
        if copy < 0:
            return ""
        self.program, self._waiting = program, gdb.selected_inferior().num
        return f"/proc/{os.getpid()}/fd/{copy}"

    def read_for_source(self, file: str) -> None:
        if CPYTHONS_FOLDERS.intersection(file.split("/")):
            self.read()

    def read(self, for_addresses: list[int] | None = None) -> None:
        inferior = gdb.selected_inferior()
        if inferior.num != self._waiting:
            return
        path = f"/proc/{inferior.pid}/exe"
        try:
            entry, size = auxiliary_vector(inferior.pid)[AT_ENTRY], os.path.getsize(path)
            with open(path, "rb") as file:
                (linked_entry,) = struct.unpack_from("Q", file.read(64), ENTRY_IN_ELF_HEADER)
        except OSError:
            return
        addresses = [entry] if for_addresses is None else for_addresses
        if any(abs(each - entry) < size and not gdb.solib_name(each) for each in addresses):
            self._waiting, self._added = 0, inferior.num
            output_of(f"add-symbol-file {path} -o {entry - linked_entry:#x}")

    def forget_program(self) -> None:
        number = gdb.selected_inferior().num
        if number == self._added:
            output_or_nothing(f'remove-symbol-file "{os.path.realpath(self.program)}"')
        if number in (self._waiting, self._added):
            self._waiting = self._added = 0
