"""`collectives`, against torch's own dump of its Flight Recorder."""

import json
import mmap
import re
import shutil
import signal
import struct

import pytest

from tools.dev.environments import RECORDING_TORCH

from .harness.compile import compile_library
from .harness.lab import Lab, script
from .harness.matrix import PROGRAMS, ROOT, wide

RECORDING = ["torch-2.14", wide(RECORDING_TORCH.name), wide("torch-pypi")]
RING = 64
PENDING = 20
NAMES = {
    "all_to_all_single": "all_to_all",
    "_all_gather_base": "all_gather",
    "_reduce_scatter_base": "reduce_scatter",
    "all_reduce_barrier": "barrier",
}
DTYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Byte": "uint8",
}


def from_torch(entry, members):
    name, _, ends = entry["profiling_name"].partition(":")[2].partition(" ")
    frame = next(each for each in entry["frames"] if each["filename"].startswith(str(PROGRAMS)))

    def operands(side):
        pairs = zip(entry[f"{side}_sizes"], entry[f"{side}_dtypes"], strict=True)
        return [{"sizes": sizes, "dtype": DTYPES[dtype]} for sizes, dtype in pairs]

    return {
        "name": NAMES.get(name, name),
        "sequence": None if ends else entry["collective_seq_id"],
        "state": "finished" if entry["retired"] else "pending",
        "peer": members[int(re.split("->|<-", ends)[1])] if ends else None,
        "inputs": operands("input"),
        "outputs": operands("output"),
        "issued": pytest.approx(entry["time_created_ns"] / 1e9, rel=0, abs=1e-5),
        "place": (frame["name"], frame["filename"], frame["line"]),
    }


def from_pyext(operation):
    keys = ("name", "sequence", "state", "peer", "inputs", "outputs", "issued")
    function, file, line = operation["place"].values()
    place = (function.rpartition(".")[2], file, line)
    return {**{key: operation[key] for key in keys}, "place": place}


def members_of(group):
    return [rank for run in group["members"] for rank in range(*run)]


def recorded(entries, group):
    own = [entry for entry in entries if entry["process_group"][0] == group["name"]]
    return [from_torch(entry, members_of(group)) for entry in own]


def assert_equal_to_dump(answer, entries):
    for group in answer["groups"]:
        assert [from_pyext(each) for each in group["operations"]] == recorded(entries, group)
    assert sum(len(group["operations"]) for group in answer["groups"]) == len(entries)


def job(lab, torch, *arguments, ring=RING):
    lab.env["TORCH_FR_BUFFER_SIZE"] = str(ring)
    return script(torch, "recorded_collectives.py", *arguments)


@pytest.fixture(scope="module", params=RECORDING)
def crashed(request, tmp_path_factory, native_library):
    lab = Lab(tmp_path_factory.mktemp("collectives"), native_library)
    lab.argv = job(lab, request.param)
    lab.core = lab.kernel_core(lab.argv)
    yield lab
    lab.core.unlink()


def ask_core(lab, command, **options):
    return lab.pyext("core", lab.core, "-x", command, **options).stdout


@pytest.mark.parametrize("torch", RECORDING)
def test_live_entries_equal_torchs_own_dump(lab, torch):
    with lab.running(job(lab, torch)) as child:
        everything, recent, text = (
            lab.pyext("dump", child.pid, "-x", f"collectives {options}").stdout
            for options in ("--all --json", "--json", "")
        )
        (process,) = json.loads(lab.pyext("dump", child.pid, "--json").stdout)["processes"]
    entries, answer = lab.truth()["entries"], json.loads(everything)
    assert len(entries) == RING < entries[-1]["record_id"]
    assert_equal_to_dump(answer, entries)
    assert (answer["format"], answer["rank"], answer["world_size"]) == (1, 0, 3)
    assert answer["how_to_record"] is None
    assert 0 < answer["time"] - entries[-1]["time_created_ns"] / 1e9 < 600
    world, pair, unused = answer["groups"]
    assert (pair["description"], members_of(pair), pair["backend"]) == ("pair", [0, 2], "gloo")
    last = entries[-1]["collective_seq_id"]
    assert [group["last_issued"] for group in (world, pair, unused)] == [last, 1, 0]

    for groups in (json.loads(recent)["groups"], process["groups"]):
        assert groups[1] == pair
        shown = groups[0]["operations"]
        assert shown[:24] == world["operations"][-PENDING - 8 :][:24]
        assert shown[-1] == world["operations"][-1]
    assert text.startswith(
        "Rank 0 of 3\n\nGroup 0 (default_pg): ranks 0-2; gloo; last collective #"
    )
    row = rf"#{last} +all_reduce +pending +[\d.]+ s ago +float32\[7, 20\] +<\w+> at recorded_coll"
    assert re.search(row, text)


