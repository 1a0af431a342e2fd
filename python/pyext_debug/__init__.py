"""Reports this program's crashes and deaths as `pyext run` does, and reads stacks as data.

    import pyext_debug
    pyext_debug.enable(report="crash.json")

PYTEST_DONT_REWRITE: without this word, pytest warns if the package was imported before it.
"""

# Programs import this at every start. So the modules that enable() needs import only what the
# interpreter has loaded already, or what is written in C. `typing` alone would double the cost.
from __future__ import annotations

from ._program import Error
from ._watcher import disable, enable, is_enabled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._inspect import dump, open_core
    from ._notebook import load_ipython_extension, unload_ipython_extension
    from .report import Report

__all__ = [
    "Error",
    "Report",
    "disable",
    "dump",
    "enable",
    "is_enabled",
    "load_ipython_extension",
    "open_core",
    "unload_ipython_extension",
]

_MODULE_OF = {
    "Report": "report",
    "dump": "_inspect",
    "open_core": "_inspect",
    "load_ipython_extension": "_notebook",
    "unload_ipython_extension": "_notebook",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # With this function, a type checker would accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(_MODULE_OF[name], globals(), fromlist=[name], level=1), name)
