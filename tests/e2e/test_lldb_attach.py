"""`pyext lldb -p` spares lldb the searches that would find nothing, and lldb still works."""

import contextlib
import json
import re
from pathlib import Path

import pytest

from .harness.compile import compile_library
from .harness.matrix import PYEXT, program, wide
from .harness.terminal import Terminal

SKIPPING = ["lldb", "lldb-21", "lldb-22", wide("lldb-18"), wide("lldb-20")]
RELEASES = [*SKIPPING, wide("lldb-16")]
GO = "script open('go', 'w').close()"
WAITS = """import time
{before}
print("stopped", flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
{after}
"""
NUMBA = """import numba, threading
park = native.park
park.argtypes, park.restype = [], None
gather = numba.njit(debug=True, nogil=True)(lambda: park())
threading.Thread(target=gather).start()
native.wait_until_parked(1)
print("stopped", flush=True)
"""


@pytest.fixture(scope="module")
def loads(tmp_path_factory):
    """The Python expression that loads each library."""
    folder = tmp_path_factory.mktemp("attach")
    flags = {"twice": [], "small_jit": [], "sanitized": ["-w", "-fsanitize=undefined"]}
    paths = {
        name: compile_library(f"{name}.cpp", folder / f"{name}.so", "-O0", "-g", *more)
        for name, more in flags.items()
    }
    return {name: f"ctypes.CDLL({str(path)!r})" for name, path in paths.items()}


def waiting(lab, before="", after=""):
    return lab.running(
        lab.write("debian", WAITS.format(before=before, after=after)), finishes=False
    )


def attach(lab, debugger, commands, **source):
    with waiting(lab, **source) as child:
        return lab.debug(debugger, commands, pid=child.pid, launcher=True)


@contextlib.contextmanager
def at_prompt(lab, debugger, **source):
    with waiting(lab, **source) as child:
        env = {**lab.env, "PYEXT_DEBUGGER": program(debugger)}
        argv = [PYEXT, "lldb", "-x", "--no-use-colors", "-p", str(child.pid), "-o", "pyext version"]
        with Terminal(argv, env) as lldb:
            assert "warning" not in lldb.expect(r"pyext \d+\.\d+")
            yield lldb, child.pid


@pytest.mark.parametrize("debugger", SKIPPING)
def test_no_library_is_indexed_for_nothing(lab, loads, debugger):
    (text,) = attach(lab, debugger, ["statistics dump"], before=loads["twice"])
    report, _ = json.JSONDecoder().raw_decode(text[text.index("{") :])
    seconds = {Path(each["path"]).name: each["symbolTableIndexTime"] for each in report["modules"]}
    assert seconds["twice.so"] == 0


@pytest.mark.parametrize("debugger", RELEASES)
@pytest.mark.parametrize("is_loaded", [True, wide(False)])
def test_lldbs_own_commands_work_afterwards(lab, loads, debugger, is_loaded):
    commands = ["image list", "b twice", GO, "continue", "bt", "next", "p result + (int) abs(-1)"]
    before = loads["twice"] if is_loaded else ""
    images, _, _, _, stack, _, value = attach(
        lab, debugger, commands, before=before, after=loads["twice"] + ".twice(21)"
    )
    assert "libc.so" in images
    assert "decoy" not in images
    assert re.search(r"(?s)twice\(number=21\) at twice.cpp:4.*ffi_call.*Py_BytesMain", stack)
    assert re.search(r"\(int\) (\$\d+ = )?43", value)


# lldb 18 itself crashes at the report.
@pytest.mark.parametrize("debugger", ["lldb", "lldb-21", "lldb-22", wide("lldb-20")])
def test_a_sanitizer_that_is_there_stops_lldb(lab, loads, debugger):
    source = {"before": loads["sanitized"], "after": loads["sanitized"] + ".add(1)"}
    assert "__ubsan_on_report" in attach(lab, debugger, [GO, "continue", "bt"], **source)[-1]


@pytest.mark.parametrize("debugger", ["lldb-21", "lldb-22"])
def test_a_sanitizer_that_comes_later_stops_a_newer_lldb(lab, loads, debugger):
    outputs = attach(lab, debugger, [GO, "continue", "bt"], after=loads["sanitized"] + ".add(1)")
    assert "__ubsan_on_report" in outputs[-1]


@pytest.mark.parametrize("debugger", RELEASES)
def test_a_jit_that_is_there_is_followed(lab, loads, debugger):
    (listed,) = attach(lab, debugger, ["breakpoint list -i"], before=loads["small_jit"])
    assert "small_jit.so`" in listed


@pytest.mark.wide
def test_lldbs_own_backtrace_has_numbas_frames(lab):
    with lab.running(lab.write("kernels", NUMBA), finishes=False) as child:
        (stack,) = lab.debug("lldb", ["bt all"], pid=child.pid, launcher=True)
    assert re.search(r"JIT\(0x\w+\)`__main__::", stack)


@pytest.mark.parametrize(
    ("debugger", "library", "breakpoint"),
    [
        ("lldb", "small_jit", "__jit_debug_register_code"),
        ("lldb", "sanitized", "__ubsan_on_report"),
        ("lldb-22", "small_jit", "__jit_debug_register_code"),
    ],
)
def test_what_comes_too_late_is_named_with_a_remedy(lab, loads, debugger, library, breakpoint):
    with at_prompt(lab, debugger, after=loads[library] + "; time.sleep(600)") as (lldb, pid):
        (lab.folder / "go").touch()
        lldb.type("continue\n")
        lldb.expect("was loaded after `pyext lldb` attached.*`detach` and attach again")
        lldb.type("\x03")
        lldb.expect("stop reason")
        lldb.type("detach\n")
        lldb.expect(f"Process {pid} detached")
        lldb.type(f"attach {pid}\n")
        lldb.expect(f"Process {pid} stopped")
        lldb.type("breakpoint list -i\n")
        listed = lldb.expect("(?s)Current breakpoints.*shared-library-event")
        assert re.search(rf"{breakpoint}.*, resolved", listed), listed
