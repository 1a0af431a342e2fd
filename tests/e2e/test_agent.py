"""The agent alone, as a package in each Python, with no debugger."""

import json
import subprocess

import pytest

from .harness.matrix import PYTHONS, SHARE, program

OPERATIONS = """
import dis, json
from agent.operations import Operations
source = "".join(f"x.name{n} = 0\\n" for n in range(300))
source += "a = x.far + f(1) * x[1]; a -= -y; x.m(1); x[a:] = a < y; z = [a, y]"
code = compile(source, "example", "exec")
found = [Operations().at(code, each.offset) for each in dis.get_instructions(code)
         if each.opname not in ("EXTENDED_ARG", "PRECALL")]
print(json.dumps([each.split()[:2] for each in found if each][299:]))
"""

STEPS = """
import json, pathlib, sys, textwrap, threading
from agent import loader
sources = {p.stem.encode(): p.read_bytes() for p in pathlib.Path(loader.__file__).parent.glob("*.py")}

class Debugger:
    "Begins a new step at each stop."
    def __init__(self, **step): self.step, self.version, self.stops = step, 0, []
    next_look = float("inf")
    def is_in_doubt(self): return False
    def ask(self, kind, numbers, text, mailbox, *_):
        frame = sys._getframe()
        while frame.f_code.co_name not in ("work", "inner", "dedent"): frame = frame.f_back
        if kind == "line": self.stops.append([frame.f_code.co_name, frame.f_lineno - work.__code__.co_firstlineno])
        self.version += 1
        step = dict(self.step, serial=self.version, thread=threading.get_ident(), until="line", depth=1 + (frame.f_code.co_name != "work"))
        settings = {"step": step} if len(self.stops) < self.step["count"] else {}
        answer = repr((1, self.version, settings)).encode()
        mailbox[:len(answer)] = answer
        return True

def work(session):
    session.check_in()
    inner()
    textwrap.dedent("")
    return 0
def inner():
    return 1

results = []
for step in dict(into=False, count=3), dict(into=True, rules=[], count=4), dict(into=True, count=4):
    debugger = Debugger(**step)
    work(loader.load(sources, "session").Session(debugger))
    results.append([name if name == "dedent" else line for name, line in debugger.stops])
print(json.dumps([*results, repr(sys.getprofile() or sys.gettrace() or vars(sys).get("_pyext"))]))
"""


def run(python, source, folder):
    (folder / "program.py").write_text(source)
    command = [program(python), "-B", folder / "program.py"]
    return json.loads(subprocess.check_output(command, env={"PYTHONPATH": str(SHARE)}))


@pytest.mark.parametrize("python", PYTHONS)
def test_knows_what_each_instruction_calls(tmp_path, python):
    assert run(python, OPERATIONS, tmp_path) == [
        ["set", "name299"],
        ["get", "far"],
        ["call"],
        ["__getitem__"],
        ["__mul__", "__rmul__"],
        ["__add__", "__radd__"],
        ["__neg__"],
        ["__isub__", "__sub__"],
        ["call"],
        ["__lt__", "__le__"],
        ["__setitem__"],
    ]


@pytest.mark.parametrize("python", PYTHONS)
def test_steps_over_into_the_users_code_and_into_all(tmp_path, python):
    assert run(python, STEPS, tmp_path) == [[2, 3, 4], [2, 6, 3, 4], [2, 6, 3, "dedent"], "None"]
