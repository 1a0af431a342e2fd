"""What pyext reads depends on what it shows, and not on the size of a value.

A live process is paused while pyext reads it, so these tests count the bytes read, from outside.
"""

import json
import os
import re
import subprocess

import pytest

from .harness.compile import compile_library
from .harness.lab import pyext, script
from .harness.matrix import NEWER_TORCH, PYTHONS, mostly_wide
from .harness.reports import python_frames

SMALL, LARGE = 70_000, 700_000
SOME_PYTHONS = mostly_wide(PYTHONS, "3.7", "3.10", "debian", "3.14t", "3.15")


@pytest.fixture(scope="session")
def counter(tmp_path_factory):
    return compile_library("count_reads.cpp", tmp_path_factory.mktemp("count") / "count.so")


@pytest.fixture
def dump(lab, counter):
    """Runs `pyext dump`, and returns what it printed and how many bytes it read."""

    def run(child, *arguments, status=0):
        path = lab.folder / "read_count"
        env = {**os.environ, "LD_PRELOAD": str(counter), "READ_COUNT": str(path)}
        result = pyext("dump", child.pid, *arguments, status=status, env=env)
        count = int(path.read_text())
        assert count > 0
        return result.stdout + result.stderr, count

    return run


def printed(output):
    return output.rstrip("\n").partition("' = ")[2]


def cut(text):
    """A number is left out whole."""
    if len(text) <= 200:
        return text
    return (
        re.sub(r"(?<=[ (\[{])\d+$", "", text[:200]) if text[200].isdigit() else text[:200]
    ) + "…"


def assert_no_growth(small, large):
    assert small.keys() == large.keys()
    assert {key: (small[key], large[key]) for key in small if large[key] > 1.5 * small[key]} == {}


def look_at_large_values(lab, dump, python, size):
    counts = {}
    with lab.running(script(python, "large_values.py", str(size))) as child:
        reprs = {name: cut(text) for name, text in lab.truth()["reprs"].items()}
        output, counts["--locals"] = dump(child, "--locals", "--json")
        frames = python_frames(json.loads(output)["processes"][0]["threads"][0])
        for depth, frame in enumerate(frames[:21]):
            starts = {
                name: text[: len(reprs.get(name, text))] for name, text in frame["locals"].items()
            }
            assert starts == {"depth": str(depth), **reprs}
        for name in ("plain", "ordered", "default", "counter", "queue", "sequence", "members"):
            assert f" ({size:,} items in all)" in frames[0]["locals"][name], name

        last = size - 1
        wanted = {
            **{f"keyed[{key}]": str(index) for index, key in enumerate(lab.truth()["keys"])},
            **{f"keyed[{name}]": repr(name) for name in ("instance", "colour", "long", "pair")},
            "keyed[kind]": "'kind'",
            'keyed["a b",(1,None),2.5,True]': str(len(lab.truth()["keys"]) - 1),
            f"ordered[{last - 1}]": "None",
            f"plain['name{last}']": str(last),
            f"record.name{last}": str(last),
            f"module.name{last}": str(last),
            f"name{last}": str(last),
            "len": "<built-in function len>",
            "queue[-1]": str(last),
            "queue[100]": "100",
            "queue[-100]": str(size - 100),
            **reprs,
        }
        for index, (expression, text) in enumerate(wanted.items()):
            output, count = dump(child, "-x", f"py-print --length 200 {expression}")
            assert "".join(printed(output).partition("…")[:2]) == text, expression
            counts[index, re.sub(r"\d+", "", expression)] = count
        for expression in ("plain['absent']", "keyed[-7]", "keyed[1, 'a']"):
            output, counts[expression] = dump(child, "-x", f"py-print {expression}", status=1)
            assert "it has no such key" in output
        output, _ = dump(child, "-x", "py-print keyed[own_hash]", status=1 if size == LARGE else 0)
        assert re.search("own_hash'$|compared only 100,000 of the 700,0.. keys", output)
    return counts


@pytest.mark.parametrize("python", SOME_PYTHONS)
def test_ten_times_the_items_are_no_more_to_read(lab, dump, python):
    small, large = (look_at_large_values(lab, dump, python, size) for size in (SMALL, LARGE))
    assert_no_growth(small, large)


SPARSE = """
def hold(depth, middle, both_ends, later_half, members):
    if depth:
        return hold(depth - 1, middle, both_ends, later_half, members)
    native.stop_here(truth())

def keeping(kept):
    mapping = dict.fromkeys(range(400_000))
    for key in range(400_000):
        if key not in kept:
            del mapping[key]
    return mapping

def main():
    members = set(range(400_000))
    for key in range(400_000):
        if key != 200_000:
            members.remove(key)
    halves = keeping({0, 200_000}), keeping({0, 399_999}), keeping(range(200_000, 400_000))
    hold(int(sys.argv[1]), *halves, members)

main()
"""


def test_items_that_were_not_found_are_marked_and_a_longer_length_finds_them(lab, dump):
    with lab.running([*lab.write("debian", SPARSE), "0"]) as child:
        listed, _ = dump(child, "-x", "py-locals")
        whole, _ = dump(child, "-x", "py-locals --length 2000")
    assert "middle = {0: None, … (2 items in all)}\n" in listed
    assert "both_ends = {0: None, 399999: None}\n" in listed
    assert "later_half = {… (200,000 items in all), 200000: None, 200001: None, " in listed
    assert "members = {… (1 item in all)}\n" in listed
    assert "middle = {0: None, 200000: None}\n" in whole
    assert "later_half = {200000: None, 200001: None, " in whole
    assert "members = {200000}\n" in whole


