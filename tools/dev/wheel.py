"""Builds the wheel that needs only glibc 2.28, with conda-forge's toolchain."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from tools.bundle import bundle

from . import cross
from .build import CCACHE
from .environments import PYTHONS, TOOLS
from .shell import CACHE, JOBS, ROOT, FailedError, announce, one_at_a_time, run
from .system import TOOLCHAIN

EMBEDDED = [each for each in PYTHONS if each.name in {f"3.{minor}" for minor in range(8, 16)}]


@one_at_a_time("wheel")  # All builds share one build folder.
def build_wheel(output: Path = ROOT / "dist", *, aarch64: bool = False) -> Path:
    if not all(each.install() for each in [TOOLCHAIN, TOOLS, *EMBEDDED]):
        raise FailedError("the wheel takes micromamba or conda, for its toolchain and Pythons")
    if aarch64 and not cross.BUILT.install():
        raise FailedError(
            "the wheel for aarch64 takes mmdebstrap, for the sources of its libraries"
        )
    announce("Building the wheel")
    build_folder = CACHE / ("wheel-aarch64" if aarch64 else "wheel")
    defines = [
        f"PYEXT_PYTHONS={';'.join(str(each.path) for each in EMBEDDED)}",
        "CMAKE_CXX_COMPILER_LAUNCHER=ccache",
        *(cross.cmake_settings() if aarch64 else []),
    ]
    settings = [f"build-dir={build_folder}", *(f"cmake.define.{each}" for each in defines)]
    env = {
        **CCACHE,
        "PATH": f"{TOOLCHAIN.prefix}/bin{os.pathsep}{os.environ['PATH']}",
        "CXX": str(TOOLCHAIN.prefix / "bin/g++"),
        "CMAKE_PREFIX_PATH": str(TOOLCHAIN.prefix),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(JOBS),
    }
    prefixes, strip = [TOOLCHAIN.prefix], Path("strip")
    if aarch64:
        env.update(_PYTHON_HOST_PLATFORM="linux-aarch64", CMAKE_PREFIX_PATH="")
        prefixes, strip = cross.PREFIXES, cross.tool("strip")
    (build_folder / "CMakeCache.txt").unlink(missing_ok=True)  # It may be of another checkout.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = [f"--config-settings={each}" for each in settings]
        run(TOOLS.path, "-m", "pip", "wheel", *options, "-w", folder, ROOT, env=env, quiet=True)
        run(TOOLS.path, "-m", "wheel", "unpack", *folder.glob("*.whl"), "-d", folder, quiet=True)
        (tree,) = (path.parent for path in folder.glob("*/*.dist-info"))
        bundle(tree, prefixes, strip)
        output.mkdir(exist_ok=True)
        run(TOOLS.path, "-m", "wheel", "pack", tree, "-d", output, quiet=True)
    wheel = max(output.glob("*.whl"), key=os.path.getmtime)
    announce(f"Wrote {wheel}")
    return wheel
