"""C++ values in gdb and lldb, in code that was built with -g against a release of torch."""

import json
import re

import pytest

from tools.layouts import torch as torch_layouts

from .harness.compile import compile_library, compile_program, python_config, torch_flags
from .harness.debuggers import is_lldb, show
from .harness.matrix import NEWER_TORCH, mostly_wide, program, wide

TENSOR = "<Tensor [2, 3] float32 cpu: 0.0, 1.0, 2.0, 3.0, 4.0, 5.0>"
UNDEFINED = "<Tensor: no values, as it is undefined>"
WANTED = {
    "t": TENSOR,
    "reference": TENSOR,
    "undefined": UNDEFINED,
    "on_device": "<Tensor [2] float32 cuda:1: no values, as they are in device memory, which takes cuda-gdb with a GPU or its dump>",
    "impl": TENSOR,
    "freed": "not a tensor, or a freed one>",
    "sizes": "= [2, 3]",
    "count": "= 6",
    "scalar": "= 2.5",
    "whole": "= -7",
    "dtype": "= bfloat16",
    "device": "= cuda:3",
    "boxed": "= (1, 'two', [3.0])",
    "boxed_tensor": TENSOR,
    "some": TENSOR,
    "vector": f"{TENSOR}, {UNDEFINED}",
    "array": f"[{TENSOR}, {UNDEFINED}]",
    "list": f"[{TENSOR}, nullopt]",
    "dl": "<DLTensor [2] float32 cpu: 1.5, 2.5>",
    "dl_pointer": "<DLTensor [2] float32 cpu: 1.5, 2.5>",
}


@pytest.fixture(scope="module", params=NEWER_TORCH)
def extension(request, tmp_path_factory):
    """The source of a Python program that crashes in the extension, and its interpreter's name."""
    flags = [*torch_flags(request.param), "-DWITH_PYTHON"]
    flags.append("-I" + python_config(program(request.param), "INCLUDEPY"))
    library = tmp_path_factory.mktemp("extension") / "values.so"
    compile_library("torch_values.cpp", library, *flags)
    source = "import torch\nt = torch.ones(1)\nobjects = ctypes.py_object({'a': t})\n"
    return request.param, source + f"ctypes.PyDLL('{library}').hold_values(objects)"


@pytest.mark.parametrize(
    "viewer",
    [
        "gdb",
        wide("gdb:core"),
        "lldb",
        wide("lldb:core"),
        wide("gdb-12"),
        wide("gdb-18"),
        wide("lldb-21"),
        wide("cuda-gdb-13"),
    ],
)
def test_printers(lab, extension, viewer):
    wanted = {show(viewer, name): text for name, text in WANTED.items()}
    in_python = "{'a': <Tensor [1] float32 cpu: 1.0>}"
    wanted[show(viewer, "object")] = wanted[show(viewer, "handle")] = in_python
    wanted["print-tensor t[1, ::2]"] = "<Tensor [2] float32 cpu strides=[2]>\n[3.0, 5.0]\n"
    wanted["print-tensor array[0][:, 0]"] = "[0.0, 3.0]\n"
    wanted["print-tensor impl --stats"] = "mean   2.5\n"
    wanted["print-tensor dl_pointer"] = "[1.5, 2.5]\n"
    wanted["print-tensor impl[1]"] = "\n[3.0, 4.0, 5.0]\n"
    wanted["print-tensor t[5]"] = "out of range for dimension 0 of the shape [2, 3]"
    wanted["print-tensor count"] = "count is no tensor"
    wanted["print-tensor impl = 0"] = "would change the program"
    wanted["print-tensor t.clone()"] = "pyext: "
    wanted["torch-tensor-repr reference"] = "[[0.0, 1.0, 2.0],\n [3.0, 4.0, 5.0]]\n"
    wanted["torch-int-array-ref-repr sizes"] = "[2, 3]\n"
    if is_lldb(viewer):
        children = "script print([c.name + c.summary for c in lldb.frame.FindVariable('t')][:2])"
        wanted[children] = """['shape"[2, 3]"', 'dtype"float32"']"""
    else:
        wanted['print $_tensor("on_device.data_ptr()") == (long) &numbers'] = "= true\n"
    others = [show(viewer, "keys"), "torch-dispatch-keyset-repr keys", show(viewer, "true_keys")]
    others += ["py-frame 1", "print-tensor t"]
    *outputs, keys, keys_again, true_keys, _, python_t = lab.view(
        viewer, lab.write(*extension), [*wanted, *others]
    ).outputs
    for (command, text), output in zip(wanted.items(), outputs):
        assert text in output, command
    assert keys_again.strip() in keys
    assert keys_again.strip() in true_keys
    assert python_t == "<Tensor [1] float32 cpu>\n[1.0]\n"


