"""The compiler and the libraries that build pyext for aarch64 on an x86-64 machine.

The wheel may need only glibc 2.28, so it cannot take Debian's libraries. It takes conda-forge's,
and builds the rest from Debian's sources with conda-forge's compiler.
"""

from __future__ import annotations

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import system
from .debian import DebianTree
from .environments import Environment
from .installable import Installable
from .shell import JOBS, FailedError, run

TRIPLET = "aarch64-conda-linux-gnu"
COMPILER = Environment(
    "aarch64-compiler",
    f"{TRIPLET}-g++",
    ("gxx_impl_linux-aarch64=14", "sysroot_linux-aarch64=2.28"),
    wide=True,
)
LIBRARIES = "fmt libpng zstd lz4-c zlib libdeflate bzip2 xz libutf8proc nlohmann_json pybind11=3.0"
PACKAGED = Environment(
    "aarch64-packaged",
    "",
    tuple(LIBRARIES.split()),
    platform="linux-aarch64",
    wide=True,
)
SOURCES = DebianTree(
    "aarch64-sources", "trixie", "base-files", "elfutils capstone libarchive libiberty"
)
SYSROOT = COMPILER.prefix / TRIPLET / "sysroot"


def tool(name: str) -> Path:
    return COMPILER.path.with_name(f"{TRIPLET}-{name}")


@dataclass(frozen=True)
class BuiltLibraries(Installable):
    name: str = "aarch64-built"
    sources: DebianTree = SOURCES  # so that a change of those builds this anew
    program: str = ""
    wide: bool = True

    def prepare(self) -> bool:
        system.install_with_apt("make m4 pkgconf")
        return all(each.install() for each in (COMPILER, PACKAGED, SOURCES, system.TOOLCHAIN))

    def fill(self) -> None:
        self._build_elfutils()
        self._build_libiberty()
        self._build_with_cmake(
            "capstone",
            "BUILD_SHARED_LIBS=ON BUILD_STATIC_LIBS=OFF CAPSTONE_ARCHITECTURE_DEFAULT=OFF "
            "CAPSTONE_X86_SUPPORT=ON CAPSTONE_BUILD_CSTOOL=OFF "
            "CAPSTONE_BUILD_TESTS=OFF",
        )
        unused = (
            "OPENSSL LIBXML2 EXPAT ICONV ACL LIBB2 PCREPOSIX PCRE2POSIX TAR CPIO CAT UNZIP TEST"
        )
        self._build_with_cmake("libarchive", " ".join(f"ENABLE_{n}=OFF" for n in unused.split()))
        # It has only headers, and conda-forge may have no aarch64 package of it.
        shutil.copytree(system.TOOLCHAIN.prefix / "include/CLI", self.prefix / "include/CLI")
        shutil.copytree(
            system.TOOLCHAIN.prefix / "share/cmake/CLI11", self.prefix / "share/cmake/CLI11"
        )

    def _build_elfutils(self) -> None:
        libraries = PACKAGED.prefix / "lib"
        options = [
            f"--host={TRIPLET}",
            f"--prefix={self.prefix}",
            "--disable-nls",
            "--disable-debuginfod",
            "--disable-libdebuginfod",
            "--disable-demangler",
            f"CC={tool('gcc')}",
            f"CXX={tool('g++')}",
            *(f"{name.upper()}={tool(name)}" for name in ("ar", "ranlib", "readelf", "nm")),
            "CFLAGS=-O2 -Wno-error",
            f"CPPFLAGS=-I{PACKAGED.prefix}/include",
            f"LDFLAGS=-L{libraries} -Wl,-rpath-link,{libraries},-rpath,\\$$ORIGIN",
            f"PKG_CONFIG_LIBDIR={libraries}/pkgconfig",
        ]
        parts = ("lib", "libelf", "libcpu", "backends", "libebl", "libdwelf", "libdwfl", "libdw")
        with tempfile.TemporaryDirectory() as folder:
            within = ("env", f"--chdir={folder}")
            run(*within, SOURCES.source("elfutils") / "configure", *options, quiet=True)
            for part in parts:
                run(*within, "make", f"-j{JOBS}", "-C", part, "install", quiet=True)
        self._record("elfutils", "COPYING*", "LGPL-3.0-or-later OR GPL-2.0-or-later")

    def _build_libiberty(self) -> None:
        """The one that comes with the compiler is for x86-64."""
        options = [f"--host={TRIPLET}", "CFLAGS=-O2 -fPIC", f"CC={tool('gcc')}"]
        options += [f"AR={tool('ar')}", f"RANLIB={tool('ranlib')}"]
        with tempfile.TemporaryDirectory() as folder:
            within = ("env", f"--chdir={folder}")
            run(*within, SOURCES.source("libiberty") / "libiberty/configure", *options, quiet=True)
            run(*within, "make", f"-j{JOBS}", quiet=True)
            shutil.copy(f"{folder}/libiberty.a", self.prefix / "lib")
        self._record(
            "libiberty",
            "debian/copyright",
            "LGPL-2.1-or-later AND GPL-2.0-or-later WITH a linking exception",
        )

    def _build_with_cmake(self, package: str, settings: str) -> None:
        options = [f"-D{each}" for each in [*settings.split(), *cmake_settings()]]
        options += [
            f"-DCMAKE_C_COMPILER={tool('gcc')}",
            f"-DCMAKE_INSTALL_PREFIX={self.prefix}",
            "-DCMAKE_INSTALL_LIBDIR=lib",
            "-DCMAKE_INSTALL_RPATH=$ORIGIN",
            "-DCMAKE_BUILD_TYPE=Release",
        ]
        with tempfile.TemporaryDirectory() as folder:
            run(
                "cmake",
                "-GNinja",
                "-S",
                SOURCES.source(package),
                "-B",
                folder,
                *options,
                quiet=True,
            )
            run("cmake", "--build", folder, "--target", "install", quiet=True)
        licence = (
            ("LICENSE*", "BSD-3-Clause") if package == "capstone" else ("COPYING", "BSD-2-Clause")
        )
        self._record(package, *licence)

    def _record(self, package: str, licence_files: str, licence: str) -> None:
        """Describes the package as conda would, so that the wheel gets its licence."""
        source, info = SOURCES.source(package), self.prefix / "packages" / package / "info"
        (info / "licenses").mkdir(parents=True)
        for file in source.glob(licence_files):
            shutil.copy(file, info / "licenses")
        (info / "recipe").mkdir()
        shutil.copy(next(source.parent.glob(f"{package}_*.dsc")), info / "recipe")
        shutil.copy(__file__, info / "recipe")
        record = {
            "name": package,
            "version": source.name.partition("-")[2],
            "license": licence,
            "files": [str(path.relative_to(self.prefix)) for path in self.prefix.glob("lib/*")],
            "extracted_package_dir": str(info.parent),
        }
        (self.prefix / "conda-meta").mkdir(exist_ok=True)
        (self.prefix / f"conda-meta/{package}.json").write_text(json.dumps(record))


