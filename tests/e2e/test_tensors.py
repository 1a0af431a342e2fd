"""Tensors and arrays that Python variables hold."""

import json
import os
import re
import shutil
import signal
import struct
import subprocess
import zlib

import pytest

from tools.dev.shell import BUILD

from .harness.lab import Lab, pyext, script
from .harness.matrix import NEWER_TORCH, PYEXT, TORCHES, program, wide
from .harness.reports import python_frames
from .harness.terminal import Terminal


@pytest.mark.parametrize("seed", [1, wide(2)])
@pytest.mark.parametrize("torch", TORCHES)
def test_views_equal_what_torch_and_numpy_hold(lab, torch, seed):
    with lab.running(script(torch, "many_tensors.py", str(seed), str(lab.folder))) as child:
        facts, outputs = lab.truth(), {}
        for key, fact in facts.items():
            read = f"print-tensor held['{key}'] --stats --save {lab.folder}/{key}.npy"
            text = pyext("dump", child.pid, "-x", f"py-print held['{key}']", "-x", read).stdout
            outputs[key] = text.split(" = ", 1)[1]
            assert outputs[key].startswith("<{kind} {shape} {dtype}".format(**fact))
    assert len(facts) > 150
    (lab.folder / "outputs.json").write_text(json.dumps(outputs))
    check = subprocess.run(
        script(torch, "check_tensors.py", lab.folder), capture_output=True, text=True, check=False
    )
    assert check.returncode == 0, check.stdout[-1500:] + check.stderr


@pytest.fixture(scope="module", params=NEWER_TORCH)
def model(request, tmp_path_factory, native_library):
    """Runs commands on a core of model.py, in the frame of its module."""
    lab = Lab(tmp_path_factory.mktemp("model"), native_library)
    lab.argv = script(request.param, "model.py")
    lab.core = lab.kernel_core(lab.argv)

    def ask(command, status=0):
        result = pyext("core", lab.core, "-x", "py-up 99", "-x", command, status=status)
        return result.stderr if status else result.stdout.split("\n", 2)[2]

    lab.ask = ask
    yield lab
    lab.core.unlink()


def test_awkward_tensors_say_what_they_are(model):
    found = dict(line.split(" = ", 1) for line in model.ask("py-locals").splitlines())
    wanted = {
        "grid": "<Tensor [2, 3, 4] float32 cpu: 0.0, 1.0, 2.0, 3.0, 4.0, 5.0, …>",
        "custom": "<Tensor [1] float32 cpu requires_grad grad_fn=TwiceBackward: 2.0>",
        "meta": "<Tensor [2, 3] float32 meta: no values, as a meta tensor has no data>",
        "sparse": "<Tensor [3, 3] float32 cpu: no values, as it is sparse>",
        "csr": "<Tensor [3, 3] float32 cpu: no values, as it is sparse>",
        "quantized": "<Tensor [2] qint8 cpu: no values, as it is quantized>",
        "nested": "<Tensor float32 cpu: no values, as it is nested>",
        "symbolic": "<FakeTensor float32 meta: no values, as its shape is symbolic>",
        "resized": "<Tensor [4] float32 cpu: no values, as its storage is smaller than its shape "
        "needs>",
        "capsule": "<DLTensor [4, 3] float32 cpu strides=[1, 4]: 0.0, 4.0, 8.0, 1.0, 5.0, 9.0, …>",
        "strings": "array(['a'], dtype='<U1')",
    }
    assert {name: found[name] for name in wanted} == wanted
    assert "has no values to read: it is sparse" in model.ask("print-tensor sparse --stats", 1)


def test_modules(model):
    output = pyext("core", model.core, "--json", "--locals").stdout
    frames = python_frames(json.loads(output)["processes"][0]["threads"][0])
    assert [(f["function"], f["module_path"]) for f in frames if f["module_path"]] == [
        ("Probe.forward", "layers.1.linear1"),
        ("Block.forward", "layers.1"),
    ]
    assert f"requires_grad grad_fn={model.truth()['grad_fn']}: " in frames[0]["locals"]["x"]
    assert frames[0]["locals"]["self"].startswith(
        "Probe(in_features=3, out_features=2, weight=<Par"
    )
    assert re.search(
        r"Probe.forward at model.py:\d+ \[layers.1.linear1\]", model.ask("py-native-bt")
    )
    weight = model.ask("py-print model.layers[1].linear1.weight")
    assert "= <Parameter [2, 3] float32 cpu requires_grad: " in weight
    assert model.ask("print-tensor model.heads['a'].weight.grad").endswith("\n[[nan]]\n")


