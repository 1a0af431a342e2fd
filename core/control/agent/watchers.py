"""Runs the modules that packs add to the agent. control/agent_watches.h has the debugger's half.

Such a module is loaded once the program has imported its library, and defines a class `Watcher`:

    Watcher(session)     sets nothing up yet
    configure(watches)   gets the options of each watch by its id, and sets the hooks that they need
    close()              removes all hooks

Those two are called again if a signal handler's exception interrupts them.

It reports with `session.stop("watch", ids, text)` or `session.tell("remark", ids, text)`. Its hooks
call `session.look_for_debugger()`, and do nothing while `session.is_inside()`. A function that
calls the program's code must have `pass_on` in its name, which hides its frame.
"""

from __future__ import annotations

import sys

from .imports import ImportWatch, is_imported
from .signals import reraise_if_from_signal_handler
from .texts import describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

MOST_SECONDS_ALONE = 2
HALF_MICROSECOND = 5e-7  # Python cuts the switch interval to whole microseconds.


class Watchers:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.wanted: list[tuple[int, str, str, dict[str, Any]]] = []  # id, module, library, options
        self.running: dict[str, Any] = {}  # by module
        self.applied: dict[str, dict[int, dict[str, Any]]] = {}  # what those have been given
        self.waiting: dict[str, ImportWatch] = {}  # by library
        self.failed: set[int] = set()

    def update(self) -> None:
        wanted = [each for each in self.wanted if each[0] not in self.failed]
        self.await_imports({library for _, _, library, _ in wanted if not is_imported(library)})
        ready: dict[str, dict[int, dict[str, Any]]] = {}
        for number, module, library, options in wanted:
            if library not in self.waiting:
                ready.setdefault(module, {})[number] = options
        if ready == self.applied:
            return
        # This may take long. Other threads must not run on unchecked, so it keeps the GIL.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(MOST_SECONDS_ALONE)
        try:
            self.session.tell("busy")
            self.apply(ready)
        except BaseException:  # as from Ctrl-C, which must not leave the hooks half changed
            self.apply(ready)
            raise
        finally:
            sys.setswitchinterval(interval + HALF_MICROSECOND)

    def apply(self, ready: dict[str, dict[int, dict[str, Any]]]) -> None:
        for module in [each for each in self.running if each not in ready]:
            self.running[module].close()
            del self.running[module]
        for module, watches in ready.items():
            self.configure(module, watches)
        self.applied = ready

    def await_imports(self, libraries: set[str]) -> None:
        session = self.session
        for library in set(self.waiting) - libraries:
            self.waiting.pop(library).close()
        for library in libraries - set(self.waiting):
            self.waiting[library] = ImportWatch(
                library, lambda: session.change(self.update), session.look_for_debugger
            )
            if is_imported(library):  # Another thread has just finished it.
                self.waiting.pop(library).close()

    def configure(self, module: str, watches: dict[int, dict[str, Any]]) -> None:
        try:
            if module not in self.running:
                self.running[module] = __import__(module).Watcher(self.session)
            self.running[module].configure(watches)
        except Exception as error:
            reraise_if_from_signal_handler(error)
            self.failed.update(watches)
            if module in self.running:
                self.running.pop(module).close()
            self.session.tell("failed", text=f"{module} could not start: {describe(error)}")
