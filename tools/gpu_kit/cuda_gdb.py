"""Finds a way to start the machine's cuda-gdb so that it can load pyext's plugin.

NVIDIA's `cuda-gdb` is a script. It starts `cuda-gdb-python3.N-tui` if that finds its libpython, and
otherwise, silently, a build without Python. A machine whose Python is linked statically has no
libpython, so the kit brings one, with its standard library.
"""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from tools.dev.environments import KIT_PYTHON

from .processes import output_of


def loading_arguments(kit: Path) -> list[str]:
    return ["-nx", "-batch", "-ex", f"source {kit}/pyext/share/pyext/pyext.gdb"]


def _load_failure(debugger: Path, kit: Path, deadline: float) -> str | None:
    command = [str(debugger), *loading_arguments(kit), "-ex", r"echo \n", "-ex", "pyext version"]
    output = output_of(command, deadline)
    version = output_of([kit / "pyext/bin/pyext", "--version"], deadline)
    return None if f"\n{version}" in output else output.strip()


def _write_starter(path: Path, debugger: Path, python: Path) -> None:
    """Writes a script that gives the debugger the kit's Python, but not the debugged program."""
    libraries = filter(None, [str(python / "lib"), os.environ.get("LD_LIBRARY_PATH")])
    variables = {"PYTHONHOME": str(python), "LD_LIBRARY_PATH": os.pathsep.join(libraries)}
    words = ["env", *(f"{name}={value}" for name, value in variables.items()), str(debugger)]
    for name in variables:
        value = os.environ.get(name)
        words += [
            "-iex",
            f"set environment {name}={value}" if value else f"unset environment {name}",
        ]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    path.chmod(0o755)


def choose(kit: Path, folder: Path, deadline: float) -> str:
    """Puts a working `cuda-gdb` first on PATH, in `folder` if need be. Returns what was done."""
    found = shutil.which("cuda-gdb")
    if not found:
        return "There is no cuda-gdb on PATH. Add the CUDA toolkit's bin folder to PATH."
    installed = Path(found).resolve()
    failure = _load_failure(Path(found), kit, deadline)
    if failure is None:
        return f"{found} loads the plugin as it is."
    with_python = installed.with_name(f"cuda-gdb-python{KIT_PYTHON.name}-tui")
    debugger = with_python if with_python.exists() else installed
    starter = folder / "cuda-gdb"
    _write_starter(starter, debugger, kit / "python")
    second_failure = _load_failure(starter, kit, deadline)
    if second_failure is None:
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
        return f"{debugger} loads the plugin with the kit's libpython."
    return (
        f"{found} cannot load the plugin. It printed:\n{failure}\n"
        f"With the kit's libpython {KIT_PYTHON.name}, {debugger} printed:\n{second_failure}"
    )
