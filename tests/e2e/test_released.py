"""Released commands, exit statuses, JSON keys and saved files keep working. See tests/released."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tools.dev.shell import ROOT

from .harness.cuda import launches_library, nvcc
from .harness.debuggers import TIMEOUT, is_lldb
from .harness.lab import forbid_cores, pyext, script, wait_until_settled
from .harness.matrix import PYEXT, program

STORED = ROOT / "tests/released"


def stored_lines(name):
    lines = (STORED / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


@pytest.mark.privileged  # for `unshare`
def test_shell_commands_keep_their_flags_and_exit_statuses(lab):
    source = "data = memoryview(b'abc')\ndef stop(): native.stop_here(b'')\nstop()"
    argv = lab.write("debian", source)
    core = lab.kernel_core(argv)
    folders = [Path(PYEXT).parent, os.environ["PATH"], Path(program("cuda-gdb-13")).parent]
    wanted, found = stored_lines("shell_commands.txt"), []
    with lab.running(argv) as child:
        env = {
            "PATH": ":".join(map(str, folders)),
            "HOME": str(lab.folder),
            "PID": str(child.pid),
            "GONE": str(2**31 - 1),
            "CORE": str(core),
            "STORED": str(STORED),
        }
        for line in wanted:
            command = line.partition(" ")[2]
            status = subprocess.call(
                ["sh", "-c", f"exec {command}"],
                cwd=lab.folder,
                env=env,
                stdin=subprocess.DEVNULL,
                timeout=TIMEOUT,
                preexec_fn=forbid_cores,
            )
            found.append(f"{status} {command}")
    assert found == wanted


# lldb itself parses the options of these commands, and gives each option a letter.
PARSED_BY_LLDB = {
    "py-native-bt": "all -l -n 5 -f -j",
    "py-bt": "all -l -n 5 -f",
    "py-locals": "-n 5",
    "autograd-queue": "-a -j",
}


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_debugger_commands_keep_their_options(lab, debugger):
    """With --help, a command checks all of its options and then prints its usage."""
    answers = {}
    for line in stored_lines("debugger_commands.txt"):
        bare = line.removeprefix("pyext ")
        name = bare.split()[0]
        # gdb's users write long options with one dash.
        spellings = [line, f"pyext {bare}", line.replace(" --", " -")]
        if is_lldb(debugger) and name in PARSED_BY_LLDB:
            spellings[-1] = f"{name} {PARSED_BY_LLDB[name]}"
            answers.update(dict.fromkeys(spellings, "pyext: there is no process"))
        else:
            usage = f"\nUsage: {name if bare == line else 'pyext ' + name}"
            answers.update({f"{each} --help": usage for each in spellings})
    answers["py-print x --no-such-option --help"] = "py-print has no option --no-such-option"
    for (line, answer), output in zip(answers.items(), lab.debug(debugger, list(answers))):
        assert answer in output, line


def test_gdb_keeps_its_setting(lab):
    show = "show pyext python-frames"
    before, _, after = lab.debug("gdb", [show, "set pyext python-frames off", show])
    assert (before.split()[-1], after.split()[-1]) == ("on.", "off.")


CRASH = """
def inner(count=3): native.stop_here(b"")
os.utime(__file__, (2**32, 2**32))
native.call_back_through_jit(Callback(inner), False)
"""

JOB = """
import time, torch, torch.distributed as dist
rank = int(os.environ["RANK"])
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
if rank == 1:
    os.fork()
os.write(1, b"up\\n")
if rank == 1:
    time.sleep(9999)
class Mean(torch.nn.Module):
    def forward(self, x): dist.all_reduce(x)
