"""Runs clang-tidy, and remembers what passed by the content of each file and its own headers."""

from __future__ import annotations

import functools
import hashlib
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.dev.environments import TORCHES, base_python
from tools.dev.shell import BUILD, CACHE, JOBS, ROOT, FailedError
from tools.layouts.cpython import describe, include_flags

PASSED = CACHE / "clang-tidy"
INCLUDE = re.compile(r'#\s*include "([^"]+)"')


def _with_headers(path: Path, found: set[Path]) -> set[Path]:
    if path.is_file() and path not in found:
        found.add(path)
        for name in INCLUDE.findall(path.read_text()):
            for folder in (
                path.parent,
                ROOT / "core",
                BUILD / "core",
                ROOT / "core/inspect/cpython",
            ):
                _with_headers(folder / name, found)
    return found


def _sources_in(compiled: Path) -> list[Path]:
    """A unity build compiles generated files, each of which includes several source files."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(name) for name in INCLUDE.findall(compiled.read_text())]


@functools.lru_cache(maxsize=None)
def _compile_commands() -> list[dict[str, str]]:
    entries: list[dict[str, str]] = json.loads((BUILD / "compile_commands.json").read_text())
    return entries[::-1]  # If a file is compiled twice, its first command is to win.


@functools.lru_cache(maxsize=None)
def _built_with() -> dict[Path, list[str]]:
    """The flags that matter to clang-tidy, for the files that CMake compiles."""
    flags = {}
    for entry in _compile_commands():
        compiled = Path(entry["file"])
        words = iter(shlex.split(entry["command"].replace("-isystem ", "-isystem")))
        relevant = [word for word in words if word.startswith(("-I", "-i", "-D", "-std"))]
        flags.update(dict.fromkeys([compiled, *_sources_in(compiled)], relevant))
    return flags


def as_compiled(files: list[str]) -> list[str]:
    """Replaces the files of a unity build by their unit, so that their headers are parsed once."""
    units = [Path(entry["file"]) for entry in _compile_commands()]
    unit_of = {source: unit for unit in units for source in _sources_in(unit)}
    paths = [unit_of.get(ROOT / name, ROOT / name) for name in files]
    return [str(path.relative_to(ROOT)) for path in dict.fromkeys(paths)]


@functools.lru_cache(maxsize=None)
def _python_flags() -> list[str]:
    return [flag.replace("-I", "-isystem", 1) for flag in include_flags(describe(base_python()))]


def _flags(path: Path) -> list[str]:
    if path.name.startswith("torch_"):
        torch = next(TORCHES[0].prefix.glob("**/include/c10")).parent
        return ["-std=c++20", "-w", "-fno-access-control", f"-isystem{torch}", *_python_flags()]
    if path.parent.name == "fuzz" or path.name.endswith("_pack.cpp"):
        return _built_with()[ROOT / "core/support/text.cpp"]
    standard = "-std=c11" if path.suffix == ".c" else "-std=c++20"
    return _built_with().get(path) or [standard, *_python_flags()]


def _check_one(program: str, version: bytes, name: str) -> str:
    path = ROOT / name
    flags = _flags(path)
    settings = [
        folder / ".clang-tidy" for folder in path.parents if ROOT in (folder, *folder.parents)
    ]
    key = hashlib.sha256(version + " ".join([name, *flags]).replace(str(ROOT), "").encode())
    for part in sorted(_with_headers(path, set())) + [s for s in settings if s.exists()]:
        key.update(part.read_bytes().replace(bytes(ROOT), b""))
    stamp = PASSED / key.hexdigest()
    if stamp.exists():
        return ""
    command = [program, "--quiet", name, "--", *flags]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return result.stdout or result.stderr
    stamp.touch()
    return ""


def check(program: str, files: list[str]) -> None:
    PASSED.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([program, "--version"])
    with ThreadPoolExecutor(JOBS) as pool:
        complaints = "".join(pool.map(functools.partial(_check_one, program, version), files))
    if complaints:
        print(complaints, end="")
        raise FailedError("clang-tidy found the faults above")
