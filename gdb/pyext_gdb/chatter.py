"""Drops the lines that gdb prints as each child starts, for which it has no setting."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile

import gdb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

STANDARD_OUTPUT, STANDARD_ERROR = 1, 2
WHOEVER = 0  # which is the number of no inferior
CHATTER = re.compile(
    rb"(?m)^(?:\[Thread debugging using libthread_db|Using host libthread_db library"
    rb"|Reading symbols from |\(No debugging symbols found"
    rb"|process \d+ is executing new program).*\n"
)


class Diversion:
    """Sends what gdb prints to a file. gdb.execute does not capture the report of a stop."""

    def __init__(self, descriptors: tuple[int, ...]) -> None:
        _flush()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.originals = {each: os.dup(each) for each in descriptors}
        for each in descriptors:
            os.dup2(self._file.fileno(), each)

    def end(self) -> bytes:
        _flush()
        for each, original in self.originals.items():
            os.dup2(original, each)
            os.close(original)
        with self._file:
            self._file.seek(0)
            return self._file.read()


def pass_on(text: bytes) -> None:
    with open(STANDARD_OUTPUT, "wb", closefd=False) as output:
        output.write(CHATTER.sub(b"", text))


def _flush() -> None:
    gdb.flush(gdb.STDOUT)
    gdb.flush(gdb.STDERR)


class Chatter:
    """While any child is starting, gdb's output is diverted, and passed on at each event."""

    def __init__(self) -> None:
        self._starting: set[int] = set()  # the numbers of their inferiors
        self._diversion: Diversion | None = None

    def begin(self, number: int) -> None:
        self._change_to(self._starting | {number})

    def end(self, number: int) -> None:
        self._change_to(self._starting - {number})

    def end_all(self) -> None:
        self._change_to(set())

    @contextlib.contextmanager
    def dropped(self) -> Iterator[None]:
        """gdb reads a child's debug info only when it is first needed, and always says so."""
        outer = WHOEVER in self._starting
        self.begin(WHOEVER)
        try:
            yield
        finally:
            if not outer:
                self.end(WHOEVER)

    def is_output_a_terminal(self) -> bool:
        originals = self._diversion.originals if self._diversion else {}
        return os.isatty(originals.get(STANDARD_OUTPUT, STANDARD_OUTPUT))

    def _change_to(self, starting: set[int]) -> None:
        self._starting = starting
        if self._diversion:
            diversion, self._diversion = self._diversion, None
            pass_on(diversion.end())
        if starting:
            with contextlib.suppress(OSError):  # With no file to be had, the chatter shows.
                self._diversion = Diversion((STANDARD_OUTPUT,))
