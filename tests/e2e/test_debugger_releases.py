"""Debuggers that are too old, conda-forge's gdb, and whose arguments are whose."""

import os
import re
import subprocess

import pytest

from .harness.debuggers import assert_debugger_was_well, is_lldb, load_line, run_debugger
from .harness.lab import pyext
from .harness.matrix import PYEXT, program, wide
from .harness.terminal import Terminal

OLD = ["gdb-8", wide("gdb-11"), wide("lldb-15")]
STOPPING = "def work(): native.stop_here(truth(words=sys.argv[1:]))\nwork()"


def launch(debugger, *words, env=None):
    env = {**(env or os.environ), "PYEXT_DEBUGGER": program(debugger)}
    command = [PYEXT, "lldb" if is_lldb(debugger) else "gdb", *words]
    result = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    return result.stdout + result.stderr


@pytest.mark.parametrize("debugger", OLD)
def test_an_old_debugger_gets_one_line(debugger):
    loaded, asked = run_debugger(debugger, [load_line(debugger), "pyext version"], load=False)
    kind, release = debugger.split("-")
    wanted = rf"pyext: needs {kind} 1[26] or newer with Python 3.8 or newer, and this is {kind} {release}\b"
    assert re.fullmatch(wanted + r".*\n", loaded)
    assert loaded in asked
    assert ("with Python 3.6" in loaded) == (debugger == "gdb-8")


@pytest.mark.parametrize("debugger", OLD)
def test_an_old_debugger_still_runs_the_program(debugger):
    run = ["-b", "-o", "run"] if is_lldb(debugger) else ["-batch", "-ex", "run"]
    text = launch(debugger, *run, "--", "/bin/echo", "the-result")
    assert_debugger_was_well(text)
    assert text.count("pyext: ") == 1
    assert "the-result" in text.split()
    assert not re.search("Undefined|not a valid", text)


@pytest.mark.parametrize("debugger", ["gdb-12", "gdb-18", *map(wide, ("gdb-14", "gdb-16"))])
def test_the_py_commands_stay_pyexts_in_conda_forges_gdb(lab, debugger):
    """Without -nx, it reads the system's init file, which imports CPython's script."""
    commands = [
        "run",
        "py-bt --full",
        "python print([*filter(lambda m: 'libpython' in m, sys.modules)])",
    ]
    options = [word for each in commands for word in ("-ex", each)]
    env = {**lab.crashing_env, "HOME": str(lab.folder)}
    text = launch(debugger, "-batch", *options, "--", *lab.write("3.13", STOPPING), env=env)
    assert "libpython']" in text
    assert launch(debugger, "-batch", "-ex", "help py-bt", "--", program("3.13"), env=env).count(
        "Usage: py-bt [all]"
    )
    assert "line 2, in work" in text


def test_the_programs_arguments_do_not_make_gdb_an_ides(lab):
    ask = "python import pyext_gdb.console as c; print('protocol', repr(c.ide_protocol()))"
    assert "protocol ''" in launch("gdb", "-batch", "-ex", ask, "--", "/bin/true", "-i", "mi")
    assert "protocol 'mi'" in launch("gdb", "-batch", "-i", "mi", "-ex", ask, "--", "/bin/true")


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_a_script_needs_no_dashes_before_its_python(lab, debugger):
    run = ["-b", "-o", "run"] if is_lldb(debugger) else ["-batch", "-ex", "run"]
    words = ["--batch", "32", "-c", "config.yaml", "--quick"]
    python, script = lab.write("3.13", STOPPING)
    options = ["-uB", "-X", "faulthandler", "-Wignore"]
    launch(debugger, *run, python, *options, script, *words, env=lab.crashing_env)
    assert lab.truth()["words"] == words


def test_the_chosen_debugger_is_checked_and_serves_only_its_own_kind():
    env = {**os.environ, "PYEXT_DEBUGGER": program("gdb-8")}
    assert f"!!  {program('gdb-8')} cannot load the plugin" in pyext("doctor", env=env).stdout
    assert "lldb version" in pyext("lldb", "--version", env=env).stdout


@pytest.mark.parametrize("debugger", ["lldb-18", wide("lldb-22")])
def test_python_breakpoint_after_an_attach_at_lldbs_prompt(lab, debugger):
    source = "import time\nprint('stopped', flush=True)\nwhile True:\n    time.sleep(0.05)"
    env = {**lab.env, "PYEXT_DEBUGGER": program(debugger), "TERM": "xterm"}
    with lab.running(lab.write("3.12", source), finishes=False) as child:  # noqa: SIM117
        with Terminal([PYEXT, "lldb", "--no-lldbinit", "-p", str(child.pid)], env) as terminal:
            terminal.expect("Architecture set")
            terminal.type("py-break program.py:5\n")
            terminal.expect("Python breakpoint 1 at")
            terminal.type("continue\n")
            terminal.expect("Python breakpoint 1, ")
