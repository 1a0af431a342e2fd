"""Reads the stacks of a process or a core file, by running the `pyext` program."""

from __future__ import annotations

import json
import os
import subprocess
from typing import Iterable

from ._program import Error, find_program, permit_tracer, program_environment
from ._tracer import find_watcher, tracer_thread
from .report import Process, Report


def dump(pid: int | None = None, *, locals: bool = False, children: bool = False) -> Report:
    """The stacks of a running process, by default this one. Raises Error if it cannot be read.

    locals: add the variables of each Python frame.
    children: add the processes below it.
    """
    pid = os.getpid() if pid is None else pid
    options = ["--locals"] * locals + ["--children"] * children
    # A process has one tracer, and only that one can pause it.
    watcher = find_watcher()
    if watcher and tracer_thread(pid) == watcher.tid:
        answer = watcher.ask("dump", str(pid), *options)
        if answer is not None:
            return Report.from_json(answer)
    arguments = ["dump", "--json", *options, "--", str(pid)]
    return Report.from_json(_run_pyext(arguments, traces_us=pid == os.getpid()))


def open_core(
    path: str | os.PathLike[str],
    *,
    locals: bool = False,
    sysroot: str | os.PathLike[str] | None = None,
    search: Iterable[str | os.PathLike[str]] = (),
) -> Report:
    """The stacks in a core file. Raises Error if it cannot be read.

    locals: add the variables of each Python frame.
    sysroot: a copy of the files of the machine that dumped it.
    search: folders in which to look for libraries and sources that have moved.
    """
    options = ["--locals"] * locals
    options += [] if sysroot is None else [f"--sysroot={os.fspath(sysroot)}"]
    folders = [search] if isinstance(search, str) else search
    options += [f"--search={os.fspath(folder)}" for folder in folders]
    return Report.from_json(_run_pyext(["core", "--json", *options, "--", os.fspath(path)]))


def text_of(processes: Iterable[Process]) -> str:
    """Those of a saved report as text. pyext escapes all that comes from the processes."""
    report = json.dumps({"format": 1, "processes": [each.raw for each in processes]})
    return _run_pyext(["merge"], given=report.encode()).decode(errors="replace")


def saved_processes(path: str | os.PathLike[str]) -> list[Process]:
    """Those of a watcher's report. It writes the file only when there is something to report."""
    try:
        with open(path, "rb") as file:
            return Report.from_json(file.read()).processes
    except FileNotFoundError:
        return []


def _run_pyext(arguments: list[str], *, given: bytes = b"", traces_us: bool = False) -> bytes:
    """Returns its standard output."""
    # `pyext after-input` waits for a byte of input, by when it has our permission.
    command = [find_program(), *["after-input"] * traces_us, *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        env=program_environment(),
    ) as child:
        if traces_us:
            permit_tracer(child.pid)  # The kernel forgets that when the child ends.
        output, complaint = child.communicate(given or b"\n")
    # With --children it also fails if only some could be read, and the report then lists those.
    if not output or (child.returncode != 0 and b'"processes":[{' not in output):
        message = complaint.decode(errors="replace").strip().replace("pyext: ", "", 1)
        raise Error(message or f"pyext ended with status {child.returncode}")
    return output
