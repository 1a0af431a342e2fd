"""Keeps the source of a kernel's cells, which is in no file, for the report on that kernel."""

from __future__ import annotations

import ast
import contextlib
import json
import linecache
import os
from pathlib import Path

from .report import Process


def cells_file(report: Path) -> Path:
    return report.with_suffix(".cells")


class CellRecorder:
    """An AST transformer for IPython, which calls it once a cell has a name and before it runs."""

    def __init__(self, report: Path) -> None:
        self._path = cells_file(report)
        self._pid = os.getpid()
        self._saved: set[str] = set()

    def visit(self, tree: ast.AST) -> ast.AST:
        cells = [name for name in list(linecache.cache) if "/ipykernel_" in name]
        new = {name: linecache.getlines(name) for name in cells if name not in self._saved}
        self._saved.update(new)
        # A full disk must not keep a cell from running.
        with contextlib.suppress(OSError), self._path.open("a") as file:
            print(json.dumps(new), file=file)
        return tree

    def discard(self) -> None:
        if os.getpid() == self._pid:  # A forked child runs the exit handlers too.
            self._path.unlink(missing_ok=True)


def add_cell_lines(processes: list[Process], report: Path) -> None:
    """Gives each frame of a cell its source line, in the JSON from which the text is made."""
    cells: dict[str, list[str]] = {}
    with contextlib.suppress(OSError, ValueError), cells_file(report).open() as file:
        for record in file:
            cells.update(json.loads(record))
    for frame in (f for each in processes for thread in each.threads for f in thread.frames):
        lines = cells.get(frame.file or "", [])
        if frame.line and 0 < frame.line <= len(lines) and not frame.source:
            frame.raw["source"] = lines[frame.line - 1].strip()
