"""Talks to the debugger, and notices when it has gone. See control/agent_channel.h."""

from __future__ import annotations

# The program may replace these later, as a test's mocks do.
from posix import O_RDONLY, close, ctermid, read
from posix import open as open_descriptor

from .modules import monotonic, sleep
from .signals import reraise_if_from_signal_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


# The version of the messages and their answers. bootstrap.py and agent_channel.h have it too.
PROTOCOL = "2"
MAILBOX_SIZE = 1 << 18
SECONDS_BETWEEN_LOOKS = 0.05
SECONDS_BETWEEN_QUESTIONS = 2
MOST_TRIES = 100
SECONDS_BETWEEN_TRIES = 0.01


def tracer_pid() -> int | None:
    """0 if this thread has no tracer, or one outside its PID namespace. None if it is not known."""
    try:
        status = open_descriptor("/proc/thread-self/status", O_RDONLY)
        try:
            return int(read(status, 1024).partition(b"\nTracerPid:")[2].split()[0])
        finally:
            close(status)
    except (OSError, IndexError, ValueError) as error:
        reraise_if_from_signal_handler(error)
        return None


class Debugger:
    def __init__(self) -> None:
        self.tracer = 0  # as last seen; it stays 0 for one that cannot be seen from here
        self.next_look = 0.0

    def has_gone(self) -> bool:
        tracer = tracer_pid()
        self.tracer = tracer or self.tracer
        return tracer == 0 and self.tracer != 0

    def ask(
        self,
        kind: str,
        numbers: str,
        text: str,
        mailbox: bytearray,
        is_wanted: Callable[[], bool],
        traceback: object = None,
    ) -> bool:
        """The debugger reads these variables and answers in `mailbox`. False if it has gone."""
        protocol = PROTOCOL  # noqa: F841 - the debugger reads it too
        known = self.tracer
        for _ in range(MOST_TRIES):
            # A debugger that was killed may have left its breakpoint behind.
            if self.has_gone():
                return False
            ctermid()
            if kind == "busy" and mailbox[0]:  # To look would release the GIL: see watchers.py.
                break
            # The user may have detached while the thread stood here.
            if self.has_gone():
                return False
            if mailbox[0] or not known or self.tracer != known or not is_wanted():
                break
            sleep(SECONDS_BETWEEN_TRIES)  # lldb lifts all breakpoints while a thread is in vfork.
        return bool(mailbox[0])

    def is_in_doubt(self) -> bool:
        """Whether to ask if it is still there. Hooks call this often, so it mostly does nothing."""
        now = monotonic()
        if now < self.next_look:
            return False
        self.next_look = now + (SECONDS_BETWEEN_LOOKS if self.tracer else SECONDS_BETWEEN_QUESTIONS)
        return not self.tracer or tracer_pid() not in (self.tracer, None)
