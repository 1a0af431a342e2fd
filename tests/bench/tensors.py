"""`print-tensor --stats` and `--find-nan` beside only reading the bytes, for each dtype.

All times are CPU times, user and system, which other programs on the machine disturb less.
"""

import math
import re

from tests.e2e.harness.compile import compile_program
from tests.e2e.harness.matrix import PYEXT

from .measure import measure

FLOATS = [
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
    *("float16", "bfloat16", "float32", "float64"),
]
INTEGERS = ["bool", *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))]
WITH_NANS = ["float8_e4m3fn", "float16", "bfloat16", "float32"]

# The large tensor repeats one tile, so the truth needs no copy of it in doubles.
TARGET = """
import torch
dtype, nans = torch.{dtype}, {nans}
if dtype.is_floating_point:
    tile = torch.randn(1 << 20)
    tile[7 : 7 + 1000 * nans : 1000] = torch.nan
else:
    tile = torch.randint(2 if dtype == torch.bool else 128, [1 << 20])
tile = tile.to(dtype)
copies = (1 << 30) // tile.nbytes
large = tile.view(torch.uint8).repeat(copies).view(dtype)
small = large[: 1024 // dtype.itemsize]
finite = tile.double()[tile.double().isfinite()]
figures = dict(
    min=finite.min().item(), max=finite.max().item(),
    mean=finite.mean().item(), std=finite.std(correction=0).item(),
)
del tile, finite
native.stop_here(
    truth(address=large.data_ptr(), size=large.nbytes, nans=nans * copies, figures=figures)
)
"""
STATS, FIND = "print-tensor large --stats", "print-tensor --find-nan"


def time_commands(lab, runs, reader, dtype, commands, nans=0):
    """The Timings of only reading a tensor of 1 GB and of each command, whose figures it checks."""
    with lab.running(lab.write("torch-2.14", TARGET.format(dtype=dtype, nans=nans))) as child:
        truth, pid = lab.truth(), str(child.pid)
        reading = {"reading": [reader, pid, str(truth["address"]), str(truth["size"])]}
        timings = measure(
            reading | {each: [PYEXT, "dump", pid, "-x", each] for each in commands}, runs
        )
    if STATS in timings:
        output = timings[STATS].output
        for name, wanted in truth["figures"].items():
            found = float(re.search(rf"^{name} +(\S+)", output, re.MULTILINE)[1])
            # An extreme is printed with as few as five digits.
            tolerance = 1e-4 if name in ("min", "max") else 1e-6
            assert math.isclose(found, wanted, rel_tol=tolerance), output
    if nans:
        for command in (STATS, FIND):
            output = timings[command].output
            assert re.search(rf"{truth['nans']:,}( NaN)?, the first at \[7\]", output), output
    return timings


def print_row(name, timings):
    reading = timings.pop("reading").cpu_median
    cells = [
        f"{each.cpu_median * 1000:5.0f} ms, {each.cpu_median / reading:.2f}, {each.megabytes:3.0f} MB"
        for each in timings.values()
    ]
    print(f"  {name:<26}{reading * 1000:5.0f} ms   {'   '.join(cells)}", flush=True)


def run(lab, runs):
    reader = compile_program("read_bytes.cpp", lab.folder / "read_bytes")
    print(
        "\nCPU time for 1 GB: only reading, then --stats and --find-nan with their ratios to that"
    )
    for dtype in FLOATS:
        print_row(dtype, time_commands(lab, runs, reader, dtype, [STATS, FIND]))
    for dtype in INTEGERS:  # --find-nan does not read these.
        print_row(dtype, time_commands(lab, runs, reader, dtype, [STATS]))
    for dtype in WITH_NANS:
        timings = time_commands(lab, runs, reader, dtype, [STATS, FIND], nans=1048)
        print_row(f"{dtype}, 0.1% NaN", timings)
    timings = time_commands(lab, runs, reader, "float32", ["py-print small", "py-print large"])
    _, small, large = (each.cpu_median for each in timings.values())
    print(f"  the summary of 1 KB: {small * 1000:.1f} ms; of 1 GB: {large / small:.2f} times that")
