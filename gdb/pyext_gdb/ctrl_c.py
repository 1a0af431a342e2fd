"""Keeps Ctrl-C from being lost, from breaking pyext's work in two, and from reaching the program.

gdb calls the plugin only through Core.hold_signals, so within the plugin a Ctrl-C is a pending
signal and not an exception. Code that can stop early asks for it with the functions here.
"""

from __future__ import annotations

import contextlib
import signal
import threading

import gdb

from .console import connection_type

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from pyext_binding import Core

POLL_SECONDS = 0.1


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
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)


def is_wanted_out() -> bool:
    """Whether Ctrl-C, or a signal that ends gdb, is waiting."""
    return bool(signal.sigpending() & {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})


@contextlib.contextmanager
def halting_the_program(core: Core) -> Iterator[None]:
    """While signals are held, one that waits still stops a program that runs for long."""
    done = threading.Event()
    polls = 0

    def poll() -> None:
        nonlocal polls
        polls += is_wanted_out()
        # By the second poll a short run has ended by itself, and needs no signal.
        if polls == 2 and not done.is_set():
            gdb.execute("interrupt")

    def post_polls() -> None:
        while not done.wait(POLL_SECONDS):
            gdb.post_event(core.hold_signals(poll))

    poller = threading.Thread(target=post_polls, daemon=True)
    with _all_signals_blocked():  # gdb needs SIGCHLD to reach its own thread.
        poller.start()
    try:
        yield
    finally:
        done.set()
        poller.join()


@contextlib.contextmanager
def _all_signals_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, range(1, signal.SIGSYS + 1))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def waits_in_program() -> bool:
    """Whether the program has a SIGINT that it has not taken yet.

    That is how gdb passes on a Ctrl-C. If the program stops for another reason first, the signal
    stays pending, and a detach would deliver it.
    """
    if connection_type() != "native":
        return False
    try:
        with open(f"/proc/{gdb.selected_inferior().pid}/status", "rb") as status:
            pending = int(status.read().partition(b"\nShdPnd:")[2].split()[0], 16)
    except (OSError, IndexError):
        return False
    return bool(pending >> (signal.SIGINT - 1) & 1)
