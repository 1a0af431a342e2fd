"""Builds the GPU kit: the wheel's pyext, the GPU tests, their runner, and a Python for cuda-gdb."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.bundle import NEEDED, Elf

from .environments import KIT_PYTHON, TOOLS
from .shell import ROOT, FailedError, announce, run
from .wheel import build_wheel

MOST_BYTES = 56 << 20
SOURCES = (
    "pyproject.toml",
    "tests/__init__.py",
    "tests/gpu/*.py",
    "tests/e2e/__init__.py",
    "tests/e2e/harness/*.py",
    "tests/programs/launches.cu",
    "tests/programs/gpu_job.*",
    "tests/programs/gpu_torch.py",
    "tests/programs/gpu_triton.py",
    "tools/__init__.py",
    "tools/dev/*.py",
    "tools/gpu_kit/*.py",
)
# A debugger imports none of these parts of the standard library.
UNUSED = (
    "__pycache__ site-packages config-3* *.orig test _test* xx* unittest doctest.py pydoc* "
    "idlelib tkinter turtle* ensurepip lib2to3 venv pdb.py pickletools.py optparse.py "
    "asyncio _asyncio.* concurrent multiprocessing _multiprocessing.* sqlite3 dbm "
    "email mailbox.py http html wsgiref xml xmlrpc _elementtree.* cgi* "
    "ftplib.py imaplib.py nntplib.py poplib.py smtplib.py telnetlib.py "
    "decimal.py _decimal.* _pydecimal.py fractions.py statistics.py"
)
GLIBC = (b"libc.so", b"libm.so", b"libdl.so", b"librt.so", b"libpthread.so", b"libutil.so", b"ld-")


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def add_sources(kit: Path) -> None:
    for pattern in SOURCES:
        for source in ROOT.glob(pattern):
            _copy(source, kit / source.relative_to(ROOT))
    (kit / "tools/gpu_kit/run.py").rename(kit / "run")
    describe = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    (kit / "VERSION").write_text(f"pyext's GPU kit, from commit {commit.strip() or 'unknown'}\n")


def _add_pyext(kit: Path, scratch: Path) -> None:
    wheel = build_wheel(scratch / "dist")
    run(TOOLS.path, "-m", "wheel", "unpack", wheel, "-d", scratch / "wheel", quiet=True)
    (data,) = scratch.glob("wheel/*/*.data/data")
    (licences,) = scratch.glob("wheel/*/*.dist-info/licenses")
    data.rename(kit / "pyext")
    licences.rename(kit / "pyext/licenses")


def add_python(kit: Path) -> None:
    """Adds libpython, and the part of its standard library that needs no library but glibc."""
    source, library = KIT_PYTHON.prefix / "lib", kit / "python/lib"
    name = f"python{KIT_PYTHON.name}"
    shutil.copytree(source / name, library / name, ignore=shutil.ignore_patterns(*UNUSED.split()))
    _copy(source / f"lib{name}.so.1.0", library / f"lib{name}.so.1.0")
    for path in list(library.rglob("*.so*")):
        elf = Elf(path)
        if all(elf.string(offset).startswith(GLIBC) for offset in elf.entries(NEEDED)):
            run("strip", "--strip-unneeded", path)
        else:
            path.unlink()


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def build_gpu_kit(output: Path = ROOT / "gpu-kit") -> None:
    """Replaces only the kit's own parts of `output`, so that results that were put there stay."""
    with tempfile.TemporaryDirectory() as name:
        kit = Path(name, "kit")
        kit.mkdir()
        _add_pyext(kit, Path(name))
        add_python(kit)
        add_sources(kit)
        size = size_of(kit)
        if size > MOST_BYTES:
            raise FailedError(f"the kit would have {size:,} bytes, and may have {MOST_BYTES:,}")
        output.mkdir(parents=True, exist_ok=True)
        for part in kit.iterdir():
            shutil.rmtree(output / part.name, ignore_errors=True)
            shutil.move(str(part), output / part.name)
    announce(f"Wrote {output}: {size / 2**20:.0f} MiB. On a machine with a GPU: gpu-kit/run FOLDER")
