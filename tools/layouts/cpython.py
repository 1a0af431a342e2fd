"""Generates the CPython layout tables from the headers of real interpreters."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from tools.dev import cross

ON_AARCH64 = '  if (f.is_on("aarch64")) {'
PROBE = Path(__file__).with_name("cpython_probe.c")
TABLES = Path(__file__).resolve().parents[2] / "core/inspect/cpython/layouts"

DESCRIBE = """
import json, sys, sysconfig
print(json.dumps([sys.version_info[1], sys.version_info[2], "t" if "t" in sys.abiflags else "",
                  sysconfig.get_paths()["include"]]))
"""


@dataclass(frozen=True, order=True)
class Release:
    minor: int
    micro: int
    flavour: str  # "t" if free-threaded
    include: str

    @property
    def table(self) -> Path:
        return TABLES / f"3.{self.minor}{self.flavour}.{self.micro}.inc"


def describe(python: str) -> Release:
    return Release(*json.loads(subprocess.check_output([python, "-c", DESCRIBE])))


def include_flags(release: Release) -> list[str]:
    return [f"-I{release.include}{part}" for part in ("", "/internal", "/internal/mimalloc")]


def _run_probe(release: Release, compiler: str, emulator: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/probe"
        # Python 3.7 includes <crypt.h>, which the cross compiler lacks and the probe does not use.
        Path(folder, "crypt.h").touch()
        flags = ["-O1", "-DNDEBUG", "-w", *include_flags(release), f"-idirafter{folder}"]
        if release.flavour:
            flags.append("-DPy_GIL_DISABLED=1")
        subprocess.run([compiler, *flags, str(PROBE), "-o", program], check=True)
        return subprocess.check_output([*emulator, program], text=True)


def probe(release: Release, *, aarch64: bool = True) -> str:
    """The table for x86-64, and then the lines that differ on aarch64, where a mutex is larger."""
    *lines, end = _run_probe(release, os.environ.get("CC", "cc"), []).splitlines()
    if aarch64:
        emulator = cross.emulator()
        other = _run_probe(release, str(cross.tool("gcc")), emulator).splitlines()[:-1]
        differing = [f"  {line}" for line in other if line not in lines]
        lines += [ON_AARCH64, *differing, "  }"] if differing else []
    return "\n".join([*lines, end, ""])


def without_aarch64(table: str) -> str:
    return re.sub(rf"(?s){re.escape(ON_AARCH64)}.*\n  }}\n", "", table)


def table_in_force(release: Release) -> Path | None:
    """The table that pyext uses for a release: the newest that is not newer, or else the oldest."""
    tables = {
        int(path.stem.rpartition(".")[2]): path
        for path in TABLES.glob(f"3.{release.minor}{release.flavour}.*.inc")
    }
    older = [micro for micro in tables if micro <= release.micro]
    return tables[max(older) if older else min(tables)] if tables else None


def facts(table: str) -> list[str]:
    """A table less its heading, and less the offsets that the interpreter gives at run time."""
    lines = table.splitlines()[2:]
    return [", ".join(line.split(", ")[::2]) if "described" in line else line for line in lines]


def update(release: Release) -> str:
    """Writes the release's table, unless the one in force for it says the same."""
    text = probe(release)
    current = table_in_force(release)
    if current and current != release.table and facts(current.read_text()) == facts(text):
        return f"covered by {current.name}"
    release.table.write_text(text)
    return f"wrote {release.table.name}"


def main(pythons: list[str]) -> None:
    releases = set(map(describe, pythons))
    # Both builds of a release have the same headers, but for one macro.
    releases |= {replace(release, flavour="t") for release in releases if release.minor >= 13}
    for release in sorted(releases):
        print(f"3.{release.minor}.{release.micro}{release.flavour}: {update(release)}")
