"""Runs programs that import pyext_debug, from the folder that CMake puts it in."""

import contextlib
import json
import os
import signal
import subprocess

from .debuggers import TIMEOUT
from .lab import forbid_cores

PRELUDE = """
import ctypes, os, signal, subprocess, sys, threading
import pyext_debug

def crash(): ctypes.string_at(8, 100)

def tracer(task="self"):
    with open(f"/proc/{task}/status") as status:
        return int(status.read().partition("TracerPid:")[2].split()[0])

def watcher():
    with open(f"/proc/{tracer()}/status") as status:
        return int(status.read().partition("Tgid:")[2].split()[0])
"""


def package_env(lab, **more):
    path = f"{lab.prefix}/share/pyext/python:{lab.env['PYTHONPATH']}"
    return {**lab.env, "PYTHONPATH": path, "TMPDIR": str(lab.folder), **more}


@contextlib.contextmanager
def started(lab, argv, **popen):
    popen = {
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        "cwd": lab.folder,
        "env": package_env(lab),
        "preexec_fn": forbid_cores,
        **lab.user,
        **popen,
    }
    with subprocess.Popen(argv, text=True, start_new_session=True, **popen) as child:
        try:
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def finished(lab, argv, status=0, **popen):
    """Standard output and standard error, once nothing holds either open."""
    with started(lab, argv, **popen) as child:
        output, errors = child.communicate(timeout=TIMEOUT)
    assert child.returncode == status, output + errors
    return output, errors


def write(lab, source, python="3.13"):
    return lab.write(python, PRELUDE + source)


def run(lab, source, status=0, python="3.13", **popen):
    return finished(lab, write(lab, source, python), status, **popen)


def saved(lab, name="r.json"):
    return json.loads((lab.folder / name).read_text())["processes"]