def test_entries_of_a_core_equal_torchs_own_dump(crashed):
    answer = json.loads(ask_core(crashed, "collectives --all --json"))
    assert_equal_to_dump(answer, crashed.truth()["entries"])
    assert answer["time"] is None
    row = r"all_gather +finished +[-\d]+ [:\d]+ UTC +float64\[1, 2, 1, 2, 1, 2\] -> "
    assert re.search(row, ask_core(crashed, "collectives --all"))


@pytest.mark.parametrize("crashed", ["torch-2.14"], indirect=True)
def test_layout_of_an_older_pyext_is_completed_from_the_shipped_one(crashed, tmp_path):
    layouts = tmp_path / "pyext/layouts"
    layouts.mkdir(parents=True)
    shutil.copy(ROOT / "tests/released/torch-layout.json", layouts / "torch-2.14.9-cxx11.json")
    shutil.copy(ROOT / "tests/released/torch-layout.json", layouts / "torch-0.1.0-cxx11.json")

    def ask(version):
        env = {**crashed.env, "XDG_DATA_HOME": str(tmp_path), "PYEXT_TORCH_VERSION": version}
        return ask_core(crashed, "collectives", env=env)

    assert ask("2.14.9") == ask_core(crashed, "collectives")
    assert "pyext layout PYTHON" in ask("0.1.0")


@pytest.mark.wide
@pytest.mark.parametrize("crashed", ["torch-2.14"], indirect=True)
@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_debuggers_print_the_same(crashed, debugger):
    commands = ["collectives", "collectives --all --json"]
    wanted = [ask_core(crashed, command) for command in commands]
    assert crashed.debug(debugger, commands, argv=crashed.argv, core=crashed.core) == wanted


@pytest.mark.parametrize(
    ("torch", "advice"),
    [
        ("torch-2.14", "is off. For the history of collectives, start the job with TORCH_FR_BUF"),
        wide("torch-pypi", "TORCH_FR_BUFFER_SIZE=2000"),
        wide("torch-2.5", "use torch 2.8 or later"),
    ],
)
def test_counters_stand_in_for_a_recorder_that_is_off(lab, torch, advice):
    view = lab.view("dump", job(lab, torch, ring=0), ["collectives --json"])
    answer = json.loads(view.outputs[0])
    assert view.truth["entries"] == []
    assert advice in answer["how_to_record"]
    # The program issues 114 collectives, and gloo gives a monitored_barrier two numbers.
    assert [group["last_issued"] for group in answer["groups"]] == [114 + 2 + PENDING, 1, 0]


@pytest.mark.wide
@pytest.mark.parametrize("torch", ["torch-2.14", "torch-pypi"])
def test_entries_of_a_destroyed_group_do_not_go_to_its_namesake(lab, torch):
    view = lab.view("dump", job(lab, torch, "again"), ["collectives --all --json"])
    world, second = json.loads(view.outputs[0])["groups"]
    assert second["name"] in [entry["process_group"][0] for entry in view.truth["entries"]]
    assert (second["last_issued"], second["operations"]) == (0, [])
    assert [each["sequence"] for each in world["operations"]] == [*range(1, PENDING + 2)]


@pytest.mark.wide
def test_a_reset_hides_entries_and_keeps_the_numbers(lab):
    view = lab.view("dump", job(lab, "torch-pypi", "reset"), ["collectives --all --json"])
    answer = json.loads(view.outputs[0])
    assert len(view.truth["entries"]) == PENDING
    assert_equal_to_dump(answer, view.truth["entries"])
    assert answer["groups"][1]["last_issued"] == 1


