"""Packages of any Debian release and architecture, unpacked into a folder and not installed."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from . import system
from .installable import Installable
from .shell import run

FETCH_SOURCES = 'cd "$1/src" && APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get source {}'


@dataclass(frozen=True)
class DebianTree(Installable):
    """The files of some packages and of all that they depend on. No package's script is run."""

    name: str
    suite: str
    packages: str
    sources: str = ""  # source packages, which are unpacked under src/
    architecture: str = "amd64"
    program: str = ""
    wide: bool = True

    @property
    def path(self) -> Path:
        return self.prefix / "usr/bin" / self.program

    def source(self, package: str) -> Path:
        (folder,) = filter(Path.is_dir, self.prefix.glob(f"src/{package}-*"))
        return folder

    def prepare(self) -> bool:
        system.install_with_apt("mmdebstrap patchelf dpkg-dev")
        return bool(shutil.which("mmdebstrap"))

    def fill(self) -> None:
        options = [
            "--variant=extract",
            "--skip=check/qemu",  # Nothing in the tree is run meanwhile.
            # sid's index expires within a week, and a mirror's copy may be older. Its signature is
            # still checked.
            '--aptopt=Acquire::Check-Valid-Until "false"',
            f"--architectures={self.architecture}",
            f"--include={self.packages}",
        ]
        if self.sources:
            options += [
                """--setup-hook=sed -i 'p;s/^deb /deb-src /' "$1/etc/apt/sources.list" """,
                '--setup-hook=mkdir "$1/src"',
                f"--extract-hook={FETCH_SOURCES.format(self.sources)}",
            ]
        run("mmdebstrap", *options, self.suite, self.prefix, quiet=True)
        # Debian's base-files would make these folders and links.
        for name in ("proc", "run", "sys"):
            (self.prefix / name).mkdir(exist_ok=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            if not (self.prefix / name).exists():
                (self.prefix / name).symlink_to(f"usr/{name}")


@dataclass(frozen=True)
class DebianLldb(DebianTree):
    """An lldb of this machine's own release. apt installs only one, as their modules clash."""

    @property
    def path(self) -> Path:
        return self.prefix / f"usr/lib/{self.name.replace('lldb', 'llvm')}/bin/lldb"

    def fill(self) -> None:
        super().fill()
        # The system's libraries come first, since the tree also has a copy of its C library.
        folders = f"/usr/lib/x86_64-linux-gnu:{self.prefix}/usr/lib/x86_64-linux-gnu"
        for name in ("lldb", "lldb-server", "lldb-argdumper"):
            run("patchelf", "--force-rpath", "--set-rpath", folders, self.path.with_name(name))
        # Debian's lldb 15 looks for its Python module here.
        (self.prefix / "usr/lib/local").symlink_to(self.path.parents[1])
