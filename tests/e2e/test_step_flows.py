"""Mixed steps through branches, exceptions, operators, glue and torch."""

import re

import pytest

from .harness.compile import compile_library, python_config
from .harness.matrix import NEWER_TORCH, PROGRAMS, PYEXT, PYTHONS, mostly_wide, program, wide
from .harness.terminal import Terminal
from .test_mixed_steps import FINISH, NEXT, STEP, place

SOURCE = (PROGRAMS / "flows.cpp").read_text().splitlines()
LINE = {t.rpartition("// line: ")[2]: f"flows.cpp:{n}" for n, t in enumerate(SOURCE, 1)}
FIRST = "py-break --temporary program.py:{}"


def debug(lab, python, source, commands, debugger="gdb"):
    if "flows" in source:
        include = python_config(program(python), "INCLUDEPY")
        compile_library("flows.cpp", lab.folder / "flows.so", "-g", "-O0", "-w", f"-I{include}")
    (lab.folder / "program.py").write_text(source)
    return lab.debug(debugger, commands, argv=[program(python), "program.py"], launcher=True)


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])
def test_native_lines(lab, debugger):
    """It starts at the debugger's own breakpoint, so the agent is not loaded yet."""
    walk = [
        (STEP, "virtual"),
        (FINISH, "call virtual"),
        (NEXT, "call stored"),
        (STEP, "lambda"),
        (FINISH, "call stored"),
        (NEXT, "call recursion"),
        (STEP, "recursion"),
        (NEXT, "after recursion"),
        (FINISH, "call recursion"),
        (NEXT, "switch"),
        (NEXT, "case"),
        (NEXT, "call throw"),
        (NEXT, "catch"),
    ]
    commands = [f"b {LINE['call virtual']}", "run", *(step for step, _ in walk), *[NEXT] * 7]
    outputs = debug(lab, "3.13", "import flows\nflows.flows()\ndone = 1\n", commands, debugger)
    places = [place(each.rpartition("is gone.\n")[2]) for each in outputs[2 : 2 + len(walk)]]
    assert places == [LINE[name] for _, name in walk]
    rest = re.findall(r"(?m)^#\d+ .* at (\S+)", "".join(outputs[2 + len(walk) :]))
    assert LINE["end"] in rest[: rest.index("program.py:2")]


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.7", "3.12"))
def test_what_a_line_can_call(lab, python):
    source = """import flows, functools, json, os
class Derived(flows.Thing): pass
later = functools.partial(flows.flows)
thing = Derived()
size = thing.size
size = len(thing)
{"key": later}["key"]()
text = json.dumps(os.path.join("a", "b"))
done = 1
"""
    steps = [STEP, FINISH, STEP] * 4 + [STEP]
    outputs = debug(lab, python, source, [FIRST.format(4), "run", *steps])[2:]
    expected = [
        (LINE[name], f"program.py:{line}", f"program.py:{line + 1}")
        for line, name in enumerate(["initialize", "getter", "length", "first"], 4)
    ]
    assert [place(each) for each in outputs] == [*(p for e in expected for p in e), "program.py:9"]


@pytest.mark.parametrize("python", ["debian", wide("3.13")])
def test_the_stops_do_not_grow_with_the_python_code(lab, python):
    """gdb itself counts them, as each is a hit of a breakpoint."""
    count = "python print('stops', len(hits)); hits.clear()"
    watch = (
        "python hits = []; trap = type('T', (gdb.Breakpoint,), {'stop': lambda _: hits.append(1)})"
    )
    source = "import flows, sys\n"
    for size in 1, 1, 300:
        source += f"def f{size}_0(): return flows.Thing()\n"
        source += "".join(
            f"def f{size}_{n + 1}(): return [len([]), abs(-1), f{size}_{n}()]\n"
            for n in range(size)
        )
    first = source.count("\n") + 1
    source += "f1_1()\nf1_1()\nf300_300()\ndone = 1\n"
    back = ["py-break --temporary program.py:{}", "continue", count, "step-native", count]
    commands = [FIRST.format(first), "run", watch, "python trap('*ctermid')", "step-native"]
    for line in first + 1, first + 2:
        commands += [each.replace("{}", str(line)) for each in back]
    outputs = debug(lab, python, source, commands)
    assert place(outputs[-2]) == place(outputs[-7]) == LINE["initialize"]
    assert outputs[-1] == outputs[-6] != "stops 0\n"


def test_numpy(lab):
    source = """import numpy as np
a = np.ones((3, 3))
b = np.dot(a, a.T)
b = np.sum(a)
b = a * b
b = np.sqrt(b)
"""
    outputs = debug(lab, "tvm", source, [FIRST.format(3), "run", *[STEP, FINISH, NEXT] * 4])
    landings = [place(each) for each in outputs[2::3]]
    for landing, name in zip(landings, ["array_matrixproduct", "add", "multiply", "sqrt"]):
        assert re.match(rf"(DOUBLE_)?{name}", landing), landings
    assert [place(each) for each in outputs[3::3]] == [f"program.py:{n}" for n in (3, 4, 5, 6)]


