"""Gets work done from gdb's event loop, which runs at the prompt and while a command waits."""

from __future__ import annotations

import atexit
import os
import signal
import threading
import time

import gdb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from pyext_binding import Core

SECONDS_BETWEEN_TICKS = 0.02


class EventLoop:
    """Calls one function from there, where any command may be given."""

    def __init__(self, core: Core, function: Callable[[], None]) -> None:
        self._function = function
        self._run = core.hold_signals(self._on_turn)
        self._is_posted = False
        self._ticker: threading.Thread | None = None
        self._done = threading.Event()
        gdb.events.gdb_exiting.connect(core.hold_signals(self._on_quit))

    def post(self) -> None:
        if not self._is_posted:
            self._is_posted = True
            gdb.post_event(self._run)

    def keep_awake(self, post_at: float | None = None) -> None:
        """Until let_sleep(). It also posts the function once, at that monotonic time.

        If each thread that gdb resumes has an event to report already, none really runs. With
        several processes, gdb then asks one at random, and goes to sleep if that has nothing.
        """
        self.let_sleep()
        self._done.clear()
        self._ticker = threading.Thread(target=self._tick, args=[post_at], daemon=True)
        # gdb needs its signals to reach its own thread.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, range(1, signal.SIGSYS + 1))
        try:
            self._ticker.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def let_sleep(self) -> None:
        if self._ticker:
            self._done.set()
            self._ticker.join()
            self._ticker = None

    def _tick(self, post_at: float | None) -> None:
        while not self._done.wait(SECONDS_BETWEEN_TICKS):
            os.kill(os.getpid(), signal.SIGCHLD)
            if post_at is not None and time.monotonic() >= post_at:
                post_at = None
                self.post()

    def _on_turn(self) -> None:
        self._is_posted = False
        self._function()

    def _on_quit(self, event: gdb.GdbExitingEvent) -> None:
        self.let_sleep()
        if self._is_posted:
            # gdb 12 and 13 free an event that has not run after Python has ended, and crash.
            # Python ends last, so gdb has nothing left to do by then.
            atexit.register(os._exit, event.exit_code)
            gdb.flush()
