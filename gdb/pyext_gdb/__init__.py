"""The gdb and cuda-gdb plugin. It uses nothing newer than gdb 12."""

from __future__ import annotations

import functools

import gdb

from pyext_binding import Core, UnavailableError

from .adapter import GdbAdapter
from .backtrace import install_frame_filter
from .commands import register_commands, register_prefixes
from .values import install_printers


@functools.lru_cache(maxsize=None)
def _start() -> tuple[Core, GdbAdapter]:
    adapter = GdbAdapter()
    core = Core(adapter)
    register_prefixes()
    adapter.connect(core)
    install_frame_filter(core)
    install_printers(core)
    return core, adapter


def load() -> None:
    """May be called again, which takes back the names that another script has taken."""
    try:
        register_commands(*_start())
    except UnavailableError as error:
        gdb.write(f"{error}\n", gdb.STDERR)
