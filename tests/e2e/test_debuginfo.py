"""pyext debuginfo, on real builds."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from .harness.debuggers import TIMEOUT, run_debugger
from .harness.lab import pyext
from .harness.matrix import PYEXT, prefix, program, wide
from .harness.project import Project, nvcc, place

TRIANGLE = place("triangle", "arithmetic.cpp")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def debuginfo(project, *arguments, **options):
    result = pyext("debuginfo", *arguments, "-p", project.build, cwd=project.source, **options)
    return result.stdout + result.stderr


def hits(location, argv, **options):
    commands = ["set breakpoint pending on", f"break {location}", "run"]
    return bool(
        re.search(
            r"Breakpoint 1(\.\d)?, ",
            run_debugger("gdb", commands, argv=argv, load=False, **options)[2],
        )
    )


def changed(before, after):
    paths = {path for path in {*before, *after} if ".pyext-debuginfo" not in path.parts}
    return {path.name for path in paths if before.get(path) != after.get(path)}


def inventory(library):
    return json.loads(pyext("debuginfo", "--inspect", library, "--json").stdout)


def with_lines(library):
    return {
        os.path.basename(each["file"]) for each in inventory(library)["sources"] if each["lines"]
    }


def cuobjdump(*arguments):
    tool = program("cuobjdump")
    env = {**os.environ, "PATH": os.path.dirname(tool)}
    return subprocess.check_output([tool, *arguments], text=True, env=env, errors="replace")


AWKWARD = [
    "-DSTRIP=ON",
    "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON",
    "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
    "-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON",
    "-DCMAKE_CXX_USE_RESPONSE_FILE_FOR_OBJECTS=ON",
    "-DCMAKE_CXX_USE_RESPONSE_FILE_FOR_LIBRARIES=ON",
]


@pytest.mark.parametrize("generator", ["Ninja", wide("Unix Makefiles")])
def test_cmake_project(project, generator, monkeypatch):
    nvcc()
    monkeypatch.setenv("CCACHE_DIR", str(project.source.parent / "ccache"))
    project.make("-DWITH_CUDA=ON", *AWKWARD, generator=generator)
    kernels, before = project.build / "libkernels.so", project.files()
    argv = project.script(f"front.front_sum(4)\nctypes.CDLL({str(kernels)!r}).launch_scale(1)")
    host_line = place("launch_scale", "kernels.cu")
    assert not hits(TRIANGLE, argv)
    assert ".debug_info" not in cuobjdump("-elf", kernels)

    assert "-g -O0" in debuginfo(project, "arithmetic.cpp", "--dry-run")
    assert project.files() == before
    assert "[3/3] Linking" in debuginfo(project, "arithmetic.cpp")
    assert changed(before, project.files()) == {"libfront.so"}
    assert hits(TRIANGLE, argv)
    assert with_lines(project.build / "libfront.so") == {"arithmetic.cpp"}

    assert "Keeping the object of" in debuginfo(project, "kernels.cu")
    assert changed(before, project.files()) == {"libfront.so", "libkernels.so"}
    assert ".debug_info" in cuobjdump("-elf", kernels)
    assert hits(host_line, argv)
    debuginfo(project, "kernels.cu", "--lineinfo")
    assert {code["debug"] for each in inventory(kernels)["kernels"] for code in each["code"]} == {
        "-lineinfo"
    }
    listed = debuginfo(project, "--list")
    assert "arithmetic.cpp (-g -O0)" in listed
    assert "kernels.cu (-g -lineinfo)" in listed

    debuginfo(project, "--undo", "kernels.cu")
    assert changed(before, project.files()) == {"libfront.so"}
    debuginfo(project, "--undo")
    assert project.files() == before
    assert not re.search("Building|Linking", project.make_again())


LTO_TARGETS = "arch=compute_80,code=[compute_80,sm_80,lto_80]"
REJECTED_BESIDE_G = [
    "-Xptxas=-O3 -dlto",
    f"--ptxas-options=-v,-O2 -gencode {LTO_TARGETS} --optimize 3",
    wide("-Xptxas --opt-level=3 -lto -Xcicc -O3"),
    wide("-Xptxas --opt-level -Xptxas 3,-v -arch=lto_80 -dlto"),
    wide(f"--ptxas-options '-v --opt-level 2' --generate-code={LTO_TARGETS} -O 2"),
    wide("-Xptxas -O3,-v --dlink-time-opt --gen-opt-lto -Ofc min"),
]


@pytest.mark.parametrize("flags", REJECTED_BESIDE_G)
def test_flags_that_nvcc_rejects_beside_g(project, flags):
    project.build.mkdir()
    source, library = project.source / "kernels.cu", project.build / "libkernels.so"
    compile_it = f"{nvcc()} {flags} -Xcompiler -fPIC -dc '{source}' -o kernels.o"
    link = "g++ -shared kernels.o -o libkernels.so"  # A device link would need libnvvm.
    (project.build / "build.ninja").write_text(
        f"rule compile\n  command = {compile_it}\nrule link\n  command = {link}\n"
        f"build kernels.o: compile {str(source).replace(' ', '$ ')}\n"
        "build libkernels.so: link kernels.o\n"
    )
    subprocess.run(["ninja"], cwd=project.build, check=True)
    assert subprocess.call(f"{compile_it}.2 -G", shell=True, cwd=project.build) != 0
    planned = debuginfo(project, "kernels.cu", "--dry-run")
    assert ("=-v " in planned) == ("-v" in flags)
    debuginfo(project, "kernels.cu")
    assert ".debug_info" in cuobjdump("-elf", library)


def test_next_ordinary_build_is_right_and_is_not_undone(project):
    project.make()
    debuginfo(project, "front.cpp")
    assert "Building" not in project.make_again()
    source = project.source / "arithmetic.cpp"
    source.write_text(source.read_text().replace("number + 1", "number + 2"))
    project.make_again()
    built = (project.build / "libfront.so").read_bytes()
    assert "nothing to undo" in debuginfo(project, "--undo")
    assert (project.build / "libfront.so").read_bytes() == built
    assert "sum 14" in subprocess.check_output(project.script(), text=True)


def test_changed_header_needs_a_build_and_a_touch_does_not_lose_the_original(project):
    before = project.make().files()
    debuginfo(project, "front.cpp")
    (project.build / "libfront.so").touch()
    (project.source / "arithmetic.h").touch()
    assert "arithmetic.h has changed since the last build" in debuginfo(
        project, "front.cpp", status=1
    )
    debuginfo(project, "--undo")
    assert project.files() == before


def test_failure_and_interruption_leave_the_build_as_it_was(project):
    before = project.make().files()
    source = project.source / "front.cpp"
    text = source.read_text()
    source.write_text(text + "broken")
    output = debuginfo(project, "helper.cpp", "front.cpp", status=1)
    assert "error: " in output
    assert "the build is as it was" in output
    assert project.files() == before

    # The compiler waits for ever at this include.
    os.mkfifo(project.source / "never.h")
    source.write_text(text + '#include "never.h"\n')
    command = [PYEXT, "debuginfo", "helper.cpp", "front.cpp", "-p", project.build]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child, open(
        project.source / "never.h", "w"
    ):
        assert "another pyext" in debuginfo(project, "helper.cpp", status=1)
        child.send_signal(signal.SIGINT)
        assert child.wait(TIMEOUT) == -signal.SIGINT
    assert project.files() == before


def test_installed_copies(project, monkeypatch):
    library = project.make().build / "libfront.so"
    exact, stripped = (
        project.source / "package/libfront.so",
        project.source.parent / "site/p/libfront.so",
    )
    for copy in (exact, stripped):
        copy.parent.mkdir(parents=True)
        shutil.copy(library, copy)
    subprocess.run(["strip", stripped], check=True)
    original, other = exact.read_bytes(), stripped.read_bytes()
    monkeypatch.setenv("PYTHONPATH", str(stripped.parents[1]))
    output = debuginfo(project, "arithmetic.cpp", "--python", program("3.13"))
    assert f"Python may load {stripped} instead" in output
    assert hits(TRIANGLE, project.script(folder=exact.parent))
    debuginfo(project, "--undo")
    assert (exact.read_bytes(), stripped.read_bytes()) == (original, other)


def test_bad_input(project):
    project.make()
    header = debuginfo(project, "arithmetic.h", status=1)
    assert "is a header" in header
    assert "front.cpp" in header
    assert f"Did you mean {project.source}/helper.cpp?" in debuginfo(project, "helpr.cpp", status=1)
    assert "has not rebuilt" in debuginfo(project, "--undo", "helper.cpp", status=1)
    assert (
        "neither a build.ninja"
        in pyext("debuginfo", "a.cpp", "-p", project.source, status=1).stderr
    )
    assert "ELF" in pyext("debuginfo", "--inspect", project.source / "front.cpp", status=1).stderr
    assert not (project.build / ".pyext-debuginfo").exists()


@pytest.mark.wide
def test_torch_extension(lab):
    source = lab.folder / "twice.cpp"
    source.write_text(
        "#include <torch/library.h>\nlong twice(long x) {\n  return 2 * x;\n}\n"
        'TORCH_LIBRARY(mine, m) { m.def("twice", twice); }\n'
    )
    (lab.folder / "ext").mkdir()
    argv = lab.write(
        "torch-2.14",
        f"""
