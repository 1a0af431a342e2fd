"""break-on-load, in batch mode, over MI and at lldb's own prompt."""

import json
import subprocess

import pytest

from .harness.debuggers import TIMEOUT, is_lldb, load_line
from .harness.lab import pyext
from .harness.matrix import DEBUGGERS, PYEXT, mostly_wide, program, wide
from .harness.project import Project, place
from .harness.reports import python_frames, shown
from .harness.terminal import Terminal

BOTH = ["gdb", "lldb"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("loads")).make_by_hand("-g", "-O0")


def thread_in(output):
    return json.loads(output)["processes"][0]["threads"][0]


@pytest.mark.parametrize("debugger", BOTH)
def test_what_matched_before_an_exec_is_not_reported_as_missed(lab, project, debugger):
    source = f"x = 1\nctypes.CDLL('{project.build}/libhelper.so')\nos.execv('/bin/true', ['true'])"
    commands = ["break-on-load helper", "break-on-load absent", "py-break program.py:2", "run"]
    commands = ["settings set target.process.stop-on-exec false"] * is_lldb(debugger) + commands
    *_, at_line, at_load, end = lab.debug(
        debugger, [*commands, "continue", "continue"], argv=lab.write("debian", source)
    )
    assert "Python breakpoint 1, " in at_line
    assert "break-on-load 1: loaded" in at_load
    assert "no library matched absent" in end
    assert "no library matched helper" not in end
    assert "never bound" not in end


@pytest.mark.parametrize("debugger", DEBUGGERS)
def test_stops_before_the_initializer_of_a_needed_library(lab, project, debugger):
    commands = [
        "break-on-load helper",
        "run",
        "b initialise_helper",
        "continue",
        "continue",
        "run",
        "break-on-load",
    ]
    _, loaded, _, in_initializer, rest, again, listed = lab.debug(
        debugger, commands, argv=project.script()
    )
    for text in (loaded, again):
        assert f"break-on-load 1: loaded {project.build}/libhelper.so, not yet initialised." in text
        assert "Py  <module> at use.py:2\n          front = ctypes.CDLL(" in text
    assert "helper is initialised" not in loaded
    assert "initialise_helper" in in_initializer
    assert "helper is initialised" in rest + again
    assert listed == "1   helper: stops; matched 2 times\n"


@pytest.mark.parametrize("debugger", BOTH)
def test_sets_breakpoints_once_over_a_reload(lab, project, debugger):
    body = """
import _ctypes
front.front_sum(1)
name = front._name
_ctypes.dlclose(front._handle)
ctypes.CDLL(name).front_sum(2)
"""
    line = place("triangle", "arithmetic.cpp")
    listing = "br list --brief" if is_lldb(debugger) else "info breakpoints"
    commands = [
        f"break-on-load 'lib*ont.so' {line} no_such_one",
        "run",
        "p count",
        "continue",
        "p count",
        listing,
    ]
    _, first, one, second, two, listed = lab.debug(debugger, commands, argv=project.script(body))
    assert f"is at {line}." in first
    assert "(no_such_one) is not bound." in first
    assert "break-on-load 1: loaded" in second
    assert (one.split()[-1], two.split()[-1]) == ("1", "2")
    assert listed.count("no_such_one") == 1
    assert "_dl_debug_state" not in listed


@pytest.mark.parametrize("debugger", BOTH)
def test_import_one_shot_delete_and_a_library_that_is_loaded(lab, debugger):
    argv = lab.write("tvm", "import numpy\nimport numpy.random\nprint('ended')")
    commands = [
        "break-on-load --once numpy._core._multiarray_umath",
        "break-on-load numpy.random.*",
        "break-on-load numpy.random.mtrend",
        "run",
        "break-on-load --delete 2",
        "break-on-load libnative call_back",
        "break-on-load --list",
        "break-on-load --delete 9",
        "continue",
    ]
    *_, stop, _, present, listed, refused, end = lab.debug(debugger, commands, argv=argv)
    assert "_multiarray_umath.cpython" in stop
    assert "at numpy/_core/multiarray.py:" in stop
    assert "at program.py:2\n          import numpy" in stop
    assert "libnative.so is already loaded." in present
    assert "is at call_back." in present
    assert [line.split()[0] for line in listed.splitlines()] == ["3", "4"]
    assert "there is no break-on-load 9" in refused
    assert "no library matched numpy.random.mtrend. Did you mean numpy.random.mtrand?" in end
    assert "libnative" not in end


