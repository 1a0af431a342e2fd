"""Builds and runs tests/programs/gpu_job.py, alone or in cuda-gdb."""

import json
import os
import shlex
import subprocess
import sys

from tests.e2e.harness.cuda import LINE, launches_library, marked_lines
from tests.e2e.harness.debuggers import run_debugger
from tests.e2e.harness.matrix import PROGRAMS

SCRIPT, KERNELS = PROGRAMS / "gpu_job.py", PROGRAMS / "gpu_job.cu"
PYTHON_LINE = marked_lines(SCRIPT)
KERNEL_LINE = {**LINE, **marked_lines(KERNELS)}
BUILDS = {"debug": ["-g", "-G"], "optimised": ["-O2", "-lineinfo"]}
# What the job prints last if its kernel has run.
FILLED = "numbers 446 to 449: [2.0, 2.0, 448.0, 449.0]"


def python_frame(function, mark):
    """As py-native-bt shows it."""
    return f"Py  {function} at gpu_job.py:{PYTHON_LINE[mark]}\n"


def assert_in_order(text, *parts):
    rest = text
    for part in parts:
        assert part in rest, f"{part!r} is missing, or comes too early, in:\n{text}"
        rest = rest.partition(part)[2]


class Libraries:
    """Builds each library once, when a test first needs it."""

    def __init__(self, folder, architecture):
        self._folder, self._architecture = folder, architecture

    def __getitem__(self, build):
        path = self._folder / f"{build}.so"
        if not path.exists():
            unfinished = path.with_suffix(".new.so")
            launches_library(unfinished, KERNELS, f"-arch={self._architecture}", *BUILDS[build])
            unfinished.rename(path)
        return path


class Job:
    """One test's folder, and the environment in which its programs run."""

    def __init__(self, folder, libraries):
        self.folder, self._libraries = folder, libraries
        # A user's own settings would move the dumps, or change when a fault is seen.
        own = ("CUDA_COREDUMP_", "CUDA_ENABLE_", "CUDA_LAUNCH_BLOCKING", "PYEXT_DEBUGGER")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        self.env["TEST_PID"] = str(os.getpid())

    def argv(self, memory, action, build="debug"):
        return [sys.executable, str(SCRIPT), str(self._libraries[build]), memory, action]

    def truth(self):
        return json.loads((self.folder / "truth.json").read_text())

    def run(self, *command, **options):
        """Standard output and error are both in the result's `stdout`."""
        print(f"$ {shlex.join(map(str, command))}")
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="backslashreplace",
            check=False,
            **options,
        )
        print(f"{result.stdout}[exit status {result.returncode}]")
        return result

    def debug(self, commands, **target):
        """What each command printed in cuda-gdb, by the command, so that none may come twice."""
        assert len(set(commands)) == len(commands)
        print(f"$ cuda-gdb, with {target} and the commands {commands}")
        outputs = run_debugger("cuda-gdb", commands, cwd=self.folder, env=self.env, **target)
        for command, output in zip(commands, outputs):
            print(f"(cuda-gdb) {command}\n{output}", end="")
        return dict(zip(commands, outputs))
