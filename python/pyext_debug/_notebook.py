"""`%load_ext pyext_debug`: watches an IPython kernel, and shows the report of the one before it.

A dead kernel can show nothing. So the watcher writes to the server's log, and to a file that is
named after the notebook, where the next kernel finds it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

from ._inspect import saved_processes, text_of
from ._program import Error
from ._tracer import find_watcher
from ._watcher import disable, enable, is_enabled
from .report import Process

_KEPT_FILES = 100


def _folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    folder = Path(state, "pyext/kernels")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _notebook_key(shell: Any) -> str:
    """The same after a restart. Without the notebook's name, its folder has to stand for it."""
    name = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
    place = f"{os.uname().nodename}\0{shell.starting_dir}\0{name}"
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:12]


def _server_log() -> int:
    """ipykernel turns descriptor 2 into a pipe that the kernel itself reads, and keeps a copy."""
    with contextlib.suppress(OSError, ValueError):
        return sys.stderr.fileno()
    return 2


def _show(heading: str, processes: list[Process], path: Path) -> None:
    # A stream is plain text in every front end, so nothing from the target can become markup.
    print(f"pyext: {heading}\n{text_of(processes)}pyext: the report is in {path}.", file=sys.stderr)


def _was_restarted(kernel: Process) -> bool:
    """A server kills an idle kernel to restart it. A running cell is worth a look anyway."""
    death = kernel.death
    if not death or death.out_of_memory or death.signal not in ("SIGKILL", "SIGTERM"):
        return False
    functions = [frame.function or "" for thread in kernel.threads for frame in thread.frames]
    return bool(functions) and not any(each.rpartition(".")[2] == "run_code" for each in functions)


def _show_dead_kernels(folder: Path, key: str) -> None:
    for path in sorted(folder.glob(f"{key}-*.json"), key=os.path.getmtime):
        match = re.fullmatch(r"\w+-(\d+)-\d+", path.stem)
        if not match:
            continue
        processes = saved_processes(path)
        ended = [
            each for each in processes if each.pid == int(match[1]) and (each.crash or each.death)
        ]
        if ended:
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(path.stat().st_mtime))
            shown = path.rename(path.with_suffix(".shown.json"))
            if not _was_restarted(ended[0]):
                _show(f"an earlier kernel died at {when}.", ended, shown)
    for path in sorted(folder.iterdir(), key=os.path.getmtime)[:-_KEPT_FILES]:
        path.unlink()


class _ChildReports:
    """Shows, after each cell, which of the kernel's children have crashed or died."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._modified = 0
        self._shown: set[int] = set()

    def __call__(self, _result: object = None) -> None:
        modified = self._path.stat().st_mtime_ns if self._path.exists() else 0
        if modified == self._modified:
            return
        self._modified = modified
        ended = [each for each in saved_processes(self._path) if each.crash or each.death]
        new = [each for each in ended if each.pid not in self._shown]
        self._shown.update(each.pid for each in new)
        if new:
            _show("a process that this kernel started has died.", new, self._path)


def load_ipython_extension(shell: Any) -> None:
    if not hasattr(shell, "kernel"):  # In a terminal, the user sees standard error.
        enable()
        return
    try:
        folder, key = _folder(), _notebook_key(shell)
    except OSError as error:
        print(f"pyext: a report will go only to the server's log: {error}", file=sys.stderr)
        enable(file=_server_log())
        return
    try:
        _show_dead_kernels(folder, key)
    except (Error, OSError) as error:
        print(f"pyext: cannot show the report of an earlier kernel: {error}", file=sys.stderr)
    path = folder / f"{key}-{os.getpid()}-{int(time.time())}.json"
    enable(path, file=_server_log())
    if find_watcher():
        shell.events.register("post_run_cell", _ChildReports(path))
    elif is_enabled():
        print("pyext: `pyext run` watches this kernel, and gets its reports.", file=sys.stderr)
    else:
        print("pyext: this kernel cannot be watched. The server's log says why.", file=sys.stderr)


def unload_ipython_extension(shell: Any) -> None:
    for callback in list(shell.events.callbacks["post_run_cell"]):
        if isinstance(callback, _ChildReports):
            shell.events.unregister("post_run_cell", callback)
    disable()
