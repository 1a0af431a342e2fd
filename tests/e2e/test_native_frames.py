"""Unwinding through awkward frames, and names, lines and inlined calls."""

import itertools
import json
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.compile import compile_library, compile_program, python_config
from .harness.lab import pyext
from .harness.matrix import GENERATIONS, mostly_wide, program, wide
from .harness.reports import (
    assert_matches_truth,
    assert_whole,
    functions,
    in_order,
    line_of,
    shown,
)

JSON_AND_TEXT = ["py-native-bt --json", "py-native-bt"]
EVERYWHERE = ["core", "gdb", "lldb"]


def crash(lab, viewer, source, python="debian"):
    view = lab.view(viewer, lab.write(python, source), JSON_AND_TEXT)
    return view, view.report["threads"][0], view.outputs[1]


@pytest.mark.parametrize("viewer", EVERYWHERE)
def test_call_through_null(lab, viewer):
    view, thread, text = crash(lab, viewer, "native.call_null()")
    assert_whole(view.report)
    assert shown(thread) == [None, "call_null", "<module>"]
    assert view.report["crash"] == {"signal": "SIGSEGV", "address": "0x0", "tid": thread["tid"]}
    assert "#0  C++ ?? (a call through a null pointer)\n#1  C++ call_null at" in text
    assert "guess" not in text


@pytest.mark.parametrize("viewer", EVERYWHERE)
@pytest.mark.parametrize("python", [wide("3.8"), "3.13"])
def test_python_in_a_signal_handler_on_another_stack(lab, python, viewer):
    source = """
def handler():
    native.stop_here(truth())
native.call_back_in_handler(Callback(handler))
"""
    view, thread, _ = crash(lab, viewer, source, python)
    assert_whole(view.report)
    assert_matches_truth(view.report, view.truth)
    wanted = ["handler", "on_signal", "<signal handler called>", "call_back_in_handler", "<module>"]
    assert in_order(wanted, shown(thread))


def test_the_fault_below_faulthandler_is_shown(lab):
    source = "import ctypes, faulthandler\nfaulthandler.enable()\nctypes.string_at(1, 1)"
    view, thread, _ = crash(lab, "core", source)
    assert_whole(view.report)
    frames = thread["frames"]
    faulted = frames[functions(thread).index("<signal handler called>") + 1]
    assert not faulted["folded"]
    assert shown(thread)[-2:] == ["string_at", "<module>"]


@pytest.mark.parametrize("viewer", [*EVERYWHERE, "gcore"])
def test_crash_in_the_vdso(lab, viewer):
    view, thread, _ = crash(lab, viewer, "native.crash_in_vdso()")
    assert_whole(view.report)
    assert view.report["crash"]["address"] == "0x8"
    assert thread["frames"][0]["module"] == "[vdso]"
    assert shown(thread)[1:] == ["crash_in_vdso", "<module>"]


def test_abort_has_no_address(lab):
    core = lab.kernel_core(lab.write("debian", "import os\nos.abort()"), signal.SIGABRT)
    text = pyext("core", core).stdout
    assert '"MainThread": SIGABRT, holds the GIL\n' in text
    assert in_order(["abort", "<module>"], text.split())


def test_trap_in_a_kernel_core(lab):
    source = "import signal\nsignal.raise_signal(signal.SIGTRAP)"
    core = lab.kernel_core(lab.write("debian", source), signal.SIGTRAP)
    assert '"MainThread": SIGTRAP' in pyext("core", core).stdout


def test_crash_in_another_thread_comes_first(lab):
    source = "import threading\nthreading.Thread(target=native.call_null, name='worker').start()"
    core = lab.kernel_core(lab.write("debian", source))
    for command in ("py-native-bt", "py-native-bt all"):
        headings = pyext("core", core, "-x", command).stdout.split("Thread ")
        assert '"worker": SIGSEGV' in headings[1]


INLINED = [
    ("geometry::Grid::store", "store", True),
    ("geometry::fill", "fill", True),
    ("geometry::rasterize<…>", "rasterize", False),
    ("crash_inlined", "crash_inlined", False),
]


def check_inlined(lab, library, viewer="core"):
    lab.env["PYEXT_NATIVE"] = str(library)
    _, thread, text = crash(lab, viewer, "native.crash_inlined()")
    found = [(f["function"], f["line"], f["inlined"]) for f in thread["frames"][:4]]
    assert found == [(name, line_of(marker), inlined) for name, marker, inlined in INLINED]
    assert all(frame["file"].endswith("/programs/native.cpp") for frame in thread["frames"][:4])
    assert "std::map<std::" in thread["frames"][2]["symbol"]
    assert f"#0  C++ geometry::Grid::store at native.cpp:{line_of('store')} (inlined)" in text


