"""py-memory on Python's own objects and on NumPy's."""

import json
import os
import re
import signal
import time

import pytest

from .harness.attached import status_of
from .harness.lab import eventually, script
from .harness.matrix import PYEXT, PYTHONS, TORCHES, mostly_wide, wide
from .harness.terminal import Terminal

MB = 1_000_000
ALL = "py-memory --json --top 40"


def answers(lab, argv, commands):
    """The JSON of each command, all from one pause."""
    with lab.running(argv) as child:
        options = [word for line in commands for word in ("-x", line)]
        return [
            json.loads(line) for line in lab.pyext("dump", child.pid, *options).stdout.splitlines()
        ]


def megabytes(holder, key="bytes"):
    return round(holder[key] / MB)


@pytest.mark.parametrize("python", PYTHONS)
def test_counts_and_sizes_agree_with_the_interpreter(lab, python):
    commands = [ALL, *(f"py-memory --json samples[{index}]" for index in range(21))]
    report, *samples = answers(lab, script(python, "memory_census.py"), commands)
    assert report["complete"]
    assert report["notes"] == []
    ours = {each["name"]: each for each in report["types"] if each["tracked"]}
    theirs = lab.truth()["types"]
    assert len(theirs) > 50
    assert theirs["__main__.Looped"][0] == 3000
    # The census and the call that stops the program make a few of these. And 3.12 freezes some
    # tuples, which gc.get_objects() then leaves out.
    slack = {"tuple": 3 + lab.truth()["frozen"], "collections.Counter": 2, "frame": 3}
    for name in {*ours, *theirs}:
        found, count = ours.get(name, {"tracked": 0})["tracked"], theirs.get(name, [0])[0]
        assert abs(found - count) <= slack.get(name, 0), (name, found, count)
    for name in ("__main__.Plain", "generator", "function", "cell", "type", "module", "set"):
        assert ours[name]["bytes"] == pytest.approx(theirs[name][1], rel=0.001), name
    assert [
        (each["value"]["type"].rpartition(".")[2], each["holds"][0]["alone_bytes"])
        for each in samples
    ] == [tuple(each) for each in lab.truth()["samples"]]


# By the number of megabytes.
HOLDERS = {
    40: ("global", "__main__", "trainer.history['loss']"),
    26: ("local", "evaluate", "first"),
    24: ("local", "evaluate", "outputs"),
    21: ("local", "work", "batch"),
    20: ("global", "library", "CACHE"),
    19: ("global", "__main__", "chain"),
    18: ("suspended", "fail", "loaded"),
    17: ("suspended", "produce", "pending"),
    16: ("global", "__main__", "recent"),
    15: ("global", "__main__", "cached"),
    14: ("global", "__main__", "callback.__self__.seen"),
    13: ("global", "__main__", "with_default.__defaults__[0]"),
    12: ("global", "__main__", "closure.__closure__[0].cell_contents"),
    11: ("global", "__main__", "Registry.entries"),
    10: ("global", "__main__", "slotted.rows"),
    9: ("global", "__main__", "members"),
}


def assert_names_all_holders(report):
    found = {megabytes(each): each for each in report["holders"]}
    assert {
        size: (each["kind"], each["scope"], each["path"])
        for size, each in found.items()
        if size in HOLDERS
    } == HOLDERS
    assert (found[27]["kind"], found[27]["scope"]) == ("temporary", "evaluate")
    assert (found[23]["kind"], found[22]["kind"]) == ("garbage", "native")
    assert found[24]["contents"] == {"count": 25, "noun": "bytes object", "remark": None}
    assert found[19]["contents"]["count"] == 1900
    assert megabytes(found[26], "shared_bytes") == 26
    assert [each["path"] for each in found[26]["shared_with"]] == ["second"]
    assert found[40]["shared_with"] == []
    assert found[17]["kept_by"]["path"] == "generator"
    assert found[18]["kept_by"]["path"].startswith("error.__traceback__.tb_next")
    assert found[12]["closure_variable"] == "captured"
    assert found[24]["tid"] == report["pid"] != found[21]["tid"]
    assert sum(each["bytes"] for each in report["holders"]) <= report["object_bytes"]


