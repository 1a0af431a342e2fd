"""Runs a function from gdb's event loop, where any command may be given."""

from __future__ import annotations

import atexit
import os
import threading

import gdb

from . import ctrl_c

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from pyext_binding import Core


class Posted:
    """That loop runs at the prompt, and while a command waits for the program."""

    def __init__(self, core: Core, function: Callable[[], None]) -> None:
        self._function = function
        self._run = core.hold_signals(self._on_turn)
        self._is_posted = False
        self._timer: threading.Timer | None = None
        gdb.events.gdb_exiting.connect(core.hold_signals(self._on_quit))

    def soon(self) -> None:
        if not self._is_posted:
            self._is_posted = True
            gdb.post_event(self._run)

    def after(self, seconds: float) -> None:
        self.cancel_timer()
        self._timer = threading.Timer(seconds, self.soon)
        with ctrl_c.all_signals_blocked():
            self._timer.start()

    def cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None

    def _on_turn(self) -> None:
        self._is_posted = False
        self._function()

    def _on_quit(self, event: gdb.GdbExitingEvent) -> None:
        self.cancel_timer()
        if self._is_posted:
            # gdb 12 and 13 free an event that has not run after Python has ended, and crash.
            # Python ends last, so gdb has nothing left to do by then.
            atexit.register(os._exit, event.exit_code)
            gdb.flush()
