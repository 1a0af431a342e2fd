"""Gets the modules that the agent needs, without the import system.

The agent can start between any two bytecodes, also in a thread that holds one of the import
system's locks. An import could then deadlock the program. So the agent's `import` statements name
only modules that Python loads before any program runs: sys, posix, _io, _thread, _warnings and
_weakref. Other C modules come from `c_module`. The agent loads no module written in Python.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def c_module(name: str) -> Any:
    """The program's own module if it is ready, or else a new one. This takes no lock."""
    module = sys.modules.get(name)
    if module and not getattr(module.__spec__, "_initializing", False):
        return module
    importlib = sys.modules["_frozen_importlib"]
    paths = sys.modules["_frozen_importlib_external"].PathFinder
    spec = importlib.BuiltinImporter.find_spec(name) or paths.find_spec(name)
    if not spec:
        raise ModuleNotFoundError(f"this Python has no module {name}")
    module = importlib.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def c_api(name: str, count: int) -> Any:
    """A function of Python's C API that takes this many pointers, and returns one."""
    ctypes = c_module("_ctypes")
    pointer = type("Pointer", (ctypes._SimpleCData,), {"_type_": "P"})
    signature = {
        "_argtypes_": (pointer,) * count,
        "_restype_": pointer,
        "_flags_": ctypes.FUNCFLAG_CDECL | ctypes.FUNCFLAG_PYTHONAPI,
    }
    return type("Function", (ctypes.CFuncPtr,), signature)(ctypes.dlsym(ctypes.dlopen(None), name))


# The program may replace these later, as a test's mocks do.
monotonic, sleep = c_module("time").monotonic, c_module("time").sleep
partial = c_module("_functools").partial
