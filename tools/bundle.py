"""Puts the libraries that an unpacked wheel needs into it, with their licences.

A debugger has its own libdw and libstdc++, and the loader prefers those. So the copies get other
names, and other names for their symbols' versions, which only pyext's files ask for.
"""

from __future__ import annotations

import json
import re
import shutil
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

SYSTEM = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|pyext)|ld-linux[-\w]*)\.so")
OLDEST_GLIBC = (2, 28)
# Each keeps its length, so that nothing in a file moves.
VERSIONS = {b"ELFUTILS_": b"PYEXTELF_", b"GLIBCXX_": b"PYEXTXX_", b"CXXABI_": b"PYXABI_"}
DYNAMIC, SYMBOLS, DEFINED_VERSIONS, NEEDED_VERSIONS = 6, 11, 0x6FFFFFFD, 0x6FFFFFFE
NEEDED, OWN_NAME, RPATH, RUNPATH = 1, 14, 15, 29
WEAK, UNIQUE = 2, 10


def private_name(library: str) -> str:
    return library if SYSTEM.match(library) else "pyx" + library[len("lib") :]


def elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ ((value & 0xF0000000) >> 24)) & 0x0FFFFFFF
    return value


class Elf:
    def __init__(self, path: Path) -> None:
        self.data = bytearray(path.read_bytes())
        (table,), (count,) = self.read("<Q", 40), self.read("<H", 60)
        rows = [self.read("<4xI16xQQII", table + 64 * i) for i in range(count)]
        self.sections = {kind: (start, size, info) for kind, start, size, _, info in rows}
        self.strings = next(rows[link][1] for kind, _, _, link, _ in rows if kind == DYNAMIC)

    def read(self, form: str, at: int) -> tuple[int, ...]:
        return struct.unpack_from(form, self.data, at)

    def string(self, offset: int) -> bytes:
        start = self.strings + offset
        return bytes(self.data[start : self.data.index(0, start)])

    def rename(self, offset: int, name: bytes) -> None:
        start, size = self.strings + offset, len(self.string(offset))
        assert len(name) <= size
        self.data[start : start + size] = name.ljust(size, b"\0")

    def entries(self, *tags: int) -> list[int]:
        start, size, _ = self.sections[DYNAMIC]
        pairs = struct.iter_unpack("<qQ", self.data[start : start + size])
        return [value for tag, value in pairs if tag in tags]

    def versions(self) -> Iterator[tuple[int, int]]:
        """Where each version's hash is, and the offset of its name."""
        at, _, count = self.sections.get(DEFINED_VERSIONS, (0, 0, 0))
        for _ in range(count):
            names, step = self.read("<12xII", at)
            yield at + 8, self.read("<I", at + names)[0]
            at += step
        at, _, count = self.sections.get(NEEDED_VERSIONS, (0, 0, 0))
        for _ in range(count):
            number, first, step = self.read("<2xH4xII", at)
            entry = at + first
            for _ in range(number):
                name, following = self.read("<8xII", entry)
                yield entry, name
                entry += following
            at += step

    def make_private(self) -> None:
        for offset in self.entries(NEEDED, OWN_NAME):
            self.rename(offset, private_name(self.string(offset).decode()).encode())
        for offset in self.entries(RPATH, RUNPATH):
            own = [each for each in self.string(offset).split(b":") if each.startswith(b"$ORIGIN")]
            self.rename(offset, b":".join(own))
        for place, offset in self.versions():
            name = self.string(offset)
            if name.startswith(b"GLIBC_2."):
                assert tuple(map(int, name[6:].split(b"."))) <= OLDEST_GLIBC, name
            for old, new in VERSIONS.items():
                name = name.replace(old, new)
            self.rename(offset, name)
            struct.pack_into("<I", self.data, place, elf_hash(name))
        # The loader merges unique symbols by name alone.
        start, size, _ = self.sections[SYMBOLS]
        for at in range(start + 4, start + size, 24):
            if self.data[at] >> 4 == UNIQUE:
                self.data[at] = (WEAK << 4) | (self.data[at] & 15)


def copy_licence(package: dict[str, str], folder: Path) -> None:
    info = Path(package["extracted_package_dir"]) / "info"
    for part in filter(Path.exists, [info / "licenses", info / "recipe"]):
        shutil.copytree(part, folder / package["name"] / part.name)


def add_licences(names: list[str], prefixes: list[Path], folder: Path) -> None:
    """Of those libraries, and of the ones that are compiled in."""
    wanted = {f"lib/{name}" for name in names}
    wanted |= {"include/nlohmann/json.hpp", "include/CLI/CLI.hpp", "include/pybind11/pybind11.h"}
    wanted |= {"libiberty.a"}
    lines = [
        "pyext comes with these, as their recipes build them. Each file pyxNAME is libNAME with",
        "its names changed by tools/bundle.py, which can put in another build of it. Each recipe",
        "says where its source is.\n",
    ]
    left = set(wanted)
    for prefix in prefixes:
        wanted = set(left)  # An earlier prefix's copy of a file is the one that was used.
        for record in sorted(prefix.glob("conda-meta/*.json")):
            package = json.loads(record.read_text())
            files = {"libiberty.a" if "/libiberty.a" in name else name for name in package["files"]}
            if wanted.isdisjoint(files):
                continue
            left -= files
            copy_licence(package, folder)
            lines.append(f"{package['name']} {package['version']}: {package['license']}")
    (folder / "THIRD-PARTY.txt").write_text("\n".join(lines) + "\n")


def bundle(tree: Path, prefixes: list[Path], strip: Path) -> None:
    (root,), (metadata,) = tree.glob("*.data/data"), tree.glob("*.dist-info")
    folder = root / "lib/pyext"
    waiting, copied = [root / "bin/pyext", *folder.iterdir()], []
    while waiting:
        path = waiting.pop()
        subprocess.run([strip, "--strip-unneeded", path], check=True)
        elf = Elf(path)
        for name in (elf.string(offset).decode() for offset in elf.entries(NEEDED)):
            if not SYSTEM.match(name) and name not in copied:
                copied.append(name)
                source = next(filter(Path.exists, (each / "lib" / name for each in prefixes)))
                waiting.append(shutil.copyfile(source, folder / private_name(name)))
        elf.make_private()
        path.write_bytes(elf.data)
    add_licences(copied, prefixes, metadata / "licenses")
    tags = metadata / "WHEEL"
    tags.write_text(tags.read_text().replace("-linux_", "-manylinux_{}_{}_".format(*OLDEST_GLIBC)))