@pytest.mark.parametrize("python", PYTHONS)
def test_holders_are_named_and_their_paths_lead_to_them(lab, python):
    argv = script(python, "memory_holders.py")
    paths = {size: path for size, (kind, _, path) in HOLDERS.items() if kind != "suspended"}
    paths[20] = "library.CACHE"
    report, *values = answers(
        lab, argv, [ALL, *(f"py-memory --json {path}" for path in paths.values())]
    )
    assert_names_all_holders(report)
    addresses = {megabytes(each): each["address"] for each in report["holders"]}
    assert [each["value"]["address"] for each in values] == [addresses[size] for size in paths]


NAMES = """import collections, datetime, enum, pathlib, sys, threading, types
class Split(enum.Enum):
    TRAIN = 1
class Key:
    def __init__(self):
        self.same = 1
made = {}
def make(megabytes):
    value = [bytes(1_000_000) for _ in range(megabytes)]
    made[megabytes] = hex(id(value))
    return value
def in_module(name, megabytes):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].rows = make(megabytes)
def produce():
    rows = make(7)
    yield
def fail():
    rows = make(8)
    raise ValueError
def work():
    rows, batch = make(9), make(10)
    native.park(1)
def outer():
    rows = make(11)
    inner()
def inner():
    rows = make(12)
    native.stop_here(truth(made=made))
in_module("library", 5)
in_module("no.parent", 6)
generator = produce()
next(generator)
try:
    fail()
except ValueError as caught:
    error = caught
by_split, by_path = {Split.TRAIN: make(13)}, {pathlib.Path("/a/b"): make(14)}
by_day, by_key = {datetime.date(2026, 1, 2): make(15)}, {Key(): 0, Key(): make(16)}
globals()["no name"] = make(17)
threading.Thread(target=work, daemon=True).start()
native.wait_until_parked(1)
outer()
"""


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.7", "3.11", "3.14"))
def test_each_printed_path_can_be_pasted(lab, python):
    with lab.running(lab.write(python, NAMES)) as child:

        def ask(*commands, status=0):
            options = [word for line in commands for word in ("-x", line)]
            result = lab.pyext("dump", child.pid, *options, status=status)
            return result.stderr if status else result.stdout

        made = {int(size): address for size, address in lab.truth()["made"].items()}
        text = ask("py-memory --top 20")
        lines = re.findall(r"^  (\d+)(?:\.0)? MB: [^`\n]*`([^`]+)`", text, re.MULTILINE)
        paths = {int(size): path for size, path in lines if int(size) in made}
        values = ask(*(f"py-memory --json {path}" for path in paths.values())).splitlines()
        found = [json.loads(each)["value"]["address"] for each in values]
        assert dict(zip(paths, found, strict=True)) == made
        for size, path in paths.items():
            assert ask(f"py-print len({path})").endswith(f" = {size}\n")
        ask(*(f"py-print {path}" for path in re.findall(r"`([^`]+)`", text)))

        assert [paths[size] for size in (5, 10, 12, 13, 14, 15)] == [
            "library.rows",
            "batch",
            "rows",
            "by_split[Split.TRAIN]",
            "by_path[PosixPath('/a/b')]",
            "by_day[datetime.date(2026, 1, 2)]",
        ]
        assert re.match(r"From Thread .* work:\nlocal 'batch' = \[b'", ask("py-print batch"))
        assert ask("py-print __main__.made[5]") == (
            f"From Module __main__:\nglobal '__main__.made[5]' = '{made[5]}'\n"
        )
        assert ask(f"py-print len({int(made[5], 16)})").endswith(" = 5\n")
        assert "'absent' not found in inner" in ask("py-print absent", status=1)
        assert f"the list at {made[5]} has no frame" in ask(f"py-print {made[5]}:x", status=1)


