"""watch-tensor stops at the code that overwrites an element."""

import re
import signal
from pathlib import Path

import pytest

from .harness.attached import Attached, status_of
from .harness.compile import compile_library, torch_flags
from .harness.debuggers import is_lldb
from .harness.lab import eventually
from .harness.matrix import DEBUGGERS, mostly_wide, wide
from .harness.reports import line_of

ALL_DEBUGGERS = [*mostly_wide(DEBUGGERS, "gdb", "lldb"), wide("lldb-18")]
BOTH_WIDE = [wide("gdb"), wide("lldb")]
# A debugger stops at a SIGTRAP, and does not pass it on.
PAUSE = "pause = lambda: __import__('signal').raise_signal(5)\n"


@pytest.fixture(scope="module")
def writers(tmp_path_factory):
    library = tmp_path_factory.mktemp("writers") / "writers.so"
    compile_library("writers.cpp", library, "-g", "-O0")
    return f"""{PAUSE}import numpy as np
writers = ctypes.CDLL('{library}')
def poke(view, value, function=writers.poke):
    function(ctypes.c_void_p(view.ctypes.data), ctypes.c_float(value))
"""


def at(lab, text):
    """How a stop names the line of the program that has this text."""
    lines = (lab.folder / "program.py").read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if text in line]
    return f"program.py:{number}\n"


def changes(output):
    return re.findall(r"(?m)^watch-tensor (\d+: .* changed from .*), in thread \d+\.$", output)


@pytest.mark.parametrize("debugger", ALL_DEBUGGERS)
def test_stops_at_each_writer(lab, writers, debugger):
    source = """
x = np.arange(12, dtype='f4').reshape(3, 4)
column = x.T[2]
pause()
poke(x[1, 1:], 50); poke(x[1, 3:], 70); poke(x[1, 2:], 6)
poke(x[1, 2:], -999)
poke(column[1:], 1.5, writers.poke_from_new_thread)
x[2] = 8.5
x[:] = 0
print('finished')
"""
    commands = ["run", "watch-tensor column[1]", "watch-tensor x[2, ::3]", "continue", "continue"]
    commands += ["continue", "watch-tensor --delete 1", "watch-tensor", "watch-tensor --delete"]
    _, added, _, own, other, row, _, listed, _, end = lab.debug(
        debugger, [*commands, "continue"], argv=lab.write("tvm", writers + source)
    )
    assert "watch-tensor 1: will stop when column[1] changes. It is 6.0." in added
    assert changes(own) == ["1: column[1] changed from 6.0 to -999.0"]
    assert changes(other) == ["1: column[1] changed from -999.0 to 1.5"]
    for stop in (own, other):
        assert f"C++ poke at writers.cpp:{line_of('poke', 'writers.cpp')} " in stop
    assert "poke at " + at(lab, "function(ctypes.c_void_p") in own
    assert re.search(r"in thread (\d+)", own)[1] != re.search(r"in thread (\d+)", other)[1]
    assert changes(row)[0] == "2: x[2, ::3][0] changed from 8.0 to 8.5"
    assert at(lab, "x[2] = 8.5") in row
    assert re.fullmatch(r"2 +x\[2, ::3\] at 0x\w+: 2 hardware .*; changed 1 time\n", listed)
    assert "finished" in end
    assert not changes(end)


@pytest.mark.parametrize("debugger", BOTH_WIDE)
def test_one_instruction_that_meets_several_watchpoints(lab, writers, debugger):
    source = """
x = np.zeros(4, 'f4')
ones = np.ones(4, 'f4')
pause()
ctypes.memmove(x.ctypes.data, ones.ctypes.data, 16)
poke(x[0:], 0)
poke(x[3:], 0)
"""
    commands = ["run", "watch-tensor x", "continue", "continue", "continue"]
    whole, first, last = lab.debug(debugger, commands, argv=lab.write("tvm", writers + source))[2:]
    assert changes(whole) == [f"1: x[{i}] changed from 0.0 to 1.0" for i in range(4)]
    assert changes(first) == ["1: x[0] changed from 1.0 to 0.0"]
    assert changes(last) == ["1: x[3] changed from 1.0 to 0.0"]


