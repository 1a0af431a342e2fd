"""Generates the torch layouts that pyext ships, with the `pyext layout` that users have."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from tools.dev import cross
from tools.dev.environments import base_python
from tools.dev.shell import BUILD, ROOT, FailedError

LAYOUTS = ROOT / "core/packs/torch/layouts"
ABIS = ("cxx11", "pre-cxx11")

# Stands in for the compiler. What it makes is a script that runs the real program under qemu.
CROSS_COMPILER = """#!/bin/sh
for word; do [ "$before" = -o ] && program=$word; before=$word; done
{compiler} "$@" || exit
mv "$program" "$program.aarch64"
echo "#!/bin/sh\nexec {emulator} $program.aarch64" > "$program"
chmod +x "$program"
"""


def _learn(python: str, options: list[str], env: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "layout.json"
        command = [str(BUILD / "bin/pyext"), "layout", python, *options, "--output", str(output)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env={**os.environ, **env})
        return output.read_text()


def probe(python: str, abi: str) -> str:
    return _learn(python, ["--abi", abi], {})


def probe_for_aarch64(packages: Path) -> str:
    """`packages` is a folder into which torch's wheel for aarch64 is unpacked."""
    with tempfile.TemporaryDirectory() as folder:
        compiler = Path(folder) / "c++"
        emulator = shlex.join(cross.emulator())
        compiler.write_text(CROSS_COMPILER.format(compiler=cross.tool("g++"), emulator=emulator))
        compiler.chmod(0o755)
        return _learn(base_python(), [], {"CXX": str(compiler), "PYTHONPATH": str(packages)})


def shipped_file(layout: str, *, aarch64: bool = False) -> Path:
    facts = json.loads(layout)
    release = ".".join(facts["torch"].split(".")[:2])
    abi = ABIS[0] if facts["cxx11_abi"] else ABIS[1]
    return LAYOUTS / f"torch-{release}-{abi}{'-aarch64' if aarch64 else ''}.json"


def main(places: list[str], *, aarch64: bool) -> None:
    for place in places:
        layouts = [probe_for_aarch64(Path(place))] if aarch64 else [probe(place, a) for a in ABIS]
        for layout in layouts:
            if "distributed" not in json.loads(layout):
                raise FailedError(f"no layout of torch.distributed; run `pyext layout {place}`")
            path = shipped_file(layout, aarch64=aarch64)
            path.write_text(layout)
            print(f"wrote {path.name}")