@pytest.mark.wide
@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_libtorch_without_python(lab, torch):
    argv = [str(compile_program("torch_values.cpp", lab.folder / "program", *torch_flags(torch)))]
    core = lab.kernel_core(argv)
    for debugger in ("gdb", "lldb"):
        tensor, impl = lab.debug(
            debugger, [show(debugger, "t"), show(debugger, "impl")], argv=argv, core=core
        )
        assert TENSOR in tensor
        address = re.search("0x[0-9a-f]+", impl)[0]
        (by_address,) = lab.debug(debugger, [f"print-tensor {address}[0]"], argv=argv, core=core)
        assert by_address.endswith("[0.0, 1.0, 2.0]\n")


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])
@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_tensor_arguments_at_a_function_without_dwarf(lab, torch, debugger):
    source = """
import torch
x = torch.tensor([-1.0, 2.0])
torch.relu(x)
torch.nn.functional.linear(x, torch.ones(1, 2), torch.zeros(1))
"""
    functions = [
        "_ZN2at6native4reluERKNS_6TensorE",
        "_ZN2at6native6linearERKNS_6TensorES3_RKSt8optionalIS1_E",
    ]
    if is_lldb(debugger):
        commands = [f"breakpoint set --name {name}" for name in functions]
    else:
        commands = ["set breakpoint pending on", *(f"break {name}" for name in functions)]
    commands += ["run", "py-native-bt", "print-tensor arg0[1]", "continue", "py-native-bt --json"]
    relu, element, _, linear = lab.debug(debugger, commands, argv=lab.write(torch, source))[-4:]
    x = "<Tensor [2] float32 cpu: -1.0, 2.0>"
    assert f"#0  C++ at::native::relu (libtorch_cpu.so)\n            arg0 = {x}\n" in relu
    assert element.endswith("\n2.0\n")
    assert json.loads(linear)["processes"][0]["threads"][0]["frames"][0]["locals"] == {
        "arg0": x,
        "arg1": "<Tensor [1, 2] float32 cpu: 1.0, 1.0>",
        "arg2": "<Tensor [1] float32 cpu: 0.0>",
    }


def test_arguments_that_are_ambiguous_or_damaged(lab):
    source = "import torch\ntorch.dot(torch.ones(1), torch.zeros(1))"
    commands = ["set breakpoint pending on", "break _ZN2at6native3dotERKNS_6TensorES3_", "run"]
    # Now the register for the result leads to a tensor too, and then no argument does.
    commands += ["set $rdi = $rdx", "py-native-bt", "set $rsi = 0", "py-native-bt"]
    ambiguous, _, damaged = lab.debug("gdb", commands, argv=lab.write("torch-2.5", source))[-3:]
    assert "arguments = <ambiguous: " in ambiguous
    assert "arguments = <not found: " in damaged


def test_gdb_prints_a_value_of_its_history_as_it_was(lab, extension):
    commands = ["run", "print count", "set var count.data_ = 77", "print $1", "print count"]
    outputs = lab.debug("gdb", commands, argv=lab.write(*extension))
    assert outputs[-2:] == ["$2 = 6\n", "$3 = 77\n"]


@pytest.mark.parametrize("abi", mostly_wide(torch_layouts.ABIS, "cxx11"))
@pytest.mark.parametrize("torch", [wide("torch-2.5"), "torch-newest-headers", wide("torch-2.14")])
def test_shipped_layout_equals_what_the_headers_say(torch, abi):
    layout = torch_layouts.probe(program(torch), abi)
    shipped = torch_layouts.shipped_file(layout).read_text()
    assert {**json.loads(shipped), "torch": ""} == {**json.loads(layout), "torch": ""}
