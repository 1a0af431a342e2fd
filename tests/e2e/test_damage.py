"""Damaged input, under ASan and UBSan and within a cap on memory and time."""

import gzip
import json
import random
import struct
import subprocess

import pytest

from tools.dev.build import FUZZER
from tools.dev.on_demand import provide_fuzzer

from .harness.cuda import nvcc
from .harness.job_reports import two_absent_ranks, waiting
from .harness.lab import pyext
from .harness.matrix import wide
from .harness.reports import python_frames
from .harness.snapshots import members

CAPS = ["-rss_limit_mb=1500", "-malloc_limit_mb=600", "-timeout=60"]
TENSORS = """import numpy, torch
plain, turned = torch.ones(3, 4, requires_grad=True), torch.arange(24).view(2, 3, 4).permute(2, 0, 1)
result, half, many = plain * 2, torch.ones(5, dtype=torch.bfloat16)[1::2], torch.ones([1] * 7)
array, capsule = numpy.ones((2, 3))[::-1], torch.ones(2).__dlpack__()
view, layer = memoryview(b"abc"), torch.nn.Linear(2, 2)
native.stop_here(b"")
"""
OBJECTS = """import collections, threading
class Point:
    __slots__ = ["x"]
class Plain: pass
def hold(point=Point(), plain=Plain(), text="é\\U0001f600", big=3 ** 200, items=[1.5, (b"x", None), {2}]):
    point.x, plain.y = {"a": items, 1: 2j}, collections.OrderedDict(b=collections.deque([range(3)]))
    closure = lambda: text
    yield native.call_back(Callback(lambda: native.stop_here(b"")))
threading.Thread(target=native.park, daemon=True).start()
next(hold())
"""


def fuzz(lab, target, *arguments):
    if not provide_fuzzer():
        pytest.skip("the fuzzer needs clang 22 and its runtime")
    env = {**lab.env, "PYEXT_FUZZ": target}
    command = [FUZZER, *CAPS, *arguments]
    result = subprocess.run(command, cwd=lab.folder, env=env, capture_output=True, check=False)
    text = result.stderr.decode(errors="replace")
    assert result.returncode == 0, text.partition("Shadow bytes")[0][-6000:]
    return text


def segments(core):
    table, count = struct.unpack_from("<Q", core, 32)[0], struct.unpack_from("<H", core, 56)[0]
    return [struct.unpack_from("<IIQQQQ", core, table + 56 * i) for i in range(count)]


def notes_of(lab):
    core = lab.kernel_core(lab.write("3.13", OBJECTS)).read_bytes()
    _, _, offset, _, _, size = segments(core)[0]
    return core[:offset], core[offset : offset + size]


def cores(lab):
    core = b"".join(notes_of(lab))
    tools = ["gzip", "zstd", "xz", "lz4", "bzip2"]
    return [core, *(subprocess.check_output([tool, "-c"], input=core) for tool in tools)]


def memory_of(lab, python, source):
    lab.env["PYEXT_FUZZ_CORE"] = str(lab.kernel_core(lab.write(python, source)))
    chance = random.Random(1)
    return [chance.randbytes(8 * count) for count in (1, 10, 100, 400)]


def fat_binaries(lab):
    builds = [["-G"], ["-lineinfo", "--no-compress"], ["-G", "--compress-mode=speed"]]
    return [nvcc(lab.folder / "seed", "-fatbin", *flags).read_bytes() for flags in builds]


def reports(lab):
    core = lab.kernel_core(lab.write("debian", "native.stop_here(b'')"))
    report = pyext("core", core, "--json", "--locals").stdout
    indented = json.dumps(json.loads(report), indent=1, sort_keys=True).splitlines(keepends=True)
    logged = "".join(f"12:00:01 [rank0] {line}" for line in indented)
    texts = [report, f"0: {report[:300]}\n0: {report[300:]}", logged, json.dumps({"log": report})]
    cycle = [waiting(0, "1", [0, 2, 1]), waiting(1, "2", [0, 2, 1])]
    for one, other in cycle, cycle[::-1]:
        one["groups"].append({**other["groups"][0], "last_issued": 0, "operations": []})
    texts += [json.dumps({"format": 1, "processes": job}) for job in (two_absent_ranks(), cycle)]
    return [*map(str.encode, texts), gzip.compress(report.encode("utf-16"))]


def snapshots(lab):
    core, path = lab.kernel_core(lab.write("3.13", OBJECTS)), lab.folder / "seed"
    seeds = []
    for options in (["--save-up-to", "0"], ["--no-values"]):
        pyext("core", core, "--save", path, *options)
        seeds.append(b"\0".join(members(path).values()))
    return seeds


def library(lab):
    subprocess.run(["strip", "-g", lab.env["PYEXT_NATIVE"], "-o", lab.folder / "seed"], check=True)
    return [(lab.folder / "seed").read_bytes()]


