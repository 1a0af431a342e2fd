"""break-on-raise. control/raise_table.h has the debugger's half."""

from __future__ import annotations

import sys

from .signals import OWN_FILE
from .steps import standard_library
from .texts import describe, name_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FrameType, TracebackType
    from typing import Any

    from .session import Session

# These steer loops and generators, and so count only for a pattern that is their name.
ROUTINE = StopIteration, StopAsyncIteration, GeneratorExit
# The functions that print what a thread's or a worker's `run` has raised.
LAST_CATCHERS = {"_bootstrap_inner": "/threading.py", "_bootstrap": "/multiprocessing/process.py"}
SIZE_OF_EMPTY_CODE = 6


def has_pattern(text: str, pattern: str) -> bool:
    """Whether the pattern, in which * and ? are wild, is a part of the text."""
    position = 0
    for piece in pattern.split("*"):
        starts = range(position, len(text) - len(piece) + 1)
        if "?" in piece:
            fitting = (s for s in starts if all(c in ("?", t) for c, t in zip(piece, text[s:])))
            position = next(fitting, -1)
        else:
            position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return True


def is_named(kind: type, pattern: str) -> bool:
    return f".{name_of(kind)}".endswith("." + pattern)


def is_made_up(code: CodeType) -> bool:
    """An extension may add frames to a traceback that have never run."""
    return len(code.co_code) <= SIZE_OF_EMPTY_CODE and not code.co_varnames and not code.co_names


def entries_of(entry: TracebackType | None) -> Iterator[TracebackType]:
    """Outermost first, and only those of the program's Python code."""
    while entry:
        code = entry.tb_frame.f_code
        if code.co_filename != OWN_FILE and not is_made_up(code):
            yield entry
        entry = entry.tb_next


def is_library(code: CodeType) -> bool:
    return "-packages/" in code.co_filename


def loads_library(code: CodeType, names: dict[str, object]) -> bool:
    return code.co_name == "<module>" and is_library(code) and names.get("__name__") != "__main__"


def is_main(frame: FrameType) -> bool:
    """Whether it is the outermost frame of the program itself."""
    if frame.f_back:
        return False
    name = frame.f_code.co_name
    is_script = name == "<module>" and frame.f_globals.get("__name__") == "__main__"
    return is_script or name == "_run_module_as_main"


def is_last_catcher(code: CodeType) -> bool:
    return code.co_name in LAST_CATCHERS and code.co_filename.endswith(LAST_CATCHERS[code.co_name])


class Raises:
    def __init__(self, session: Session, wanted: list[tuple[int, str, str]]) -> None:
        self.session, self.wanted = session, wanted
        self.standard = "<frozen ", standard_library()
        self.raised, own, self.anywhere, self.uncaught = (
            [(number, pattern) for number, pattern, when in wanted if when == each]
            for each in ("raised", "own", "anywhere", "uncaught")
        )
        self.skips_libraries = bool(own) and not self.raised
        self.raised += own

    def is_standard(self, code: CodeType) -> bool:
        """Whether its exceptions count only once they reach other code."""
        if is_library(code):
            return self.skips_libraries
        return code.co_filename.startswith(self.standard)

    def follows(self, frame: FrameType) -> bool:
        """Whether an exception in this frame can matter."""
        code = frame.f_code
        if self.anywhere or (self.raised and not self.is_standard(code)):
            return code.co_filename != OWN_FILE
        return bool(self.uncaught) and (is_last_catcher(code) or is_main(frame))

    def first_to_count(self, exception: BaseException, top: TracebackType) -> TracebackType | None:
        """It is `top` only if all frames further in raise and catch as a matter of course."""
        is_loading, outer = False, top.tb_frame.f_back
        while outer and not is_loading:
            if outer.f_globals.get("__name__") == "site":  # It runs .pth files as Python starts.
                return None
            is_loading, outer = loads_library(outer.f_code, outer.f_globals), outer.f_back
        found = None
        for entry in entries_of(top):
            code = entry.tb_frame.f_code
            is_loading = is_loading or loads_library(code, entry.tb_frame.f_globals)
            is_probe = code.co_name == "__getattr__" and isinstance(exception, AttributeError)
            is_generated = code.co_filename.startswith("<")
            if self.is_standard(code) or is_probe:
                continue
            if not is_loading or not (is_library(code) or is_generated):
                if found:
                    return entry  # It is enough to know that this is not `top`.
                found = entry
        return found

    def on_exception(self, frame: FrameType, exception: BaseException, top: Any) -> None:
        """For each frame that an exception reaches. `top` is that frame's traceback entry."""
        if not top or top.tb_frame is not frame or not self.follows(frame):
            return
        if is_last_catcher(frame.f_code) and top.tb_next:
            is_from_run = top.tb_next.tb_frame.f_code.co_name == "run"
            if is_from_run:
                self.on_uncaught(exception, top)
        wanted = self.raised + self.anywhere
        if isinstance(exception, ROUTINE):
            wanted = [each for each in wanted if is_named(type(exception), each[1])]
        if wanted and any(entries_of(top.tb_next)):
            wanted = [each for each in wanted if each not in self.anywhere]
        if wanted and self.raised and self.first_to_count(exception, top) is not top:
            wanted = [each for each in wanted if each not in self.raised]
        self.report(wanted, exception, top, with_traceback=False)

    def on_uncaught(self, exception: BaseException, top: TracebackType | None) -> None:
        if not isinstance(exception, SystemExit):
            self.report(self.uncaught, exception, top, with_traceback=True)

    def on_unwind(self, frame: FrameType, exception: BaseException) -> None:
        if self.uncaught and is_main(frame):
            self.on_uncaught(exception, exception.__traceback__)

    def await_excepthook(self, frame: FrameType) -> None:
        """Before 3.12, a hook is not told which exception ends a frame. sys.excepthook is, next."""
        other = getattr(sys, "excepthook", None)
        if not self.uncaught or not other or not is_main(frame):
            return

        def hook(kind: Any, exception: BaseException, top: TracebackType | None) -> None:
            sys.excepthook = other
            try:
                self.on_uncaught(exception, top)
            finally:
                other(kind, exception, top)

        sys.excepthook = hook

    def report(
        self,
        wanted: list[tuple[int, str]],
        exception: BaseException,
        top: TracebackType | None,
        *,
        with_traceback: bool,
    ) -> None:
        if not wanted:
            return
        text, kinds = describe(exception), type(exception).__mro__
        numbers = [
            str(number)
            for number, pattern in wanted
            if has_pattern(text, pattern) or any(is_named(kind, pattern) for kind in kinds)
        ]
        entries = list(entries_of(top)) if numbers else []
        if not entries:
            return
        origin = id(entries[-1].tb_frame.f_code), entries[-1].tb_lasti, *map(id, kinds)
        running = set(self.session.stack(sys._getframe()))
        # A frame that has raised the exception again is there twice. Its first line counts.
        ended = {e.tb_frame: e.tb_lineno for e in entries if e.tb_frame not in running}
        self.session.stop(
            "raise",
            f"{' '.join(numbers)};{' '.join(map(str, origin))}",
            text,
            list(ended.items()) if with_traceback else None,
        )
