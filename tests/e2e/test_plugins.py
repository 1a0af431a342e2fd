"""Loading the plugins, their help and completion, and gdb's own backtrace."""

import json
import re
import shutil
import subprocess

import pytest

from tools.dev.shell import BUILD

from .harness.compile import compile_program
from .harness.debuggers import is_lldb, load_line, run_debugger
from .harness.lab import script
from .harness.matrix import DEBUGGERS, GDBS, LLDBS, mostly_wide, program
from .harness.reports import assert_matches_truth, assert_whole, in_order, named


@pytest.mark.parametrize("debugger", DEBUGGERS)
def test_loading_is_silent_and_can_be_repeated(lab, debugger):
    load = load_line(debugger)
    commands = [load, load, "pyext version", "py-native-bt", "pyext py-bt", "help py-native-bt"]
    first, second, version, *errors, manual = lab.debug(debugger, commands, load=False)
    assert (first, second) == ("", "")
    assert re.fullmatch(r"pyext \d+\.\d+\.\d+\n", version)
    for error in errors:
        assert "pyext: there is no process. Run the program" in error
        assert len(error.splitlines()) == 1
    assert "Print one stack of Python and native frames." in manual
    assert "Usage: py-native-bt [all] [--locals] [--length N] [--full] [--fold PATTERN]" in manual


@pytest.mark.parametrize("debugger", mostly_wide(DEBUGGERS, "gdb", "lldb"))
def test_no_harm_without_python(lab, debugger):
    argv = [str(compile_program("plain.cpp", lab.folder / "plain", "-g"))]
    commands = ["run", "bt", load_line(debugger), "bt", "py-native-bt", "py-bt"]
    _, before, _, after, merged, python = lab.debug(debugger, commands, argv=argv, load=False)
    assert "fail" in before
    assert after == before
    assert in_order(["SIGABRT", "abort", "plain::fail", "main"], merged.split())
    assert "No Python frames." in python


@pytest.fixture
def moved_tree(tmp_path):
    tree = tmp_path / "another place"
    for part in ("bin", "lib", "share"):
        shutil.copytree(BUILD / part, tree / part)
    return tree


@pytest.mark.parametrize("debugger", ["gdb", "lldb", "cuda-gdb-13"])
def test_moved_tree(moved_tree, debugger):
    where = "print([m.split(None, 5)[5] for m in open('/proc/self/maps') if 'libpyext' in m][0])"
    commands = [load_line(debugger, moved_tree / "share/pyext")]
    commands.append(f"{'script' if is_lldb(debugger) else 'python'} {where}")
    outputs = run_debugger(debugger, commands, load=False, cwd="/")
    assert outputs[0] == ""
    assert outputs[1].strip() == f"{moved_tree}/lib/pyext/libpyext.so"


def test_installed_tree(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path], check=True)
    version = subprocess.check_output([tmp_path / "bin/pyext", "--version"], text=True)
    for debugger in ("gdb", "lldb"):
        commands = [load_line(debugger, tmp_path / "share/pyext"), "pyext version"]
        assert run_debugger(debugger, commands, load=False) == ["", version]


def test_source_by_relative_path_and_symlink(tmp_path):
    (tmp_path / "link.gdb").symlink_to(BUILD / "share/pyext/pyext.gdb")
    outputs = run_debugger("gdb", ["source link.gdb", "pyext version"], load=False, cwd=tmp_path)
    assert outputs[0] == ""
    assert outputs[1].startswith("pyext ")


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_missing_binding_is_one_line_with_the_remedy(moved_tree, debugger):
    for binding in (moved_tree / "lib/pyext").glob("_pyext.*"):
        binding.unlink()
    (output,) = run_debugger(
        debugger, [load_line(debugger, moved_tree / "share/pyext")], load=False
    )
    assert re.fullmatch(r"pyext: not built for this debugger's Python 3\.\d+.*: cmake .*\n", output)


def test_library_exports_only_its_own_names():
    command = ["nm", "--dynamic", "--defined-only", "--demangle", BUILD / "lib/pyext/libpyext.so"]
    names = [line[19:] for line in subprocess.check_output(command, text=True).splitlines()]
    assert len(names) > 50
    assert [name for name in names if "pyext::" not in name] == []


@pytest.mark.parametrize("debugger", GDBS)
def test_completion_in_gdb(lab, debugger):
    typed = [
        "py-native-b",
        "py-native-bt a",
        "py-native-bt all --j",
        "pyext py-bt --f",
        "set pyext py",
    ]
    assert lab.debug(debugger, [f"complete {line}" for line in typed]) == [
        "py-native-bt\n",
        "py-native-bt all\n",
        "py-native-bt all --json\n",
        "pyext py-bt --full\n",
        "set pyext python-frames\n",
    ]


@pytest.mark.parametrize("debugger", LLDBS)
def test_completion_in_lldb(lab, debugger):
    wanted = {
        "py-native-b": "py-native-bt",
        "py-native-bt --j": "--json",
        "pyext py-lo": "py-locals",
    }
    if debugger != "lldb":  # lldb 19 lets no script complete operands
        wanted["py-native-bt a"] = "all"
    ask = (
        "script found = lldb.SBStringList(); _ = lldb.debugger.GetCommandInterpreter()"
        ".HandleCompletion({0!r}, len({0!r}), 0, -1, found); print(*list(found)[1:])"
    )
    outputs = lab.debug(debugger, [ask.format(line) for line in wanted])
    assert [output.strip() for output in outputs] == list(wanted.values())


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_bad_arguments(lab, debugger):
    operand, option = lab.debug(debugger, ["py-native-bt everything", "py-native-bt --fast"])
    assert 'does not take "everything". Usage: py-native-bt [all]' in operand
    assert "option" in option