def dwarf_lines(lab):
    seeds = []
    for version in 4, 5:
        (lab.folder / "seed.c").write_text(
            "int twice(int x) {\n  return x ? twice(x - 1) + 2 : 0;\n}"
        )
        compile_it = ["gcc", f"-gdwarf-{version}", "-shared", "seed.c", "-o", "seed.so"]
        subprocess.run(compile_it, cwd=lab.folder, check=True)
        dump = ["objcopy", "--dump-section", ".debug_line=seed", "seed.so"]
        subprocess.run(dump, cwd=lab.folder, check=True)
        seeds.append((lab.folder / "seed").read_bytes())
    return seeds


# For each: its target, its seeds, and the runs that take a few seconds.
TARGETS = {
    "core": ("core", cores, 300),
    "notes": ("notes", lambda lab: [notes_of(lab)[1]], 5000),
    "symbols": ("symbols", library, 3000),
    "loaded_images": ("loaded_images", library, 3000),
    "line_tables": ("line_tables", lambda _: [fuzz.__code__.co_linetable], 20_000),
    "dwarf_lines": ("dwarf_lines", dwarf_lines, 20_000),
    "objects": ("objects", lambda lab: memory_of(lab, "3.14", OBJECTS), 200),
    "old_objects": ("objects", lambda lab: memory_of(lab, "3.8", OBJECTS), 200),
    "tensors": ("tensors", lambda lab: memory_of(lab, "torch-2.14", TENSORS), 60),
    "fat_binaries": ("fat_binaries", fat_binaries, 2000),
    "reports": ("reports", reports, 1000),
    "snapshots": ("snapshots", snapshots, 150),
}


@pytest.mark.parametrize("name", TARGETS)
def test_fuzz(lab, request, name):
    target, seeds, runs = TARGETS[name]
    corpus = lab.folder / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds(lab)):
        (corpus / str(number)).write_bytes(seed)
    seconds = request.config.getoption("--fuzz-seconds")
    bounds = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={runs}"]
    text = fuzz(lab, target, *bounds, corpus)
    print(name, *(line for line in text.splitlines() if "DONE" in line))
    assert "\tNEW " in text  # so its input does reach the parser


def damaged(core, chance):
    headers = sum(segments(core)[0][2::3])
    how = chance.randrange(4)
    if how == 0:
        return core[: chance.randrange(chance.choice([headers, len(core)]))]
    copy = bytearray(core)
    for _ in range(chance.choice([3, 30] if how == 1 else [300, 3000, 10_000])):
        at = chance.randrange(headers if how == 1 else len(core) - 8)
        if how == 3:
            copy[at & ~7 : (at & ~7) + 8] = struct.pack("<Q", (1 << chance.randrange(20, 65)) - 1)
        else:
            copy[at] ^= 1 << chance.randrange(8)
    return copy


@pytest.mark.parametrize(
    ("python", "count"),
    [("3.12", 50), *(wide(each, 250) for each in ("3.8", "debian", "3.13", "3.15"))],
)
def test_cut_and_flipped_cores(lab, python, count):
    core, chance = lab.kernel_core(lab.write(python, OBJECTS)).read_bytes(), random.Random(python)
    paths = [lab.folder / f"damaged{number}" for number in range(25)]
    for _ in range(count // len(paths)):
        for path in paths:
            path.write_bytes(damaged(core, chance))
        assert fuzz(lab, "core", *paths).count("Executed ") == len(paths)


@pytest.mark.parametrize("python", ["3.8", "3.10"])
def test_frames_that_form_a_loop(lab, python):
    source = """def inner():
    frame = sys._getframe()
    ctypes.c_void_p.from_address(id(frame.f_back) + 24).value = id(frame)
    native.stop_here(b"")
inner()
"""
    thread = lab.view("core", lab.write(python, source)).report["threads"][0]
    assert [frame["function"] for frame in python_frames(thread)] == ["inner", "<module>"]
    assert "the frames form a loop" in " ".join(thread["notes"])


def test_absurd_sizes(lab):
    source = """items, text = [1, 2], "abc" * 9
for each in items, text: ctypes.c_ssize_t.from_address(id(each) + 16).value = 1 << 60
after = 5
native.stop_here(b"")
"""
    (shown,) = lab.view("core", lab.write("3.12", source), ["py-locals"]).outputs
    assert "after = 5" in shown
    assert len(shown) < 2000


@pytest.mark.wide
def test_more_threads_than_the_limit(lab):
    source = """import threading
threading.stack_size(1 << 16)
for _ in range(10_050): threading.Thread(target=native.park, daemon=True).start()
native.stop_here(b"")
"""
    (text,) = lab.view("dump", lab.write("3.13", source), ["py-native-bt all"]).outputs
    assert "Only the first 10,000 of 10,051 threads are shown." in text


@pytest.mark.parametrize(("count", "left_out"), [(100_010, 0), wide(4_000_010, 10)])
def test_very_many_processes(lab, count, left_out):
    one = '{{"pid":{0},"host":"h","rank":{0},"threads":[]}}'
    path = lab.folder / "many.json"
    path.write_text(
        "".join(f'{{"format":1,"processes":[{one.format(n)}]}}\n' for n in range(count))
    )
    result = pyext("merge", path)
    assert result.stdout.startswith(f"{count - left_out:,} processes")
    assert (f"{left_out} more processes were left out" in result.stderr) == (left_out > 0)
