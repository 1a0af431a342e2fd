"""Holds the values of one library, and writes down their reprs."""
# ruff: noqa: PLC0415, SIM115 - each Python has only some of the libraries, and the files stay open

import collections
import datetime
import gzip
import io
import os
import pathlib
import random
import sys
from time import gmtime

from support import native, truth

chance = random.Random(1)


def subclass(base):
    return type("My" + base.__name__, (base,), {})


def zones():
    delta, fixed = datetime.timedelta, datetime.timezone
    found = [None, fixed.utc, fixed(delta(hours=-3.5)), fixed(delta(0), "it's"), fixed(delta(0, 1))]
    if sys.version_info >= (3, 9):
        import zoneinfo

        # A zone with no transitions, in version 1 of the format.
        data = b"TZif" + bytes(32) + b"\0\0\0\1\0\0\0\4" + bytes(6) + b"UTC\0"
        os.makedirs("zones/Far", exist_ok=True)
        pathlib.Path("zones/Far/Away").write_bytes(data)
        zoneinfo.reset_tzpath([os.path.abspath("zones")])
        found += [zoneinfo.ZoneInfo("Far/Away"), zoneinfo.ZoneInfo.from_file(io.BytesIO(data))]
    return found


def dates():
    all_zones = zones()
    yield from all_zones
    for _ in range(40):
        day = chance.choice([1, 2026, 9999]), chance.randint(1, 12), chance.randint(1, 28)
        clock = [chance.choice([0, chance.randrange(most)]) for most in (24, 60, 60, 10**6)]
        more = {"tzinfo": chance.choice(all_zones), "fold": chance.randrange(2)}
        yield chance.choice([datetime.date, subclass(datetime.date)])(*day)
        yield datetime.time(*clock, **more)
        yield chance.choice([datetime.datetime, subclass(datetime.datetime)])(*day, *clock, **more)
        yield datetime.timedelta(chance.choice([0, -(10**8), 5]), *clock[2:])


def files():
    for mode in ("w", "r", "ab", "rb+", "wb+", "a+", "rb"):
        yield open("a 'file'.txt", mode)
        if "b" in mode:
            yield open(b"a 'file'.txt", mode, buffering=0)
    yield open("new", "xb", buffering=0)
    for options in ({"encoding": "latin-1"}, {"mode": "rb"}, {"mode": "rb", "buffering": 0}):
        yield open(2, closefd=False, **options)
        with open("new", **options) as closed:
            pass
        yield closed
    nameless, detached = io.FileIO("new"), open("new")
    del nameless.name
    yield from (nameless, detached, detached.detach(), sys.stderr)
    yield from (io.TextIOWrapper(io.BytesIO()), io.BufferedReader(io.BytesIO()), io.StringIO())
    yield gzip.open("packed.gz", "wt")
    yield subclass(io.FileIO)("new")
    yield subclass(io.BufferedReader)(io.FileIO("new"))
    yield subclass(io.TextIOWrapper)(open("new", "rb"))


def paths():
    """Each twice, since from 3.12 repr() changes what a path has stored."""
    pieces = ["", ".", "..", "/", "//", "///x", "a/./b//", "it's", "é\udcff\n", "/data/x.parquet"]
    cases = [(pathlib.PureWindowsPath, each) for each in [("C:\\a", "b/c"), ("a\\b",), ("D:x",)]]
    kinds = [pathlib.Path, pathlib.PurePosixPath, subclass(pathlib.PosixPath)]
    cases += [(chance.choice(kinds), chance.choices(pieces, k=i % 4)) for i in range(60)]
    changes = [lambda p: p, lambda p: p.parent, lambda p: p / "x", lambda p: str(p) and p]
    for kind, arguments in cases:
        change = chance.choice(changes)
        yield change(kind(*arguments)), repr(change(kind(*arguments)))


def counters():
    count = collections.Counter
    yield from (count(), count("abbcccdd"), subclass(count)("abb"), count(a=-1, b=0.5, c=2**40))


def records():
    return [gmtime(0), os.stat("."), sys.version_info, sys.float_info]


def standard():
    return [
        *paths(),
        *((each, repr(each)) for each in [*dates(), *files(), *counters(), *records()]),
    ]


