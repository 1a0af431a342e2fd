"""Small tools for working with several of gdb's inferiors."""

from __future__ import annotations

import contextlib

import gdb

from .console import output_of, setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def live_threads(inferior: gdb.Inferior) -> list[gdb.InferiorThread]:
    threads = inferior.threads() if inferior.is_valid() else ()
    return sorted((each for each in threads if not each.is_exited()), key=lambda each: each.num)


def can_run_apart() -> bool:
    """Whether gdb can resume one process while another runs. cuda-gdb cannot."""
    return "is off" not in output_of("maint show target-non-stop")


def is_running(inferior: gdb.Inferior) -> bool:
    return any(each.is_running() for each in live_threads(inferior))


def select(inferior: gdb.Inferior) -> bool:
    """Silently, at its oldest thread. Returns False if it has none."""
    threads = live_threads(inferior)
    if threads:
        threads[0].switch()
    return bool(threads)


class Selection:
    """The thread and frame that are selected now."""

    def __init__(self) -> None:
        self.inferior = gdb.selected_inferior()
        self.thread: gdb.InferiorThread | None = gdb.selected_thread()
        self._level = 0
        if self.thread and self.thread.is_stopped():
            with contextlib.suppress(gdb.error):
                self._level = gdb.selected_frame().level()

    def restore(self) -> bool:
        """Returns False if its process is gone."""
        if not self.thread or not self.thread.is_valid() or self.thread.is_exited():
            if select(self.inferior):
                return True
            if self.inferior.is_valid():
                with setting("suppress-cli-notifications", "on"):
                    output_of(f"inferior {self.inferior.num}")
            return False
        self.thread.switch()
        if self._level and self.thread.is_stopped():
            output_of(f"select-frame level {self._level}")
        return True


@contextlib.contextmanager
def selection_kept() -> Iterator[None]:
    selection = Selection()
    try:
        yield
    finally:
        selection.restore()


class ChangedSettings:
    """Some of gdb's on-off settings, which pyext changes for a while."""

    def __init__(self) -> None:
        self._before: dict[str, object] = {}

    def set(self, name: str, *, on: bool) -> None:
        if name not in self._before:
            self._before[name] = gdb.parameter(name)
        if gdb.parameter(name) != on:
            output_of(f"set {name} {'on' if on else 'off'}")

    def restore(self) -> None:
        while self._before:
            name, value = self._before.popitem()
            output_of(f"set {name} {'auto' if value is None else 'on' if value else 'off'}")