TASKS = """import asyncio
async def handle():
    body = bytes(200_000)
    await asyncio.sleep(900)
def parse():
    raw = bytes(2_000_000)
    raise ValueError
def fail():
    try:
        parse()
    except ValueError as caught:
        return caught
async def main():
    for _ in range(150):
        asyncio.ensure_future(handle())
    await asyncio.sleep(0)
    asyncio.get_running_loop().call_soon(native.stop_here, truth())
    await asyncio.sleep(0.01)
errors = [fail() for _ in range(6)]
asyncio.run(main())
"""


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.9", "3.13"))
def test_one_variable_of_many_suspended_frames_is_one_holder(lab, python):
    data, text = lab.view("dump", lab.write(python, TASKS), [ALL, "py-memory"]).outputs
    report = json.loads(data)
    first, second, third = report["holders"][:3]
    assert [
        (megabytes(each), each["kind"], each["path"], each["frame_count"], each["scope"])
        for each in (first, second)
    ] == [(30, "suspended", "body", 150, "handle"), (12, "suspended", "raw", 6, "parse")]
    assert (first["kept_by"], second["kept_by"]["path"]) == (None, "errors")
    assert third["bytes"] < 2 * MB
    assert sum(each["bytes"] for each in report["holders"]) <= report["object_bytes"]
    assert "30 MB: `body` in 150 frames of handle" in text


UNSEEN = """import mmap
mapped = [mmap.mmap(-1, 5_000_000)]
def lend(part):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(part))
    return part
lent = (lambda: [lend([bytes(4_000_000)]), lambda: None])()
native.stop_here(truth())
"""


def test_what_cannot_be_known_of_a_value_is_said(lab):
    commands = ["py-memory mapped", "py-memory lent"]
    mapped, lent = lab.view("dump", lab.write("debian", UNSEEN), commands).outputs
    assert "pyext cannot count the buffers of objects of type mmap.mmap" in mapped
    assert "4.0 MB shared with objects that only native code holds\n" in lent
    assert "whose owner pyext cannot see" in lent


@pytest.mark.parametrize("viewer", ["core", "gdb", "lldb:core", wide("gcore"), wide("lldb:attach")])
def test_cores_and_debuggers_give_the_same_answer(lab, viewer):
    view = lab.view(viewer, script("debian", "memory_holders.py"), [ALL, "py-memory"])
    report = json.loads(view.outputs[0])
    assert_names_all_holders(report)
    assert (report["core_bytes"] if "core" in viewer else report["resident_bytes"]) > 5 * MB
    assert report["paused_seconds"] is None
    assert "paused" not in view.outputs[1]


def test_text(lab):
    with lab.running(script("debian", "memory_holders.py")) as child:
        text = lab.pyext("dump", child.pid, "-x", "py-memory --top 30").stdout
        resident = int(status_of(child.pid, "VmRSS").split()[0]) * 1024
    assert float(re.match(r"([\d.]+) MB is resident:\n", text)[1]) == pytest.approx(
        resident / MB, rel=0.1
    )
    for line in [
        "40 MB: `trainer.history['loss']` in __main__ (40 bytes objects)",
        "26 MB: `first` in evaluate (26 bytes objects); shared with `second` in evaluate",
        "23 MB: garbage in cycles that no variable reaches (23 bytes objects)",
        "21 MB: `batch` in work of thread loader (21 bytes objects)",
        "20 MB: `library.CACHE` in module library (20 bytes objects)",
    ]:
        assert f"\n  {line}\n" in text
    assert re.search(
        r"7.0 MB: `level` in 70 frames of descend, such as `\d+#\d+:level` \(70 ", text
    )
    assert re.search(r"17 MB: `0x\w+:pending` in produce, a frame kept by `generator` in __", text)
    assert "8.0 MB: `odd[" in text
    assert "\x1b" not in text
    assert "The parts add up to more than the whole." in text  # No byte was ever written.
    assert re.search(r"\nThe process was paused for \d+\.\d\d s\.\n$", text)


ONE_VALUE = """
class Box: pass
common = [bytes(1_000_000) for _ in range(3)]
def main():
    box = Box()
    box.own, box.borrowed, box.module = [bytes(1_000_000) for _ in range(7)], common, json
    alias, index = box, {"key": [box]}
    native.stop_here(truth(address=hex(id(box))))
main()
"""


