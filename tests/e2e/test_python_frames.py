"""Python frames equal the target's own traceback, and stand in the right places."""

import shutil
import subprocess

import pytest

from .harness.compile import compile_program, python_config
from .harness.lab import pyext, script
from .harness.matrix import DEBUGGERS, GENERATIONS, PROGRAMS, PYTHONS, prefix, program, wide
from .harness.reports import (
    assert_frames_match,
    assert_matches_truth,
    assert_whole,
    in_order,
    named,
    python_frames,
    shown,
)

ALTERNATING = ["stop_here", "inner", "call_back_again", "middle", "call_back", "outer", "<module>"]


def check_many_threads(view):
    report = view.report
    assert_matches_truth(report, view.truth)
    assert_whole(report)
    assert in_order(ALTERNATING, shown(report["threads"][0]))
    return report


@pytest.mark.parametrize("viewer", ["dump", "core", "gdb", wide("lldb"), wide("gcore")])
@pytest.mark.parametrize("python", PYTHONS)
def test_every_python(lab, python, viewer):
    report = check_many_threads(lab.view(viewer, script(python, "many_threads.py")))
    assert report["free_threaded"] == python.endswith("t")
    assert shown(report["threads"][0])[-7:] == ALTERNATING
    (native_only,) = [thread for thread in report["threads"] if not thread["python_state"]]
    assert shown(native_only) == ["pause", "park", "native_thread_main"]
    assert native_only["name"] == (None if "core" in viewer else "native-worker")
    assert in_order(
        ["Model.__init__", "Model.make", "Model.build", "Thread.run"], shown(named(report, "class"))
    )
    assert in_order(["Lazy.value", "decorated.<locals>.nested"], shown(named(report, "decorated")))
    assert "consume.<locals>.<genexpr>" in shown(named(report, "generator"))


@pytest.mark.parametrize("way", ["", ":core"])
@pytest.mark.parametrize("debugger", DEBUGGERS)
def test_every_debugger(lab, debugger, way):
    check_many_threads(lab.view(debugger + way, script("debian", "many_threads.py")))


# With no GPU driver, cuda-gdb runs no further command of a script once it has attached.
@pytest.mark.parametrize("debugger", ["gdb", "gdb-12", "gdb-18", "lldb", "lldb-21"])
def test_attach(lab, debugger):
    check_many_threads(lab.view(debugger + ":attach", script("debian", "many_threads.py")))


@pytest.mark.parametrize("python", PYTHONS[1:])
def test_stripped_interpreter(lab, python):
    copy = lab.folder / "bin/python3"
    copy.parent.mkdir()
    (lab.folder / "lib").symlink_to(prefix(python) / "lib")
    subprocess.run(["strip", "-o", copy, program(python)], check=True)
    check_many_threads(lab.view("dump", [copy, PROGRAMS / "many_threads.py"]))


def embed(lab, python, *link):
    include = python_config(program(python), "INCLUDEPY")
    lab.env["PYTHONHOME"] = str(prefix(python))
    return compile_program("embed.cpp", lab.folder / "game", f"-I{include}", *link)


@pytest.mark.parametrize("viewer", ["dump", "core"])
@pytest.mark.parametrize("python", ["3.7", "3.10", "debian", "3.13", "3.14t"])
def test_embedded_with_shared_libpython(lab, python, viewer):
    folder = python_config(program(python), "LIBDIR")
    library = "-lpython" + python_config(program(python), "LDVERSION")
    host = embed(lab, python, f"-L{folder}", library, f"-Wl,-rpath,{folder}")
    report = check_many_threads(lab.view(viewer, [host, PROGRAMS / "many_threads.py"]))
    assert shown(report["threads"][0])[-3:] == ["<module>", "PyEngine::PyHost::run_script", "main"]


def static_libpython():
    folder = python_config(program("debian"), "LIBPL")
    return ["-no-pie", f"{folder}/{python_config(program('debian'), 'LIBRARY')}", "-lz", "-lexpat"]


def test_embedded_with_static_libpython(lab):
    host = embed(lab, "debian", *static_libpython(), "-rdynamic")
    report = check_many_threads(lab.view("dump", [host, PROGRAMS / "many_threads.py"]))
    frames = shown(report["threads"][0])
    assert in_order(["<module>", "PyEngine::PyHost::run_script", "main"], frames)
    assert "_PyEval_EvalFrameDefault" not in frames


def test_embedded_with_no_symbol_at_all(lab):
    host = embed(lab, "debian", *static_libpython(), "-s")
    source = lab.folder / "wait.py"
    source.write_text(
        "import sys\ndef wait():\n    print('stopped', flush=True); input()\nwait()\n"
    )
    with lab.running([host, source], finishes=False) as child:
        text = pyext("dump", child.pid).stdout
    assert in_order(["wait", "wait.py:3", "<module>", "wait.py:4"], text.split())


def test_interpreter_mapped_as_data_is_not_taken_for_the_one_that_runs(lab):
    source = f"""
import mmap
with open({program("debian")!r}, "rb") as file:
    other = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
native.stop_here(truth())
"""
    link = ["-L", prefix("3.13") / "lib", "-lpython3.13", f"-Wl,-rpath,{prefix('3.13')}/lib"]
    view = lab.view("dump", [embed(lab, "3.13", *link), lab.write("3.13", source)[1]])
    assert_whole(view.report)
    assert_matches_truth(view.report, view.truth)