@pytest.mark.parametrize("debugger", BOTH)
def test_after_attaching(lab, project, debugger):
    source = f"""
print("stopped", flush=True)
input()
ctypes.CDLL({str(project.build / "libfront.so")!r})
"""
    with lab.running(lab.write("3.13", source)) as child:
        python = "script" if is_lldb(debugger) else "python"
        release = f"{python} import os; os.write(os.open('/proc/{child.pid}/fd/0', 1), b'\\n')"
        commands = ["break-on-load front", release, "continue", "detach"]
        assert "not yet initialised" in lab.debug(debugger, commands, pid=child.pid)[2]


@pytest.mark.parametrize("debugger", mostly_wide(BOTH, "gdb"))
@pytest.mark.parametrize(
    ("python", "line", "source", "function"),
    [
        (
            "tvm",
            "libtvm_runtime tvm::runtime::Tensor::Empty",
            "import tvm\ntvm.runtime.empty((2, 3))",
            "tvm::runtime::Tensor::Empty",
        ),
        (
            "torch-2.14",
            "torch_cpu at::native::relu",
            "import torch\ntorch.relu(torch.ones(2))",
            "at::native::relu",
        ),
    ],
)
def test_one_line_stops_in_a_stock_wheel(lab, debugger, python, line, source, function):
    commands = [f"break-on-load {line}", "run", "py-native-bt --json"]
    thread = thread_in(
        lab.debug(debugger, commands, argv=lab.write(python, source), launcher=True)[2]
    )
    assert shown(thread)[0] == function
    assert python_frames(thread)[-1]["source"] == source.splitlines()[-1]


@pytest.mark.parametrize("debugger", ["gdb", "gdb-18", wide("gdb-12")])
def test_over_mi(project, debugger):
    argv = [
        program(debugger),
        "-nx",
        "-i=mi",
        "-iex",
        load_line(debugger),
        "--args",
        *project.script(),
    ]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, errors="replace"
    ) as gdb:

        def until_stopped(*lines):
            print(*lines, sep="\n", file=gdb.stdin, flush=True)
            text = ""
            while not (line := gdb.stdout.readline()).startswith("*stopped"):
                assert line, text
                text += line
            return text + line

        try:
            text = until_stopped(
                "-gdb-set mi-async on",
                "break-on-load helper",
                "break-on-load front front_sum",
                "-exec-run",
            )
            assert "not yet initialised" in text
            assert "helper is initialised" not in text
            text = until_stopped("-exec-continue")
            assert "helper is initialised" in text
            assert 'func="front_sum"' in text.splitlines()[-1]
            assert "exited-normally" in until_stopped("-exec-continue")
            gdb.communicate("-gdb-exit\n", timeout=TIMEOUT)
        finally:
            gdb.kill()


@pytest.mark.parametrize("debugger", ["lldb", "lldb-21"])
def test_in_asynchronous_lldb(lab, project, debugger):
    words = [PYEXT, "lldb", "--no-lldbinit", "--no-use-colors", "--", *project.script()]
    with Terminal(words, {**lab.env, "PYEXT_DEBUGGER": program(debugger)}) as terminal:
        for line, answer in [
            ("break-on-load helper", "will stop when"),
            ("break-on-load front front_sum", "will set 1 breakpoint"),
            ("b front_smu", "no locations"),
            ("run", r"(?s)not yet initialised.*stop reason.*\(lldb\) "),
            ("continue", r"(?s)front_sum\(count=4\).*\(lldb\) "),
            ("continue", r"(?s)never bound.*Did you mean front_sum"),
        ]:
            terminal.type(line + "\n")
            terminal.expect(answer)
        terminal.type("quit\n")
        assert terminal.finish() == 0


def test_needs_a_debugger(lab):
    with lab.running(lab.write("3.13", "native.stop_here(truth())")) as child:
        assert (
            "needs a debugger" in pyext("dump", child.pid, "-x", "break-on-load x", status=1).stderr
        )