@pytest.mark.parametrize("debugger", BOTH_WIDE)
def test_other_kinds_of_array_and_a_second_run(lab, writers, debugger):
    source = """
import tvm_ffi
raw = bytearray(4)
view = memoryview(raw)
wide = np.zeros(2, '>c16')
x = np.zeros(2, 'i2')
shared = tvm_ffi.from_dlpack(x)
pause()
raw[1] = 7
wide[1] = 2j
x[1] = -3
pause()
"""
    commands = ["run", "watch-tensor view[1]", "watch-tensor wide[1]", "watch-tensor shared[1]"]
    commands += [*["continue"] * 3, "run", "watch-tensor --list", "continue"]
    commands += ["watch-tensor x[1]"]
    outputs = lab.debug(debugger, commands, argv=lab.write("tvm", writers + source))
    assert changes("".join(outputs[:7])) == [
        "1: view[1] changed from 0 to 7",
        "2: wide[1] changed from 0.0+0.0j to 0.0+2.0j",
        "3: shared[1] changed from 0 to -3",
    ]
    assert "No tensor is watched" in outputs[-3]
    assert "watch-tensor 4: will stop when x[1] changes. It is -3." in outputs[-1]


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])
def test_refusals(lab, writers, debugger):
    source = "x = np.zeros((8, 8))\nwords = np.array(['a'])\nloss = 0.5\npause()"
    wanted = {
        "watch-tensor x": "x has 64 elements, and the processor can watch only 4 aligned pieces",
        "watch-tensor x[0, :5]": "x[0, :5] has 5 elements",
        "watch-tensor loss": "loss is a number, which never changes in place",
        "watch-tensor x[:0]": "x[:0] has no elements",
        "watch-tensor x[8, 0]": "out of range",
        "watch-tensor words[0]": "that takes numbers",
        "watch-tensor --delete 1": "there is no watch-tensor 1",
        "watch-tensor x[0, :3]": "watch-tensor 1: will stop",
        "watch-tensor x[1, :2]": "needs 2 hardware watchpoints, and 3 of the processor's 4 are in",
        "watch-tensor x[1, 0]": "watch-tensor 2: will stop",
    }
    argv = lab.write("tvm", writers + source)
    outputs = lab.debug(debugger, ["run", *wanted], argv=argv)[1:]
    for (command, text), output in zip(wanted.items(), outputs):
        assert text in output, command


@pytest.mark.parametrize("debugger", BOTH_WIDE)
def test_core_is_refused(lab, debugger):
    argv = lab.write("debian", "x = memoryview(bytearray(4))\nnative.stop_here(b'{}')")
    (output,) = lab.view(f"{debugger}:core", argv, ["watch-tensor x[0]"]).outputs
    assert "a core does not run" in output


@pytest.mark.parametrize("debugger", BOTH_WIDE)
@pytest.mark.parametrize(
    ("python", "make", "address"),
    [
        ("tvm", "__import__('numpy').full([16], {}, 'f4')", "ctypes.data"),
        ("torch-2.14", "__import__('torch').full([16], {})", "data_ptr()"),
        ("torch-2.5", "__import__('torch').full([16], {})", "data_ptr()"),
    ],
)
def test_new_array_in_freed_memory_is_no_write(lab, debugger, python, make, address):
    source = f"""{PAUSE}
x = {make.format(1.0)}
old, view = x.{address}, x[8:]
pause()
del x
view[1] = 2
del view
kept = []
while len(kept) < 5000 and not any(y.{address} <= old + 36 < y.{address} + 64 for y in kept[-1:]):
    kept.append({make.format(3.0)})
print('finished')
"""
    commands = ["run", "watch-tensor x[9]", "continue", "continue"]
    kept, end = lab.debug(debugger, commands, argv=lab.write(python, source))[2:]
    assert changes(kept) == ["1: x[9] changed from 1.0 to 2.0"]
    assert "watch-tensor 1 has ended, as the memory of x[9] was freed or moved." in end
    assert "finished" in end


@pytest.mark.parametrize("debugger", BOTH_WIDE)
def test_storage_that_moves(lab, debugger):
    source = PAUSE + "import torch\nx = torch.ones(64)\npause()\nx.share_memory_()\npause()"
    commands = ["run", "watch-tensor x[40]", "continue"]
    moved = lab.debug(debugger, commands, argv=lab.write("torch-2.14", source))[-1]
    assert "watch-tensor 1 has ended" in moved


@pytest.mark.wide
def test_beside_python_breakpoints_which_use_watchpoints_too(lab):
    source = """x = memoryview(bytearray(64))
def a(): x[0] ^= 1
def b(): x[16] ^= 1
def c(): x[32] ^= 1
def last(): pass
for _ in range(2000): a(); b(); c()
last()
for _ in range(2000): b(); c()
x[48] = 9
"""
    commands = [f"py-break program.py:{line} if x[63]" for line in (3, 4, 5)]
    commands += ["py-break program.py:8", "run", "watch-tensor x[48]", "watch-tensor x[56]"]
    end = lab.debug("gdb", [*commands, "continue"], argv=lab.write("debian", source))[-1]
    assert changes(end) == ["1: x[48] changed from 0 to 9"]


@pytest.fixture(scope="module", params=[wide("torch-2.14")])
def torch_stops(request, tmp_path_factory):
    library = tmp_path_factory.mktemp("ops") / "torch_stops.so"
    compile_library("torch_stops.cpp", library, *torch_flags(request.param))
    return request.param, f"{PAUSE}import torch\ntorch.ops.load_library('{library}')\n"


