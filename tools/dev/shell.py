"""Paths, and the running of other programs."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CACHE = Path(
    os.environ.get("PYEXT_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pyext-dev"
)
JOBS = len(os.sched_getaffinity(0))


class FailedError(Exception):
    """A step failed. The message says which."""


def announce(step: str) -> None:
    print(f"== {step}", flush=True)


def run(*command: str | Path, quiet: bool = False, env: Mapping[str, str] | None = None) -> None:
    """Runs a command in the checkout. A quiet one shows its output only if it fails."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        cwd=ROOT,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE if quiet else None,
        stderr=subprocess.STDOUT if quiet else None,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout or "", end="", flush=True)
        raise FailedError(f"this failed: {shlex.join(words)[:300]}")


@contextlib.contextmanager
def one_at_a_time(job: str) -> Iterator[None]:
    """Waits while another process does the same job. pytest runs the tests in several processes."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{job}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
