"""Runs gdb's own commands, and reads their answers."""

from __future__ import annotations

import contextlib
import functools
import re

import gdb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from pyext_binding import Core


class HookCommand(gdb.Command):
    """For one of pyext's own hooks."""

    def __init__(self, name: str, core: Core, call: Callable[[], None]) -> None:
        super().__init__(f"pyext {name}", gdb.COMMAND_OBSCURE)
        vars(self)["invoke"] = core.hold_signals(lambda *_: call())


def output_of(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def output_or_nothing(command: str) -> str:
    """Within a callback, a command that fails makes gdb show its prompt while the process runs."""
    try:
        return output_of(command)
    except gdb.error:
        return ""


@contextlib.contextmanager
def setting(name: str, value: str) -> Iterator[None]:
    """gdb may refuse, so a caller that depends on the setting must check it."""
    before = gdb.parameter(name)
    output_or_nothing(f"set {name} {value}")
    try:
        yield
    finally:
        words: dict[object, str] = {
            True: "on",
            False: "off",
            None: "auto" if "size" not in name else "unlimited",
        }
        output_or_nothing(f"set {name} {words.get(before, before)}")


def define_hook(hook: str, call: str) -> None:
    """Unless the user has one. No command fails here, so the program may be running."""
    if hook not in output_of(f"complete {hook}").splitlines():
        output_of(f"define {hook}\n{call}\nend")


def path_from(ask: Callable[[], str | None]) -> str:
    """gdb decodes a path with its host charset, which is ASCII if there is no locale."""
    try:
        return ask() or ""
    except UnicodeDecodeError as error:
        return error.object.decode(errors="surrogateescape")


def filename_of(owner: gdb.Objfile | gdb.Progspace) -> str:
    return path_from(lambda: owner.filename)


def connection_type() -> str:
    """Of the selected inferior, such as "native", "remote" or "core". Empty if it has none.

    Once a script has read `Inferior.connection`, gdb 13 aborts at a SIGTERM while the program runs.
    """
    number = gdb.selected_inferior().connection_num
    return _type_of_selected_connection(number) if number else ""


@functools.lru_cache(maxsize=None)
def _type_of_selected_connection(_number: int) -> str:
    """gdb gives no number twice."""
    found = re.search(r"(?m)^\* +\d+ +(\S+)", output_of("info connections"))
    return found[1] if found else ""


@functools.lru_cache(maxsize=None)
def _own_arguments() -> bytes:
    """gdb's command line, without that of the program."""
    with open("/proc/self/cmdline", "rb") as words:
        return re.split(rb"\0--?(?:ar|arg|args|no-escape-args)\0", words.read())[0]


@functools.lru_cache(maxsize=None)
def ide_protocol() -> str:
    """Either mi or dap, which run no hooks, or nothing."""
    found = re.search(rb"\0--?(?:i|int\w*|ui)[=\0](mi|dap)", _own_arguments())
    return found[1].decode() if found else ""


def is_batch() -> bool:
    return bool(re.search(rb"\0--?batch", _own_arguments()))
