"""Checks that no catch clause of the core drops its error: it must use it, or throw it on."""

from __future__ import annotations

import re
from pathlib import Path

CLAUSE = re.compile(r"\bcatch \((?:const )?([\w:.]+)&? ?(\w*)\) \{")
STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'|//.*')
# A forked child that calls _exit has nowhere to report to.
PASSES_IT_ON = re.compile(r"\bthrow;|\bcurrent_exception\(|\b_exit\(")
# With these, the type says all that there is to know.
SELF_EXPLAINING = {"Interrupted", "CLI::ExtrasError", "CLI::ArgumentMismatch"}


def _block_at(code: str, start: int) -> str:
    depth = 1
    for brace in re.finditer(r"[{}]", code[start:]):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return code[start : start + brace.start()]
    return code[start:]


def check(core: Path) -> list[str]:
    problems = []
    for path in sorted([*core.rglob("*.cpp"), *core.rglob("*.h")]):
        code = STRING_OR_COMMENT.sub("", path.read_text())
        for clause in CLAUSE.finditer(code):
            kind, name = clause.groups()
            block = _block_at(code, clause.end())
            is_used = name and re.search(rf"\b{name}\b", block)
            if is_used or kind in SELF_EXPLAINING or PASSES_IT_ON.search(block):
                continue
            line = code.count("\n", 0, clause.start()) + 1
            problems.append(
                f"core/{path.relative_to(core)}:{line} drops an error. Give it to log::failure."
            )
    return problems
