"""The lldb plugin: command script import /path/to/share/pyext/pyext_lldb

Any lldb must be able to read this file, even one with Python 3.6.
"""

import re
import sys

import lldb

OLDEST_LLDB = 16
OLDEST_PYTHON = (3, 8)


def _load(debugger: lldb.SBDebugger) -> str:
    """Returns why it failed, if it did."""
    release = re.search(r"version (\d+)", lldb.SBDebugger.GetVersionString())
    if sys.version_info < OLDEST_PYTHON or (release and int(release[1]) < OLDEST_LLDB):
        return (
            f"pyext: needs lldb {OLDEST_LLDB} or newer with Python 3.8 or newer, and this is lldb "
            f"{release[1] if release else '?'} with Python {sys.version.split()[0]}. Install a "
            "newer one (conda install -c conda-forge lldb); `pyext dump`, `core` and `run` "
            "need none."
        )
    from pyext_binding import UnavailableError  # noqa: PLC0415 - these need the newer Python

    from . import backtrace, commands, formatters, quiet_stops, tensor_stops  # noqa: F401, PLC0415

    try:
        commands.register(debugger)
        formatters.register(debugger)
        backtrace.register(debugger)
    except UnavailableError as error:
        return str(error)
    return ""


def serve_editor(debugger: lldb.SBDebugger, link: int) -> None:
    """For `pyext dap`, which is at the other end of this socket."""
    if Unavailable.reason:
        return
    from .driver import LldbDriver  # noqa: PLC0415 - other sessions should not pay for it
    from .plugin import Plugin  # noqa: PLC0415
    from .variables import LldbVariables  # noqa: PLC0415

    plugin = Plugin.of(debugger)
    plugin.stop_polling()
    plugin.core.session.serve_editor(
        link, LldbDriver(debugger, plugin), LldbVariables(plugin.adapter)
    )


def before_attach(*skipped: str) -> None:
    """For `pyext lldb -p`, with the searches that would find nothing."""
    if not Unavailable.reason:
        from .plugin import Plugin  # noqa: PLC0415

        Plugin.of(lldb.debugger).quick_attach.begin(
            skips_jit="jit" in skipped, skips_runtimes="runtimes" in skipped
        )


def after_attach() -> None:
    if not Unavailable.reason:
        from .plugin import Plugin  # noqa: PLC0415

        Plugin.of(lldb.debugger).quick_attach.end()


class Unavailable:
    """Stands in for `pyext`, so that a script goes on after `pyext symbols --lazy`."""

    reason = ""

    def __init__(self, *_arguments: object) -> None:
        pass

    def __call__(
        self, _debugger: object, line: str, _context: object, result: lldb.SBCommandReturnObject
    ) -> None:
        if line != "symbols --lazy":
            result.SetError(self.reason)


def __lldb_init_module(debugger: lldb.SBDebugger, _variables: object) -> None:
    Unavailable.reason = _load(debugger)
    if Unavailable.reason:
        print(Unavailable.reason, file=sys.stderr, flush=True)
        debugger.GetCommandInterpreter().HandleCommand(
            f"command script add --class {__name__}.Unavailable pyext", lldb.SBCommandReturnObject()
        )
