"""What can be known of CUDA with no GPU: launches, and dumps that the tests write."""

import json
import re
import shlex
import signal

import pytest

from tests.programs import gpu_dump

from .harness.compile import compile_library
from .harness.cuda import LINE, launches_library, marked_lines, nvcc, toolkit
from .harness.debuggers import load_line
from .harness.editor import Editor, place
from .harness.lab import pyext, script
from .harness.matrix import PROGRAMS, program, wide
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


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    """A library of launch_ways.cu, and its cubin."""
    folder, source = tmp_path_factory.mktemp("ways"), PROGRAMS / "launch_ways.cu"
    flags = ["-G", "--extended-lambda", "-arch=sm_80"]
    return (
        launches_library(folder / "ways.so", *flags, source=source),
        nvcc(folder / "ways.cubin", "-cubin", *flags, source=source),
    )


def history(lab, source, *arguments, patterns=("",), debugger="gdb"):
    """What the run printed, and the recorded launches."""
    commands = [f"break-on-launch --log {each}" for each in patterns]
    argv = [*lab.write("3.13", source), *arguments]
    *_, run, listed = lab.debug(
        debugger, [*commands, "run", "break-on-launch --history"], argv=argv
    )
    return run, listed.splitlines()


def test_only_a_launch_that_matches_costs_a_stack(lab, library):
    lab.env["PYEXT_LOG"] = "cuda=debug"
    run, listed = history(lab, LAUNCHING, library, patterns=["hidden"])
    assert listed == [f"launch 2: {HIDDEN}, from program.py:6"]
    assert re.findall(r"reads the stack of launch (\d+)", run) == ["2"]


def test_a_launch_through_the_runtime_and_the_driver_counts_once(lab):
    stub = f"{toolkit()}/lib64/stubs/libcuda.so"
    layers = compile_library("layered_launch.cpp", lab.folder / "l.so")
    source = f"""cuda = ctypes.CDLL("{stub}", ctypes.RTLD_GLOBAL)
for blocks in (5, 5):
    ctypes.CDLL("{layers}").through_both(blocks)
    cuda.cuLaunchKernel(8, blocks, 1, 1, 1, 1, 1, 0, None, None, None)
"""
    _, listed = history(lab, source)
    names = ["through_both", "the kernel with handle 0x8"] * 2
    assert [each.partition(",")[0] for each in listed] == [
        f"launch {number}: {name}" for number, name in enumerate(names, 1)
    ]


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])
def test_graph_launches(lab, ways, debugger):
    source = """lib = ctypes.CDLL(sys.argv[1])
graph = lib.capture()
lib.by_overload()
lib.replay(graph)
lib.replay(0x99)
"""
    _, listed = history(lab, source, ways[0], debugger=debugger)
    assert listed[2:4] == [
        "launch 3: the graph 0x70 of typed<int>, stream 0x1, from program.py:5",
        "launch 4: the graph 0x99, stream 0x1, from program.py:6",
    ]
    _, listed = history(lab, source, ways[0], patterns=["typed"], debugger=debugger)
    assert [each.partition(":")[0] for each in listed[:2]] == ["launch 1", "launch 3"]


def test_kernels_that_were_enumerated(lab, cubin):
    """The stub of the driver gives no handles, so the program has them ready."""
    (lab.folder / "one.cu").write_text("__global__ void alone(int* x) { *x = 1; }")
    for form in ("cubin", "ptx", "fatbin"):
        nvcc(lab.folder / f"one.{form}", f"-{form}", source=lab.folder / "one.cu")
    source = f"""from ctypes import byref, c_char_p, c_void_p
cuda = ctypes.CDLL("{toolkit()}/lib64/stubs/libcuda.so")
def launch(kernel): cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
for number, form in enumerate(["cubin", "ptx", "fatbin"], 1):
    image = ctypes.create_string_buffer(open(f"one.{{form}}", "rb").read())
    cuda.cuModuleLoadData(byref(c_void_p(number)), image)
    ctypes.memset(image, 0, len(image))
    cuda.cuModuleEnumerateFunctions(byref(c_void_p(16 * number)), 1, number)
    launch(16 * number)
cuda.cuLibraryLoadFromFile(byref(c_void_p(9)), b"{cubin}", None, None, 0, None, None, 0)
cuda.cuLibraryEnumerateKernels((c_void_p * 2)(0x100, 0x200), 2, 9)
cuda.cuKernelGetName(byref(c_char_p(b"_Z4fillPff")), 0x200)
cuda.cuKernelGetFunction(byref(c_void_p(0x300)), 0x200)
launch(0x100), launch(0x300)
"""
    _, listed = history(lab, source)
    names = [re.match(r"launch \d: (.*?), grid", each)[1] for each in listed]
    assert names == ["alone", "alone", "alone", "one of fill and hidden", "fill"]