def test_slices(model):
    assert model.ask("print-tensor grid[1, :2, ::2]") == (
        "<Tensor [2, 2] float32 cpu strides=[4, 2]>\n[[12.0, 14.0],\n [16.0, 18.0]]\n"
    )
    assert model.ask("print-tensor grid[..., -1][None, 0, ::-1]").endswith("[[11.0,  7.0,  3.0]]\n")
    assert model.ask("print-tensor grid[0, 1, 2]").endswith("\n6.0\n")
    assert "[      0,    1500,    3000, ..., 4495500, 4497000, 4498500]," in model.ask(
        "print-tensor large"
    )
    assert "out of range for dimension 1" in model.ask("print-tensor grid[0, 3]", 1)
    assert "too many indices" in model.ask("print-tensor grid[0, 0, 0, 0]", 1)


def test_a_view_larger_than_a_block_is_saved_in_order(model, tmp_path):
    assert "histogram of a random sample" in model.ask(
        f"print-tensor large --stats --save '{tmp_path}/a b.npy'"
    )
    same = "from numpy import *\nassert all(load('a b.npy') == arange(4500000).reshape(3000, -1).T)"
    subprocess.run([model.argv[0], "-c", same], cwd=tmp_path, check=True)
    assert "cannot write" in model.ask(f"print-tensor grid --save {tmp_path}/no/file.npy", 1)


def test_find_nan(model):
    lines = model.ask("print-tensor --find-nan").splitlines()
    found = [re.sub(r"^#\d+ | <.*>", "", line) for line in lines if line.startswith("#")]
    assert found[:2] == [
        "<module>: model.heads.a.weight.grad: 1 NaN, the first at [0, 0]",
        "<module>: holes: 1 NaN, the first at [1, 2]",
    ]
    assert found[2:] == [
        "<module>: recent[0][model.heads]: 1 NaN, the first at []",
        "<module>: model.scale: 1 Inf, the first at [1]",
    ]
    assert model.ask("print-tensor recent[0][model.heads]").endswith("\nnan\n")
    assert [line for line in lines if line.startswith("NaN or Inf in 4 of ")]
    assert "2 not checked, as it is sparse." in lines
    assert not [line for line in lines if "undefined" in line]
    assert "it has no gradient" in model.ask("py-print model.heads.a.bias.grad", 1)


