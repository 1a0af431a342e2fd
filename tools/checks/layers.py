"""Checks that each folder of the core includes only from those before it in core/CMakeLists.txt."""

from __future__ import annotations

import re
from pathlib import Path

FRONT_ENDS = ["bindings", "cli"]


def check(core: Path) -> list[str]:
    declared = re.search(r"set\(layers ([^)]*)\)", (core / "CMakeLists.txt").read_text())
    if not declared:
        return ["core/CMakeLists.txt does not list the layers"]
    layers = declared[1].split()
    problems = []
    for path in sorted([*core.rglob("*.cpp"), *core.rglob("*.h")]):
        name = path.relative_to(core)
        own = name.parts[0]
        if own not in layers + FRONT_ENDS:
            problems.append(f"core/{name} is in no layer")
            continue
        allowed = {own, *(layers if own in FRONT_ENDS else layers[: layers.index(own)])}
        problems += [
            f"core/{name} includes from {folder}/, which does not come before {own}/"
            for folder in re.findall(r'#\s*include "([^"/]+)/', path.read_text())
            if folder not in allowed
        ]
    return problems