@pytest.fixture
def dumps(lab, cubin):
    lab.env["CUDA_COREDUMP_FILE"] = str(lab.folder / "gpu.dump")
    argv = script("3.13", "gpu_fault.py", cubin)
    return argv, lab.kernel_core(argv, signal.SIGABRT), lab.folder / "gpu.dump"


def test_device_frames_and_values_in_a_dump(lab, dumps):
    argv, core, dump = dumps
    commands = [f"target core {core} {dump}", "up", "py-native-bt", "py-native-bt --json"]
    commands += ["print-tensor weights --stats", "py-native-bt --locals", "frame", "bt"]
    _, _, stack, report, stats, variables, frame, bt = lab.debug(
        "cuda-gdb-13", commands, argv=argv[:1]
    )
    assert stack.startswith(
        "GPU block (2,1,0), thread (5,3,0): Warp Illegal Address\n"
        f"#0  GPU store at launches.cu:{LINE['store']}\n#1  GPU fill at launches.cu:{LINE['fill']}\n"
        "Frame 0 shows the instruction that faulted. "
        f"The thread has run on to launches.cu:{LINE['store'] + 1}.\nThe host as it is now"
    )
    assert f"launches.cu:{LINE['store'] + 1}\n" in bt
    # The selected thread is the one that aborted, which has no Python.
    assert "Py  train_step at gpu_fault.py" in stack
    assert "SIGABRT" not in stack
    (thread,) = json.loads(report)["processes"][0]["threads"]
    assert {"block": [2, 1, 0], "thread": [5, 3, 0], "launch": None}.items() <= thread[
        "device"
    ].items()
    assert thread["device"]["exception"] == "Warp Illegal Address"
    assert thread["device"]["fault"]["line"] == LINE["store"]
    assert [each["kind"] for each in thread["frames"][:3]] == ["device", "device", "native"]
    assert re.search(r"min +-2\.0", stats)
    assert "cuda:0: 1.5, -2.0, 3.25" in variables
    assert frame.startswith("#1 ")
    assert " in fill" in frame
    assert bt.count("\n") == 2


@pytest.mark.parametrize(
    "release", ["del gdb.cuda.read_global_memory", wide("del gdb.cuda"), wide("pass")]
)
def test_device_values_with_less_of_gdb_cuda(lab, dumps, release):
    """Older releases cannot open this dump, so 13 loses what they lack."""
    argv, core, dump = dumps
    commands = [f"python {release}", f"target core {core} {dump}", "py-native-bt"]
    commands += ["print-tensor weights[1]", "thread 2", "py-locals", "py-bt"]
    _, _, stack, row, _, variables, python = lab.debug("cuda-gdb-13", commands, argv=argv[:1])
    assert f"Warp Illegal Address\n#0  GPU store at launches.cu:{LINE['store']}\n" in stack
    assert re.search(r"4\.0*, 5\.0*, 6\.0*", row)
    assert "cuda:0: 1.5, -2.0, 3.25" in variables
    assert [text.count("still queued") for text in (row, variables, python)] == [1, 1, 0]


def test_a_small_dump_has_no_values_and_breaks_no_command(lab, cubin):
    lab.env.update(
        CUDA_COREDUMP_FILE="../gpu.dump", CUDA_COREDUMP_GENERATION_FLAGS="skip_global_memory"
    )
    argv = script("3.13", "gpu_fault.py", cubin)
    commands = [f"target core {lab.kernel_core(argv, signal.SIGABRT)} gpu.dump", "thread 2"]
    commands += ["py-locals", "python del gdb.cuda.read_global_memory", "py-locals"]
    _, _, first, _, second = lab.debug("cuda-gdb-13", commands, argv=argv[:1])
    for variables in (first, second):
        assert re.match(r"weights = .*\[2, 3\] float32 cuda:0.*unreadable", variables)
        assert "still queued" not in variables


