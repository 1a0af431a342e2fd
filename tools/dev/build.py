"""Configures and builds the tree in build/."""

from __future__ import annotations

import shutil
from collections.abc import Iterable

from .installable import Installable
from .shell import BUILD, CACHE, JOBS, ROOT, announce, run

# With these, a checkout in another folder reuses the same objects.
CCACHE = {"CCACHE_DIR": str(CACHE / "ccache"), "CCACHE_BASEDIR": str(ROOT), "CCACHE_NOHASHDIR": "1"}


FUZZER = BUILD / "fuzz/bin/fuzz"


def build_fuzzer() -> None:
    compiler = shutil.which("clang++-22")
    if not compiler:
        return  # Its tests say so.
    announce("Building the fuzzer")
    folder = FUZZER.parents[1]
    options = ["-GNinja", "-DPYEXT_FUZZ=ON", f"-DCMAKE_CXX_COMPILER={compiler}"]
    if shutil.which("ccache"):
        options.append("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
    run("cmake", "-S", ROOT, "-B", folder, "--log-level=WARNING", *options, env=CCACHE)
    run("cmake", "--build", folder, "--parallel", str(JOBS), env=CCACHE, quiet=True)


def build_vsix() -> None:
    vsix = ROOT / "dist/pyext.vsix"
    vsix.parent.mkdir(exist_ok=True)
    run("cmake", f"-DOUTPUT={vsix}", "-P", ROOT / "vscode/package/pack.cmake")
    announce(f"Wrote {vsix}")


def build(*, tests: bool = False, debuggers: Iterable[Installable] = ()) -> None:
    announce("Building")
    options = [f"-DPYEXT_DEBUGGERS={';'.join(str(debugger.path) for debugger in debuggers)}"]
    if tests:
        options.append("-DPYEXT_TESTS=ON")
    if not (BUILD / "CMakeCache.txt").exists():
        options.append("-GNinja")
    if shutil.which("ccache"):
        options.append("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
    run("cmake", "-S", ROOT, "-B", BUILD, "--log-level=WARNING", *options, env=CCACHE)
    run("cmake", "--build", BUILD, "--parallel", str(JOBS), env=CCACHE, quiet=True)
