"""What it takes to go on after a followed child has been killed.

SIGKILL ends a process even while gdb holds it stopped. gdb hears of the end only later, and until
then each attempt to resume that process or to plant a breakpoint in it fails. Such a failure ends
the command that waits for the program, and may leave the other processes running.
"""

from __future__ import annotations

import contextlib
import functools
import os
import signal

import gdb

from pyext_binding import has_signal

from .console import is_batch, output_of, output_or_nothing, setting
from .inferiors import live_threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

HOOKS_OF_A_RUN = ("hook-stop", "hookpost-run", "hookpost-continue")
ONLY_WAIT = """define pyext only-wait
with suppress-cli-notifications on -- inferior $arg0
attach
end"""


def is_killed(process: gdb.Inferior) -> bool:
    """The signal stays pending until the process has been reaped."""
    pid = process.pid if process.is_valid() else 0
    return bool(pid) and (
        has_signal(pid, "ShdPnd", signal.SIGKILL) or not os.path.exists(f"/proc/{pid}")
    )


@contextlib.contextmanager
def sigchld_unblocked() -> Iterator[None]:
    """gdb blocks it while it collects an event. If that fails, gdb hears of no other event."""
    unblock = functools.partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGCHLD])
    was_blocked = signal.SIGCHLD in unblock()
    try:
        yield
    finally:
        if was_blocked:  # The caller holds signals, and will put the old mask back.
            gdb.post_event(unblock)


def stopped_thread(processes: list[gdb.Inferior]) -> gdb.InferiorThread | None:
    threads = (thread for each in processes for thread in live_threads(each))
    return next((each for each in threads if each.is_stopped()), None)


@contextlib.contextmanager
def command_that_only_waits(thread: gdb.InferiorThread) -> Iterator[str]:
    """For processes that run already, until their next stop. gdb has no such command.

    `attach` takes the prompt away before it misses its argument, and `-s` drops that error.
    """
    before = gdb.inferiors()
    output_of("add-inferior")
    (spare,) = (each.num for each in gdb.inferiors() if each not in before)
    with setting("confirm", "off"):
        output_of(ONLY_WAIT)
    try:
        yield f"thread apply {thread.inferior.num}.{thread.num} -s pyext only-wait {spare}"
    finally:
        output_or_nothing(f"remove-inferiors {spare}")


def needs_own_continue() -> bool:
    """Whether only a `continue` of pyext's could go on, and a hidden stop can lead to one.

    gdb runs no hook after a command that has failed, and in batch mode it shows no prompt either.
    """
    hooks = (output_or_nothing(f"show user {each}") for each in HOOKS_OF_A_RUN)
    return is_batch() and all("  pyext " in each for each in hooks)
