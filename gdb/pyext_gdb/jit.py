"""Gives gdb the symbols of generated code that it has missed.

gdb follows a JIT only if it has the symbols of the JIT's library when the code is compiled, or when
it attaches. With lazy symbols it may not have.
"""

from __future__ import annotations

import tempfile
from typing import IO

from .console import output_or_nothing


class GeneratedSymbols:
    def __init__(self) -> None:
        self._files: dict[bytes, IO[bytes]] = {}

    def add(self, pc: int, image: bytes) -> None:
        """`image` is an ELF file with the addresses that the code has in the process."""
        if image in self._files or " in section " in output_or_nothing(f"info symbol {pc:#x}"):
            return
        file = tempfile.NamedTemporaryFile(prefix="pyext-jit-")  # noqa: SIM115
        file.write(image)
        file.flush()
        self._files[image] = file
        output_or_nothing(f'with confirm off -- add-symbol-file "{file.name}"')

    def keep_only(self, images: list[bytes]) -> None:
        """The JIT may have freed the other code, and put something else in its place."""
        for image in [each for each in self._files if each not in images]:
            with self._files.pop(image) as file:
                output_or_nothing(f'with confirm off -- remove-symbol-file "{file.name}"')
