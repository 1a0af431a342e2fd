"""Other systems on this one: their C libraries, their debuggers, gVisor and the qemu guests."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import system
from .debian import DebianLldb, DebianTree
from .environments import DEBUGGERS, PYTHONS, TOOLS, Environment
from .installable import Installable
from .shell import JOBS, run

(BASE_PYTHON,) = (each for each in PYTHONS if each.name == "3.12")


@dataclass(frozen=True)
class PythonOnGlibc(Installable):
    """A copy of a Python's program that runs on another system's glibc and loader."""

    name: str
    glibc: Installable
    folder: str  # of the libraries, within `glibc`
    wide: bool = False
    program: str = "python3"

    def prepare(self) -> bool:
        system.install_with_apt("patchelf")
        needed = [self.glibc, BASE_PYTHON, system.TOOLCHAIN]
        return bool(shutil.which("patchelf")) and all(each.install() for each in needed)

    def fill(self) -> None:
        # The loader maps the libraries under the names that they have on that system.
        libraries = shutil.copytree(
            self.glibc.prefix / self.folder,
            self.prefix / "lib64",
            symlinks=True,
            ignore=shutil.ignore_patterns("*.a", "*.o", "gconv", "locale"),
        )
        self.path.parent.mkdir()
        shutil.copy(BASE_PYTHON.path, self.path)
        (self.prefix / "pyvenv.cfg").write_text(f"home = {BASE_PYTHON.path.parent}\n")
        search = f"{libraries}:{BASE_PYTHON.prefix}/lib:{system.TOOLCHAIN.prefix}/lib"
        run("patchelf", "--set-interpreter", f"{libraries}/ld-linux-x86-64.so.2", self.path)
        run("patchelf", "--force-rpath", "--set-rpath", search, self.path)


def _red_hat(release: str) -> PythonOnGlibc:
    """conda-forge repacks the glibc of RHEL's rebuilds, whose loader has SystemTap probes."""
    sysroot = Environment(f"sysroot-{release}", "", (f"sysroot_linux-64={release}",))
    return PythonOnGlibc(f"glibc-{release}", sysroot, "x86_64-conda-linux-gnu/sysroot/lib64")


def _debian(suite: str) -> PythonOnGlibc:
    glibc = DebianTree(f"libc-{suite}", suite, "libc6")
    return PythonOnGlibc(f"glibc-{suite}", glibc, "usr/lib/x86_64-linux-gnu", wide=True)


GLIBCS = [*map(_red_hat, ("2.28", "2.34", "2.39")), _debian("trixie"), _debian("sid")]

PYTHON_SOURCE = DebianTree("musl-source", "bookworm", "base-files", "python3.11/bookworm")


@dataclass(frozen=True)
class MuslPython(Installable):
    """Debian's Python, built from its source with musl. It has no ctypes."""

    name: str = "musl"
    program: str = "python3"
    wide: bool = True

    def prepare(self) -> bool:
        system.install_with_apt("musl-tools make")
        return bool(shutil.which("musl-gcc")) and PYTHON_SOURCE.install()

    def fill(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            # Debian's compiler names its own multiarch triplet, which has "gnu" in it.
            compiler = Path(folder) / "cc"
            compiler.write_text(
                '#!/bin/sh\n[ "$1" = --print-multiarch ] || exec musl-gcc "$@"\n',
            )
            compiler.chmod(0o755)
            options = [f"--prefix={self.prefix}", "--without-ensurepip", "--disable-test-modules"]
            options += [f"CC={compiler}", "OPT=-O1 -DNDEBUG", "PKG_CONFIG=false"]
            # One module to load. Python's own setup.py finds glibc's headers, and builds none.
            Path(folder, "Modules").mkdir()
            Path(folder, "Modules/Setup.local").write_text("*shared*\nmath mathmodule.c\n")
            within = ("env", f"--chdir={folder}")
            run(*within, PYTHON_SOURCE.source("python3.11") / "configure", *options, quiet=True)
            parts = ("altbininstall", "libinstall", "oldsharedinstall")
            run(*within, "make", f"-j{JOBS}", quiet=True)
            run(*within, "make", *parts, quiet=True)
        self.path.symlink_to("python3.11")


MUSL = MuslPython()

# These run the central scenarios. The debuggers in environments.py run all tests.
OTHER_DEBUGGERS: list[Installable] = [
    DebianLldb("lldb-16", "bookworm", "lldb-16"),
    Environment("lldb-18", "lldb", ("lldb=18",)),
    Environment("lldb-20", "lldb", ("lldb=20",), wide=True),
    DebianLldb("lldb-22", "bookworm", "lldb-22"),
    *(Environment(f"gdb-{n}", "gdb", (f"gdb={n}",), wide=True) for n in (14, 15, 16, 17)),
]
DEBUGGERS_WITH_BINDINGS = [*DEBUGGERS, *OTHER_DEBUGGERS]
OLD_DEBUGGERS: list[Installable] = [
    Environment("gdb-8", "gdb", ("gdb=8.2", "python=3.6")),  # as RHEL 8 has it
    Environment("gdb-11", "gdb", ("gdb=11",), wide=True),
    DebianLldb("lldb-15", "bookworm", "lldb-15"),
]

LIBCXX = Environment("libcxx", "", ("libcxx-devel=21",))
RUST = Environment("rust", "rustc", ("rust",), wide=True)
# PyO3 and the crates that it needs, in usr/share/cargo/registry, so that cargo needs no network.
PYO3_CRATES = DebianTree("pyo3-crates", "bookworm", "librust-pyo3-dev")
GVISOR = DebianTree("gvisor", "trixie", "runsc", program="runsc")
SLURM = DebianTree("slurm", "bookworm", "slurmctld slurmd slurm-client", program="srun")

# This guest runs the programs of the host, under a kernel that has Yama.
X86_64_GUEST = DebianTree("guest-x86-64", "trixie", "linux-image-amd64 busybox-static")
AARCH64_GUEST = DebianTree(
    "guest-aarch64",
    "trixie",
    "linux-image-arm64 linux-image-arm64-16k busybox-static base-passwd dash coreutils util-linux "
    "gdb python3 python3-pytest python3-pytest-xdist",
    architecture="arm64",
)
AARCH64_PYTHONS = {
    release: Environment(
        f"aarch64-{release}", "python3", (f"python={release}",), platform="linux-aarch64", wide=True
    )
    for release in ("3.9", "3.10", "3.11", "3.12", "3.14")
}


@dataclass(frozen=True)
class Aarch64Packages(Installable):
    """Wheels for the guest's Python, unpacked into a folder for its PYTHONPATH."""

    name: str
    requirements: str
    program: str = ""
    wide: bool = True

    def prepare(self) -> bool:
        return TOOLS.install()

    def fill(self) -> None:
        options = ["--no-deps", "--no-compile", "--python-version=3.13", f"--target={self.prefix}"]
        options += [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_28")]
        run(TOOLS.path, "-m", "pip", "install", *options, *self.requirements.split(), quiet=True)


# The last release whose wheel for aarch64 needs none of CUDA's libraries.
AARCH64_TORCH = Aarch64Packages("aarch64-torch", "torch==2.10.* typing_extensions numpy")

ALL: list[Installable] = [
    *GLIBCS,
    MUSL,
    *OTHER_DEBUGGERS,
    *OLD_DEBUGGERS,
    LIBCXX,
    RUST,
    PYO3_CRATES,
    GVISOR,
    SLURM,
    X86_64_GUEST,
    AARCH64_GUEST,
    *AARCH64_PYTHONS.values(),
    AARCH64_TORCH,
]
