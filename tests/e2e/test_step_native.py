"""step-native lands in the author's function, which is known by its call of mark()."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from .harness.bindings import build_binding
from .harness.debuggers import is_lldb, pending_allowed
from .harness.lab import eventually
from .harness.matrix import GENERATIONS, LLDBS, NEWER_TORCH, PYEXT, mostly_wide, program, wide
from .harness.terminal import Terminal

CLASSES = (
    "import classes; square = classes.Square()",
    {
        "classes.function(1)": "own_function",
        "classes.overloaded(2)": "own_overload",
        "square.method()": "Shape::own_method",
        "square.virtual()": "Square::own_virtual",
        "classes.anonymous(3)": "{lambda}",
    },
)
# For each style: how it is built, a first line, and calls with the functions that they reach.
STYLES = {
    "C API": (
        "c_api",
        "import c_api; thing, old = c_api.Thing(), c_api.Thing()",
        {
            "del old; c_api.function(1)": "own_function",
            "thing.method()": "own_method",
            "thing + 1": "own_add",
            "thing[0]": "own_item",
        },
    ),
    "pybind11": ("pybind11", *CLASSES),
    "pybind11 2": ("pybind11 2", *CLASSES),
    "nanobind": ("nanobind", *CLASSES),
    "Cython": (
        "cython",
        "import cythonic; thing = cythonic.Thing()",
        {"cythonic.own_function(1)": "own_function", "thing.own_method()": "own_method"},
    ),
    "ctypes": (
        "plain",
        "plain = ctypes.CDLL('plain.so')",
        {"plain.own_function(1)": "own_function"},
    ),
    "cffi ABI": (
        "plain",
        "import cffi; ffi = cffi.FFI(); ffi.cdef('int own_function(int);'); plain = ffi.dlopen('plain.so'); plain.own_function",
        {"plain.own_function(1)": "own_function"},
    ),
    "cffi API": ("cffi", "from with_cffi import lib", {"lib.own_function(1)": "own_function"}),
}


def innermost(output):
    frames = json.loads(output)["processes"][0]["threads"][0]["frames"]
    return [frame for frame in frames if not frame["inlined"]]


@pytest.mark.parametrize(
    ("style", "kind", "debugger"),
    [
        *((style, "stripped", "gdb") for style in ("C API", "pybind11", "nanobind")),
        *(wide(style, "stripped", "gdb") for style in [*list(STYLES)[4:], "pybind11 2"]),
        ("C API", "-g", "gdb"),
        *(wide(style, "-g", "gdb") for style in STYLES if style != "C API"),
        *(wide(style, "-g -O2", "gdb") for style in STYLES),
        wide("pybind11", "-g", "lldb"),
        ("C API", "stripped", "lldb"),
        wide("Cython", "-g", "lldb-21"),
        ("ctypes", "-g", "cuda-gdb-13"),
    ],
)
def test_lands_in_the_authors_function(lab, style, kind, debugger):
    recipe, setup, calls = STYLES[style]
    folder = build_binding(recipe, kind)
    lab.env["PYTHONPATH"] += f":{folder}"
    lab.env["LD_LIBRARY_PATH"] = str(folder)
    argv = lab.write("binders", "\n".join([setup, *calls, "pass"]))
    each_call = ["step-native", "py-native-bt --json", "b mark", "continue", "py-native-bt --json"]
    each_call += ["breakpoint delete" if is_lldb(debugger) else "delete", "py-finish", "py-next"]
    outputs = lab.debug(
        debugger,
        ["py-break program.py:3", "run", *each_call * len(calls)],
        argv=argv,
        launcher=True,
    )[2:]
    for line, (call, function) in enumerate(calls.items(), 3):
        (landing, here, _, _, at_mark, _, back, _), outputs = outputs[:8], outputs[8:]
        assert re.match(r"#\d+ +C\+\+ ", landing), (call, landing)
        assert function in landing.splitlines()[0] or kind == "stripped", call
        # The frame in which it landed is the very one that goes on to call mark().
        assert innermost(here)[1]["sp"] == innermost(at_mark)[2]["sp"], (call, landing)
        assert f"<module> at program.py:{line}" in back


@pytest.mark.parametrize("python", mostly_wide(GENERATIONS, "debian", "3.15"))
def test_through_python_and_past_lines_with_no_native_code(lab, python):
    source = """def wrapper(call=native.call_back, back=Callback(print)):
    call(back)