SUBINTERPRETER = """
import json, sys
INNER = '''
import json, sys
from support import *
def inner():
    native.stop_here(json.dumps({"frames": describe(sys._getframe()) + %r}).encode())
inner()
'''
def outer():
    native_with_gil.run_in_subinterpreter((INNER % describe(sys._getframe())).encode())
outer()
"""


@pytest.mark.parametrize("python", GENERATIONS)
def test_subinterpreter(lab, python):
    view = lab.view("core", lab.write(python, SUBINTERPRETER))
    (thread,) = view.report["threads"]
    assert_whole(view.report)
    assert_frames_match(python_frames(thread), view.truth["frames"])
    assert [frame["interpreter"] for frame in python_frames(thread)] == [1, 1, 0, 0]
    assert shown(thread)[1:] == ["inner", "<module>", "run_in_subinterpreter", "outer", "<module>"]


BORROWED_STATE = """
import threading, _xxsubinterpreters as interpreters
made_here = interpreters.create()
code = "import support\\ndef lodger(): support.native.park()\\nlodger()"
def run():
    interpreters.run_string(made_here, code)
threading.Thread(target=run, name="borrower", daemon=True).start()
native.wait_until_parked(1)
native.stop_here(b"")
"""


def test_subinterpreter_run_by_another_thread_than_its_creator(lab):
    report = lab.view("core", lab.write("debian", BORROWED_STATE)).report
    assert_whole(report)
    assert in_order(["park", "lodger", "<module>", "run"], shown(named(report, "borrower")))
    assert shown(named(report, "MainThread")) == ["stop_here", "<module>"]


@pytest.mark.parametrize("python", GENERATIONS)
def test_start_up(lab, python):
    (lab.folder / "sitecustomize.py").write_text("from support import *\nnative.stop_here(truth())")
    lab.env["PYTHONPATH"] = f"{lab.folder}:{PROGRAMS}"
    view = lab.view("dump", [program(python), "-c", "pass"])
    (thread,) = view.report["threads"]
    assert_frames_match(python_frames(thread), view.truth["threads"][0]["frames"])
    assert thread["unplaced"] == 0


@pytest.mark.parametrize("python", GENERATIONS)
def test_before_python_has_frames(lab, python):
    stops = ["Py_BytesMain", "_PyEval_EvalFrameDefault", "PyModule_ExecDef"]
    commands = []
    for function, go in zip(stops, ["run", "continue", "continue"]):
        commands += [f"tbreak *{function}", go, "py-native-bt"]
    # The first module is set up from C, and the later ones from importlib.
    commands[-3] = commands[-3] + ' if $_any_caller_is("_PyEval_EvalFrameDefault", 30)'
    outputs = lab.debug("gdb", commands, argv=[program(python), "-c", "pass"])
    at_main, at_first_frame, importing = outputs[2], outputs[5], outputs[8]
    assert "Python is starting up." in at_main or "Python has not started yet" in at_main
    assert "Python is starting up." in at_first_frame
    assert "C++ _PyEval_EvalFrameDefault" in at_first_frame
    assert " Py  " not in at_first_frame
    assert " Py  " in importing
    assert "<frozen importlib._bootstrap>" in importing
    assert "cannot be placed" not in importing


SHUTDOWN = """
import sys, threading
class Late:
    def __del__(self, stop=native.stop_here):
        stop(b"")
threading.Thread(target=native.park, daemon=True).start()
native.wait_until_parked(1)
sys.late = Late()
"""


@pytest.mark.parametrize("python", GENERATIONS)
def test_shutdown(lab, python):
    report = lab.view("core", lab.write(python, SHUTDOWN)).report
    assert report["notes"] == ["Python is shutting down."]
    main, daemon = report["threads"]
    assert shown(main) == ["stop_here", "Late.__del__"]
    assert "park" in shown(daemon)


def test_unknown_version_is_named_and_native_frames_are_shown(lab):
    known = subprocess.check_output([program("3.12"), "-c", "import sys; print(sys.hexversion)"])
    symbols = subprocess.check_output(["objdump", "-T", program("3.12")], text=True)
    (address,) = [line.split()[0] for line in symbols.splitlines() if line.endswith(" Py_Version")]
    copy = lab.folder / "bin/python3"
    copy.parent.mkdir()
    (lab.folder / "lib").symlink_to(prefix("3.12") / "lib")
    shutil.copy(program("3.12"), copy)
    with open(copy, "r+b") as file:
        # In this program, read-only data has the same offset in the file as in memory.
        file.seek(int(address, 16))
        assert int.from_bytes(file.read(4), "little") == int(known)
        file.seek(int(address, 16))
        file.write((0x036301F0).to_bytes(4, "little"))
    argv = [copy, lab.write("3.12", "native.stop_here(b'')")[1]]
    view = lab.view("dump", argv, ["py-native-bt all --json", "py-native-bt all"])
    assert view.report["python"] == "3.99.1"
    assert view.report["threads"][0]["gil"] is None
    assert "Python 3.99.1 is not known to this pyext, which reads 3.7 to 3.15" in view.outputs[1]
    assert in_order(["stop_here", "_PyEval_EvalFrameDefault"], shown(view.report["threads"][0]))
