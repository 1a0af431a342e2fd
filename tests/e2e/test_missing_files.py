"""Libraries that were replaced under a running job, and cores whose files are gone or have moved."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.compile import compile_library, compile_program
from .harness.lab import pyext, wait_until_settled
from .harness.matrix import PYTHONS, mostly_wide, prefix, program
from .harness.reports import (
    assert_matches_truth,
    assert_whole,
    functions,
    in_order,
    named,
    python_frames,
    shown,
)

NESTED = """import threading
threading.Thread(target=native.park, name="parked", daemon=True).start()
native.wait_until_parked(1)
def inner(rate): native.stop_here((truth(), __import__("linecache").clearcache())[0])
native.call_back(Callback(lambda: inner(0.25)))
"""
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")


def process_in(result):
    (process,) = json.loads(result.stdout)["processes"]
    return process


def upgrade(path):
    """As a package manager does it: another file takes the name."""
    Path(f"{path}.new").write_bytes(Path("/bin/true").read_bytes())
    os.replace(f"{path}.new", path)


@pytest.fixture
def private_python(users_lab):
    """A Python that loads its libpython and libc from copies. Returns its command and those."""
    lab, release = users_lab, Path(program("debian")).resolve().name
    names = [f"lib{release}.so.1.0", "libc.so.6"]
    copies = [shutil.copy(LIBRARIES / name, lab.folder) for name in names]
    flags = [copies[0], f"-Wl,-rpath,{lab.folder}"]
    python = compile_program("python_main.cpp", lab.folder / "server", *flags)
    return [python, lab.write("debian", NESTED)[1]], copies


@pytest.mark.parametrize("way", ["dump", "dump --no-pause", "dump --children", "gdb"])
def test_an_ordinary_user_reads_a_job_whose_libraries_were_upgraded(users_lab, private_python, way):
    lab, (argv, copies) = users_lab, private_python
    with lab.running(argv) as child:
        for path in (*copies, lab.env["PYEXT_NATIVE"]):
            upgrade(path)
        wait_until_settled(child.pid)
        if way == "gdb":
            commands = ["py-native-bt all --json", "py-print rate", "detach"]
            report, rate, _ = lab.debug("gdb", commands, pid=child.pid)
            process = json.loads(report)["processes"][0]
            assert "0.25" in rate
        else:
            process = process_in(lab.pyext(*way.split(), child.pid, "--json"))
    assert_matches_truth(process, lab.truth())
    assert "libnative.so" in process["notes"][-1]
    assert "from memory" in process["notes"][-1]
    if way != "dump --no-pause":
        assert_whole({**process, "notes": []})
        wanted = ["stop_here", "inner", "call_back", "<module>"]
        assert in_order(wanted, shown(named(process, "MainThread")))


def test_python_breakpoint_in_a_job_whose_libraries_were_upgraded(users_lab, private_python):
    lab, (argv, copies) = users_lab, private_python
    lab.write(
        "debian", "import time\nprint('stopped', flush=True)\nwhile True:\n    time.sleep(0.01)"
    )
    with lab.running(argv, finishes=False) as child:
        upgrade(copies[0])
        commands = ["py-break program.py:5", "continue", "detach"]
        assert "Python breakpoint 1, " in lab.debug("gdb", commands, pid=child.pid)[1]


@pytest.mark.privileged
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can open a deleted file that is mapped")
def test_root_reads_the_deleted_file_itself(lab, native_library):
    lab.env["PYEXT_NATIVE"] = copy = str(shutil.copy(native_library, lab.folder))
    with lab.running(lab.write("debian", NESTED)) as child:
        os.unlink(copy)
        assert "C++ stop_here at native.cpp:" in pyext("dump", child.pid).stdout


def copy_of_python(lab, python):
    """A virtual environment with a copy of the program."""
    copy = lab.folder / "venv/bin/python3"
    copy.parent.mkdir(parents=True)
    shutil.copy(program(python), copy)
    (copy.parents[1] / "pyvenv.cfg").write_text(f"home = {prefix(python)}/bin\n")
    lab.env["LD_LIBRARY_PATH"] = f"{prefix(python)}/lib"
    return copy


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.8", "debian", "3.12", "3.14t"))
def test_a_core_gives_python_frames_without_its_program(lab, python):
    copy = copy_of_python(lab, python)
    core = lab.kernel_core([copy, lab.write(python, NESTED)[1]])
    copy.unlink()
    process = process_in(pyext("core", core, "--json"))
    assert_matches_truth(process, lab.truth())
    assert f"for {copy}, the file is missing" in str(named(process, "MainThread")["notes"])
    assert "rate = 0.25" in pyext("core", core, "--locals").stdout


def test_a_core_gives_python_frames_without_any_file(users_lab, private_python):
    lab, (argv, copies) = users_lab, private_python
    core = lab.kernel_core(argv)
    for path in (argv[0], *copies, lab.env["PYEXT_NATIVE"]):
        os.unlink(path)
    process = process_in(lab.pyext("core", core, "--json"))
    assert_matches_truth(process, lab.truth())
    assert process["findings"][0]["kind"] == "null_pointer"


@pytest.fixture(scope="module")
def hidden_python(tmp_path_factory):
    """A program with a static libpython, of which it exports nothing. lld has linked it."""
    (archive,) = Path("/usr/lib").glob(
        f"python3*/config-*/lib{Path(program('debian')).resolve().name}-pic.a"
    )
    flags = [archive, "-lm", "-lz", "-lexpat", "-s", "-B/usr/lib/llvm-22/bin", "-fuse-ld=lld"]
    return compile_program("python_main.cpp", tmp_path_factory.mktemp("hidden") / "server", *flags)


def test_an_embedded_python_without_its_file(lab, hidden_python):
    (lab.folder / "job.py").write_text(
        "import os, sys\ndef work():\n    os.abort() if 'PYEXT_STOP' in os.environ else sys.stdin.read()\n"
        "print('stopped', flush=True)\nwork()"
    )
    copy = Path(shutil.copy(hidden_python, lab.folder))
    core = lab.kernel_core([copy, lab.folder / "job.py"], signal.SIGABRT)
    # The loader is the process's program then, so /proc/PID/exe does not lead to the file.
    with lab.running(["/lib64/ld-linux-x86-64.so.2", copy, "job.py"]) as child:
        copy.unlink()
        wait_until_settled(child.pid)
        assert "Py  work at job.py:3" in pyext("dump", "--children", child.pid).stdout
    assert "Py  work at job.py:3" in pyext("core", core).stdout


@pytest.fixture
def moved(lab, native_library):
    """A core, and the folder into which all its own files have gone."""
    project = lab.folder / "project"
    (project / "app").mkdir(parents=True)
    lab.env["PYEXT_NATIVE"] = shutil.copy(native_library, project)
    core = lab.kernel_core(lab.write("debian", NESTED, "project/app/train.py"))
    (lab.folder / "backup").mkdir()
    return core, project.rename(lab.folder / "backup/monday")


def main_thread(core, *folders):
    options = [word for folder in folders for word in ("--search", folder)]
    process = process_in(pyext("core", core, "--json", *options))
    return process, named(process, "MainThread")


def test_search_finds_libraries_and_sources(lab, moved):
    core, folder = moved
    assert "the file is missing" in main_thread(core)[1]["notes"][0]
    process, thread = main_thread(core, folder.parent)
    assert_matches_truth(process, lab.truth())
    assert (thread["notes"], thread["frames"][0]["file"].endswith("native.cpp")) == ([], True)
    assert process["notes"] == [
        f"The source lines for {lab.folder}/project/ come from {folder}/, and are right only if "
        "those files are the same."
    ]


def test_search_goes_by_the_build_id_and_not_by_the_name(lab, moved):
    core, folder = moved
    (lab.folder / "other").mkdir()
    (folder / "libnative.so").rename(lab.folder / "other/libnative-1a2b3c4d.so.1")
    compile_library("native.cpp", folder / "libnative.so", "-O0")
    assert "another build" in main_thread(core, folder)[1]["notes"][0]
    assert functions(main_thread(core, folder, lab.folder / "other")[1])[0] == "stop_here"


@pytest.mark.parametrize(
    "split",
    [
        "objcopy --only-keep-debug libnative.so a.debug; strip libnative.so",
        "eu-strip -f a.debug libnative.so",
    ],
)
def test_search_finds_a_debug_file_and_does_not_take_it_for_the_library(moved, split):
    core, folder = moved
    subprocess.run(["sh", "-ec", split], cwd=folder, check=True)
    _, thread = main_thread(core, folder)
    assert (thread["notes"], thread["frames"][0]["file"].endswith("native.cpp")) == ([], True)
    (folder / "libnative.so").unlink()
    assert (
        "for " + str(folder.parents[1] / "project/libnative.so")
        in main_thread(core, folder)[1]["notes"][0]
    )


def test_search_shows_no_source_that_may_be_another_file(moved):
    core, folder = moved
    shutil.copytree(folder, folder.with_name("tuesday"))
    assert python_frames(main_thread(core, folder.parent)[1])[0]["source"] is None
    (folder / "app").rename(folder / "unrelated")
    assert python_frames(main_thread(core, folder)[1])[0]["source"] is None
    assert python_frames(main_thread(core, folder / "unrelated")[1])[0]["source"].startswith(
        "def inner"
    )


def test_search_shows_no_file_that_lacks_the_function(moved):
    core, folder = moved
    (folder / "app/train.py").write_text("unrelated = 1\n" * 20)
    process, thread = main_thread(core, folder)
    assert [frame["source"] for frame in python_frames(thread)] == [None] * 3
    assert process["notes"] == []


def test_search_needs_a_folder(moved):
    assert "absent" in pyext("core", moved[0], "--search", "absent", status=2).stderr


def test_mini_debug_info(lab):
    """The steps are those of rpm's find-debuginfo."""
    steps = """
nm -D lib.so --format=posix --defined-only | awk '{print $1}' | sort > exported
nm lib.so --format=posix --defined-only | awk '$2 ~ /[Tt]/ {print $1}' | sort > all
comm -13 exported all > kept
objcopy --only-keep-debug lib.so debug
objcopy -S --remove-section .gdb_index --remove-section .comment --keep-symbols=kept debug mini
strip lib.so
cp lib.so plain.so
xz mini
objcopy --add-section .gnu_debugdata=mini.xz lib.so
head -c 99 mini.xz > cut.xz
objcopy --add-section .gnu_debugdata=cut.xz plain.so damaged.so
"""
    compile_library("native.cpp", lab.folder / "lib.so", "-O0")
    subprocess.run(["sh", "-ec", steps], cwd=lab.folder, check=True)
    source = "waiter = Callback(lambda: None)\nnative_with_gil.hold_gil_against(waiter, b'')\nos._exit(0)"

    def names(library):
        lab.env["PYEXT_NATIVE"] = str(lab.folder / library)
        threads = lab.view("dump", lab.write("debian", source)).report["threads"]
        return {frame["function"] for thread in threads for frame in thread["frames"]}

    gained = names("lib.so") - names("plain.so")
    assert [name for name in gained if name.startswith("hold_gil_against::")], gained
    assert "hold_gil_against" in names("lib.so") & names("damaged.so")


