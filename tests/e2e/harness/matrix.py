"""The real programs that tests run on. A test that needs a missing one is skipped, and says so."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tools.dev import environments, systems
from tools.dev.on_demand import provide
from tools.dev.shell import BUILD, ROOT

from . import privileges

PREFIX = Path(os.environ.get("PYEXT_PREFIX") or BUILD)  # The GPU kit sets this to its own pyext.
PYEXT = str(PREFIX / "bin/pyext")
SHARE = PREFIX / "share/pyext"
PROGRAMS = ROOT / "tests/programs"

INSTALLED = {
    e.name: e
    for e in [
        *environments.PYTHONS,
        *environments.TORCHES,
        *environments.DEBUGGERS,
        *environments.GREENLETS,
        *environments.PANDAS,
        environments.RECORDING_TORCH,
        environments.HEADERS,
        environments.TVM,
        environments.BUNDLER,
        environments.BARE_CUDA_GDB,
        environments.BINDERS,
        environments.BUILDERS,
        environments.INCIDENTS,
        environments.HOSTS,
        environments.WHEELS,
        environments.GO,
        environments.KERNELS,
        environments.TRANSFORMERS,
        environments.LAUNCHERS,
        environments.CUOBJDUMP,
        environments.CODE_SERVER,
        environments.DAP_SCHEMA,
        environments.PEERS,
        environments.DEBUG_SERVER,
        *systems.ALL,
    ]
}
SYSTEM = {
    "debian": "/usr/bin/python3",
    "gdb": shutil.which("gdb"),
    "cuda-gdb": shutil.which("cuda-gdb"),
    "lldb": shutil.which("lldb-19") or shutil.which("lldb"),
    **json.loads(os.environ.get("PYEXT_PROGRAMS", "{}")),  # A guest has programs of its own.
}


def installed(thing):
    with privileges.granted():
        if not provide(thing):
            pytest.skip(
                f"{thing.name} is not installed; ./dev test installs it, given apt and conda"
            )
    return thing


def program(name):
    """The path of an interpreter or a debugger, by its name in this matrix."""
    if name in SYSTEM:
        if not SYSTEM[name] or not os.path.exists(SYSTEM[name]):
            pytest.skip(f"the system has no {name}")
        return SYSTEM[name]
    return str(installed(INSTALLED[name]).path)


def prefix(name):
    return Path(program(name)).parents[1]


def wide(*values):
    return pytest.param(*values, marks=pytest.mark.wide)


def _parameters(group):
    return [wide(each.name) if each.wide else each.name for each in group]


PYTHONS = ["debian", *_parameters(environments.PYTHONS)]
TORCHES = _parameters(environments.TORCHES)
DEBUGGERS = ["gdb", "lldb", *_parameters(environments.DEBUGGERS)]
GDBS = ["gdb", *_parameters(each for each in environments.DEBUGGERS if "gdb" in each.name)]
LLDBS = ["lldb", "lldb-21"]
OTHER_DEBUGGERS = _parameters(systems.OTHER_DEBUGGERS)
GLIBCS = _parameters(systems.GLIBCS)
# One for each way in which CPython has laid out its frames.
GENERATIONS = ["3.8", "3.10", "debian", "3.12", "3.14t", "3.15"]


def mostly_wide(parameters, *kept):
    """For slow tests: only `kept` run without --wide."""
    return [
        each if each in kept or not isinstance(each, str) else wide(each) for each in parameters
    ]


NEWER_TORCH = mostly_wide(TORCHES, "torch-2.14")