BUILT = BuiltLibraries()
# Where the wheel's libraries and their licences are, in the order of preference.
PREFIXES = [BUILT.prefix, PACKAGED.prefix, system.TOOLCHAIN.prefix]


def cmake_settings() -> list[str]:
    return [
        "CMAKE_SYSTEM_NAME=Linux",
        "CMAKE_SYSTEM_PROCESSOR=aarch64",
        f"CMAKE_CXX_COMPILER={tool('g++')}",
        f"CMAKE_FIND_ROOT_PATH={BUILT.prefix};{PACKAGED.prefix};{SYSROOT}",
        f"CMAKE_STRIP={tool('strip')}",
        *(
            f"CMAKE_{kind}_LINKER_FLAGS=-Wl,-rpath-link,{BUILT.prefix}/lib:{PACKAGED.prefix}/lib"
            for kind in ("EXE", "SHARED", "MODULE")
        ),
        *(f"CMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("LIBRARY", "INCLUDE", "PACKAGE")),
    ]


def emulator() -> list[str]:
    """The start of a command that runs an aarch64 program of this compiler."""
    system.install_with_apt("qemu-user")
    if not shutil.which("qemu-aarch64") or not COMPILER.install() or not PACKAGED.install():
        raise FailedError("running a probe for aarch64 takes qemu-user, and micromamba or conda")
    libraries = f"LD_LIBRARY_PATH={PACKAGED.prefix}/lib:{SYSROOT}/lib64"
    return ["qemu-aarch64", "-L", str(SYSROOT), "-E", libraries]
