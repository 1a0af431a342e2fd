"""Values print as the target's own repr gives them, and a value that is cut shows its length."""

import pytest

from .harness.lab import pyext, script
from .harness.matrix import NEWER_TORCH, PYTHONS
from .harness.reports import python_frames


def check_reprs(lab, python, library, viewer="dump"):
    argv = script(python, "library_values.py", library)
    view = lab.view(viewer, argv, ["py-native-bt --json --locals --length 2000"])
    found = python_frames(view.report["threads"][0])[0]["locals"].values()
    pairs = zip(found, view.truth["reprs"], strict=True)
    assert [(text, wanted) for text, wanted in pairs if text != wanted] == []


@pytest.mark.parametrize("python", PYTHONS)
def test_dates_paths_and_files(lab, python):
    check_reprs(lab, python, "standard")


@pytest.mark.parametrize("python", ["pandas-2", "pandas-3"], ids=["numpy-1", "numpy-2"])
def test_numpys_scalars_dtypes_and_string_arrays(lab, python):
    check_reprs(lab, python, "numpy", "core")


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_torchs_dtypes_and_devices(lab, torch):
    check_reprs(lab, torch, "torch")


@pytest.mark.parametrize("python", ["pandas-2", "pandas-3"])
def test_pandas_scalars(lab, python):
    check_reprs(lab, python, "pandas")


CUT = {
    "list(range(1000))": "[0, 1, 2, 3, 4, 5, 6… (1,000 items in all)]",
    "tuple(range(10))": "(0, 1, 2, 3, 4, 5, 6… (10 items in all))",
    "set(range(99))": "{0, 1, 2, 3, 4, 5, 6… (99 items in all)}",
    "dict.fromkeys(range(50), 1)": "{0: 1, 1: 1, 2: 1, 3… (50 items in all)}",
    "deque(range(90), 80)": "deque([10, 11, 12, … (80 items in all)], maxlen=80)",
    "Batch(range(70))": "[0, 1, 2, 3, 4, 5, 6… (70 items in all)]",
    "defaultdict(list, a=1, b=2)": "defaultdict(<class '… (2 items in all)",
    "[[7] * 30, 1, 2]": "[[7, 7, 7, 7, 7, 7, … (30 items in all)], … (3 items in all)]",
    "{'a': (0, [7] * 30)}": "{'a': (0, [7, 7, 7, … (30 items in all)])}",
    "Holder([7] * 30, 1)": "Holder(a=[7, 7, 7, 7… (30 items in all)], …)",
    "'é' * 10**6": "'ééééééééééééééééééé…' (1,000,000 characters in all)",
    "[b'x' * 500, 1]": "[b'xxxxxxxxxxxxxxxxx…' (500 bytes in all), … (2 items in all)]",
    "bytearray(b'x' * 50)": "bytearray(b'xxxxxxxx…') (50 bytes in all)",
    "['word'] * 9": "['word', 'word', 'wo… (9 items in all)]",
    "[1.2345678e-30] * 50": "[1.2345678e-30, … (50 items in all)]",
    "[-123456789012] * 50": "[-123456789012, … (50 items in all)]",
    "-1.2345678901234567e-30": repr(-1.2345678901234567e-30),
    "10**25": repr(10**25),
    "'1' * 50": "'1111111111111111111…' (50 characters in all)",
    "[1, 2, 3, 4, 5, 678]": "[1, 2, 3, 4, 5, 678]",
}
HOLDER = """
from collections import defaultdict, deque
class Batch(list):
    pass
class Holder:
    def __init__(self, a, b):
        self.a, self.b = a, b
"""


def test_a_value_that_is_cut_shows_its_length(lab):
    source = "".join(f"v{i} = {code}\n" for i, code in enumerate(CUT))
    argv = lab.write("debian", HOLDER + source + "native.stop_here(truth())")
    (listed,) = lab.view("dump", argv, ["py-locals --length 20"]).outputs
    found = dict(line.split(" = ", 1) for line in listed.splitlines())
    assert {code: found[f"v{i}"] for i, code in enumerate(CUT)} == CUT


ODD = """
import datetime, pathlib, socket
class Zone(datetime.tzinfo):
    pass
zone = Zone()
zone.made = when = datetime.datetime(2026, 1, 2, tzinfo=zone)
own_name = open("file", "wb", buffering=0)
own_name.name = own_name
connection = socket.socketpair()[0].makefile("rb")
hostile = pathlib.Path("\\x1b[2J")
by_day = {datetime.date(2026, 1, 2): "found"}
native.stop_here(truth())
"""


def test_values_that_hold_themselves_or_need_code(lab):
    wanted = {
        "when": "datetime.datetime(2026, 1, 2, 0, 0, tzinfo=Zone(made=datetime.datetime("
        "2026, 1, 2, 0, 0, tzinfo=...)))",
        "own_name": "<_io.FileIO name=... mode='wb' closefd=True>",
        "connection": "<_io.BufferedReader name=?>",
        "hostile": r"PosixPath('\x1b[2J')",
        "by_day[datetime.date(2026, 1, 2)]": "'found'",
    }
    with lab.running(lab.write("debian", ODD)) as child:
        for name, text in wanted.items():
            assert pyext("dump", child.pid, "-x", f"py-print {name}").stdout.endswith(f"= {text}\n")