def numpy_scalars(np):
    specials = [0.0, -0.0, 1.5, 1e-4, 1e-5, 999, 1000, 1e6, 1e15, 1e16, np.nan, np.inf, -np.inf]
    for code in "bBhHiIlLqQefdFD":
        size = np.dtype(code).itemsize
        yield from np.frombuffer(chance.randbytes(40 * size), code)
    for code in "efdg":
        yield from np.array(specials, "g").astype(code)
    yield from (np.float16(2.0**power) for power in range(-24, 16))
    for code in "FDG":
        yield from (np.dtype(code).type(complex(*chance.choices(specials, k=2))) for _ in range(25))
    yield from (np.longdouble(1) / 3, np.True_, np.False_, np.str_("it's"), np.bytes_(b"\xff"))
    yield from (np.void(b"\1\xab"), np.array([(1, 2.5, "a")], "i4,f4,U2")[0])
    yield subclass(np.float64)(2.5)
    for unit in [
        "Y",
        "M",
        "W",
        "D",
        "h",
        "m",
        "s",
        "ms",
        "us",
        "ns",
        "ps",
        "fs",
        "as",
        "15m",
        "2D",
    ]:
        for value in (0, -1, chance.getrandbits(20), -chance.getrandbits(30), "NaT"):
            yield from (np.datetime64(value, unit), np.timedelta64(value, unit))
    yield np.datetime64(2**62, "ns")


def numpy_dtypes(np):
    yield from map(np.dtype, [*"?bBhilLqefdgFDGOSUVMm", ">f4", ">i2", ">U3", "S5", "V7", "M8[5s]"])
    yield from map(np.dtype, ["(2,3)f4", "i1,f8", [("a", "?", (2,)), (("title", "b"), "O,>u2")]])
    yield np.dtype("i1,f8,i2", align=True)
    yield np.dtype({"names": ["a"], "formats": ["i4"], "offsets": [4], "itemsize": 12})
    yield np.dtype((np.record, "i4,i4"))


def numpy_arrays(np):
    words = ["cat", "", "it's", "é计🙂\n", "a\0b"]
    yield from (np.array(words), np.array(words, ">U9"), np.array(words)[::-2], np.array("one"))
    yield from (np.array([[b"a", b"\xff"], [b"", b"dog"]]).T, np.array([], "U2"))
    yield np.empty((0, 3), "S1")
    yield np.array(["2026-01-02T03:04", "NaT"], "M8[s]")
    yield from (np.array([1, -200, "NaT"], "m8[ms]"), np.array(["1969-12-31"], ">M8[D]"))
    if hasattr(getattr(np, "dtypes", None), "StringDType"):
        grown = np.array([*words, "x" * 15, "y" * 16, "z" * 300], "T")
        grown[0], grown[-2], grown[-1] = "no longer short at all", "longer" * 9, "w" * 100
        yield from (grown, grown.dtype, np.empty(2, "T"), np.array(["a" * 20, "b" * 300], "T"))
        yield np.array(["a", None], np.dtypes.StringDType(na_object=None, coerce=False))


def numpy():
    import numpy as np

    np.set_printoptions(linewidth=10**6)
    for each in [*numpy_scalars(np), *numpy_dtypes(np)]:
        yield each, repr(each)
    for each in numpy_arrays(np):
        yield each, " ".join(repr(each).split()).replace("[ ", "[")


def torch():
    import torch

    kinds = torch.dtype, torch.layout, torch.memory_format, torch.qscheme
    found = [each for each in vars(torch).values() if isinstance(each, kinds)]
    found += map(torch.device, ["cpu", "cpu:0", "cuda", "cuda:3", "meta", "mps", "xpu:1"])
    found += [torch.Size([]), torch.Size([2]), torch.ones(2, 3).shape, {torch.int8: found[-1]}]
    return [(each, repr(each)) for each in found]


def pandas():
    import pandas as pd

    found = [pd.NA, pd.NaT, *map(pd.Timedelta, [0, 1, -1, 1000, 10**15, -(10**15)])]
    found += [pd.Timedelta(5, "s").as_unit("s"), pd.Timestamp("1066-10-14")]
    for time in ("2026-01-02", "1950-07-01 01:02:03.5", "2026-01-02 00:00:00.000000004"):
        found += [pd.Timestamp(time, tz=zone) for zone in (None, "UTC", "-03:30")]
    return [(each, repr(each)) for each in found]


held, reprs = zip(*globals()[sys.argv[1]]())
scope = {"stop": native.stop_here, "facts": truth(reprs=reprs)}
exec(f"def hold({', '.join(f'v{i}' for i in range(len(held)))}):\n    stop(facts)", scope)
scope["hold"](*held)