def test_the_launching_thread_and_the_sms_own_record(lab, cubin):
    lab.env.update(CUDA_COREDUMP_FILE="../gpu.dump", CUDA_LAUNCH_BLOCKING="1")
    lab.env["CUDA_ENABLE_COREDUMP_ON_EXCEPTION"] = "1"
    driver = compile_library("gpu_driver.cpp", lab.folder / "libcuda.so.1")
    argv = script("3.13", "gpu_fault.py", cubin, driver, "worker", "both")
    core = lab.kernel_core(argv, signal.SIGABRT)
    (lab.folder / "pc.dump").write_bytes(gpu_dump.dump_of(cubin.read_bytes(), recorded_by="sm-pc"))
    commands = [f"target core {core} gpu.dump", "py-native-bt", "thread 1", "py-native-bt"]
    commands += [f"target core {core} pc.dump", "py-native-bt"]
    _, stack, _, exited, _, by_sm = lab.debug("cuda-gdb-13", commands, argv=argv[:1])
    line = marked_lines(PROGRAMS / "gpu_fault.py")["launch"]
    for text in (stack, exited):
        assert re.search(rf'(?s)waits in the launch:\n.*"worker".*gpu_fault.py:{line}\n', text)
    assert exited.startswith(
        "A GPU thread that has exited: Warp Illegal Address\n"
        f"The instruction that faulted is in store at launches.cu:{LINE['store']}.\n"
    )
    assert f"#0  GPU store at launches.cu:{LINE['store']}\n" in by_sm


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
    assert "Thread" not in stack
    (thread,) = json.loads(report)["processes"][0]["threads"]
    assert [each["kind"] for each in thread["frames"]] == ["device", "device"]


def test_dump_alone_with_no_program_and_no_kernel(lab, cubin):
    idle = gpu_dump.dump_of(cubin.read_bytes(), exception=None, recorded_by="sm")
    (lab.folder / "idle").write_bytes(idle)
    _, stack = lab.debug("cuda-gdb-13", ["target cudacore idle", "py-native-bt"])
    assert "No kernel was running on the GPU.\nA GPU's dump holds no host stack" in stack


MANY_LAUNCHES = """lib = ctypes.CDLL(sys.argv[1])
for _ in range(2): lib.by_chevrons(None, 7)
lib.by_chevrons(None, 8), lib.by_other_block(), lib.by_overload()
lib.by_type(1)
lib.by_type(0)
lib.by_lambda(0)
lib.by_lambda(1)
lib.by_type(0)
os.abort()
"""


def test_a_fault_is_matched_to_its_launch(lab, ways, dumps):
    """One debugger records a run, and then opens a core of it beside dumps of several kernels."""
    library, cubin = ways
    first_lambda = min(re.findall(rb"\.text\.(_Z5apply\w+EUlvE_\w+)", cubin.read_bytes())).decode()
    commands = ["break-on-launch --log", "run", "gcore own.core"]
    for kernel in (gpu_dump.FILL, "_Z5typedIlEvPf", first_lambda, "_Z5typedIiEvPf"):
        (lab.folder / kernel).write_bytes(gpu_dump.dump_of(cubin.read_bytes(), kernel=kernel))
        commands += [f"target core own.core {kernel}", "py-native-bt"]
    commands += ["py-native-bt --json", f"target core {dumps[1]} {dumps[2]}", "py-native-bt"]
    outputs = lab.debug("cuda-gdb-13", commands, argv=[*lab.write("3.13", MANY_LAUNCHES), library])
    found = [
        re.search(r"(?s)as it was at launch (\d+)(.*?):\n.*program.py:(\d+)", text).groups()
        for text in outputs[4:11:2]
    ]
    assert found == [("2", "", "3"), ("6", "", "5"), ("8", "", "7"), ("10", " [a guess]", "9")]
    assert ["ambiguous" in text for text in outputs[4:11:2]] == [False, False, False, True]
    assert "launch 7 from program.py:6 can also" in outputs[10]
    assert json.loads(outputs[11])["processes"][0]["threads"][0]["device"]["other_launches"] == [7]
    assert "The host as it is now" in outputs[-1]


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
    command = shlex.split(text.rpartition("run: pyext ")[2])
    env = {**lab.env, "PYEXT_DEBUGGER": program("cuda-gdb-13")}
    shown = pyext(*command, "-nx", "-batch", "-ex", "py-native-bt", "-ex", "bt", env=env).stdout
    assert re.search(f"(?s){expected}", shown)


def test_cuda_gdb_without_python_says_why(lab):
    (output,) = lab.debug("cuda-gdb-bare", [load_line("gdb")], load=False)
    assert output.startswith("pyext: this gdb has no Python.")
