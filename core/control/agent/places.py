"""Finds the code that a Python breakpoint means."""

from __future__ import annotations

import _io
import _warnings
import sys
from posix import getcwd, stat

from .signals import reraise_if_from_signal_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any


# A function that does nothing starts with this instruction, from Python 3.11 on.
RESUME = (lambda: None).__code__.co_code[0] if sys.version_info >= (3, 11) else None


def lines_of(code: CodeType) -> set[int]:
    """Those that can start a statement. The def line of a function is not one of its own."""
    if hasattr(code, "co_lines"):
        resume = code.co_code[::2].find(RESUME) * 2 if RESUME else -2
        return {line for _, end, line in code.co_lines() if line and end > resume + 2}
    lines, line = set(), code.co_firstlineno
    for size, change in zip(code.co_lnotab[::2], code.co_lnotab[1::2]):
        if size:
            lines.add(line)
        line += change - 256 * (change > 127)
    return lines | {line}


def codes_in(code: CodeType, prefix: str = "") -> Iterator[tuple[str, CodeType]]:
    """It and all within it, with their qualified names, less any <locals>."""
    name = "" if code.co_name == "<module>" else prefix + code.co_name
    yield name, code
    for inner in code.co_consts:
        if isinstance(inner, type(code)):
            yield from codes_in(inner, name and name + ".")


def compile_quietly(source: bytes) -> CodeType:
    """The program has shown this file's warnings already, and showing one can import modules."""
    filters = vars(sys.modules.get("warnings", _warnings)).get("filters", [])
    # The filter matches a module name. Depending on its version, Python takes that name from the
    # file name, from the caller, or from the `module` option. All three are __name__ here.
    silence = "ignore", None, Warning, __name__, 0
    options: dict[str, Any] = {"module": __name__} if sys.version_info >= (3, 15) else {}
    filters.insert(0, silence)
    try:
        code: CodeType = compile(source, __name__, "exec", dont_inherit=True, **options)
        return code
    finally:
        if silence in filters:
            filters.remove(silence)


def codes_of_file(code: CodeType) -> list[tuple[str, CodeType]]:
    """A running function does not lead to its module's code, so that is compiled again."""
    if code.co_name != "<module>":
        try:
            with _io.FileIO(code.co_filename) as source:
                return list(codes_in(compile_quietly(source.read())))
        except (OSError, SyntaxError, ValueError):
            pass
    return list(codes_in(code))


def absolute(path: str) -> str:
    """As os.path.abspath, which the agent may not import (see modules.py)."""
    parts: list[str] = []
    for part in (path if path.startswith("/") else f"{getcwd()}/{path}").split("/"):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)


def is_same_file(one: str, other: str) -> bool:
    try:
        first, second = stat(one), stat(other)
    except (OSError, ValueError) as error:
        reraise_if_from_signal_handler(error)
        return absolute(one) == absolute(other)
    return (first.st_dev, first.st_ino) == (second.st_dev, second.st_ino)


class Place:
    def __init__(self, number: int, name: str, line: int, condition: str) -> None:
        self.number, self.name, self.line, self.condition = number, name, line, condition
        self.last_part = name.rpartition("/" if line else ".")[2]
        self.moved: dict[str, int] = {}  # for each file, the line that has code; 0 if none has

    def in_file(self, path: str) -> bool:
        folder, slash, name = path.rpartition("/")
        if name != self.last_part:
            return False
        if not self.name.startswith("/"):
            return absolute(path).endswith("/" + self.name)
        # The folders can be compared also when the file has been deleted.
        own_folder = self.name.rpartition("/")[0] or "/"
        return is_same_file(path, self.name) or is_same_file(folder + slash + ".", own_folder)

    def line_in(self, code: CodeType) -> int:
        if code.co_filename not in self.moved:
            lines = (line for _, each in codes_of_file(code) for line in lines_of(each))
            self.moved[code.co_filename] = min((n for n in lines if n >= self.line), default=0)
        return self.moved[code.co_filename]

    def may_be_in(self, code: CodeType) -> bool:
        if self.line:
            return code.co_filename.endswith(self.last_part)
        inner = (each for each in code.co_consts if type(each) is type(code))
        return code.co_name == self.last_part or any(map(self.may_be_in, inner))

    def is_function(self, code: CodeType, names: dict[str, object]) -> bool:
        if code.co_name != self.last_part or not code.co_flags & 1:
            return False
        if "." not in self.name and code.co_filename.startswith("<frozen importlib"):
            return False
        if sys.version_info >= (3, 11):
            name = code.co_qualname.replace("<locals>.", "")
        else:
            key = code.co_name, code.co_firstlineno
            same = (n for n, c in codes_of_file(code) if (c.co_name, c.co_firstlineno) == key)
            name = next(same, code.co_name)
        stem = code.co_filename.rpartition("/")[2].rsplit(".", 1)[0]
        modules = names.get("__name__"), stem
        return any(f".{module}.{name}".endswith("." + self.name) for module in modules)