@pytest.mark.parametrize("torch", [*NEWER_TORCH, wide("torch-2.5")])
def test_modules_and_operators(lab, torch):
    source = """import torch
class Net(torch.nn.Module):
    def forward(self, x):
        return torch.nn.functional.relu(x)
net, layer, x = Net(), torch.nn.Linear(2, 2), torch.ones(2)
y = net(x)
y = layer(x)
y = torch.ops.aten.sum.default(x)
"""
    steps = [STEP, STEP, FINISH, NEXT, STEP, STEP, FINISH, FINISH, NEXT, STEP]
    outputs = debug(lab, torch, source, [FIRST.format(6), "run", *steps, "info sharedlibrary"])
    assert [re.sub(r"linear.py:\d+", "Linear", place(each)) for each in outputs[2:-1]] == [
        "program.py:4",
        "at::native::relu",
        "program.py:4",
        "program.py:7",
        "Linear",
        "at::native::linear",
        "Linear",
        "program.py:7",
        "program.py:8",
        "at::native::sum",
    ]
    # A step does not wait for gdb to read this library's symbols.
    assert re.search(r" No +\S*libtorch_cpu.so", outputs[-1])


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_at_a_terminal(lab, debugger):
    """There, the debugger's commands return before the program has stopped."""
    (lab.folder / "program.py").write_text("def ask():\n    return input('name? ')\nask()\nask\n")
    env = {**lab.env, "PYEXT_DEBUGGER": program(debugger), "HOME": str(lab.folder), "TERM": "dumb"}
    argv = [PYEXT, debugger, "--", program("3.13"), lab.folder / "program.py"]
    with Terminal(argv, env) as terminal:

        def stop_after(keys, line):
            terminal.type(keys)
            return terminal.expect(rf"(?s)program.py:{line}\b.*\({debugger}\) ")

        terminal.expect(rf"\({debugger}\) ")
        stop_after("py-break program.py:3\n", 3)
        terminal.type("run\n")
        first = terminal.expect(r"(?s)frame #0.*\(lldb\) " if debugger == "lldb" else r"\(gdb\) ")
        assert "Python breakpoint 1, thread" in first
        assert "reason = breakpoint" not in first
        shown = stop_after("step\n", 2)
        terminal.type("finish\n")
        shown += terminal.expect(r"name\? ")
        shown += stop_after("me\n", 3) + stop_after("next\n", 4)
        assert not re.search("ctermid|Single stepping|reason = breakpoint", shown)
        terminal.type("continue\n")
        terminal.expect("exited")


def test_a_breakpoint_that_does_not_stop_leaves_the_step_alone(lab):
    source = "import flows\nflows.flows()\ndone = 1\n"
    commands = [f"b {LINE['virtual']}", "ignore 1 9", FIRST.format(2), "run", NEXT]
    assert place(debug(lab, "3.13", source, commands)[-1]) == "program.py:3"


@pytest.mark.parametrize("python", ["3.10", "3.13"])
def test_next_stays_in_an_asynchronous_generator_up_to_its_yield(lab, python):
    source = """import asyncio
async def cb():
    await asyncio.sleep(0.01)
    yield 1
async def main():
    async for _ in cb():
        pass
asyncio.run(main())
"""
    outputs = debug(lab, python, source, ["py-break --temporary cb", "run", NEXT, NEXT])
    assert [place(each) for each in outputs[2:]] == ["program.py:4", "program.py:7"]


def test_a_foreign_call_into_the_c_library_or_generated_code(lab):
    source = """import ctypes, mmap
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7); page.write(bytes([0x31, 0xC0, 0xC3]))
generated = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
getppid = ctypes.CDLL(None).getppid
getppid()
generated()
"""
    commands = [FIRST.format(5), "run", STEP, FINISH, NEXT, STEP, "x/i $pc"]
    outputs = debug(lab, "debian", source, commands)
    assert "getppid" in outputs[2]
    assert place(outputs[3]) == "program.py:5"
    assert "xor    %eax,%eax" in outputs[-1]


def test_next_at_the_end_of_a_function_that_glue_has_called(lab):
    source = """import threading, unittest
class Tests(unittest.TestCase):
    def test_one(self):
        first = 1
    def test_two(self):
        second = 2
def work():
    last = 3
unittest.main(exit=False)
threading.Thread(target=work).start()
"""
    commands = [FIRST.format(4), FIRST.format(8), "run", NEXT, "continue", NEXT]
    outputs = debug(lab, "3.13", source, commands)
    assert "test_two at program.py:6" in outputs[3]
    assert "This thread has left your code." in outputs[5]


def test_into_a_greenlet_that_was_suspended_before_the_step(lab):
    source = """import greenlet
def other():
    main.switch()
    resumed = 1
main, child = greenlet.getcurrent(), greenlet.greenlet(other)
child.switch()
child.switch()
"""
    outputs = debug(lab, "gevent", source, [FIRST.format(3), "run", *["py-step"] * 2])
    assert [place(each) for each in outputs[2:]] == ["program.py:7", "program.py:4"]


def test_next_passes_a_whole_comprehension(lab):
    source = "items = [n for n in range(3)]\ndone = 1\n"
    assert place(debug(lab, "3.13", source, [FIRST.format(1), "run", NEXT])[2]) == "program.py:2"