def test_one_value_alone_shared_and_its_referrers(lab):
    with lab.running(lab.write("debian", ONE_VALUE)) as child:
        address = lab.truth()["address"]
        by_name, by_address, text = (
            lab.pyext("dump", child.pid, "-x", line).stdout
            for line in ("py-memory --json box", f"py-memory --json {address}.own", "py-memory box")
        )
        for line, message in [
            ("py-memory nothing", "'nothing' is no module, and no variable"),
            ("py-memory box.absent", "cannot read box.absent"),
            ("py-memory 0x10", "unreadable at"),
            ("py-memory len(box)", "pyext runs no code"),
            ("py-memory --top 0", "--top takes a number from 1 to 200"),
        ]:
            assert message in lab.pyext("dump", child.pid, "-x", line, status=1).stderr
    report = json.loads(by_name)
    (share,) = report["holds"]
    assert (megabytes(share, "alone_bytes"), megabytes(share, "shared_bytes")) == (7, 3)
    assert [each["path"] for each in share["shared_with"]] == ["common"]
    assert [each["path"] for each in report["parts"]][:2] == ["box.own", "box.borrowed"]
    assert sorted(each["path"] for each in report["referrers"]) == [
        "alias",
        "box",
        "index['key'][0]",
    ]
    assert [each["path"] for each in json.loads(by_address)["referrers"]] == ["box.own"]
    assert "7.0 MB alone, and 3.0 MB shared with `common` in __main__\n" in text


ARRAYS = """import numpy as np
whole = np.zeros((1000, 1000))
views = [whole[row] for row in range(10)] + [whole.T]
heads = [np.zeros(500_000, np.int32)[:3] for _ in range(6)]
words = np.zeros(25_000, "U50")
objects = np.array([bytes(1_000_000 + n) for n in range(4)] + [None], object)
lent = np.frombuffer(bytearray(3_000_000), np.uint8)
owned = whole.nbytes + sum(each.base.nbytes for each in heads) + words.nbytes + objects.nbytes
native.stop_here(truth(owned=owned))
"""


@pytest.mark.parametrize("python", mostly_wide(TORCHES, "torch-2.14", "torch-2.5"))
def test_arrays_count_once(lab, python):
    (report,) = answers(lab, lab.write(python, ARRAYS), [ALL])
    (data,) = [each for each in report["blocks"] if each["category"] == "array data"]
    assert data["bytes"] == pytest.approx(lab.truth()["owned"], rel=0.001)
    found = {each["path"]: each for each in report["holders"]}
    sizes = {"heads": 12, "whole": 8, "words": 5, "objects": 4, "lent": 3}
    assert {path: megabytes(found[path]) for path in sizes} == sizes
    assert found["heads"]["contents"] == {
        "count": 6,
        "noun": "array",
        "remark": "which are views of larger ones",
    }
    assert [each["path"] for each in found["whole"]["shared_with"]] == ["views"]
    assert report["notes"] == []


