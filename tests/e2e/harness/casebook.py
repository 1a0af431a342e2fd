"""Reads, builds and runs the incidents of tests/casebook, whose README gives the format."""

import ast
import contextlib
import email
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tools.dev.shell import ROOT

from .compile import python_config
from .debuggers import TIMEOUT
from .lab import forbid_cores, wait_until_settled
from .matrix import PYEXT, program

CASEBOOK = ROOT / "tests/casebook"
REQUIRED = {"Report", "Cause", "Python", "Run", "Kind", "Says", "Core"}
OPTIONAL = {"Across", "Signal", "Frame", "Wide", "Miss"}


class Incident:
    def __init__(self, folder):
        self.folder = folder
        self.name = folder.name
        text = ast.get_docstring(ast.parse((folder / "main.py").read_text()))
        header = email.message_from_string(text.partition("\n\n")[2])
        self.header = {key: " ".join(value.split()) for key, value in header.items()}
        assert REQUIRED <= set(self.header) <= REQUIRED | OPTIONAL, self.name
        self.kinds = set(self.header["Kind"].split("|"))
        self.is_hang = self.header["Run"] == "hang"
        self.is_miss = "Miss" in self.header

    def has(self, flag):
        return self.header.get(flag) == "yes"

    def is_named_by(self, finding, lab):
        """The remedy is general advice, and the test's folder has the incident's name."""
        text = (
            finding["message"].replace(finding.get("remedy") or "", "").replace(str(lab.folder), "")
        )
        patterns = [each.strip() for each in self.header["Says"].split(";")]
        return finding["kind"] in self.kinds and all(
            re.search(pattern, text, re.IGNORECASE) for pattern in patterns
        )

    def build(self, lab):
        """Returns the command that runs the incident."""
        python = program(self.header["Python"])
        shutil.copy(CASEBOOK / "module.h", lab.folder)
        folder = shutil.copytree(self.folder, lab.folder / "app")
        for source in sorted(folder.iterdir()):
            if source.suffix in (".c", ".cpp", ".rs"):
                subprocess.run(_compile_command(source, python), cwd=folder, check=True)
        lab.env.update(LD_LIBRARY_PATH=str(folder), OPENBLAS_NUM_THREADS="1", RUST_BACKTRACE="0")
        return [python, str(folder / "main.py")]


def _compile_command(source, python):
    found = re.search(r"^// Flags: (.*)", source.read_text(), re.MULTILINE)
    rest = [source.name, "-o", f"{source.stem}.so", *shlex.split(found[1] if found else "")]
    if source.suffix == ".rs":
        rustc = shutil.which("rustc") or pytest.skip("the system has no rustc")
        return [rustc, "--crate-type=cdylib", "-O", *rest]
    compiler = (
        os.environ.get("CC", "gcc") if source.suffix == ".c" else os.environ.get("CXX", "g++")
    )
    include = f"-I{python_config(python, 'INCLUDEPY')}"
    return [compiler, "-shared", "-fPIC", "-O2", "-g", include, *rest]


def incidents():
    """PYEXT_CASEBOOK names another folder, to try incidents that are not in the casebook yet."""
    folder = Path(os.environ.get("PYEXT_CASEBOOK") or CASEBOOK)
    return [Incident(path.parent) for path in sorted(folder.glob("*/main.py"))]


def remove_openmp_registration(pid):
    """LLVM's OpenMP runtime removes this file only when its process ends in good order."""
    for path in Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_{pid}_*"):
        path.unlink(missing_ok=True)


def _session_members(leader):
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(int(entry.name)) == leader:
                yield int(entry.name)


@contextlib.contextmanager
def session(lab, argv):
    """Runs a command in a session of its own, of which no process is left afterwards."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "preexec_fn": forbid_cores}
    with subprocess.Popen(
        argv, cwd=lab.folder, env=lab.env, text=True, start_new_session=True, **options
    ) as leader:
        try:
            yield leader
        finally:
            # A pool replaces a worker that dies, unless the pool's own process is gone already.
            leader.kill()
            leader.wait()
            for pid in _session_members(leader.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                remove_openmp_registration(pid)
            remove_openmp_registration(leader.pid)


@contextlib.contextmanager
def hung(lab, argv):
    """The pid of a job that can get no further."""
    with session(lab, argv) as job:
        assert job.stdout.readline() == "ready\n"
        wait_until_settled(job.pid)
        assert job.poll() is None, "it did not hang"
        yield job.pid


def dump_job(lab, pid):
    return json.loads(lab.pyext("dump", "--children", "--json", pid).stdout)


def run_to_end(lab, incident, argv):
    with session(lab, argv) as job:
        if name := incident.header.get("Signal"):
            os.kill(int(job.stdout.readline()), signal.Signals[name])
        return job.wait(TIMEOUT)


def report_of_run(lab, incident, argv):
    path = lab.folder / "report.json"
    assert run_to_end(lab, incident, [PYEXT, "run", "--report", path, "--", *argv]) != 0
    return json.loads(path.read_text()) if path.exists() else {"processes": [], "findings": []}
