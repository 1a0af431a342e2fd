"""Files that are no cores, and cores that are not whole."""

import gzip
import json
import os
import shutil
import subprocess

import pytest

from .harness.compile import compile_library
from .harness.lab import pyext
from .harness.matrix import PYEXT
from .harness.reports import assert_matches_truth, assert_whole, shown

CRASHING = "native.stop_here(truth())"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file or directory"),
        (lambda path: path.mkdir(), "it is not a regular file"),
        (os.mkfifo, "it is not a regular file"),
        (lambda path: path.touch(), "is empty, not a core file"),
        (lambda path: path.write_text("print(1)\n" * 50), "is not a core file"),
        (lambda path: shutil.copy(PYEXT, path), "is a program or library, not a core file"),
        (lambda path: path.write_bytes(gzip.compress(b"core")), "not a core file"),
    ],
)
def test_no_core(tmp_path, make, message):
    make(tmp_path / "file")
    result = pyext("core", tmp_path / "file", status=1)
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert result.stdout == ""


def test_core_cut_short(lab):
    core = lab.kernel_core(lab.write("debian", CRASHING))
    os.truncate(core, core.stat().st_size // 2)
    text = pyext("core", core).stdout
    assert "The core is cut short" in text
    assert "C++ stop_here" in text
    assert "The native stack ends early: the stack cannot be read" in text
    os.truncate(core, 100_000)
    text = pyext("core", core).stdout
    assert (
        "Python's list of threads ends early" in text
        or "state cannot be read" in text
        or "memory cannot be read" in text
    )
    assert "no Python state" not in text
    os.truncate(core, 200)
    assert "cut short or damaged" in pyext("core", core, status=1).stderr


def test_another_build_of_a_library_is_noticed_and_a_sysroot_mends_it(lab, native_library):
    library = shutil.copy(native_library, lab.folder / "libnative.so")
    lab.env["PYEXT_NATIVE"] = str(library)
    core = lab.kernel_core(lab.write("debian", CRASHING))
    saved = lab.folder / "root" / library.relative_to("/")
    saved.parent.mkdir(parents=True)
    library.rename(saved)
    compile_library("native.cpp", library, "-O0")

    text = pyext("core", core).stdout
    assert "native.cpp" not in text
    assert "another build than the one that was loaded" in text
    assert "Py  <module> at program.py:2" in text

    output = pyext("core", core, "--json", "--sysroot", lab.folder / "root").stdout
    report = json.loads(output)["processes"][0]
    assert_whole(report)
    assert_matches_truth(report, lab.truth())
    assert shown(report["threads"][0]) == ["stop_here", "<module>"]


def test_a_debugger_sees_a_library_that_is_replaced_between_commands(lab, native_library):
    library = lab.folder / "libnative.so"
    subprocess.run(["strip", "-o", library, native_library], check=True)
    lab.env["PYEXT_NATIVE"] = str(library)
    argv = lab.write("debian", CRASHING)
    replace = f"shell rm {library} && cp {native_library} {library}"
    commands = ["py-native-bt", replace, "py-native-bt"]
    before, _, after = lab.debug("gdb", commands, argv=argv, core=lab.kernel_core(argv))
    assert "C++ stop_here (libnative.so)" in before
    assert "C++ stop_here at native.cpp:" in after


def test_unknown_command(lab):
    core = lab.kernel_core(lab.write("debian", CRASHING))
    error = pyext("core", core, "-x", "bt", status=1).stderr
    assert 'there is no command "bt". The commands are py-native-bt, ' in error
