"""The Python half of a step. control/stepper.h has the other half, and writes the settings."""

from __future__ import annotations

import _thread
import sys

from .calls import Calls
from .modules import c_module
from .signals import OWN_FILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

COROUTINE, ASYNC_GENERATOR = 0x80, 0x200
# Whose code a frame runs. A step follows glue to the native code behind it, but does not look into
# the standard library.
USER, GLUE, STANDARD = "user", "glue", "standard"
COMPREHENSIONS = "<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"
TYPED_IN = "<stdin", "-input", "<console"  # in the names that prompts and notebooks give


def standard_library() -> str:
    """Its folder, with a slash at the end."""
    folder = getattr(sys, "_stdlib_dir", None)
    return f"{folder or sys.modules['encodings'].__path__[0].rpartition('/')[0]}/"


def is_awaiting(frame: FrameType, yielded: object) -> bool:
    """An asynchronous generator wraps the values of its own `yield`."""
    if frame.f_code.co_flags & ASYNC_GENERATOR:
        return type(yielded).__name__ != "async_generator_wrapped_value"
    return bool(frame.f_code.co_flags & COROUTINE)


class Step:
    """One thread's way to its next stop in Python code."""

    def __init__(self, settings: dict[str, Any], stack: list[FrameType]) -> None:
        self.serial: int = settings["serial"]
        self.thread: int = settings["thread"]
        # Where `frame` stops: at its next "line" or "instruction". With "return" its caller does.
        self.until: str = settings["until"]
        self.into: bool = settings["into"]  # whether the lines of other frames stop too
        # The first rule that fits a function says whether it is the user's. None stands for all.
        self.rules: list[tuple[str, tuple[str, ...], bool]] | None = settings.get("rules")
        self.enters_libraries = "libraries" in settings
        self.calls = Calls(settings["calls"]) if "calls" in settings else None
        self.stack_types: list[tuple[str, str, str]] = settings.get("stacks", [])
        self.standard_library = standard_library()
        self.owners: dict[tuple[str, str], str] = {}
        self.importing: Any = None  # the spec of a library's module that this step has entered
        self.frame = stack[min(settings["depth"], len(stack) - 1)] if stack else None
        self.first_file = self.frame.f_code.co_filename if self.frame else ""
        self.line = self.frame and self.frame.f_lineno  # which `frame` has yet to leave
        if not self.frame or self.until == "instruction":
            self.move_to(self.frame)

    def owner(self, code: CodeType) -> str:
        key = code.co_filename, code.co_name
        if key not in self.owners:
            self.owners[key] = self.find_owner(*key)
        return self.owners[key]

    def find_owner(self, file: str, function: str) -> str:
        if file == OWN_FILE or file.startswith("<frozen "):
            return STANDARD
        if file.startswith("<"):  # Most such code is generated, as a dataclass's methods are.
            is_typed = any(part in file for part in TYPED_IN)
            return USER if is_typed or file == self.first_file else GLUE
        if self.enters_libraries:
            return USER
        if "-packages/" not in file:
            return STANDARD if file.startswith(self.standard_library) else USER
        for part, functions, is_users in self.rules or ():
            if part in file and (not functions or function in functions):
                return USER if is_users else GLUE
        return USER

    def is_users(self, frame: FrameType) -> bool:
        if self.rules is None:
            return frame.f_code.co_filename != OWN_FILE
        return self.owner(frame.f_code) == USER

    def other_frames(self) -> list[FrameType]:
        """Those that may go on with no event, as a library switches to their stack."""
        frames = [self.frame] if self.frame else []
        for module, name, attribute in self.stack_types if self.into else ():
            kind = getattr(sys.modules.get(module), name, None)
            for each in c_module("gc").get_objects() if kind else ():
                frame = kind and issubclass(type(each), kind) and getattr(each, attribute)
                while frame:
                    frames.append(frame)
                    frame = frame.f_back
        return frames

    def is_in_thread(self) -> bool:
        return _thread.get_ident() == self.thread

    # The next four go by the frame's code alone, as the hooks of Python 3.12 do.

    def may_stop_in(self, frame: FrameType) -> bool:
        is_own = self.frame is not None and self.frame.f_code is frame.f_code
        return is_own or (self.into and self.is_users(frame))

    def may_need_instructions(self, frame: FrameType) -> bool:
        return self.may_arrive_in(frame) or self.may_watch_calls_in(frame)

    def may_arrive_in(self, frame: FrameType) -> bool:
        is_own = self.frame is not None and self.frame.f_code is frame.f_code
        return is_own and self.until == "instruction"

    def may_watch_calls_in(self, frame: FrameType) -> bool:
        if not self.calls:
            return False
        owner = USER if frame is self.frame else self.owner(frame.f_code)
        if owner != GLUE:
            return owner == USER
        # To import a large library takes millions of instructions, and none is what a line means.
        if getattr(self.importing, "_initializing", False):
            return False
        if frame.f_code.co_name == "<module>" and self.is_in_thread():
            self.importing = frame.f_globals.get("__spec__")
        return frame.f_code.co_name != "<module>"

    def watches_calls_in(self, frame: FrameType) -> bool:
        return self.is_in_thread() and self.may_watch_calls_in(frame)

    def needs_instructions(self, frame: FrameType) -> bool:
        if frame is self.frame and self.until == "instruction":
            return True
        return self.may_watch_calls_in(frame)

    def follows(self, frame: FrameType) -> bool:
        """Whether the step needs any events of this frame."""
        return frame is self.frame or self.stops_at_line(frame) or self.watches_calls_in(frame)

    def stops_at_line(self, frame: FrameType) -> bool:
        if frame is self.frame:
            # A comprehension starts its line again for each item, which only py-next shows.
            is_new = self.rules is None or frame.f_lineno != self.line
            return self.until == "instruction" or (self.until == "line" and is_new)
        return self.into and self.is_in_thread() and self.is_users(frame)

    def is_still_on_its_line(self, frame: FrameType) -> bool:
        """A breakpoint there would otherwise end the step at each item of a comprehension."""
        is_inner = frame.f_back is self.frame and frame.f_code.co_name in COMPREHENSIONS
        is_plain = self.until == "line" and self.rules is not None
        return is_plain and frame.f_lineno == self.line and (frame is self.frame or is_inner)

    def has_arrived(self, frame: FrameType) -> bool:
        return frame is self.frame and self.until == "instruction" and bool(frame.f_lineno)

    def leave(self, frame: FrameType, value: object, *, suspends: bool) -> bool:
        """Stays with a coroutine that waits, or goes on in the caller. Returns whether it moved."""
        if frame is not self.frame or (suspends and is_awaiting(frame, value)):
            return False
        if self.until == "return":
            self.until = "instruction"
        self.move_to(frame.f_back)
        # The glue may be a test runner, which calls much more of the user's code before it returns.
        if self.frame is not frame.f_back and self.until == "line" and self.rules is not None:
            self.into = True
        return True

    def move_to(self, frame: FrameType | None) -> None:
        """To the user's first frame from this one outward. With none, any of their lines stops."""
        while frame and not self.is_users(frame):
            frame = frame.f_back
        self.frame, self.line = frame, frame and frame.f_lineno
        if not frame:
            self.into = True