total = sum(range(5))
wrapper()
done = 1
"""
    commands = [
        "py-break program.py:4",
        "run",
        "step-native",
        "step-native",
        "py-finish",
        "py-break --delete",
        "py-next",
        "continue",
    ]
    _, _, none, landed, back, _, _, end = lab.debug(
        "gdb", commands, argv=lab.write(python, source), launcher=True
    )
    assert re.search(
        r"The line called no native code but Python's own\.\n#\d+ +Py  <module> at program.py:5",
        none,
    )
    assert "C++ call_back at native.cpp" in landed
    assert "Py  wrapper at program.py:3" in back
    assert "exited normally" in end


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])
@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_torch_operators_down_to_the_kernel(lab, torch, debugger):
    source = "import torch\nx = torch.tensor([-1.0, 2.0], requires_grad=True)\ny = torch.relu(x)\ny = x + x\ny = torch.ops.aten.relu(x)\ny = x[0]"
    commands = ["py-break program.py:4", "run", *["step-native", "py-finish", "py-next"] * 4]
    commands = commands[:4] if debugger == "lldb" else commands
    outputs = lab.debug(debugger, commands, argv=lab.write(torch, source), launcher=True)
    assert "C++ at::native::relu (libtorch_cpu.so)" in outputs[2]
    assert "requires_grad: -1.0, 2.0>" in outputs[2]
    assert "<module> at program.py:4" in outputs[3]
    if debugger == "gdb":
        assert "C++ at::native::structured_ufunc_add_CPU::impl" in outputs[5]
        assert "C++ at::native::relu" in outputs[8]
        assert "C++ at::native::select" in outputs[11]


@pytest.mark.wide
@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_tvm(lab, debugger):
    source = "import tvm\nenabled = tvm.get_global_func('runtime.RuntimeEnabled')\nenabled('cpu')\ntvm.runtime.empty((2,))"
    commands = ["py-break program.py:4", "run", *["step-native", "py-finish", "py-next"] * 2]
    outputs = lab.debug(debugger, commands, argv=lab.write("tvm", source), launcher=True)
    for landing in outputs[2], outputs[5]:
        assert re.match(r"#0  C\+\+ .*\(libtvm(?!_ffi)\w*\.so", landing), landing
    assert "<module> at program.py:4" in outputs[3]


@pytest.mark.parametrize("debugger", mostly_wide(["gdb", "cuda-gdb-13", *LLDBS], "gdb", "lldb"))
@pytest.mark.parametrize("moment", ["stepping", "blocked"])
def test_ctrl_c_leaves_no_hidden_breakpoint(lab, debugger, moment):
    source = """import time
print('going', os.getpid()); time.sleep(3); native.call_back(Callback(print))
print('the', 'end'); time.sleep(999)"""
    env = {**lab.env, "PYEXT_DEBUGGER": program(debugger), "HOME": str(lab.folder), "TERM": "dumb"}
    kind = debugger.rstrip("-0123456789")
    prompt = rf"\({kind}\) "
    stop = f"(?s)(SIGINT|SIGSTOP|Interrupted|#0).*{prompt}"

    def ask(keys, answer):
        terminal.type(keys)
        return terminal.expect(answer)

    def sleeps():
        return "nanosleep" in Path(f"/proc/{pid}/wchan").read_text()

    launch = [PYEXT, kind, "--", *lab.write("debian", source)]
    with Terminal(launch, env) as terminal:
        ask("", prompt)
        ask("py-break --temporary program.py:3\n", "Python breakpoint 1 at")
        ask("run\n", f"(?s)Python breakpoint 1, thread.*{prompt}")
        pid = ask("step-native\n", r"(?m)^going \d+\s").split()[-1]
        if moment == "blocked":
            eventually(sleeps)
        ask("\x03", stop)
        ask("continue\n", "the end")
        eventually(sleeps)
        ask("\x03", stop)
        os.kill(int(pid), signal.SIGKILL)  # It would outlive lldb.


def test_needs_a_python_line(lab):
    argv = lab.write("3.13", "native.call_back(Callback(print))")
    commands = [*pending_allowed("gdb"), "b call_back", "run", "step-native"]
    assert "starts from a Python line" in lab.debug("gdb", commands, argv=argv)[-1]
