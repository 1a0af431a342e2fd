"""The gdb and cuda-gdb plugin. It uses nothing newer than gdb 12."""

from __future__ import annotations

import functools

import gdb

from pyext_binding import Core, UnavailableError

from .adapter import GdbAdapter
from .backtrace import install_frame_filter
from .commands import keep_names_from_cpython, register_commands, register_prefixes
from .conditions import install_functions
from .own_steps import OwnSteps
from .values import install_printers


class ServeEditor(gdb.Command):
    """For pyext's own use: answer `pyext dap`, on the socket with this number."""

    def __init__(self, adapter: GdbAdapter) -> None:
        super().__init__("pyext serve-editor", gdb.COMMAND_OBSCURE)
        self._adapter = adapter

    def invoke(self, argument: str, from_tty: bool) -> None:
        from .driver import GdbDriver  # noqa: PLC0415 - other sessions should not pay for these
        from .variables import GdbVariables  # noqa: PLC0415

        if not argument.isdigit():
            raise gdb.GdbError("Only `pyext dap` runs this command.")
        driver = GdbDriver(self._adapter)
        self._adapter.core.session.serve_editor(int(argument), driver, GdbVariables())


@functools.lru_cache(maxsize=None)
def _start() -> tuple[Core, GdbAdapter]:
    adapter = GdbAdapter()
    core = Core(adapter)
    register_prefixes()
    adapter.connect(core)
    keep_names_from_cpython(core, adapter)
    OwnSteps(core, adapter)
    install_frame_filter(core)
    install_printers(core)
    install_functions(adapter)
    ServeEditor(adapter)
    return core, adapter


def load() -> str:
    """Returns why it failed, if it did. A second call takes back names that a script has taken."""
    try:
        register_commands(*_start())
    except UnavailableError as error:
        return str(error)
    return ""
