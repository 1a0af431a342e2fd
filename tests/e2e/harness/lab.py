"""Brings a test program to its stop, and looks at it in one of the ways that a user can."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from .debuggers import TIMEOUT, run_debugger
from .matrix import PREFIX, PROGRAMS, program

USER = 54321

# Runs its arguments as a command.
FORBID_PTRACE = """
import struct
# A seccomp filter that refuses ptrace.
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 101), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def pyext(*arguments, status=0, prefix=PREFIX, **options):
    result = subprocess.run(
        [prefix / "bin/pyext", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
        **options,
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def eventually(ask):
    """The first true answer, for a state that the target cannot announce.

    `ask` looks at the kernel or at the target, never at pyext's output: a test that asks pyext until
    it is right would pass over its wrong answers.
    """
    deadline = time.monotonic() + TIMEOUT
    while not (answer := ask()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return answer


def _resting_places(pid):
    """Where each thread of a process and its descendants sleeps. None if any is awake."""
    places = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        places[task] = (task / "syscall").read_text().split()[-2:]
        if (task / "stat").read_text().rpartition(")")[2].split()[0] not in "STZ":
            return None
        for child in (task / "children").read_text().split():
            if (below := _resting_places(child)) is None:
                return None
            places.update(below)
    return places


def wait_until_settled(pid):
    """Until a job can get no further, as in a deadlock: twice running, all sleep in one place."""
    looks = [None]

    def settled():
        try:
            looks.append(_resting_places(pid))
        except OSError:  # A thread has just ended.
            looks.append(None)
        return looks[-1] and looks[-1] == looks[-2]

    eventually(settled)


def script(python, name, *arguments):
    return [program(python), str(PROGRAMS / name), *arguments]


@dataclass
class View:
    truth: dict  # what the program said of itself
    outputs: list  # one for each command

    @property
    def report(self):
        """The process in the first output, which must be JSON."""
        assert self.outputs[0].startswith('{"format":1,'), self.outputs[0]
        return json.loads(self.outputs[0])["processes"][0]


def allow_cores():
    limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))


def forbid_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


class Lab:
    """One test's folder, and the environment in which its programs run."""

    def __init__(self, folder, native):
        self.folder = folder
        self.prefix = PREFIX
        self.user = {}  # subprocess's arguments for the user who runs everything, if it is another
        self.env = {
            **os.environ,
            "PYEXT_NATIVE": str(native),
            "PYEXT_TRUTH": str(folder / "truth.json"),
            "PYTHONPATH": str(PROGRAMS),
            "PYTHONDONTWRITEBYTECODE": "1",
            "LC_ALL": "C.UTF-8",
        }

    @property
    def crashing_env(self):
        return {**self.env, "PYEXT_STOP": "crash"}

    def pyext(self, *arguments, **options):
        return pyext(*arguments, prefix=self.prefix, **self.user, **options)

    def truth(self):
        path = self.folder / "truth.json"
        return json.loads(path.read_text() or "{}") if path.exists() else {}

    def write(self, python, source, name="program.py"):
        """The command line for a program that is given as text."""
        (self.folder / name).write_text("from support import *\n" + source)
        return [program(python), str(self.folder / name)]

    @contextlib.contextmanager
    def running(self, argv, *, finishes=True, **options):
        """The program, waiting at its stop. Afterwards it must still be able to run to its end."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **self.user}
        with subprocess.Popen(argv, cwd=self.folder, env=self.env, **pipes, **options) as child:
            try:
                assert child.stdout.readline() == "stopped\n"
                yield child
                if finishes:
                    child.stdin.close()
                    assert child.wait(TIMEOUT) == 0
            finally:
                child.kill()

    def kernel_core(self, argv, expected=signal.SIGSEGV):
        pattern = Path("/proc/sys/kernel/core_pattern").read_text()
        if "/" in pattern or not resource.getrlimit(resource.RLIMIT_CORE)[1]:
            pytest.skip("this machine does not write cores to the working directory")
        folder = self.folder / "kernel"
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
        options = {
            "env": self.crashing_env,
            "preexec_fn": allow_cores,
            "timeout": TIMEOUT,
            **self.user,
        }
        assert subprocess.run(argv, cwd=folder, check=False, **options).returncode == -expected
        (core,) = [
            path for path in folder.iterdir() if not path.suffix or path.suffix[1:].isdigit()
        ]
        return core.replace(self.folder / "kernel.core")

    def supervise(self, argv, *options, status):
        """What `pyext run` printed, and the processes of its report."""
        path = self.folder / "report.json"
        result = self.pyext(
            "run",
            "--report",
            path,
            *options,
            "--",
            *argv,
            status=status,
            cwd=self.folder,
            env=self.crashing_env,
            preexec_fn=forbid_cores,
        )
        return result.stderr, json.loads(path.read_text())["processes"] if path.exists() else []

    def gcore(self, argv):
        core = self.folder / "gcore.core"
        self.debug("gdb", ["run", f"gcore {core}"], argv=argv, load=False)
        return core

    def debug(self, debugger, commands, **target):
        options = {"cwd": self.folder, "env": self.crashing_env, "prefix": self.prefix, **self.user}
        return run_debugger(debugger, commands, **options, **target)

    def view(self, viewer, argv, commands=("py-native-bt all --json",)):
        """`viewer` is dump, core or gcore for the pyext program. A debugger's name runs the program
        until it crashes, NAME:core opens its core, and NAME:attach attaches to it."""
        debugger, _, way = viewer.partition(":")
        if viewer == "dump":
            with self.running(argv) as child:
                outputs = [self.pyext("dump", child.pid, "-x", line).stdout for line in commands]
        elif viewer in ("core", "gcore"):
            core = self.kernel_core(argv) if viewer == "core" else self.gcore(argv)
            outputs = [self.pyext("core", core, "-x", line).stdout for line in commands]
        elif way == "core":
            outputs = self.debug(debugger, commands, argv=argv, core=self.kernel_core(argv))
        elif way == "attach":
            with self.running(argv) as child:
                outputs = self.debug(debugger, [*commands, "detach"], pid=child.pid)[:-1]
        else:
            outputs = self.debug(debugger, ["run", *commands], argv=argv)[1:]
        return View(self.truth(), outputs)


@contextlib.contextmanager
def open_lab(native):
    """A lab whose programs run as an ordinary user, with copies of all that they need."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for part in ("bin", "lib", "share"):
            shutil.copytree(PREFIX / part, folder / "pyext" / part)
        for each in ("support.py", "deadlocks.py"):
            shutil.copy(PROGRAMS / each, folder)
        lab = Lab(folder, shutil.copy(native, folder))
        lab.prefix = folder / "pyext"
        lab.env.update(PYTHONPATH=name, HOME=name, PATH="/usr/bin:/bin")
        if os.geteuid() == 0:
            lab.user = {"user": USER, "group": USER, "extra_groups": []}
        yield lab