@pytest.mark.parametrize("launcher", [False, True])
def test_a_breakpoint_in_an_upgraded_library_is_explained(lab, native_library, launcher):
    lab.env["PYEXT_NATIVE"] = copy = str(shutil.copy(native_library, lab.folder))
    with lab.running(lab.write("debian", NESTED)) as child:
        compile_library("native.cpp", lab.folder / "new.so", "-O0").replace(copy)
        commands = ["break crash_in_libc", "info breakpoints", "break-why", "delete", "detach"]
        _, listed, why, *_ = lab.debug("gdb", commands, pid=child.pid, launcher=launcher)
    assert f"{copy} was replaced after the program loaded it" in why
    assert ("<PENDING>" in listed) == launcher


def test_an_array_whose_library_is_missing(lab):
    (package,) = prefix("torch-2.14").glob("lib/python3.??/site-packages/numpy")
    shutil.copytree(package, lab.folder / "numpy", ignore=shutil.ignore_patterns("tests"))
    lab.env["LD_LIBRARY_PATH"] = f"{prefix('torch-2.14')}/lib"
    source = "import numpy\nrows = numpy.ones(3)\nnumpy.frompyfunc(lambda _: native.stop_here(b''), 1, 1)(1)"
    core = lab.kernel_core(lab.write("torch-2.14", source))
    (lab.folder / "numpy").rename(lab.folder / "moved")
    command = ["core", core, "-x", "print-tensor rows"]
    assert "the library that defines its type is missing" in pyext(*command, status=1).stderr
    assert "[1.0, 1.0, 1.0]" in pyext(*command, "--search", lab.folder / "moved").stdout
    assert "`pyext core --search DIR`" in pyext("core", core).stdout
