"""Finds the `pyext` program that was installed with this package, and lets it trace us."""

from __future__ import annotations

import os
import sys

_PR_SET_PTRACER = 0x59616D61
_PACKAGE = os.path.dirname(os.path.abspath(__file__))


class Error(Exception):
    """pyext could not do what was asked. The message says why."""


def find_program() -> str:
    # The package is in PREFIX/lib/python3.N/site-packages or in PREFIX/share/pyext/python, or,
    # after `pip install --target`, in PREFIX itself.
    for package in (_PACKAGE, os.path.realpath(_PACKAGE)):
        for up in ("..", "../../../.."):
            path = os.path.normpath(f"{package}/{up}/bin/pyext")
            if os.access(path, os.X_OK):
                return path
    for folder in (f"{sys.prefix}/bin", *os.get_exec_path()):
        if os.path.isabs(folder) and os.access(f"{folder}/pyext", os.X_OK):
            return f"{folder}/pyext"
    raise Error(f"the pyext program is neither installed with {_PACKAGE} nor on PATH")


def program_environment() -> dict[str, str]:
    """What is preloaded into this process, such as a sanitizer, is not meant for pyext."""
    return {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def permit_tracer(pid: int) -> None:
    """Makes Yama let that one process trace this one. 0 takes the permission back.

    A failure is ignored: there may be no Yama, and otherwise pyext says what has refused it.
    """
    try:
        native = __import__("_ctypes")  # `ctypes` takes half as long to import as Python to start.
    except ImportError:
        return
    prctl = native.dlsym(native.dlopen(None), "prctl")
    native.call_function(prctl, (_PR_SET_PTRACER, pid, 0, 0, 0))
