"""Generates the torch layouts that pyext ships, with the `pyext layout` that users have."""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path

from tools.dev.shell import BUILD, ROOT

LAYOUTS = ROOT / "core/packs/torch/layouts"
ABIS = ("cxx11", "pre-cxx11")


def probe(python: str, abi: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "layout.json"
        command = [
            str(BUILD / "bin/pyext"),
            "layout",
            python,
            "--abi",
            abi,
            "--output",
            str(output),
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return output.read_text()


def shipped_file(layout: str, abi: str) -> Path:
    release = ".".join(json.loads(layout)["torch"].split(".")[:2])
    return LAYOUTS / f"torch-{release}-{abi}.json"


def main(pythons: list[str]) -> None:
    for python in pythons:
        for abi in ABIS:
            layout = probe(python, abi)
            shipped_file(layout, abi).write_text(layout)
            print(f"wrote {shipped_file(layout, abi).name}")