@pytest.mark.parametrize("debugger", ["gdb", "lldb", "cuda-gdb-13"])
def test_custom_operator_and_openmp_worker(lab, torch_stops, debugger):
    torch, source = torch_stops
    source += """
torch.set_num_threads(2)
x = torch.arange(6.0)
large = torch.zeros(1000, 1000)
pause()
torch.ops.torch_stops.scribble(x)
large.add_(2)
x.zero_()
"""
    commands = ["run", "watch-tensor x[3]", "watch-tensor large[-1, -1]", "continue", "continue"]
    argv = lab.write(torch, source)
    scribbled, added, zeroed = lab.debug(
        debugger, [*commands, "continue"], argv=argv, launcher=True
    )[3:]
    assert changes(scribbled) == ["1: x[3] changed from 3.0 to -999.0"]
    assert f"scribble at torch_stops.cpp:{line_of('scribble', 'torch_stops.cpp')} " in scribbled
    assert at(lab, "scribble(x)") in scribbled
    assert changes(added) == ["2: large[-1, -1] changed from 0.0 to 2.0"]
    assert at(lab, "large.add_") in added
    assert "aten::zero_" in zeroed


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_condition_on_a_named_variable(lab, torch_stops, debugger):
    torch, source = torch_stops
    source += "for n in range(1, 9): torch.ops.torch_stops.rows(torch.ones(n, 2), n)"
    place = f"torch_stops.cpp:{line_of('rows', 'torch_stops.cpp')}"
    if is_lldb(debugger):
        commands = [f"b {place}", "break-if 1 x.shape[0] == 3", "run", "frame variable call"]
        commands += ["break-if 1 same.numel() == 14", "continue", "frame variable call"]
    else:
        commands = ["set breakpoint pending on", "set may-call-functions off"]
        commands += [f"break {place} if $_shape(x, 0) == 3", "run", "print call"]
        commands += ["condition 1 $_numel(same) == 2 * call && $_ndim(x) + 5 == call"]
        commands += ["continue", "print call"]
    first, _, _, second = lab.debug(debugger, commands, argv=lab.write(torch, source))[-4:]
    assert first.endswith("= 3\n")
    assert second.endswith("= 7\n")


@pytest.mark.parametrize("debugger", BOTH_WIDE)
def test_device_memory_is_refused(lab, debugger):
    source = f"""{PAUSE}import torch, numpy
capsule = numpy.ones(4).__dlpack__()
ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
tensor = ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), b'dltensor')
ctypes.c_int.from_address(tensor + 8).value = 2  # kDLCUDA
meta = torch.ones(2, device='meta')
pause()
"""
    commands = ["run", "watch-tensor capsule[0]", "watch-tensor meta[0]"]
    _, device, meta = lab.debug(debugger, commands, argv=lab.write("torch-2.14", source))
    assert "capsule[0] is on cuda:0, and a watchpoint sees only" in device
    assert "a meta tensor has no data" in meta


# It writes without a break from the moment that a debugger has let it go, or from `delay` later.
JOB = """
import select, time
x = memoryview(bytearray(8))
print('stopped', flush=True)
while not os.path.exists('attached'):
    time.sleep(0.01)
time.sleep({delay})
while not select.select([0], [], [], 0)[0]:
    x[0] ^= 1
    open('wrote', 'w').close()
"""


def leave(lab, debugger, delay, commands, end):
    with lab.running(lab.write("debian", JOB.format(delay=delay))) as job:
        with Attached(lab, debugger, job.pid, ["watch-tensor x[0]", *commands]) as attached:
            attached.expect("will stop when x[0] changes")
            if not commands:
                attached.reach(1)
            end(attached)
        (lab.folder / "attached").touch()
        eventually(lambda: job.poll() is not None or Path(lab.folder / "wrote").exists())
        assert job.poll() is None
        assert status_of(job.pid, "TracerPid") == "0"


@pytest.mark.parametrize("debugger", ["lldb", *map(wide, ["gdb", "gdb-18", "lldb-18", "lldb-21"])])
@pytest.mark.parametrize("how", ["detach", wide("quit")])
def test_job_outlives_the_debugger(lab, debugger, how):
    touch = f"{'platform ' * is_lldb(debugger)}shell touch {lab.folder}/attached"
    leave(lab, debugger, 0, [touch, "continue", *["detach"] * (how == "detach")], Attached.finish)


@pytest.mark.parametrize("debugger", BOTH_WIDE)
def test_job_outlives_a_debugger_that_is_killed(lab, debugger):
    def kill(attached):
        attached.send(signal.SIGKILL)
        attached.finish()

    leave(lab, debugger, 1, [], kill)