import torch.utils.cpp_extension as e, torch
e.load("twice", [{str(source)!r}], ["-O2"], build_directory="ext", is_python_module=False)
torch.ops.mine.twice(2)
""",
    )
    subprocess.run(argv, cwd=lab.folder, env=lab.env, check=True)

    def run():
        return lab.debug("gdb", ["break twice.cpp:3", "run"], argv=argv, launcher=True)[1]

    assert "To mend it: pyext debuginfo twice.cpp -p ext" in run()
    pyext("debuginfo", source, "-p", lab.folder / "ext")
    assert "twice (x=2) at" in run()


def cuobjdump_kernels(library):
    """For each kernel and architecture, the flag that its sections or its PTX show."""
    found = set()
    for part in cuobjdump("-elf", "-ptx", library).split("Fatbin ")[1:]:
        architecture = re.search(r"arch = sm_(\w+)", part)[1]
        if part.startswith("ptx"):
            names, kind = re.findall(r"\.entry (\w+)", part), "compute_"
            full, lines = bool(re.search(r"\.target.*debug", part)), ".loc" in part.split()
        else:
            names, kind = re.findall(r"\.nv\.constant0\.(\w+)", part), "sm_"
            full, lines = " .debug_info" in part, " .debug_line" in part
        flag = "-G" if full else "-lineinfo" if lines else "neither"
        found |= {(name, kind + architecture, flag) for name in names}
    return found


def pyext_kernels(library):
    kernels = inventory(library)["kernels"]
    return {
        (each["symbol"], code["architecture"], code["debug"])
        for each in kernels
        for code in each["code"]
    }


@pytest.mark.parametrize(
    "flags",
    [
        "-G",
        "-lineinfo",
        "",
        "-gencode arch=compute_80,code=compute_80 -lineinfo",
        "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=sm_90a"
        " -Xfatbin -compress-all",
        "-G --compress-mode=speed",
        "--no-compress",
    ],
)
def test_kernels_agree_with_cuobjdump(project, flags):
    library = project.source / "libkernels.so"
    build = [nvcc(), *flags.split(), "-shared", "-Xcompiler", "-fPIC", "-o", library]
    subprocess.run([*build, project.source / "kernels.cu"], check=True)
    found = pyext_kernels(library)
    assert found == cuobjdump_kernels(library)
    assert {name for name, *_ in found} == {"_Z5scalePff", "clear"}
    text = pyext("debuginfo", "--inspect", library).stdout
    assert re.search(r"\n  scale  (sm|compute)_\d+", text)
    assert "kernels.cu" in text


@pytest.mark.wide
def test_kernels_of_the_torch_wheel_agree_with_cuobjdump():
    (library,) = prefix("torch-pypi").glob("lib/python3*/site-packages/torch/lib/libtorch_cuda.so")
    wanted = set()
    for part in cuobjdump("-res-usage", library).split("Fatbin elf")[1:]:
        architecture = re.search(r"arch = (\w+)", part)[1]
        wanted |= {(name, architecture) for name in re.findall(r"Function (\S+):", part)}
    found = {(name, architecture) for name, architecture, _ in pyext_kernels(library)}
    assert len(wanted) > 1000
    assert {each for each in found if each[1].startswith("sm_")} == wanted
