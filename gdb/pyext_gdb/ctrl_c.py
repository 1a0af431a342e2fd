"""Keeps Ctrl-C from being lost, from breaking pyext's work in two, and from reaching the program.

gdb calls the plugin only through Core.hold_signals, so within the plugin a Ctrl-C is a pending
signal and not an exception. Code that can stop early asks for it with the functions here.
"""

from __future__ import annotations

import contextlib
import signal

import gdb

from pyext_binding import has_signal

from .console import connection_type, output_or_nothing, setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def take() -> bool:
    """Whether it was pressed. If so, gdb will not hear of it."""
    pressed = False
    while signal.sigtimedwait([signal.SIGINT], 0):
        pressed = True
    return pressed


@contextlib.contextmanager
def left_to_gdb() -> Iterator[None]:
    """For a gdb command that takes long, and that Ctrl-C or SIGTERM may cut short."""
    held = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)


def is_wanted_out() -> bool:
    """Whether Ctrl-C, or a signal that ends gdb, is waiting."""
    return bool(signal.sigpending() & ENDING)


def stops_attached_program() -> bool:
    """Whether gdb has attached to the program, and a Ctrl-C would stop it without reaching it."""
    inferior = gdb.selected_inferior()
    return (
        bool(inferior.pid)
        and inferior.was_attached
        and connection_type() == "native"
        and not _has_sigint(inferior.pid, "SigBlk")
        and "SIGINT Yes Yes No" in " ".join(output_or_nothing("info signals SIGINT").split())
    )


def waits_in_program() -> bool:
    """Whether the program has a SIGINT that it has not taken yet.

    That is how gdb passes on a Ctrl-C. If the program stops for another reason first, the signal
    stays pending, and a detach would deliver it.
    """
    return connection_type() == "native" and _has_sigint(gdb.selected_inferior().pid, "ShdPnd")


def withdraw_from_program() -> None:
    """A stepped thread reports the signal before it runs an instruction, and gdb drops it."""
    threads = gdb.selected_inferior().threads() if waits_in_program() else ()
    taker = next((each for each in threads if not _has_sigint(each.ptid[1], "SigBlk")), None)
    if taker:
        taker.switch()
        with setting("scheduler-locking", "on"), setting("suppress-cli-notifications", "on"):
            output_or_nothing("stepi")


def _has_sigint(tid: int, signal_set: str) -> bool:
    return has_signal(tid, signal_set, signal.SIGINT)