torch.nn.Sequential(Mean())(torch.ones(2))
"""


def job_report(lab):
    rank = " ".join(lab.write("torch-2.14", JOB, "job.py"))
    env = {**lab.env, "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    start = ["sh", "-c", f"RANK=0 {rank} & RANK=1 {rank}; wait"]
    options = {"cwd": lab.folder, "env": env, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(start, **options) as shell:
        try:
            for _ in range(3):
                shell.stdout.readline()
            wait_until_settled(shell.pid)
            return json.loads(pyext("dump", "--children", shell.pid, "--json").stdout)
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


@pytest.fixture
def reports(lab):
    """Between them, they give each key a value."""
    lab.supervise(lab.write("3.8", CRASH), "--locals", status=-signal.SIGSEGV)
    crash = (lab.folder / "report.json").read_text()

    dump = lab.folder / "gpu.dump"
    lab.env["CUDA_COREDUMP_FILE"] = str(dump)
    cubin = nvcc(lab.folder / "launches.cubin", "-cubin", "-G", "-arch=sm_80")
    argv = script("debian", "gpu_fault.py", cubin)
    commands = [
        f"target core {lab.kernel_core(argv, signal.SIGABRT)} {dump}",
        "py-native-bt --json",
    ]
    _, device = lab.debug("cuda-gdb-13", commands, argv=argv[:1])

    argv = script("torch-2.14", "backward_cases.py", "device")
    (worker,) = lab.view("core", argv, ["py-native-bt --json"]).outputs
    return [*map(json.loads, (crash, device, worker)), job_report(lab)]


@pytest.fixture
def engine_states(lab):
    views = [
        lab.view("core", script("torch-2.14", "backward_cases.py", case), ["autograd-queue --json"])
        for case in ("anomaly", "device")
    ]
    return [json.loads(view.outputs[0]) for view in views]


@pytest.fixture
def inventories(lab):
    libraries = [STORED / "rebuild/libsum.so", launches_library(lab.folder / "launches.so")]
    return [
        json.loads(pyext("debuginfo", "--inspect", each, "--json").stdout) for each in libraries
    ]


def walk(value, path=""):
    """Each value in a document, with a path such as ".processes[].pid"."""
    yield path, value
    if isinstance(value, list):
        for item in value:
            yield from walk(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from walk(item, f"{path}.{'*' if path.endswith('.locals') else key}")


def types_by_key(documents):
    types = {}
    for document in documents:
        for path, value in walk(document):
            names = types.setdefault(path, set())
            names.update([] if value is None else [type(value).__name__])
    return {path: " ".join(sorted(names)) for path, names in types.items() if path}


@pytest.mark.parametrize("kind", ["reports", "engine_states", "inventories"])
def test_json_keeps_its_keys_and_their_types(request, kind):
    documents = request.getfixturevalue(kind)
    assert {document["format"] for document in documents} == {1}
    found = types_by_key(documents)
    wanted = json.loads((STORED / "json_keys.json").read_text())[kind]
    # The type is empty for a key that was null in all of the release's documents.
    assert not wanted.keys() - found.keys()
    assert {path: types and found[path] for path, types in wanted.items()} == wanted


def assert_holds(found, stored, path=""):
    """`found` has all of `stored`, and perhaps more keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(found[key], value, f"{path}.{key}")
    elif isinstance(stored, list):
        assert len(found) == len(stored), path
        for index, pair in enumerate(zip(found, stored)):
            assert_holds(*pair, f"{path}[{index}]")
    else:
        assert found == stored, path


def assert_merges_whole(path, report):
    result = pyext("merge", "--json", path)
    assert result.stderr == ""
    assert_holds(json.loads(result.stdout), report)
    text = pyext("merge", "--full", path).stdout
    for process in report["processes"]:
        assert all(finding["message"] in text for finding in process["findings"])
        for frame in process["threads"][0]["frames"]:
            if frame["kind"] == "python":
                assert f"{frame['function']} at " in text
                assert (frame["source"] or "") in text
    return text


def test_stored_report_opens():
    path = STORED / "report.json"
    text = assert_merges_whole(path, json.loads(path.read_text()))
    assert "rank 0 in all_reduce #1" in text
    assert "SIGSEGV at address 0x0" in text
    assert "count = 3" in text


def test_stored_pieces_open():
    """A line is the mark, a checksum, the writer, an index, a count, and then text and a dot."""
    path = STORED / "pieces.txt"
    pieces = sorted(line.split(" ", 5)[2:] for line in path.read_text().splitlines())
    assert len(pieces) > 1
    assert_merges_whole(path, json.loads("".join(piece[-1][:-1] for piece in pieces)))


def test_stored_snapshot_opens():
    path = STORED / "snapshot-1.pyext"
    expected = {
        "py-native-bt all --locals": "batch = {'ids': [7, 8, 9]}",
        "py-native-bt": "#0  C++ __strlen_evex at strlen-evex.S:79 (libc.so.6)",
        "py-list": ">5        ctypes.CDLL(None).strlen(None)",
        "diagnose": "A null pointer",
        "py-print SETTINGS['stages'][1]": "= 'decay'",
        "print-tensor weights": "[3, 4, 5]]",
    }
    for command, line in expected.items():
        result = pyext("core", path, "-x", command)
        assert (line in result.stdout, result.stderr) == (True, ""), result.stdout
    (process,) = json.loads(pyext("core", path, "--json").stdout)["processes"]
    assert process["signature"] == "e70835621581389a"
    assert "step at train.py:5" in pyext("merge", path).stdout


def test_stored_torch_layout_opens(lab):
    """pyext has no layout of its own for the version that it is told."""
    core = lab.kernel_core(script("torch-2.14", "backward_cases.py", "plain"))

    def look(**variables):
        env = {**os.environ, "XDG_DATA_HOME": str(lab.folder), **variables}
        return pyext("core", core, "-x", "py-bt --locals", "-x", "autograd-queue", env=env).stdout

    layouts = lab.folder / "pyext/layouts"
    layouts.mkdir(parents=True)
    shutil.copy(STORED / "torch-layout.json", layouts / "torch-0.1.0-cxx11.json")
    text = look(PYEXT_TORCH_VERSION="0.1.0")
    assert "<Tensor [2, 4] float32 cpu" in text
    assert "gradient [2, 4]" in text
    assert text == look()


def test_stored_rebuild_record_opens(tmp_path):
    store = tmp_path / ".pyext-debuginfo"
    store.mkdir()
    record = (STORED / "rebuild/record.json").read_text().replace("/srv/build", str(tmp_path))
    (store / "record.json").write_text(record)
    (store / json.loads(record)["replacements"][0]["backup"]).write_text("the original")
    library = Path(shutil.copy(STORED / "rebuild/libsum.so", tmp_path))

    listed = pyext("debuginfo", "--list", "-p", tmp_path).stdout
    assert "sum.c (-g -O0)" in listed
    assert "libsum.so" in listed
    pyext("debuginfo", "--undo", "-p", tmp_path)
    assert library.read_text() == "the original"
    assert not store.exists()
