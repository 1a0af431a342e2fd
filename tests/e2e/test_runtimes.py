"""libc++, TLS descriptors, musl, and loaders and layouts that are not this system's."""

import json
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from tools.dev import systems

from .harness.compile import compile_library, compile_program
from .harness.lab import pyext, wait_until_settled
from .harness.matrix import GLIBCS, installed, prefix, program
from .harness.reports import assert_matches_truth, functions, in_order, named, shown
from .test_diagnosis import messages, with_faults

LOADER = "/lib64/ld-linux-x86-64.so.2"
THROWN = {
    0: "std::out_of_range: row 7 of 3",
    1: "OutOfCheese: no cheese left",
    2: "char const*: plain words",
    3: "std::runtime_error: again",
    5: ": short",
    6: ": a text that is too long to fit into the object",
}


@pytest.fixture(scope="module")
def with_libcxx(tmp_path_factory):
    root = installed(systems.LIBCXX).prefix
    flags = ["-g", "-stdlib=libc++", "-nostdinc++", f"-isystem{root}/include/c++/v1"]
    flags += [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lc++abi"]
    if not shutil.which("clang++-22"):
        pytest.skip("there is no clang++-22")
    output = tmp_path_factory.mktemp("libcxx") / "faults.so"
    return compile_library("faults.cpp", output, *flags, compiler="clang++-22")


@pytest.mark.parametrize("kind", THROWN)
def test_uncaught_exception_of_libcxx(lab, with_libcxx, kind):
    source = f"assert 'libstdc++' not in open('/proc/self/maps').read()\nfaults.throw_one({kind})"
    argv = with_faults(lab, with_libcxx, source)
    lab.env["PYEXT_NATIVE"] = "libc.so.6"
    _, (process,) = lab.supervise(argv, status=-signal.SIGABRT)
    assert messages(process)["uncaught_exception"].endswith(THROWN[kind])


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_break_on_throw_with_libcxx(lab, with_libcxx, debugger):
    lab.env["PYEXT_NATIVE"] = "libc.so.6"
    argv = with_faults(lab, with_libcxx, "for kind in 1, 0: faults.throw_and_catch(kind)")
    _, stop = lab.debug(debugger, ["break-on-throw std::logic_error", "run"], argv=argv)
    assert "break-on-throw 1: std::out_of_range: row 7 of 3\n" in stop


@pytest.mark.parametrize("in_thread", [False, True])
def test_thread_local_variables_behind_descriptors(lab, in_thread):
    """The library has a runtime of its own, and the linker relaxes none of its TLS descriptors."""
    library = compile_library(
        "descriptors.cpp",
        lab.folder / "own.so",
        "-mtls-dialect=gnu2",
        "-static-libstdc++",
        "-Wl,-Bsymbolic",
    )
    assert "TLSDESC" in subprocess.check_output(["readelf", "-r", library], text=True)
    call = (
        "__import__('threading').Thread(target=faults.fail).start()"
        if in_thread
        else "faults.fail()"
    )
    _, (process,) = lab.supervise(with_faults(lab, library, call), status=-signal.SIGABRT)
    assert messages(process)["uncaught_exception"].endswith("std::length_error: too long")


@pytest.mark.parametrize("viewer", ["dump", "core"])
@pytest.mark.parametrize("alignment", ["0x10000", "0x200000"])
def test_small_library_whose_segments_are_far_apart(lab, viewer, alignment):
    """Older linkers lay files out so, and its data is then mapped from its first page too."""
    flags = [f"-Wl,-z,max-page-size={alignment},-z,noseparate-code,-z,norelro"]
    library = compile_library("tiny.cpp", lab.folder / "libtiny.so", *flags)
    source = f"""ctypes.CDLL('{library}').pass_on(Callback(lambda: native.stop_here(truth(
    offsets=[line.split()[2] for line in open('/proc/self/maps') if 'libtiny' in line]))))"""
    view = lab.view(viewer, lab.write("debian", source))
    assert view.truth["offsets"].count("00000000") == 2
    assert in_order(["<lambda>", "pass_on", "<module>"], shown(view.report["threads"][0]))
    _, stop = lab.debug(
        "gdb", ["break pass_on", "run"], argv=lab.write("debian", source), launcher=True
    )
    assert "in pass_on" in stop


def test_breakpoint_in_another_namespace(lab, faults):
    source = f"""libc = ctypes.CDLL(None)
libc.dlmopen.restype = ctypes.c_void_p
ctypes.CDLL("", handle=libc.dlmopen(ctypes.c_long(-1), b"{faults}", 2)).divide(6, 3)
"""
    _, stop = lab.debug(
        "gdb-18", ["break divide", "run"], argv=lab.write("debian", source), launcher=True
    )
    assert "divide (" in stop


@pytest.mark.parametrize("python", ["debian", *GLIBCS])
def test_loads_are_still_followed_after_a_namespace_is_closed(lab, python):
    library = compile_library("tiny.cpp", lab.folder / "libtiny.so", "-nostdlib")
    (lab.folder / "load.py").write_text(f"""import ctypes
libc = ctypes.CDLL(None)
libc.dlmopen.restype = ctypes.c_void_p
libc.dlclose(ctypes.c_void_p(libc.dlmopen(ctypes.c_long(-1), b"libm.so.6", 2)))
import _json
ctypes.CDLL("{library}").pass_on(ctypes.CFUNCTYPE(None)(lambda: None))
""")
    commands = ["break pass_on", "run", "continue"]
    _, stop, end = lab.debug("gdb", commands, argv=[program(python), "load.py"], launcher=True)
    assert "in pass_on" in stop
    assert "exited normally" in end


def test_a_library_named_like_musls_is_not_taken_for_it(lab, faults):
    argv = with_faults(lab, shutil.copy(faults, lab.folder / "libc.so"), "faults.free_twice()")
    _, (process,) = lab.supervise(argv, status=-signal.SIGABRT)
    assert (process["notes"], list(messages(process))) == ([], ["abort"])


def python_with_loader(lab, *edits):
    """A Python whose loader has a name that pyext does not know, and these edits to either file."""
    loader, python = lab.folder / "own-loader", lab.folder / "python3"
    shutil.copy(LOADER, loader)
    shutil.copy(program("debian"), python)
    subprocess.run(["patchelf", "--set-interpreter", loader, python], check=True)
    for path in (loader, python):
        content = path.read_bytes()
        for old, new in edits:
            content = content.replace(old, new)
        path.write_bytes(content)
    return python


def debug_with(lab, python, faults, commands):
    argv = [python, with_faults(lab, faults, "faults.divide(6, 3)")[1]]
    return lab.debug("gdb", commands, argv=argv, launcher=True)


def test_loader_of_any_name_is_followed(lab, faults):
    _, stop = debug_with(lab, python_with_loader(lab), faults, ["break-on-load faults", "run"])
    assert f"break-on-load 1: loaded {faults}" in stop


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_loads_are_followed_after_the_loader_was_upgraded(lab, faults, debugger):
    source = f"""import time
print("stopped", flush=True)
while not os.path.exists("go"): time.sleep(0.01)
ctypes.CDLL("{faults}")
"""
    argv = [python_with_loader(lab), lab.write("debian", source)[1]]
    with lab.running(argv) as child:
        other = prefix("glibc-2.39") / "lib64/ld-linux-x86-64.so.2"
        Path(shutil.copy(other, lab.folder)).replace(lab.folder / "own-loader")
        go = "platform shell touch go" if debugger == "lldb" else "shell touch go"
        commands = ["break-on-load faults", go, "continue", "detach"]
        *_, stop, _ = lab.debug(debugger, commands, pid=child.pid, launcher=True)
    assert f"break-on-load 1: loaded {faults}" in stop


def test_says_that_the_loader_has_no_place_for_a_breakpoint(lab, faults):
    python = python_with_loader(lab, (b"_dl_debug_state", b"_dl_debug_stat_"))
    argv = [python, with_faults(lab, faults, "faults.write_to(None)")[1]]
    commands = ["set debug-file-directory", "break-on-load faults", "run"]
    *_, stop = lab.debug("gdb", commands, argv=argv, launcher=True)
    assert (
        "cannot follow the loading of libraries, as the debugger finds no _dl_debug_state" in stop
    )


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_a_stripped_static_program_runs_as_usual(lab, debugger):
    argv = [compile_program("plain.cpp", lab.folder / "plain", "-static", "-s")]
    _, stop = lab.debug(debugger, ["break-on-load absent", "run"], argv=argv, launcher=True)
    assert "SIGABRT" in stop
    assert "cannot follow" not in stop


def test_says_that_it_cannot_follow_loads(lab, faults):
    """The program's DT_DEBUG, which leads to the loader's list, becomes an entry of no meaning."""
    before, after = (struct.pack("3Q", tag, 0, 3) for tag in (21, 0x6FFFFDF8))
    python = python_with_loader(lab, (before, after))
    assert "(DEBUG)" not in subprocess.check_output(["readelf", "-d", python], text=True)
    _, end = debug_with(lab, python, faults, ["break-on-load faults", "run"])
    assert end.count("pyext cannot follow the loading of libraries, as it cannot find") == 1
    assert "pyext cannot tell whether faults loaded" in end
    assert "no library matched" not in end


def test_a_library_that_pyext_cannot_find_costs_no_breakpoint(lab, faults):
    """Its first page moves to anonymous memory, as tools for huge pages move code."""
    source = """import time
libc, word = ctypes.CDLL(None), ctypes.c_long
libc.mmap.restype = word
start = min(int(line.split("-")[0], 16) for line in open("/proc/self/maps") if "faults.so" in line)
page = libc.mmap(None, word(4096), 3, 0x22, -1, word(0))
ctypes.memmove(page, start, 4096)
libc.mremap(word(page), word(4096), word(4096), 3, word(start))
print("stopped", flush=True)
while True: faults.divide(6, 3), time.sleep(0.01)
"""
    with lab.running(with_faults(lab, faults, source), finishes=False) as child:
        attach, _, stop, _ = lab.debug(
            "gdb", [f"attach {child.pid}", "break divide", "continue", "detach"], launcher=True
        )
    assert f"as it cannot find {faults} in the process's memory" in attach
    assert "The debugger now reads all symbols itself" in attach
    assert "divide (" in stop


@pytest.mark.parametrize("python", GLIBCS)
def test_a_library_that_fails_to_load_disturbs_no_later_one(lab, python):
    missing = compile_library("tiny.cpp", lab.folder / "libmissing.so", "-nostdlib")
    flags = ["-nostdlib", "-Wl,--no-as-needed", missing]
    broken = compile_library("tiny.cpp", lab.folder / "libbroken.so", *flags)
    good = missing.rename(lab.folder / "libgood.so")
    (lab.folder / "load.py").write_text(f"""import ctypes
try: ctypes.CDLL("{broken}")
except OSError: ctypes.CDLL("{good}").pass_on(ctypes.CFUNCTYPE(None)(lambda: None))
""")
    commands = ["break pass_on", "run"]
    *_, stop = lab.debug("gdb", commands, argv=[program(python), "load.py"], launcher=True)
    assert "in pass_on" in stop
    assert "cannot follow" not in stop


ON_MUSL = """import json, os, signal, sys, threading, time, traceback
def park(): threading.Event().wait()
def work(rate):
    frames = sys._current_frames()
    threads = [
        {"name": each.name, "frames": [
            {"name": s.name, "qualified": None, "file": s.filename, "line": s.lineno, "source": s.line}
            for s in traceback.extract_stack(frames[each.ident])[::-1]]}
        for each in threading.enumerate()]
    threads[0]["frames"][0].update(line=13, source=LAST)
    with open(os.environ["PYEXT_TRUTH"], "w") as file:
        json.dump({"pid": os.getpid(), "version": sys.version.split()[0], "threads": threads}, file)
    os.abort() if os.environ.get("PYEXT_STOP") else (print("stopped", flush=True), sys.stdin.read())
LAST = open(__file__).readlines()[12].strip()
threading.Thread(target=park, name="parked", daemon=True).start()
time.sleep(0.5)
work(0.25)
"""


@pytest.mark.wide
@pytest.mark.parametrize("way", ["dump", "no-pause", "core", "run", "gdb"])
def test_musl(lab, way):
    (lab.folder / "job.py").write_text(ON_MUSL)
    argv = [program("musl"), str(lab.folder / "job.py")]
    if way in ("dump", "no-pause"):
        with lab.running(argv) as child:
            wait_until_settled(child.pid)
            assert "musl" in Path(f"/proc/{child.pid}/maps").read_text()
            text = pyext("dump", child.pid, "--json", *["--no-pause"] * (way != "dump")).stdout
        (process,) = json.loads(text)["processes"]
    elif way == "core":
        text = pyext("core", lab.kernel_core(argv, signal.SIGABRT), "--json").stdout
        (process,) = json.loads(text)["processes"]
    elif way == "run":
        _, (process,) = lab.supervise(argv, status=-signal.SIGABRT)
    else:
        process = lab.view("gdb", argv).report
    assert_matches_truth(process, lab.truth())
    assert [note for note in process["notes"] if note.startswith("This process uses musl.")]
    assert "park" in functions(named(process, "parked"))


@pytest.mark.wide
def test_deadlock_of_python_locks_on_musl(lab):
    (lab.folder / "job.py").write_text("""import threading
first, second, both = threading.RLock(), threading.RLock(), threading.Barrier(2)
def take(one, other):
    with one:
        both.wait()
        other.acquire()
threading.Thread(target=take, args=(first, second)).start()
print("stopped", flush=True)
take(second, first)
""")
    # With no environment, the kernel's random offset often leaves the frames near the stack's top.
    lab.env = {}
    for _ in range(20):
        with lab.running([program("musl"), "job.py"], finishes=False) as child:
            wait_until_settled(child.pid)
            assert pyext("dump", child.pid).stdout.count("waits for the RLock") == 2


@pytest.mark.wide
def test_breakpoints_on_musl(lab):
    (lab.folder / "job.py").write_text("import math\nrate = math.sqrt(4)\nprint(rate)\n")
    commands = [
        "break-on-load math",
        "break math_sqrt",
        "py-break job.py:3",
        "run",
        "continue",
        "continue",
    ]
    *_, loaded, called, line = lab.debug(
        "gdb", commands, argv=[program("musl"), "job.py"], launcher=True
    )
    assert "break-on-load 1: loaded" in loaded
    assert "math_sqrt" in called
    assert "Python breakpoint 1, " in line
