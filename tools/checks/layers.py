"""Checks the core's structure: who includes whom, and that generic code names no framework."""

from __future__ import annotations

import re
from pathlib import Path

PACKS = "packs"
# These have programs of their own, and so are not among the layers of core/CMakeLists.txt.
FRONT_ENDS = ["frontends/bindings", "frontends/cli"]
# Besides the packs' own names. cuda-gdb is a debugger.
FRAMEWORK_WORDS = (
    r"pytorch|c10d?|(?-i:aten|ATen)|at::|autograd|gloo|nccl|dataloader|nn\.module|tensorimpl|dltensor|ndarray"
    r"|nvcc|pybind|__pyx|gomp"
)
NO_FRAMEWORK = re.compile(r"cuda-gdb|\"cudacore\"", re.IGNORECASE)
# Code asks the target's Architecture instead of telling the processors apart.
MACHINE = re.compile(r"\bEM_(X86_64|AARCH64)\b")
ARCHITECTURES = "platform/arch"
# The agent calls C through the standard library's ctypes, whatever the program uses.
AGENT_TOOLS = re.compile(r"_?ctypes")
# So does this file, for a function of lldb that has no Python binding.
CALLS_LLDB = "lldb/pyext_lldb/watchpoints.py"
# cuda-gdb's own commands and names.
CUDA_GDB_FILE = "gdb/pyext_gdb/device.py"
# A mangling belongs to a language's ABI, and DWARF's names need it too.
MAY_NAME_FRAMEWORKS = {
    f"platform/runtime/{name}.{end}" for name in ("names", "rust_names") for end in ("h", "cpp")
}


def _registry(core: Path) -> dict[str, list[str]]:
    """Each pack, and those that it uses."""
    text = (core / PACKS / "registry.cmake").read_text()
    lines = re.findall(r"(?m)^pyext_pack\((\w+)(?: USES ([\w ]+))?\)", text)
    return {name: used.split() for name, used in lines}


def _allowed_includes(layers: list[str], packs: dict[str, list[str]]) -> dict[str, set[str]]:
    """For each folder, those that it may include from."""
    generic = layers[: layers.index(PACKS) + 1]
    allowed = {layer: set(layers[: index + 1]) for index, layer in enumerate(layers)}
    allowed.update({front_end: {front_end, *layers} for front_end in FRONT_ENDS})
    for folder in allowed.keys() - generic:
        allowed[folder].update(f"{PACKS}/{name}" for name in packs)
    for name, used in packs.items():
        allowed[f"{PACKS}/{name}"] = {*generic, *(f"{PACKS}/{each}" for each in [name, *used])}
    return allowed


def _folder_of(name: Path, folders: dict[str, set[str]]) -> str | None:
    found = next((str(parent) for parent in name.parents if str(parent) in folders), None)
    is_unregistered_pack = found == PACKS and str(name.parent) != PACKS
    return None if is_unregistered_pack else found


def _own_includes(text: str, core: Path) -> list[str]:
    includes = re.findall(r'#\s*include (["<])([^">]+/[^">]+)[">]', text)
    return [header for quote, header in includes if quote == '"' or (core / header).exists()]


def _framework_names(name: str, text: str, packs: dict[str, list[str]]) -> list[str]:
    # A word starts after anything but a letter, after "lib", or where CamelCase starts one.
    start = r"(?:(?<![A-Za-z])|(?<=lib)|(?<=[a-z])(?=[A-Z]))"
    framework = re.compile(rf"{start}(?i:{'|'.join([*packs, FRAMEWORK_WORDS])})")
    return [
        f"{name}:{number} names {found[0]}. Move that knowledge to a pack."
        for number, line in enumerate(text.splitlines(), 1)
        if (found := framework.search(NO_FRAMEWORK.sub("", line)))
    ]


def _python_problems(core: Path, packs: dict[str, list[str]]) -> list[str]:
    """The agent and the plugins are generic code too."""
    root, problems = core.parent, []
    for path in sorted((core / "control").rglob("*.py")):
        text = AGENT_TOOLS.sub("", path.read_text())
        problems += _framework_names(f"core/{path.relative_to(core)}", text, packs)
    for path in sorted([*root.glob("gdb/**/*.py"), *root.glob("lldb/**/*.py")]):
        if (name := str(path.relative_to(root))) != CUDA_GDB_FILE:
            text = path.read_text()
            problems += _framework_names(
                name, AGENT_TOOLS.sub("", text) if name == CALLS_LLDB else text, packs
            )
    return problems


def check(core: Path) -> list[str]:
    declared = re.search(r"set\(layers\s([^)]*)\)", (core / "CMakeLists.txt").read_text())
    if not declared:
        return ["core/CMakeLists.txt does not list the layers"]
    layers, packs = declared[1].split(), _registry(core)
    allowed = _allowed_includes(layers, packs)
    problems = [
        f"core/{PACKS}/registry.cmake says that {name} uses {each}, but there is no such pack"
        for name, used in packs.items()
        for each in used
        if each not in packs
    ]
    for path in sorted([*core.rglob("*.cpp"), *core.rglob("*.h")]):
        name, text = path.relative_to(core), path.read_text()
        own = _folder_of(name, allowed)
        if not own:
            problems.append(f"core/{name} is in no layer, and in no pack of the registry")
            continue
        problems += [
            f"core/{name} includes {header}, but {own}/ may not use that folder"
            for header in _own_includes(text, core)
            if ".." in header or _folder_of(Path(header), allowed) not in allowed[own]
        ]
        if own in allowed[PACKS] and str(name) not in MAY_NAME_FRAMEWORKS:
            problems += _framework_names(f"core/{name}", text, packs)
        if own != ARCHITECTURES and (machine := MACHINE.search(text)):
            problems.append(f"core/{name} names {machine[0]}. Ask the Architecture instead.")
    return problems + _python_problems(core, packs)