def pixels_of(path):
    """Rows of (red, green, blue), decoded without pyext's PNG library."""
    content, chunks, at = path.read_bytes(), {}, 8
    while at < len(content):
        size, name = struct.unpack(">I4s", content[at : at + 8])
        chunks[name] = chunks.get(name, b"") + content[at + 8 : at + 8 + size]
        at += size + 12
    width, height = struct.unpack(">II", chunks[b"IHDR"][:8])
    data, above, rows = zlib.decompress(chunks[b"IDAT"]), [0] * (3 * width + 3), []
    for y in range(height):
        kind, *deltas = data[y * (3 * width + 1) : (y + 1) * (3 * width + 1)]
        row = [0, 0, 0]
        for x, delta in enumerate(deltas):
            left, up, corner = row[x], above[x + 3], above[x]
            paeth = min((left, up, corner), key=lambda near: abs(left + up - corner - near))
            row.append((delta + (0, left, up, (left + up) // 2, paeth)[kind]) % 256)
        rows.append(list(zip(row[3::3], row[4::3], row[5::3])))
        above = row
    return rows


def test_images(model, tmp_path):
    assert "256 by 192 heat map" in model.ask(f"print-tensor holes --image {tmp_path}/a.png")
    cells = [pixel for row in pixels_of(tmp_path / "a.png")[::64] for pixel in row[::64]]
    assert cells.pop(6) == (255, 0, 255)
    greens = [green for _, green, _ in cells]
    assert greens == sorted(set(greens))
    assert "RGB picture" in model.ask(f"print-tensor picture --image {tmp_path}/b.png")
    rows = pixels_of(tmp_path / "b.png")
    assert (rows[0][0], rows[-1][-1]) == ((0, 0, 255), (0, 0, 0))
    assert "Take a slice" in model.ask(f"print-tensor grid --image {tmp_path}/c.png", 1)
    assert not (tmp_path / "c.png").exists()


@pytest.mark.parametrize("debugger", ["gdb", "lldb", wide("cuda-gdb-13")])
def test_debuggers_print_the_same(model, debugger):
    commands = ["py-locals", "print-tensor self.weight[:, 1] --stats", "print-tensor --find-nan"]
    wanted = [pyext("core", model.core, "-x", command).stdout for command in commands]
    assert model.debug(debugger, commands, argv=model.argv, core=model.core) == wanted


def test_unknown_build_is_learnt_from_its_headers(model, tmp_path):
    tree = tmp_path / "tree"
    for part in ("bin", "lib", "share"):
        shutil.copytree(BUILD / part, tree / part, ignore=shutil.ignore_patterns("*.json"))
    env = {**os.environ, "XDG_DATA_HOME": str(tmp_path / "data")}
    ask = [tree / "bin/pyext", "core", model.core, "-x", "py-print x"]
    before = subprocess.check_output(ask, env=env, text=True)
    assert re.search(
        r"<Tensor: no values, as pyext has no layout for torch 2\..*pyext layout", before
    )
    # The rest of a layout must be made even if the headers of torch.distributed do not compile.
    compiler = tmp_path / "c++"
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *distributed_probe*) echo error: other; exit 1; esac\nexec c++ "$@"'
    )
    compiler.chmod(0o755)
    saved = subprocess.check_output(
        [tree / "bin/pyext", "layout", model.argv[0]], env={**env, "CXX": str(compiler)}, text=True
    )
    assert saved.endswith("It does not cover torch.distributed: error: other\n")
    assert f"to {tmp_path}/data/pyext/layouts/torch-2." in saved
    assert "<Tensor [2, 3] float32 cpu requires_grad" in subprocess.check_output(
        ask, env=env, text=True
    )
    (layout,) = (tmp_path / "data/pyext/layouts").iterdir()
    layout.write_text(layout.read_text()[:100])
    assert "is damaged; make it again" in subprocess.check_output(ask, env=env, text=True)


def test_layout_needs_a_python_with_torch():
    assert "has no torch" in pyext("layout", program("3.13"), status=1).stderr
    assert "cannot run /no/python" in pyext("layout", "/no/python", status=1).stderr


def test_tvm_and_other_dtypes_of_numpy(lab):
    source = """
import ml_dtypes, numpy, tvm_ffi
array = numpy.arange(6, dtype="int16").reshape(2, 3)
tvm = tvm_ffi.from_dlpack(array)
versioned = array.T.__dlpack__(max_version=(1, 0))
brain = numpy.array([1.5, -2], ml_dtypes.bfloat16)
native.stop_here(b"")
"""
    lines = lab.view("dump", lab.write("tvm", source), ["py-locals"]).outputs[0].splitlines()
    assert lines[-3:] == [
        "tvm = <tvm.Tensor [2, 3] int16 cpu: 0, 1, 2, 3, 4, 5>",
        "versioned = <DLTensor [3, 2] int16 cpu strides=[1, 3]: 0, 3, 1, 4, 2, 5>",
        "brain = <ndarray [2] bfloat16: 1.5, -2.0>",
    ]


# 160 GB of a file that is one hole, and so takes no room.
ENDLESS = """
import numpy
with open("hole.bin", "wb") as file:
    file.truncate(10**7 * 4096 * 4)
endless = numpy.asarray(numpy.memmap("hole.bin", "float32", "r", shape=(10**7, 4096)))
native.stop_here(b"")
"""


def test_progress_and_ctrl_c_leave_no_file_and_a_running_target(lab):
    (lab.folder / "out").mkdir()
    with lab.running(lab.write("tvm", ENDLESS)) as child:
        command = f"print-tensor endless --image {lab.folder}/out/a.png"
        with Terminal([PYEXT, "dump", str(child.pid), "-x", command], lab.env) as terminal:
            terminal.expect("Ctrl-C stops.")
            terminal.type("\x03")
            assert terminal.finish() == -signal.SIGINT
    assert list((lab.folder / "out").iterdir()) == []


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_ctrl_c_in_a_debugger(lab, debugger):
    argv = lab.write("tvm", ENDLESS)
    with Terminal.of_debugger(debugger, argv, lab.kernel_core(argv), lab.env) as terminal:
        terminal.type("print-tensor endless --stats\n")
        terminal.expect("Ctrl-C stops.")
        terminal.type("\x03")
        terminal.expect("Quit|Interrupt")
        terminal.type("py-print endless\n")
        terminal.expect(r"<ndarray \[10000000, 4096\] float32: 0.0")
