"""What lldb 16 to 18 lack, or do wrong."""

from __future__ import annotations

import lldb

# The first release that needs nothing from this file has this method.
IS_OLDER = not hasattr(lldb.SBProcess, "GetCoreFile")
ELF_MAGIC, ELF_TYPE, CORE_TYPE = b"\x7fELF", slice(16, 18), b"\4\0"


def core_path() -> str:
    """lldb maps the core that it has open. Empty unless there is just one."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    paths = {row[5] for row in rows if row[1] == "rw-p" and int(row[2], 16) == 0 and row[5:]}
    cores = [path for path in paths if path.startswith("/") and _is_core(path)]
    return cores[0] if len(cores) == 1 else ""


def _is_core(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            header = file.read(ELF_TYPE.stop)
    except OSError:
        return False
    return header.startswith(ELF_MAGIC) and header[ELF_TYPE] == CORE_TYPE


class LoaderPlanter:
    """A breakpoint with no location, which lldb asks about each module that it learns of.

    lldb tries to plant a breakpoint in the loader before it knows where that is, and never again.
    By the time of the next module it knows, and enabling the location plants it.
    """

    def __init__(
        self, breakpoint: lldb.SBBreakpoint, arguments: lldb.SBStructuredData, _: object
    ) -> None:
        self._target = breakpoint.GetTarget()
        self._loader = int(arguments.GetValueForKey("loader").GetIntegerValue())

    def __callback__(self, _module: lldb.SBSymbolContext) -> None:
        for location in self._target.FindBreakpointByID(self._loader):
            if not location.IsResolved() and location.GetLoadAddress() != lldb.LLDB_INVALID_ADDRESS:
                location.SetEnabled(False)
                location.SetEnabled(True)


def keep_planted(loader: lldb.SBBreakpoint) -> lldb.SBBreakpoint:
    arguments = lldb.SBStructuredData()
    arguments.SetFromJSON(f'{{"loader": {loader.GetID()}}}')
    everywhere = lldb.SBFileSpecList()
    return loader.GetTarget().BreakpointCreateFromScript(
        f"{__name__}.LoaderPlanter", arguments, everywhere, everywhere
    )
