"""What can be known of CUDA with no GPU: launches, and dumps that the tests write."""

import json
import re
import shlex
import signal

import pytest

from .harness.cuda import LINE, launches_library, nvcc, toolkit
from .harness.debuggers import load_line
from .harness.editor import Editor, place
from .harness.lab import pyext, script
from .harness.matrix import program, wide
from .harness.variables import Pane

LAUNCHING = """lib = ctypes.CDLL(sys.argv[1])
def step(blocks):
    lib.by_chevrons(None, blocks)
step(7)
lib.by_configuration(ctypes.c_void_p(2))
step(8)
"""
FILL = "fill, grid (7,3,2), block (64,4,1), 512 bytes of shared memory, stream 0x0"
HIDDEN = "hidden, grid (9,1,1), block (8,7,6), 48 bytes of shared memory, stream 0x2"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return launches_library(tmp_path_factory.mktemp("cuda") / "launches.so", "-O2")


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    return nvcc(tmp_path_factory.mktemp("cuda") / "launches.cubin", "-G", "-cubin", "-arch=sm_80")


@pytest.mark.parametrize("debugger", ["cuda-gdb-13", wide("cuda-gdb-12"), "gdb", "lldb"])
def test_break_on_launch(lab, library, debugger):
    commands = ["break-on-launch", "run", "break-on-launch --delete 1", "break-on-launch hid*n"]
    commands += ["continue", "continue"]
    argv = [*lab.write("3.13", LAUNCHING), library]
    _, first, _, _, second, end = lab.debug(debugger, commands, argv=argv, launcher=True)
    assert f"break-on-launch 1: launch 1: {FILL}\n" in first
    assert re.search(r"(?s)Py  step at program.py:4.*<module> at program.py:5", first)
    assert f"break-on-launch 2: launch 2: {HIDDEN}\n" in second
    assert "exited" in end


def test_names_in_a_stripped_library(lab):
    library = launches_library(lab.folder / "l.so", "-O2", "-cudart=shared", "-Xlinker", "-s")
    commands = [
        "break-on-launch --log",
        "run",
        "break-on-launch --history",
        "break-on-launch --history 3",
    ]
    argv = [*lab.write("3.13", LAUNCHING), library]
    _, run, history, third = lab.debug("gdb", commands, argv=argv, launcher=True)
    assert "exited normally" in run
    assert history.splitlines()[:2] == [
        f"launch 1: {FILL}, from program.py:4",
        f"launch 2: {HIDDEN}, from program.py:6",
    ]
    assert "grid (8,3,2)" in third
    assert "<module> at program.py:7" in third


def test_driver_api_and_the_bound_on_the_ring(lab):
    """The toolkit's stub of the driver gives no handle, so the program has one ready."""
    source = f"""import struct
cuda, handle = ctypes.CDLL("{toolkit()}/lib64/stubs/libcuda.so"), ctypes.c_void_p(0x1230)
cuda.cuModuleGetFunction(ctypes.byref(handle), None, b"_Z4workPf")
for _ in range(1003): cuda.cuLaunchKernel(handle, 1, 2, 3, 4, 5, 6, 70, ctypes.c_void_p(8), None, None)
cuda.cuLaunchKernelEx(struct.pack("7IP", 6, 5, 4, 3, 2, 1, 16, 9), ctypes.c_void_p(0x99), None, None)
"""
    commands = [
        "break-on-launch --log",
        "run",
        "break-on-launch --history",
        "break-on-launch --history 1",
    ]
    _, _, history, gone = lab.debug("gdb", commands, argv=lab.write("3.13", source), launcher=True)
    lines = history.splitlines()
    assert len(lines) == 1000
    assert lines[0].startswith(
        "launch 5: work, grid (1,2,3), block (4,5,6), 70 bytes of shared memory, stream 0x8"
    )
    assert (
        "handle 0x99, grid (6,5,4), block (3,2,1), 16 bytes of shared memory, stream 0x9"
        in lines[-1]
    )
    assert "not among those kept" in gone


@pytest.fixture
def dumps(lab, cubin):
    lab.env["CUDA_COREDUMP_FILE"] = str(lab.folder / "gpu.dump")
    argv = script("3.13", "gpu_fault.py", cubin)
    return argv, lab.kernel_core(argv, signal.SIGABRT), lab.folder / "gpu.dump"


def test_device_frames_and_values_in_a_dump(lab, dumps):
    argv, core, dump = dumps
    commands = [f"target core {core} {dump}", "up", "py-native-bt", "py-native-bt --json"]
    commands += [
        "print-tensor weights --stats",
        "print-tensor weights[1]",
        "py-locals",
        "frame",
        "bt",
    ]
    _, _, stack, report, stats, row, variables, frame, bt = lab.debug(
        "cuda-gdb-13", commands, argv=argv[:1]
    )
    assert stack.startswith(
        "GPU block (2,1,0), thread (5,3,0)\n"
        f"#0  GPU store at launches.cu:{LINE['store']}\n#1  GPU fill at launches.cu:{LINE['fill']}\n"
        "The host as it is now"
    )
    assert "Py  train_step at gpu_fault.py" in stack
    (thread,) = json.loads(report)["processes"][0]["threads"]
    assert thread["device"] == {"block": [2, 1, 0], "thread": [5, 3, 0], "launch": None}
    assert [each["kind"] for each in thread["frames"][:3]] == ["device", "device", "native"]
    assert re.search(r"min +-2\.0", stats)
    assert re.search(r"4\.0*, 5\.0*, 6\.0*", row)
    assert "cuda:0: 1.5, -2.0, 3.25" in variables
    assert frame.startswith("#1 ")
    assert " in fill" in frame
    assert bt.count("\n") == 2