TABLES = """import tracemalloc, numpy as np, pandas as pd
def traced(make):
    tracemalloc.start()
    value = make()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return value, size
def by_arrow(make):
    before = pa.total_allocated_bytes()
    value = make()
    return value, pa.total_allocated_bytes() - before
def records():
    array = np.zeros(3, [("id", "i1"), ("inner", [("image", "O")]), ("pair", "O", (2,))])
    for row in range(3):
        array[row] = (row, (bytes(10**6),), (bytes(10**6), bytes(10**6)))
    return array.view(np.recarray)
def grown():
    array = np.array(["z" * 20] * 5, "T")
    array[:] = "z" * 10**6
    return array
texts = ["y" * 1000 + str(n) for n in range(8000)]
column = lambda: pd.Series([bytes(10**6) for _ in range(20)], dtype=object)
pd.DataFrame({"warm": pd.Series([b""]), "up": ["a"]})
made = {"records": traced(records), "series": traced(column)}
made["frame"] = traced(lambda: pd.DataFrame({"image": column()}))
if np.__version__ >= "2":
    import pyarrow as pa
    made["strings"], made["grown"] = traced(lambda: np.array(texts, "T")), traced(grown)
    made["arrow_frame"] = by_arrow(lambda: pd.DataFrame({"text": texts}))
    made["slice"] = by_arrow(lambda: pa.array(texts).slice(0, 1))
    made["lists"] = by_arrow(lambda: pa.table({"x": [[{"text": each}] for each in texts]}))
    made["batch"] = by_arrow(lambda: pa.record_batch({"x": pa.array(texts).dictionary_encode()}))
    made["buffer"] = by_arrow(lambda: pa.allocate_buffer(5_000_000).slice(0, 8))
    made["borrowed"] = traced(lambda: pa.array(np.ones(10**6)[:5]))
    made["bytes"] = traced(lambda: pa.py_buffer(bytes(5_000_000)))
sizes = {name: size for name, (_, size) in made.items()}
globals().update({"held_" + name: value for name, (value, _) in made.items()})
del made
native.stop_here(truth(sizes=sizes))
"""


@pytest.mark.parametrize("python", ["pandas-2", "pandas-3"])
def test_records_strings_and_arrow_buffers_are_counted(lab, python):
    with lab.running(lab.write(python, TABLES)) as child:
        sizes = lab.truth()["sizes"]
        commands = [ALL, *(f"py-memory --json held_{name}" for name in sizes)]
        text = lab.pyext("dump", child.pid, *(word for line in commands for word in ("-x", line)))
    report, *values = map(json.loads, text.stdout.splitlines())
    alone = [each["holds"][0]["alone_bytes"] for each in values]
    assert dict(zip(sizes, alone, strict=True)) == pytest.approx(sizes, rel=0.03)
    assert [note for each in (report, *values) for note in each["notes"]] == []
    assert {f"held_{name}" for name in sizes} <= {each["path"] for each in report["holders"]}


DAMAGE = """import collections
def word(value, offset): return ctypes.c_int64.from_address(id(value) + offset)
sound = [bytes(1_000_000) for _ in range(5)]
endless, wild, huge = [1], [[], []], bytes(100)
queue, table = collections.deque(range(200)), {"a": 1.5}
word(endless, 16).value = word(endless, 32).value = word(huge, 16).value = 1 << 40
word(queue, 16).value = 1 << 60
ctypes.c_int64.from_address(word(wild, 24).value).value = 0x7770000
word(table, 32).value = 0x7770000
native.stop_here(b"{}")
os._exit(0)
"""


def test_damaged_objects_are_passed_over(lab):
    (report,) = answers(lab, lab.write("debian", "import gc; gc.disable()\n" + DAMAGE), [ALL])
    assert report["holders"][0]["path"] == "sound"
    assert "led to no readable object" in report["notes"][0]


def test_progress_and_ctrl_c(lab):
    source = "rows = [[[]] for _ in range(2_000_000)]\nnative.stop_here(truth())"
    with lab.running(lab.write("debian", source)) as child:
        # Progress shows only after half a second. A pyext that is held up is as good as a heap
        # that takes so long, on a machine of any speed.
        command = [PYEXT, "dump", str(child.pid), *["-x", "py-memory"] * 100]
        with Terminal(command, lab.env) as terminal:
            tracer = eventually(lambda: int(status_of(child.pid, "TracerPid")))
            pyext = int(status_of(tracer, "Tgid"))
            eventually(lambda: int(status_of(pyext, "RssAnon").split()[0]) > 40_000)
            for _ in range(6):  # so that one of these falls into a walk over the heap
                os.kill(pyext, signal.SIGSTOP)
                time.sleep(0.55)
                os.kill(pyext, signal.SIGCONT)
                time.sleep(0.08)
            terminal.expect(r"Reading: [\d,]+ objects\. Ctrl-C stops\.")
            terminal.type("\x03")
            assert terminal.finish() in (130, -signal.SIGINT)