def test_a_value_that_many_frames_hold_is_read_once(lab, dump):
    counts = []
    for depth in ("0", "200"):
        with lab.running([*lab.write("debian", SPARSE), depth]) as child:
            counts.append(dump(child, "--locals")[1])
    assert counts[1] < 1.1 * counts[0]


def test_variables_that_are_not_listed_are_mentioned(lab):
    source = """
globals().update((f"name{number}", number) for number in range(70_000))
def descend(depth):
    return descend(depth - 1) if depth else native.stop_here(truth(names=len(globals())))
sys.setrecursionlimit(2000)
descend(1100)
"""
    with lab.running(lab.write("debian", source)) as child:
        output = pyext("dump", child.pid, "--locals").stdout
    assert f"… = <{lab.truth()['names'] - 65_536:,} more names not read" in output
    assert "only the innermost 500 and the outermost 500 Python frames have" in output


def test_large_integers(lab):
    source = """
sys.set_int_max_str_digits(0)
def hold(*numbers):
    native.stop_here(truth(reprs=[repr(number) for number in numbers[:-1]]))
hold(10**4000, -(7**6000), 2**20000, 2**20000 - 1, 3**100_000, 10**9000 // 3, 10**9000)
"""
    lengths = [1, 7, 200, 2000, 100_000]
    commands = [f"py-print numbers[{i}] --length {n}" for i in range(6) for n in lengths]
    view = lab.view(
        "dump", lab.write("debian", source), [*commands, "py-print numbers[-1] --length 200"]
    )
    *found, round_one = map(printed, view.outputs)
    assert found == [
        text[:n] + "…" * (len(text) > n) for text in view.truth["reprs"] for n in lengths
    ]
    assert round_one == "<int of about 29,910 bits>"


MODEL = """
import torch

class Leaf(torch.nn.Module):
    def forward(self):
        native.stop_here(truth())

class Block(torch.nn.Module):
    def __init__(self, width, shared):
        super().__init__()
        self.experts = torch.nn.ModuleList(Leaf() for _ in range(width))
        self.shared = shared

    def forward(self):
        self.shared()

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        shared = torch.nn.Sequential(Leaf())
        shared.forward = shared[0].forward
        self.blocks = torch.nn.ModuleList(Block(width, shared) for _ in range(8))

    def forward(self):
        self.blocks[7]()

model = Model(int(sys.argv[1]))
model()
"""


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_the_path_of_a_module_does_not_take_reading_the_model(lab, dump, torch):
    counts = []
    for width in ("100", "1000"):
        with lab.running([*lab.write(torch, MODEL), width]) as child:
            output, stack_count = dump(child)
            assert re.search(r"Leaf.forward at .* \[blocks.7.shared.0\]", output)
            member = "py-print model.blocks[-1].experts[50].training"
            output, member_count = dump(child, "-x", member)
            assert output.endswith("= True\n")
        counts.append({"stack": stack_count, "member": member_count})
    assert_no_growth(*counts)


VIEWS = """
import numpy, torch
from numpy.lib.stride_tricks import sliding_window_view

def hold():
    row = torch.arange(1000.0)
    row[7] = float("nan")
    broadcast = row.expand(10**9, 1000)
    line = numpy.arange(199_999, dtype="float32")
    line[150_000] = numpy.inf
    windows = sliding_window_view(line, 100_000)
    patches = torch.ones(600, 600).unfold(0, 300, 1).unfold(1, 300, 1)
    series = torch.ones(1_000_000)
    slices = [series[start : start + 500_000] for start in range(0, 500_000, 1000)]
    native.stop_here(truth())

hold()
"""


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_broadcast_and_overlapping_views_are_read_once(lab, dump, torch):
    picture = lab.folder / "picture.png"
    wanted = {
        "broadcast --stats": ["count  1,000,000,000,000", "1,000,000,000, the first at [0, 7]"],
        "windows --stats": ["count  10,000,000,000", "Inf    49,999, the first at [50001, 99999]"],
        "patches --stats": ["count  8,154,090,000", "mean   1\n"],
        "--find-nan": ["1,000,000,000 NaN, the first at [0, 7]", "NaN or Inf in 4 of 506 tensors"],
        f"broadcast[:1000000] --image {picture}": ["2 by 1024 heat map", "988 is yellow"],
        f"windows --image {picture}": ["1021 by 1021 heat map", "97 is dark blue"],
    }
    with lab.running(lab.write(torch, VIEWS)) as child:
        for arguments, parts in wanted.items():
            output, count = dump(child, "-x", f"print-tensor {arguments}")
            assert [part for part in parts if part not in output] == [], output
            assert count < 20_000_000, arguments


def test_a_long_pause_for_a_command_is_stated(lab):
    """The pause is long, as each read of the target is slowed down."""
    source = "native.stop_here(b'')"
    preload = lab.folder / "slow.c"
    preload.write_text(
        "#include <sys/syscall.h>\n#include <unistd.h>\n"
        "long process_vm_readv(long a, long b, long c, long d, long e, long f) {\n"
        "  usleep(10000);\n  return syscall(SYS_process_vm_readv, a, b, c, d, e, f);\n}\n"
    )
    subprocess.run(["cc", "-shared", "-fPIC", preload, "-o", lab.folder / "slow.so"], check=True)
    slow = {**lab.env, "LD_PRELOAD": str(lab.folder / "slow.so")}
    with lab.running(lab.write("3.13", source)) as child:
        paused = lab.pyext("dump", child.pid, "-x", "py-bt", env=slow)
        running = lab.pyext("dump", child.pid, "--no-pause", "-x", "py-bt", env=slow)
    assert re.fullmatch(rf"pyext: process {child.pid} was paused for [\d.]+ s\.\n", paused.stderr)
    assert running.stderr == ""
