"""Keeps Ctrl-C from being lost, from breaking pyext's work in two, and from reaching the program.

gdb calls the plugin only through Core.hold_signals, so within the plugin a Ctrl-C is a pending
signal and not an exception. Code that can stop early asks for it with the functions here.
"""

from __future__ import annotations

import contextlib
import os
import signal

import gdb

from pyext_binding import has_signal

from .chatter import STANDARD_ERROR, STANDARD_OUTPUT, Diversion
from .console import connection_type, output_or_nothing, setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


MOST_STEPS = 1000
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
        and _is_kept_by_gdb(inferior.pid)
    )


def _is_kept_by_gdb(tid: int) -> bool:
    handling = " ".join(output_or_nothing("info signals SIGINT").split())
    return "SIGINT Yes Yes No" in handling and not _has_sigint(tid, "SigBlk")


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


def can_take_it(thread: gdb.InferiorThread) -> bool:
    return _is_kept_by_gdb(thread.ptid[1])


def take_in_thread(thread: gdb.InferiorThread) -> Iterator[bytes]:
    """Sends a SIGINT, and steps a stopped thread until it has taken that, so no instruction runs.

    Yields what gdb prints at each stop, since other stops may come first.
    """
    pid = thread.inferior.pid
    if not can_take_it(thread):
        return
    os.kill(pid, signal.SIGINT)
    for _ in range(MOST_STEPS):
        if not thread.is_valid() or not thread.is_stopped() or not _has_sigint(pid, "ShdPnd"):
            return
        thread.switch()
        before = gdb.parameter("scheduler-locking")
        output_or_nothing("set scheduler-locking on")
        diversion = Diversion((STANDARD_OUTPUT, STANDARD_ERROR))
        try:
            with contextlib.suppress(gdb.error):
                gdb.execute("stepi")
        finally:
            text = diversion.end()
        if thread.is_valid():
            thread.switch()  # gdb refuses the setting if the selected process has ended.
        output_or_nothing(f"set scheduler-locking {before}")
        yield text


def threads_to_take_it(
    process: gdb.Inferior, but: gdb.InferiorThread | None
) -> list[gdb.InferiorThread]:
    """Those with a SIGINT that gdb has yet to report, or one to take that of the process."""
    able = [each for each in process.threads() if each.is_stopped() and can_take_it(each)]
    holders = [each for each in able if each != but and _stands_at_sigint(each)]
    return holders or (able[:1] if _has_sigint(process.pid, "ShdPnd") else [])


def _stands_at_sigint(thread: gdb.InferiorThread) -> bool:
    thread.switch()
    try:
        return int(gdb.parse_and_eval("$_siginfo")["si_signo"]) == signal.SIGINT
    except gdb.error:
        return False


def _has_sigint(tid: int, signal_set: str) -> bool:
    return has_signal(tid, signal_set, signal.SIGINT)
