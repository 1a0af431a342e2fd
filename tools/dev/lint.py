"""The formatters, linters, type checker and the project's own checks of the core."""

from __future__ import annotations

import subprocess

from tools.checks import catches, layers, tidy

from .environments import TOOLS
from .shell import ROOT, FailedError, announce, run
from .system import clang_tool

TYPED = (
    "tools",
    "python/pyext_debug",
    "gdb/pyext_gdb",
    "lldb/pyext_lldb",
    "core/frontends/bindings",
    "core/control/agent",
    "core/control/startup",
    "core/packs/setuptools",
    "core/packs/torch/torch_agent",
)


def source_files(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return [name for name in names if (ROOT / name).is_file()]


def format_sources(*, check: bool) -> None:
    ruff = TOOLS.prefix / "bin/ruff"
    mode = ["--dry-run", "--Werror"] if check else ["-i"]
    run(clang_tool("clang-format"), *mode, *source_files("*.cpp", "*.cc", "*.h", "*.c", "*.cu"))
    run(ruff, "format", "--quiet", *(["--diff"] if check else []))
    run(ruff, "check", "--quiet", *([] if check else ["--fix"]))


def lint(*, wide: bool = False) -> None:
    """With `wide`, clang-tidy also proves that each file compiles alone."""
    announce("clang-format and ruff")
    format_sources(check=True)
    announce("mypy")
    run(TOOLS.prefix / "bin/mypy", *TYPED)
    announce("The core's layers and catch clauses")
    problems = layers.check(ROOT / "core") + catches.check(ROOT / "core")
    if problems:
        raise FailedError("\n".join(problems))
    announce("clang-tidy")
    # That probe compiles only against the empty headers that `pyext layout` makes for it.
    files = [f for f in source_files("*.cpp", "*.c") if not f.endswith("distributed_probe.cpp")]
    tidy.check(clang_tool("clang-tidy"), files if wide else tidy.as_compiled(files))