@pytest.mark.parametrize("viewer", EVERYWHERE)
def test_inlined_calls(lab, native_library, viewer):
    check_inlined(lab, native_library, viewer)


@pytest.mark.parametrize(
    "flags",
    [
        "-gdwarf-4",
        "-g -gz",
        "-g -flto",
        "-g -gsplit-dwarf",
        "-gdwarf-2",
        "-g -gdwarf64 -gno-as-loc-support",
        wide("-g -gz=zlib-gnu"),
        wide("-g -ffunction-sections -Wl,--gc-sections"),
    ],
)
def test_forms_of_dwarf(lab, flags):
    check_inlined(lab, compile_library("native.cpp", lab.folder / "libnative.so", *flags.split()))


def test_lines_of_the_interpreter_and_the_c_library(lab):
    """Both have optimised code and large line tables, and the second has compressed DWARF."""
    source = """
import json, re, threading
def descend(step):
    steps = [
        lambda: sorted([0], key=lambda _: descend(1)),
        lambda: re.sub("a", lambda _: descend(2), "a"),
        lambda: json.dumps(object(), default=lambda _: descend(3)),
        lambda: native.call_back(Callback(lambda: descend(4))),
        native.park,
    ]
    steps[step]()
threading.Thread(target=descend, args=[0], daemon=True).start()
native.wait_until_parked(1)
native.stop_here(truth())
"""
    with lab.running(lab.write("3.13", source)) as child:
        report = json.loads(pyext("dump", child.pid, "--json").stdout)["processes"][0]
        maps = Path(f"/proc/{child.pid}/maps").read_text().splitlines()
    starts = {line.split()[-1]: int(line.partition("-")[0], 16) for line in reversed(maps)}
    found = {}
    for thread in report["threads"]:
        native = [frame for frame in thread["frames"] if frame["kind"] == "native"]
        places = itertools.groupby(
            native, lambda frame: (frame["module"], frame["pc"], frame["sp"])
        )
        for (module, pc, _), frames in places:
            offset = int(pc, 16) - starts[module] - (pc != native[0]["pc"])
            found[module, offset] = [(Path(f["file"]).name, f["line"]) for f in frames if f["file"]]
    for (module, offset), places in found.items():
        command = [
            "llvm-symbolizer-22",
            "--no-debuginfod",
            "--functions=none",
            "--obj",
            module,
            hex(offset),
        ]
        text = subprocess.check_output(command, text=True)
        assert places == [
            (file, int(line)) for file, line in re.findall(r"([\w.-]+):([1-9]\d*)", text)
        ]
    files = {file for places in found.values() for file, _ in places}
    assert {"listobject.c", "pthread_create.c", "native.cpp"} <= files


def test_dwarf_without_an_address_index(lab, native_library):
    copy = lab.folder / "libnative.so"
    subprocess.run(["objcopy", "-R", ".debug_aranges", native_library, copy], check=True)
    check_inlined(lab, copy)


def split_debug_file(library, debug_file, stripped, *link):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", library, debug_file], check=True)
    subprocess.run(["objcopy", "--strip-all", *link, library, stripped], check=True)
    return stripped


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_separate_debug_file_by_link(lab, build_id):
    whole = compile_library(
        "native.cpp", lab.folder / "whole.so", "-g", f"-Wl,--build-id={build_id}"
    )
    debug_file = lab.folder / ".debug/libnative.debug"
    link = f"--add-gnu-debuglink={debug_file}"
    check_inlined(lab, split_debug_file(whole, debug_file, lab.folder / "libnative.so", link))

    # The debug file of another build must not be believed.
    other = compile_library("native.cpp", lab.folder / "other.so", "-g", "-O0")
    subprocess.run(["objcopy", "--only-keep-debug", other, debug_file], check=True)
    _, thread, _ = crash(lab, "core", "native.crash_inlined()")
    assert thread["frames"][0]["line"] is None


def test_separate_debug_file_by_build_id(lab, monkeypatch):
    whole = compile_library(
        "native.cpp", lab.folder / "whole.so", "-g", "-Wl,--build-id=0xabcdef01"
    )
    monkeypatch.setenv("PYEXT_DEBUG_DIRS", str(lab.folder / "symbols"))
    debug_file = lab.folder / "symbols/.build-id/ab/cdef01.debug"
    check_inlined(lab, split_debug_file(whole, debug_file, lab.folder / "libnative.so"))


def test_stripped_library(lab, native_library):
    lab.env["PYEXT_NATIVE"] = stripped = str(lab.folder / "libnative.so")
    subprocess.run(["strip", "-o", stripped, native_library], check=True)
    view, thread, text = crash(lab, "core", "native.crash_inlined()")
    assert_whole(view.report)
    assert shown(thread)[1:] == ["crash_inlined", "<module>"]
    assert "C++ crash_inlined (libnative.so)\n" in text