@pytest.mark.wide
@pytest.mark.parametrize("viewer", ["dump", "core"])
def test_entries_outlast_the_interpreter(lab, viewer):
    view = lab.view(viewer, job(lab, "torch-2.14", "exit"), ["collectives --all --json"])
    answer = json.loads(view.outputs[0])
    assert_equal_to_dump(answer, view.truth["entries"])
    assert "remembers" in answer["notes"][0]


RACING = """import mmap, struct, threading, torch, torch.distributed as dist
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
count = mmap.mmap(os.open("count", os.O_RDWR), 8)
def issue():
    for n in range(1, 1 << 60):
        if n % 2: dist.all_reduce(torch.empty([1] * (n % 11) + [n % 97]))
        else: dist.broadcast(torch.empty([1] * (n % 11) + [n % 97]), 0)
        struct.pack_into("q", count, 0, n)
threading.Thread(target=issue, daemon=True).start()
while struct.unpack("q", count)[0] < 100: pass
native.stop_here(truth())
os._exit(0)
"""


@pytest.mark.wide
@pytest.mark.parametrize("ring", [4, 32])
def test_a_ring_that_moves_gives_no_wrong_entry(lab, ring):
    lab.env["TORCH_FR_BUFFER_SIZE"] = str(ring)
    (lab.folder / "count").write_bytes(bytes(8))
    argv = lab.write("torch-2.14", RACING)
    with (lab.folder / "count").open("r+b") as file, lab.running(argv) as child:
        count = mmap.mmap(file.fileno(), 8)
        for options in [[], ["--no-pause"]] * 10:
            (before,) = struct.unpack("q", count)
            report = json.loads(lab.pyext("dump", child.pid, "--json", *options).stdout)
            (group,) = report["processes"][0]["groups"]
            assert group["last_issued"] >= before
            for each in (each for each in group["operations"] if each["place"]):
                n = each["sequence"]
                assert each["name"] == ("all_reduce" if n % 2 else "broadcast")
                assert each["inputs"][0]["sizes"] == [1] * (n % 11) + [n % 97]
                assert each["place"]["line"] == (8 if n % 2 else 9)
        child.send_signal(signal.SIGSTOP)
        stopped = json.loads(lab.pyext("dump", child.pid, "-x", "collectives --all --json").stdout)
        child.send_signal(signal.SIGCONT)
    assert len(stopped["groups"][0]["operations"]) >= ring - 1


@pytest.mark.wide
@pytest.mark.parametrize("writer", ["backend", "hook"])
def test_nccl_entries_in_the_cuda_wheel(lab, writer):
    """ProcessGroupNCCL has a recorder in libtorch_cuda, and its successor one in libtorch_cpu."""
    library = compile_library("flight_recorder.cpp", lab.folder / "calls.so")
    argv = script("torch-pypi", "recorded_nccl.py", library, writer)
    view = lab.view("dump", argv, ["collectives --all --json"])
    answer = json.loads(view.outputs[0])
    world, odd = answer["groups"]
    assert (world["backend"], world["queues_on_device"], world["last_issued"]) == ("nccl", True, 4)
    later, odd["operations"] = odd["operations"][2:], odd["operations"][:2]
    assert len(view.truth["entries"]) == 6
    assert_equal_to_dump(answer, view.truth["entries"])
    assert [each["peer"] for each in odd["operations"]] == [5, 1]
    if writer == "backend":
        assert [(each["name"], each["peer"], each["state"]) for each in later] == [
            ("send", 7, "finished"),
            ("recv", 7, "finished"),
            ("send", 7, "pending"),
            ("recv", 7, "pending"),
            ("broadcast", None, "finished"),
            ("broadcast", None, "finished"),
            ("broadcast", None, "failed"),
        ]


def test_a_process_without_torch_says_so(lab):
    argv = lab.write("debian", "native.stop_here(truth())")
    text, data = lab.view("dump", argv, ["collectives", "collectives --json"]).outputs
    assert text == "The process has not loaded torch.\n"
    assert json.loads(data)["groups"] == []