def test_dump_in_an_editor(lab, dumps):
    _, core, dump = dumps
    with Editor(lab, "cuda-gdb-13") as editor:
        editor.attach(coreFile=str(core), gpuCoreFile=str(dump))
        editor.run()
        editor.stop()
        store, fill, label, *host = editor.frames()
        assert [place(store), place(fill)] == [f"launches.cu:{LINE[n]}" for n in ("store", "fill")]
        assert "block (2, 1, 0), thread (5, 3, 0)" in label["name"]
        python = next(each for each in host if each["name"] == "train_step")
        assert " in fill" in editor.evaluate("-exec frame", frame=fill)["result"]
        assert "1.5" in editor.evaluate("print-tensor weights", frame=python)["result"]
        assert Pane(editor, fill)["values"].texts() == {"*values": "1.5"}
        assert list(Pane(editor, store).locals) == ["values", "index", "value"]
        assert Pane(editor, python)["weights"].item(0).item(1).value == "-2.0"


@pytest.mark.parametrize("debugger", ["cuda-gdb-13", "gdb"])
def test_no_values_without_device_state(lab, dumps, debugger):
    argv, core, _ = dumps
    (shown,) = lab.debug(debugger, ["print-tensor weights"], argv=argv, core=core)
    assert re.search(
        r"(?s)\[2, 3\].*float32.*they are in device memory, which takes cuda-gdb", shown
    )
    assert "1.5" not in shown


@pytest.mark.parametrize("launcher", [False, True])
def test_dump_of_the_gpu_alone(lab, dumps, launcher):
    argv, _, dump = dumps
    commands = [f"target cudacore {dump}", "bt", "up", "py-native-bt", "py-native-bt all --json"]
    _, bt, up, stack, report, python = lab.debug(
        "cuda-gdb-13", [*commands, "py-bt"], argv=argv[:1], launcher=launcher
    )
    # With no core file, pyext asks cuda-gdb for the host's registers, as for a live process.
    assert "No Python frames" in python
    assert "inside another" not in python
    assert re.fullmatch(r"#0 .* in store .*\n#1 .* in fill.*\n", bt)
    assert up.startswith("#1 ")
    assert re.search(r"(?s)GPU store.*GPU fill.*holds no host stack.*target core CORE DUMP", stack)
    assert "The host as it is now" not in stack
    (thread,) = json.loads(report)["processes"][0]["threads"]
    assert [each["kind"] for each in thread["frames"]] == ["device", "device"]


def test_recorded_launch_is_shown_below_the_device_frames(lab, library, dumps):
    """One debugger records a run, and then opens a core of it beside the GPU's dump."""
    _, other, dump = dumps
    commands = ["break-on-launch --log", "run", "gcore own.core", f"target core own.core {dump}"]
    commands += ["py-native-bt", f"target core {other} {dump}", "py-native-bt"]
    argv = [*lab.write("3.13", LAUNCHING + "os.abort()"), library]
    *_, stack, _, of_another = lab.debug("cuda-gdb-13", commands, argv=argv)
    assert "The host as it is now" in of_another
    assert re.search(
        r"(?s)GPU fill.*as it was at launch 3.*Py  step at program.py:4.*program.py:7", stack
    )


@pytest.mark.parametrize(
    ("folder", "dump", "expected"),
    [
        ("plain", None, "GPU store.*Py  train_step"),
        ("Ann's runs", None, "GPU store.*Py  train_step"),
        ("plain", "my dumps/gpu.nvcudmp", "GPU store.*Py  train_step"),
        (
            "plain",
            "my dump.nvcudmp",
            "GPU store.*no host stack",
        ),  # cuda-gdb can open this only alone.
    ],
    ids=["plain", "folder", "dumps-folder", "dumps-name"],
)
def test_run_with_cuda_core_prints_a_command_that_works(lab, cubin, folder, dump, expected):
    argv, folder = script("3.13", "gpu_fault.py", cubin), lab.folder / folder
    (folder / "my dumps").mkdir(parents=True)
    if dump:
        lab.env["CUDA_COREDUMP_FILE"] = dump
    text = pyext("run", "--cuda-core", "--", *argv, status=-6, cwd=folder, env=lab.env).stderr
    (saved,) = folder.glob(f"{dump or 'cuda.*.nvcudmp'}.json")
    assert "train_step" in pyext("merge", saved).stdout
    command = shlex.split(text.partition("run: pyext ")[2])
    env = {**lab.env, "PYEXT_DEBUGGER": program("cuda-gdb-13")}
    shown = pyext(*command, "-nx", "-batch", "-ex", "py-native-bt", "-ex", "bt", env=env).stdout
    assert re.search(f"(?s){expected}", shown)


def test_cuda_core_tells_the_driver():
    show = pyext("run", "--cuda-core", "--", "printenv", "CUDA_ENABLE_COREDUMP_ON_EXCEPTION")
    assert show.stdout == "1\n"


def test_cuda_gdb_without_python_says_why(lab):
    (output,) = lab.debug("cuda-gdb-bare", [load_line("gdb")], load=False)
    assert output.startswith("pyext: this gdb has no Python.")
