"""The time from launch to the first stop, and that of each step, beside Seam's.

One client drives both adapters, on the same pybind11 module.
"""

import re
import statistics
import subprocess
import time

from tests.e2e.harness.ide import Dap
from tests.e2e.harness.matrix import PYEXT, installed, program
from tests.e2e.harness.terminal import Terminal
from tests.e2e.harness.tutorials import SOURCES
from tools.dev.environments import SEAM

from .measure import measure

PROGRAM = """import example
def callback(number):
    double = number * 2
    return double
for _ in range(99):
    result = example.each(callback)
    done = 1
"""
# Each step, with its request and where it must stop.
ROUND = [
    ("into C++", "stepIn", "binder.cpp"),
    ("next in C++", "next", "binder.cpp"),
    ("into the callback", "stepIn", "program.py"),
    ("next in Python", "next", "program.py"),
    ("out to C++", "stepOut", "binder.cpp"),
    ("out to Python", "stepOut", "program.py"),
]
ROUNDS = 6  # in each session
TORCH = """import torch
x, layer = torch.ones(2), torch.nn.Linear(2, 2)
for _ in range(99):
    y = {call}
"""
TORCH_STEPS = [
    ("torch.relu(x)", "py-native-step", "at::native::relu"),
    ("x + x", "py-native-step", "add"),
    ("layer(x)", "py-native-step", "Linear.forward"),
    ("layer(x)", "step-native", "at::native::linear"),
]


class Console(Terminal):
    def __init__(self, argv, lab):
        env = {**lab.env, "TERM": "dumb", "HOME": str(lab.folder)}
        super().__init__([PYEXT, "gdb", "--", argv[0], str(lab.folder / argv[1])], env)
        self.expect(r"\(gdb\) ")

    def time(self, command, expected):
        start = time.perf_counter()
        self.type(command + "\n")
        self.expect(rf"(?s){re.escape(expected)}.*\(gdb\) ")
        return time.perf_counter() - start


class Adapter:
    """One adapter, and its times in all sessions."""

    def __init__(self, *command):
        self.command = ["env", *command]
        self.launches = []
        self.first = {name: [] for name, *_ in ROUND}
        self.later = {name: [] for name, *_ in ROUND}
        self.astray = set()

    def debug(self, lab, python):
        """The launch counts from the start of the adapter's process."""
        path = str(lab.folder / "program.py")
        start = time.perf_counter()
        with Dap(self.command, lab) as dap:
            dap.ask("initialize", adapterID="bench")
            dap.send("launch", program=path, python=python, cwd=str(lab.folder))
            dap.wait("event", "initialized")
            dap.ask("setBreakpoints", source={"path": path}, breakpoints=[{"line": 6}])
            dap.ask("configurationDone")
            thread = dap.wait("event", "stopped")["threadId"]
            self.launches.append(time.perf_counter() - start)
            for times in [self.first, *[self.later] * (ROUNDS - 1)]:
                assert self._file_of(dap, thread) == path
                self._round(dap, thread, times)
                dap.send("continue", threadId=thread)
                dap.wait("event", "stopped")
            dap.ask("disconnect", terminateDebuggee=True)

    def _round(self, dap, thread, times):
        for name, request, place in ROUND:
            start = time.perf_counter()
            dap.send(request, threadId=thread)
            dap.wait("event", "stopped")
            times[name].append(time.perf_counter() - start)
            if not self._file_of(dap, thread).endswith(place):
                self.astray.add(name)

    @staticmethod
    def _file_of(dap, thread):
        return dap.ask("stackTrace", threadId=thread)["stackFrames"][0]["source"]["path"]


def _beside(ours, theirs):
    a, b = statistics.median(ours), statistics.median(theirs)
    return f"{a * 1000:6.1f} {b * 1000:6.1f} {a / b:5.2f}"


def compare(lab, python, runs, debuggers=("gdb", "lldb")):
    """Returns the time of Seam's step into C++."""
    (lab.folder / "program.py").write_text(PROGRAM)
    seam = Adapter(SEAM.prefix / "bin/seam", "dap")
    ours = {each: Adapter(f"PYEXT_DEBUGGER={program(each)}", PYEXT, "dap") for each in debuggers}
    for _ in range(runs):  # in turns, so that noise falls on all alike
        for each in (seam, *ours.values()):
            each.debug(lab, python)
    print("  Seam stops elsewhere at:", ", ".join(sorted(seam.astray)) or "no step")
    for debugger, each in ours.items():
        assert not each.astray, each.astray
        print(f"  pyext dap in {debugger}, Seam, and the ratio")
        print(f"    {'launch to a stop':24} {_beside(each.launches, seam.launches)}")
        for name, *_ in ROUND:
            first = _beside(each.first[name], seam.first[name])
            print(
                f"    {name:18} first {first}   later {_beside(each.later[name], seam.later[name])}"
            )
    return statistics.median(seam.later["into C++"])


def _torch(lab, runs, seam_step):
    python = program("torch-2.14")
    importing = measure({"import": [python, "-c", "import torch"]}, 3)["import"].median
    print(f"  torch in gdb; `import torch` takes {importing:.2f} s")
    for call, command, place in TORCH_STEPS:
        (lab.folder / "program.py").write_text(TORCH.format(call=call))
        with Console([python, "program.py"], lab) as console:
            console.time("py-break program.py:4", "Python breakpoint 1")
            times = []
            for resume in ["run", *["continue"] * runs]:
                console.time(resume, "program.py:4")
                times.append(console.time(command, place))
        first, later = times[0], statistics.median(times[1:])
        print(
            f"    {command} {call:14} first {first * 1000:4.0f} ms, {first / importing:.2f} of the "
            f"import; later {later * 1000:3.0f} ms, {later / seam_step:.2f} of Seam's step into C++"
        )


def run(lab, runs):
    print("\nsteps: the medians of each session's first and of its later ones, in ms")
    python = str(installed(SEAM).path)
    includes = subprocess.check_output([python, "-m", "pybind11", "--includes"], text=True).split()
    build = ["c++", "-g", "-O0", "-shared", "-fPIC", *includes, SOURCES / "binder.cpp"]
    subprocess.run([*build, "-o", lab.folder / "example.so"], check=True)
    _torch(lab, runs, compare(lab, python, runs))
