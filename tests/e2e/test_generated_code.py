"""Code that is in no file has its source lines, and a compiled kernel leads to the model's."""

import signal
import subprocess

import pytest

from .harness.lab import forbid_cores, pyext
from .harness.matrix import PYEXT, PYTHONS, mostly_wide, program, wide
from .harness.reports import python_frames

CACHED = """
import linecache
text = "def render(row):\\n    native.stop_here(truth())  # é\\n"
linecache.cache["<template>"] = (len(text), None, text.splitlines(True), "<template>")
linecache.cache["<string>"] = (9, None, ["another string"], "<string>")
exec(compile(text, "<template>", "exec"))
exec("render(1)")
"""


@pytest.mark.parametrize("viewer", ["dump", "core"])
@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.8", "3.14"))
def test_lines_from_linecache(lab, python, viewer):
    view = lab.view(viewer, lab.write(python, CACHED), ["py-native-bt --json", "py-list"])
    sources = [frame["source"] for frame in python_frames(view.report["threads"][0])]
    assert sources == ["native.stop_here(truth())  # é", None, 'exec("render(1)")']
    assert "def render(row):" in view.outputs[1]


def test_other_text_under_the_same_name_is_not_shown(lab):
    again = 'linecache.cache["<template>"] = (9, None, ["def other():", "  pass"], "<template>")\nexec("render'
    view = lab.view(
        "dump", lab.write("debian", CACHED.replace('exec("render', again)), ["py-native-bt --json"]
    )
    assert python_frames(view.report["threads"][0])[0]["source"] is None


@pytest.mark.parametrize("python", ["3.14", wide("3.13"), wide("3.15")])
def test_lines_from_the_prompt(lab, python):
    typed = "import ctypes\ndef read():\n    return ctypes.string_at(8)\n\nread()\n"
    argv = [PYEXT, "run", "--", program(python), "-i"]
    result = subprocess.run(
        argv, input=typed, capture_output=True, text=True, check=False, preexec_fn=forbid_cores
    )
    assert "  return ctypes.string_at(8)\n" in result.stderr.partition("pyext:")[2]


FX = """
import torch, torch.fx
def stop(x):
    native.stop_here(truth())
torch.fx.wrap("stop")
torch.fx.symbolic_trace(lambda x: stop(x.relu()))(torch.ones(1))
"""


@pytest.mark.wide
@pytest.mark.parametrize("torch", ["torch-2.14", "torch-2.5"])
def test_lines_of_an_fx_graph(lab, torch):
    frames = python_frames(
        lab.view("dump", lab.write(torch, FX), ["py-native-bt --json"]).report["threads"][0]
    )
    (forward,) = [each for each in frames if each["file"].startswith("<eval_with_key>")]
    assert "stop(relu)" in forward["source"]


INDUCTOR = """
import torch, torch._inductor.config
torch._inductor.config.compile_threads = 1
torch.set_num_threads(2)
table = torch.randn(1000, 64)
def model(ids):
    rows = table[ids]
    return torch.tanh(rows * 2).sum(-1)
ids = torch.zeros(100_000, dtype=torch.int64)
ids[77_777] = 1 << 36
torch.compile(model)(ids)
"""


@pytest.mark.wide
def test_a_crash_in_a_compiled_kernel_leads_to_the_models_line(lab):
    lab.env["TORCHINDUCTOR_CACHE_DIR"] = str(lab.folder / "cache")
    core = lab.kernel_core(lab.write("torch-2.14", INDUCTOR), signal.SIGABRT)
    text = pyext("core", core).stdout
    assert (
        "It was in a kernel that torch.compile had compiled from program.py:8 `rows = table[ids]`"
        in text
    )
    assert "It works for a parallel region in thread" in text
    assert "68719476736" in pyext("core", core, "-x", "print-tensor ids[77777]").stdout
