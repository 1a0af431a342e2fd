"""The time from a step's command to its stop, beside Seam on the same pybind11 module."""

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
# Each step, with pyext's command, Seam's request, and where it must stop.
ROUND = [
    ("into C++", "py-native-step", "stepIn", "binder.cpp"),
    ("next in C++", "py-native-next", "next", "binder.cpp"),
    ("into the callback", "py-native-step", "stepIn", "program.py"),
    ("next in Python", "py-native-next", "next", "program.py"),
    ("out to C++", "py-native-finish", "stepOut", "binder.cpp"),
    ("out to Python", "py-native-finish", "stepOut", "program.py"),
]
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
    def __init__(self, kind, argv, lab):
        env = {**lab.env, "TERM": "dumb", "HOME": str(lab.folder)}
        super().__init__([PYEXT, kind, "--", argv[0], str(lab.folder / argv[1])], env)
        self._prompt = rf"\({kind}\) "
        self.expect(self._prompt)
        if kind == "lldb":  # so that the prompt comes back only at a stop
            self.time("script lldb.debugger.SetAsync(False); print(6 * 7)", "42")

    def time(self, command, expected):
        start = time.perf_counter()
        self.type(command + "\n")
        self.expect(rf"(?s){re.escape(expected)}.*{self._prompt}")
        return time.perf_counter() - start


def _pyext_rounds(lab, kind, python, rounds):
    with Console(kind, [python, "program.py"], lab) as console:
        console.time("py-break program.py:6", "Python breakpoint 1")
        times = []
        for resume in ["run", *["continue"] * (rounds - 1)]:
            console.time(resume, "program.py:6")
            times.append([console.time(command, place) for _, command, _, place in ROUND])
        return times


def _seam_rounds(lab, python, rounds):
    path = str(lab.folder / "program.py")
    with Dap([SEAM.prefix / "bin/seam", "dap"], lab) as seam:
        seam.ask("initialize", adapterID="seam")
        seam.send("launch", program=path, python=python, cwd=str(lab.folder))
        seam.wait("event", "initialized")
        seam.ask("setBreakpoints", source={"path": path}, breakpoints=[{"line": 6}])
        seam.ask("configurationDone")
        times, astray = [], set()
        for _ in range(rounds):
            thread = seam.wait("event", "stopped")["threadId"]
            times.append([])
            for name, _, request, place in ROUND:
                start = time.perf_counter()
                seam.send(request, threadId=thread)
                seam.wait("event", "stopped")
                times[-1].append(time.perf_counter() - start)
                top = seam.ask("stackTrace", threadId=thread)["stackFrames"][0]
                if not top["source"]["path"].endswith(place):
                    astray.add(name)
            seam.send("continue", threadId=thread)
        seam.wait("event", "stopped")
        seam.ask("disconnect", terminateDebuggee=True)
        print("  Seam stops elsewhere at:", ", ".join(sorted(astray)) or "no step")
        return times


def _first_and_later(times, column):
    return times[0][column], statistics.median(each[column] for each in times[1:])


def _torch(lab, runs, seam_step):
    python = program("torch-2.14")
    importing = measure({"import": [python, "-c", "import torch"]}, 3)["import"].median
    print(f"  torch in gdb; `import torch` takes {importing:.2f} s")
    for call, command, place in TORCH_STEPS:
        (lab.folder / "program.py").write_text(TORCH.format(call=call))
        with Console("gdb", [python, "program.py"], lab) as console:
            console.time("py-break program.py:4", "Python breakpoint 1")
            times = []
            for resume in ["run", *["continue"] * runs]:
                console.time(resume, "program.py:4")
                times.append([console.time(command, place)])
        first, later = _first_and_later(times, 0)
        print(
            f"    {command} {call:14} first {first * 1000:4.0f} ms, {first / importing:.2f} of the "
            f"import; later {later * 1000:3.0f} ms, {later / seam_step:.2f} of Seam's step into C++"
        )


def run(lab, runs):
    print("\nsteps: the first in a session and the median of the later ones, in ms")
    python = str(installed(SEAM).path)
    includes = subprocess.check_output([python, "-m", "pybind11", "--includes"], text=True).split()
    build = ["c++", "-g", "-O0", "-shared", "-fPIC", *includes, SOURCES / "binder.cpp"]
    subprocess.run([*build, "-o", lab.folder / "example.so"], check=True)
    (lab.folder / "program.py").write_text(PROGRAM)
    seam = _seam_rounds(lab, python, runs + 1)
    for kind in "gdb", "lldb":
        ours = _pyext_rounds(lab, kind, python, runs + 1)
        print(f"  pyext in {kind}, Seam, and the ratio")
        for column, (name, *_) in enumerate(ROUND):
            pairs = zip(_first_and_later(ours, column), _first_and_later(seam, column))
            cells = [f"{a * 1000:5.0f} {b * 1000:5.0f} {a / b:5.2f}" for a, b in pairs]
            print(f"    {name:18} first {cells[0]}   later {cells[1]}")
    _torch(lab, runs, _first_and_later(seam, 0)[1])
