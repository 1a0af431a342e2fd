"""Each reason for which a breakpoint does not bind, brought about for real."""

import os
import shlex
import shutil
import subprocess

import pytest

from .harness.debuggers import pending_allowed, run_debugger
from .harness.lab import pyext
from .harness.matrix import wide
from .harness.project import Project, nvcc, place

TRIANGLE = place("triangle", "arithmetic.cpp")

MOSTLY_IN_GDB = pytest.mark.parametrize("debugger", ["gdb", wide("lldb")])


@pytest.fixture(params=["gdb", "lldb"])
def debugger(request):
    return request.param


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def report(debugger, project, *locations, argv=None, then=()):
    """All that is printed from `run` on."""
    commands = [*pending_allowed(debugger), *(f"b {each}" for each in locations)]
    outputs = run_debugger(
        debugger, [*commands, "run", *then], argv=argv or project.script(), cwd=project.source
    )
    return "".join(outputs[len(commands) :])


def remedy(text):
    return shlex.split(text.partition("To mend it: ")[2].splitlines()[0])


def test_built_without_g_and_the_command_mends_it(debugger, project):
    project.make()
    text = report(debugger, project, TRIANGLE)
    assert f"({TRIANGLE}) never bound." in text
    assert "libfront.so holds arithmetic.cpp, but it was built without -g." in text
    assert remedy(text) == ["pyext", "debuginfo", "arithmetic.cpp", "-p", "build dir"]
    pyext(*remedy(text)[1:], cwd=project.source)
    assert "count=4" in report(debugger, project, TRIANGLE)


def test_never_loaded(debugger, project):
    project.make_by_hand("-g")
    argv = [project.script()[0], "-c", "pass"]
    text = report(debugger, project, TRIANGLE, "helper_check", argv=argv)
    for library in ("libfront.so", "libhelper.so"):
        assert f"It is in {project.build / library}, which the program never loaded." in text


@MOSTLY_IN_GDB
def test_stripped(debugger, project):
    project.make_by_hand("-g", "-s", "-fvisibility=default")
    text = report(debugger, project, TRIANGLE, "initialise_helper")
    assert "libfront.so is stripped, so it has no lines" in text
    assert "It probably holds helper.cpp." in text


@MOSTLY_IN_GDB
def test_another_copy_was_loaded(debugger, project):
    installed = shutil.copytree(project.make_by_hand().build, project.source.parent / "installed")
    project.make_by_hand("-g")
    argv = project.script(folder=installed)
    text = report(debugger, project, TRIANGLE, argv=argv)
    assert f"The program loaded {installed}/libfront.so, which is another copy" in text
    subprocess.run(remedy(text), cwd=project.source, check=True)
    assert "count=4" in report(debugger, project, TRIANGLE, argv=argv)


@MOSTLY_IN_GDB
def test_unrelated_library_of_the_same_name_is_no_copy(debugger, project):
    other = project.source.parent / "other"
    other.mkdir()
    shutil.copy(project.make_by_hand("-g", "-O2").build / "libhelper.so", other / "libfront.so")
    text = report(debugger, project, TRIANGLE, argv=project.script("", folder=other))
    assert "which the program never loaded" in text


@MOSTLY_IN_GDB
def test_source_is_newer(debugger, project):
    project.make_by_hand("-g")
    with open(project.source / "front.cpp", "a") as source:
        source.write("\n" * 20 + "int added() {\n  return 1;\n}\n")
    os.utime(project.build / "libfront.so", (1, 1))
    text = report(debugger, project, "front.cpp:36", "added")
    assert "front.cpp is newer than" in text
    assert "front.cpp, which is newer than" in text


@MOSTLY_IN_GDB
def test_optimised_away(debugger, project):
    project.make_by_hand("-g", "-O2")
    line = place("never_called", "arithmetic.cpp")
    assert "of arithmetic.cpp was optimised away or inlined in" in report(debugger, project, line)
    project.make_by_hand("-O2")
    text = report(debugger, project, "add_one")
    assert "it was inlined or optimised away" in text
    assert remedy(text)[:3] == ["pyext", "debuginfo", "arithmetic.cpp"]


@MOSTLY_IN_GDB
def test_misspelt(debugger, project):
    project.make_by_hand("-g")
    text = report(debugger, project, "sample::triangel", "other::triangle", "arithmetik.cpp:3")
    assert text.count("Did you mean sample::triangle?") == 2
    assert "Did you mean arithmetic.cpp?" in text


@MOSTLY_IN_GDB
def test_device_code_lacks_g(debugger, project):
    library = project.make_by_hand().build / "libkernels.so"
    build = [
        nvcc(),
        "-g",
        "-shared",
        "-Xcompiler",
        "-fPIC",
        "-o",
        library,
        project.source / "kernels.cu",
    ]
    subprocess.run(build, check=True)
    argv = project.script(f"ctypes.CDLL({str(library)!r})\nfront.front_sum(1)")
    line = place("scale", "kernels.cu")
    text = report(debugger, project, "front_sum", argv=argv, then=[f"break-why {line}"])
    assert "libkernels.so was built without -G." in text
    assert remedy(text)[:3] == ["pyext", "debuginfo", "kernels.cu"]


def test_is_silent_when_all_is_well(debugger, project):
    project.make_by_hand("-g")
    text = report(debugger, project, TRIANGLE, then=["break-why", "break-why 7", "continue"])
    assert "Every breakpoint is bound" in text
    assert "there is no breakpoint 7" in text
    assert "To mend it" not in text
