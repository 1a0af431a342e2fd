"""A Rust panic that aborts the process is reported with its message and its place."""

import functools
import json
import os
import re
import signal
import subprocess

import pytest

from tools.dev import systems

from .harness.matrix import PROGRAMS, installed, wide
from .harness.reports import line_of
from .test_diagnosis import messages

MESSAGES = {
    "literal": "the table is empty",
    "formatted": "row 7 is missing",
    "index": "index out of bounds: the len is 3 but the index is 7",
}


@pytest.fixture(scope="module", params=["debian", wide("newest")])
def build(request, tmp_path_factory):
    """Makes the library for a way of panicking. It is optimized and has no symbols."""
    newest = request.param == "newest"
    compiler = installed(systems.RUST).path if newest else "/usr/bin/rustc"
    if not os.path.exists(compiler):
        pytest.skip("the system has no rustc")

    @functools.lru_cache(maxsize=None)
    def library(strategy, level=2):
        output = tmp_path_factory.mktemp("rust") / "libpanics.so"
        flags = [f"-Cpanic={strategy}", f"-Copt-level={level}", "-Cstrip=symbols", "-Clinker=gcc"]
        command = [compiler, "--edition=2021", "--crate-type=cdylib", *flags, "-o", output]
        subprocess.run([*command, "panics.rs"], cwd=PROGRAMS, check=True)
        return output

    return library


def calling(lab, library, function, before=""):
    return lab.write("debian", f"{before}ctypes.CDLL({str(library)!r}).{function}(7)")


def panic_of(lab, *call):
    _, (process,) = lab.supervise(calling(lab, *call), status=-signal.SIGABRT)
    return messages(process).get("rust_panic")


def place(function):
    return f"A Rust panic at panics.rs:{line_of(function, 'panics.rs')}:5"


@pytest.mark.parametrize("level", [2, wide(0)])
@pytest.mark.parametrize("function", MESSAGES)
def test_panic_that_aborts(lab, build, function, level):
    said = panic_of(lab, build("abort", level), function)
    assert said.startswith(f"{place(function)}: {MESSAGES[function]}")
    assert 'panic = "abort"' in said


@pytest.mark.parametrize("level", [2, wide(0)])
@pytest.mark.parametrize("function", MESSAGES)
def test_panic_across_extern_c(lab, build, function, level):
    said = panic_of(lab, build("unwind", level), function)
    assert f": {MESSAGES[function]}" in said.splitlines()[0]
    # Once the frames have been unwound, the place is no longer known.
    assert said.startswith((place(function), "A Rust panic: "))
    assert "catch_unwind" in said


@pytest.mark.parametrize("strategy", ["abort", "unwind"])
def test_panic_in_a_core_under_faulthandler(lab, build, strategy):
    argv = calling(lab, build(strategy), "formatted", "__import__('faulthandler').enable()\n")
    output = lab.pyext("core", lab.kernel_core(argv, signal.SIGABRT), "--json").stdout
    assert MESSAGES["formatted"] in json.loads(output)["processes"][0]["findings"][0]["message"]


def test_payload_that_is_no_text(lab, build):
    assert panic_of(lab, build("abort"), "number").startswith(f"{place('number')}, with no message")


def test_panic_that_was_caught_is_not_blamed(lab, build):
    assert MESSAGES["formatted"] in panic_of(lab, build("unwind"), "after_caught")
    assert panic_of(lab, build("unwind"), "plain_abort") is None


def test_panic_in_another_thread(lab, build):
    source = f"target = ctypes.CDLL({str(build('unwind'))!r}).formatted\n"
    source += "__import__('threading').Thread(target=target, args=[7]).start()"
    _, (process,) = lab.supervise(lab.write("debian", source), status=-signal.SIGABRT)
    assert MESSAGES["formatted"] in messages(process)["rust_panic"]


@pytest.mark.parametrize("debugger", ["gdb", wide("lldb"), wide("cuda-gdb-13")])
@pytest.mark.parametrize("strategy", ["unwind", wide("abort")])
def test_break_on_throw(lab, build, debugger, strategy):
    library = build(strategy)
    caught = f"ctypes.CDLL({str(library)!r}).caught(3)\n" * (strategy == "unwind")
    commands = ["break-on-throw is missing", "run", "break-on-throw --delete"]
    commands += ["break-on-throw panics.rs", "run"]
    argv = calling(lab, library, "formatted", caught)
    _, chosen, _, _, first = lab.debug(debugger, commands, argv=argv)
    assert f"break-on-throw 1: {place('formatted')[2:]}: {MESSAGES['formatted']}\n" in chosen
    assert f"<module> at program.py:{3 if caught else 2}\n" in chosen
    assert (": row 3 was caught\n" if caught else MESSAGES["formatted"]) in first


@pytest.mark.wide
def test_break_on_throw_passes_over_a_plain_abort(lab, build):
    argv = calling(lab, build("unwind"), "plain_abort")
    _, caught, end = lab.debug("gdb", ["break-on-throw", "run", "continue"], argv=argv)
    assert "row 7 was caught" in caught
    assert "SIGABRT" in end
    assert "break-on-throw" not in end


@pytest.mark.parametrize("debugger", [wide("gdb"), wide("lldb")])
def test_break_on_throw_in_a_wheel_made_with_pyo3(lab, debugger):
    source = "import polars\npolars.Series(['a']).extend_constant('b', 2**63)"
    commands = ["break-on-throw Rust panic", "run"]
    _, stop = lab.debug(debugger, commands, argv=lab.write("wheels", source), launcher=True)
    assert re.search(r"break-on-throw 1: Rust panic at \S+\.rs:\d+:\d+: capacity overflow\n", stop)
    assert "<module> at program.py:3\n" in stop