THROUGH_JIT = """
def inner():
    native.stop_here(truth())
def outer():
    native.call_back_through_jit(Callback(inner), %s)
outer()
"""


@pytest.mark.parametrize("python", ["3.8", "3.13"])
def test_frame_pointer_is_followed_and_marked_as_a_guess(lab, python):
    view, thread, text = crash(lab, "core", THROUGH_JIT % True, python)
    assert_matches_truth(view.report, view.truth)
    assert shown(thread)[:4] == ["stop_here", "inner", None, "call_back_through_jit"]
    assert [frame["function"] for frame in thread["frames"] if frame["guessed"]] == [
        "call_back_through_jit"
    ]
    assert "(libnative.so) [a guess]" in text


@pytest.mark.parametrize("python", GENERATIONS[1:])
def test_python_frames_are_placed_beyond_a_gap(lab, python):
    view, thread, text = crash(lab, "core", THROUGH_JIT % False, python)
    assert_matches_truth(view.report, view.truth)
    assert thread["unplaced"] == 0
    assert shown(thread) == ["stop_here", "inner", None, "outer", "<module>"]
    assert "is in no library (generated code, or a damaged stack)" in text


def test_stacks_that_cannot_be_paired_are_both_shown(lab):
    view, thread, text = crash(lab, "core", THROUGH_JIT % False, "3.8")
    assert_matches_truth(view.report, view.truth)
    assert thread["unplaced"] == 3
    native, python_part = text.split("Python frames that cannot be placed among those above, as ")
    assert "stop_here" in native
    assert python_part.startswith("the native stack ends early:")
    assert in_order(["outer", "<module>"], python_part.split())
    assert "is in no library (generated code, or a damaged stack)" in python_part


@pytest.fixture
def usual_stack_size():
    before = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_STACK, before)


@pytest.mark.usefixtures("usual_stack_size")
@pytest.mark.parametrize("viewer", mostly_wide(EVERYWHERE, "core"))
def test_native_stack_overflow(lab, viewer):
    _, thread, text = crash(lab, viewer, "native.recurse_even(0)")
    depth = sum(name in ("recurse_even", "recurse_odd") for name in functions(thread))
    assert depth > 80_000
    assert len(text.splitlines()) < 40
    repeats = int(text.split("the 2 frames above repeat ")[1].split()[0].replace(",", ""))
    assert depth - 4 <= 2 * (repeats + 1) <= depth
    assert f"#{depth} Py  <module> at program.py:2" in text


@pytest.mark.usefixtures("usual_stack_size")
def test_stack_overflow_with_no_cycle(lab):
    _, thread, text = crash(lab, "core", "native.walk_tree(1)")
    assert len(thread["frames"]) > 80_000
    assert len(text.splitlines()) < 40
    assert "more frames of recursion through walk_" in text
    assert "Py  <module> at program.py:2" in text


DEEP_THROUGH_C = """
import sys
sys.setrecursionlimit(10**7)
def descend(_):
    return list(map(descend, [0]))
descend(0)
"""


@pytest.mark.usefixtures("usual_stack_size")
@pytest.mark.parametrize("python", ["3.8", "debian"])
def test_stack_overflow_through_the_interpreter(lab, python):
    view, thread, text = crash(lab, "core", DEEP_THROUGH_C, python)
    assert_whole(view.report)
    assert functions(thread).count("descend") > 5_000
    assert len(text.splitlines()) < 40
    assert "… the frame above repeats" in text


def test_deep_python_recursion(lab):
    source = """
import sys
sys.setrecursionlimit(10**6)
def descend(depth):
    return descend(depth - 1) if depth else native.stop_here(b"")
descend(80_000)
"""
    view = lab.view("dump", lab.write("3.13", source), ["py-native-bt", "py-bt"])
    for text in view.outputs:
        assert len(text.splitlines()) < 40
        assert "… the frame above repeats 80,000 more times" in text


@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_pybind11_glue_is_folded(lab, flags):
    include = python_config(program("debian"), "INCLUDEPY")
    compile_library("bound.cpp", lab.folder / "bound.so", "-O1", f"-I{include}", *flags)
    source = "import bound\nbound.iterate(lambda: native.stop_here(b''))"
    _, thread, text = crash(lab, "core", source)
    own_lambda = ["pybind11_init_bound::{lambda}"] if flags else []
    assert shown(thread) == ["stop_here", "<lambda>", "solver::iterate", *own_lambda, "<module>"]
    assert "frames of pybind11\n" in text


def test_program_without_python(lab):
    core = lab.kernel_core([compile_program("plain.cpp", lab.folder / "plain")], signal.SIGABRT)
    text = pyext("core", core).stdout
    assert "no Python found" in text
    assert in_order(["abort", "plain::fail", "main"], text.split())
