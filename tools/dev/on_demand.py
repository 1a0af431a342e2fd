"""Installs and builds what a test needs when the test first asks for it.

`./dev test -k NAME` turns this on, so that a few tests do not wait for the whole matrix.
"""

from __future__ import annotations

import functools
import os

from . import system
from .build import FUZZER, build, build_fuzzer
from .installable import Installable
from .shell import one_at_a_time
from .systems import DEBUGGERS_WITH_BINDINGS

ON_DEMAND = "PYEXT_INSTALL_ON_DEMAND"


@functools.lru_cache(maxsize=None)
def provide(environment: Installable) -> bool:
    """Returns whether the environment is ready. A new debugger also gets its binding."""
    if not os.environ.get(ON_DEMAND):
        return environment.is_installed()
    with one_at_a_time("install"):
        is_new = not environment.is_installed() and environment.install()
        if is_new and environment in DEBUGGERS_WITH_BINDINGS:
            build(tests=True, debuggers=[environment])
        return environment.is_installed()


@functools.lru_cache(maxsize=None)
def provide_fuzzer() -> bool:
    if os.environ.get(ON_DEMAND):
        with one_at_a_time("install"):
            system.install_with_apt(system.APT_FUZZER)
            build_fuzzer()
    return FUZZER.exists()
