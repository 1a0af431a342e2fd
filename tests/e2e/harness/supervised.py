"""Starts a job under `pyext run`, and looks at its processes."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from .lab import forbid_cores
from .matrix import PYEXT

# Prints its pid, and then waits for a line.
WAITING = "print(os.getpid(), flush=True)\nprint('got', input(), flush=True)"


def status_of(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(key + ":"))


def has_ended(pid):
    try:
        return status_of(pid, "State") == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@contextlib.contextmanager
def supervised(lab, source, *options, **popen):
    """pyext, and the pid of a program that has printed it."""
    argv = [PYEXT, "run", *options, "--", *lab.write("3.13", "import signal\n" + source)]
    popen = {
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        "env": lab.env,
        "start_new_session": "process_group" not in popen,
        "preexec_fn": forbid_cores,
        **popen,
    }
    with subprocess.Popen(argv, text=True, **popen) as run:
        try:
            yield run, int(run.stdout.readline())
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


def read_until(stream, words):
    text = ""
    while words not in text:
        line = stream.readline()
        assert line, text
        text += line
    return text