def test_pyext_prefix_survives_another_py_bt(lab):
    steal = "python gdb.Command('py-bt', gdb.COMMAND_STACK)"
    argv = lab.write("debian", "native.stop_here(b'')")
    commands = [steal, "run", "py-bt", "pyext py-bt", load_line("gdb"), "py-bt"]
    _, _, stolen, prefixed, _, restored = lab.debug("gdb", commands, argv=argv)
    assert "Traceback" not in stolen
    assert "Traceback" in prefixed
    assert restored == prefixed


@pytest.mark.parametrize("debugger", GDBS)
def test_python_frames_in_plain_bt(lab, debugger):
    commands = ["run", "bt", "set pyext python-frames off", "bt", "show pyext python-frames"]
    _, on, _, off, shown = lab.debug(debugger, commands, argv=script("debian", "many_threads.py"))
    (main,) = [thread for thread in lab.truth()["threads"] if thread["name"] == "MainThread"]
    wanted = [(frame["qualified"], frame["file"], str(frame["line"])) for frame in main["frames"]]
    assert re.findall(r"\[Python\] (\S+) \(\) at (\S+):(\d+)", on) == wanted
    order = ["stop_here", "inner", "call_back_again", "middle", "call_back", "outer"]
    assert in_order(order, re.findall(r"\w+", on))
    assert "[Python]" not in off
    assert re.findall(r"(?m)^#\d+ +\w+", on) == re.findall(r"(?m)^#\d+ +\w+", off)
    assert on.count("??") == off.count("??")
    assert shown == "Python frames in backtrace are off.\n"


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_selected_thread_is_used_and_kept(lab, debugger):
    lldb = is_lldb(debugger)
    select = ["thread 2", "frame 1"]
    if lldb:  # whose own commands for this print from another thread, at any later time
        select = ["script lldb.process.SetSelectedThreadByIndexID(2)"]
        select.append("script lldb.process.GetSelectedThread().SetSelectedFrame(1)")
    where = "frame info" if lldb else "info frame"
    commands = ["run", *select, where, "py-native-bt all --json", "py-native-bt --json", where]
    outputs = lab.debug(debugger, commands, argv=script("debian", "many_threads.py"))
    before, every, one, after = outputs[3:]
    assert "park" in before
    assert after == before
    thread = named(json.loads(every)["processes"][0], "class")
    assert json.loads(one)["processes"][0]["threads"] == [thread]


def test_each_stop_is_read_anew(lab):
    argv = lab.write("debian", "native.wait_until_parked(0)\nnative.wait_until_parked(0)")
    commands = ["set breakpoint pending on", "break wait_until_parked", "run", "py-native-bt"]
    commands += ["continue", "py-native-bt", "run", "py-native-bt", "kill", "py-native-bt"]
    outputs = lab.debug("gdb", commands, argv=argv)
    assert re.findall(r"program.py:(\d)", "".join(outputs)) == ["2", "3", "2"]
    assert "SIG" not in outputs[3]
    assert "there is no process" in outputs[-1]


def test_gdbserver(lab):
    if not shutil.which("gdbserver"):
        pytest.skip("gdbserver is not installed")
    argv = script("debian", "many_threads.py")
    commands = ["set sysroot /", f"target remote | gdbserver - {' '.join(argv)}", "continue"]
    output = lab.debug("gdb", [*commands, "py-native-bt all --json"], argv=[program("debian")])[-1]
    report = json.loads(output)["processes"][0]
    assert_matches_truth(report, lab.truth())
    assert_whole(report)
    assert (report["host"], report["crash"]["signal"]) == (None, "SIGSEGV")


@pytest.mark.parametrize("debugger", LLDBS)
def test_lldb_reads_a_process_that_is_not_local(lab, debugger):
    remote = "script import pyext_lldb.adapter as a; a.LldbAdapter.origin = "
    remote += "lambda self: a.Origin(pid=self.context.GetProcess().id, local=False, core_path='')"
    commands = ["run", remote, "py-native-bt all --json"]
    output = lab.debug(debugger, commands, argv=script("debian", "many_threads.py"))[-1]
    report = json.loads(output)["processes"][0]
    assert_matches_truth(report, lab.truth())
    assert_whole(report)
    assert report["host"] is None


@pytest.mark.parametrize("debugger", ["gdb", "gdb-18"])
def test_plain_bt_without_a_locale(lab, debugger):
    lab.env["LC_ALL"] = "C"
    argv = lab.write("debian", "def 计算():\n    native.stop_here(b'')\n计算()")
    _, plain, merged = lab.debug(debugger, ["run", "bt", "py-native-bt"], argv=argv)
    assert r"[Python] \u8ba1\u7b97 ()" in plain
    assert "Exception" not in plain
    assert "Py  计算 at program.py:3" in merged


def test_backtrace_does_not_switch_threads(lab):
    """gdb 12 and 13 crash if a frame filter does that during a command of their MI."""
    spy = "python import pyext_gdb.adapter as a; a.GdbAdapter.signal = lambda *_: print('switched')"
    commands = ["run", "thread 2", spy, "bt", "py-bt"]
    *_, plain, ours = lab.debug("gdb", commands, argv=script("debian", "many_threads.py"))
    assert "[Python] Model.__init__" in plain
    assert "switched" not in plain
    assert "switched" in ours
