"""Describes the program's objects. That runs their own code, which may fail."""

from __future__ import annotations

from .signals import reraise_if_from_signal_handler
from .variables import visible_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

LONGEST_TEXT = 2000


def cut(text: str, length: int = LONGEST_TEXT) -> str:
    """The result is a plain `str`, which the debugger can read, even if `text` is of a subclass."""
    start = str.__getitem__(text, slice(length + 1))
    return start if len(start) <= length else start[:length] + "…"


def name_of(kind: type) -> str:
    module = getattr(kind, "__module__", "builtins")
    is_known = module in ("builtins", "__main__")
    return kind.__qualname__ if is_known else f"{module}.{kind.__qualname__}"


def describe(exception: BaseException) -> str:
    """As the last line of a traceback."""
    try:
        message = cut(str(exception))
    except (Exception, SystemExit) as error:
        reraise_if_from_signal_handler(error)
        message = f"<str() raised {name_of(type(error))}>"
    return name_of(type(exception)) + (message and ": " + message)


def parts_of(template: str) -> Iterator[tuple[str, bool]]:
    """Each part, and whether it is a field. A field keeps its braces."""
    start = 0
    while start < len(template):
        if template[start : start + 2] in ("{{", "}}"):
            yield template[start], False
            start += 2
            continue
        end = end_of_field(template, start) if template[start] == "{" else start + 1
        yield template[start:end], template[start] == "{"
        start = end


def end_of_field(template: str, start: int) -> int:
    depth, quote = 0, ""
    for position, letter in enumerate(template[start:], start + 1):
        if quote:
            quote = "" if letter == quote else quote
        elif letter in "'\"":
            quote = letter
        elif letter in "{}":
            depth += 1 if letter == "{" else -1
            if depth == 0:
                return position
    return len(template)


def fill_in(template: str, frame: FrameType) -> str:
    """A log point's text: an f-string in which each field may fail by itself."""
    names, text = visible_in(frame), ""
    for part, is_field in parts_of(template):
        try:
            text += cut(eval(f'f"""{part}"""', names)) if is_field else part
        except (Exception, SystemExit) as error:
            reraise_if_from_signal_handler(error)
            text += f"<{describe(error)}>"
    return cut(text)
