"""What the text and the JSON look like."""

import json
import os
import re

import pytest

from .harness.lab import pyext, script
from .harness.matrix import PYEXT
from .harness.reports import python_frames
from .harness.terminal import Terminal

POOL = """
import threading
def work():
    native.park()
for index in range(40):
    threading.Thread(target=work, name=f"worker-{index}", daemon=True).start()
native.wait_until_parked(40)
native.stop_here(b"")
"""


def test_identical_threads_are_one_group(lab):
    with lab.running(lab.write("debian", POOL)) as child:
        short = pyext("dump", child.pid).stdout
        full = pyext("dump", child.pid, "--full").stdout
    assert short.startswith(f"Process {child.pid}: Python 3.")
    assert re.search(r'^40 threads \(\d+ "worker-0", .* and 35 more\)$', short, re.MULTILINE)
    assert short.count("Py  work at program.py:5\n") == 1
    assert full.count(f"Py  work at {lab.folder}/program.py:5\n") == 40


def test_short_and_full_text_agree_with_json(lab):
    commands = ["py-native-bt --json", "py-native-bt", "py-native-bt --full"]
    view = lab.view("core", script("3.13", "many_threads.py"), commands)
    (thread,) = view.report["threads"]
    for text, frames in [
        (view.outputs[1], [frame for frame in thread["frames"] if not frame["folded"]]),
        (view.outputs[2], thread["frames"]),
    ]:
        rows = re.findall(r"(?m)^#(\d+) +(Py  |C\+\+ )(?:0x\w+ )?(\S+)", text)
        assert rows == [
            (str(n), "Py  " if frame["kind"] == "python" else "C++ ", frame["function"] or "??")
            for n, frame in enumerate(frames)
        ]
    assert "_PyEval_EvalFrameDefault" in view.outputs[2]


def test_json_has_the_promised_keys(lab):
    with lab.running(script("debian", "many_threads.py")) as child:
        report = json.loads(pyext("dump", child.pid, child.pid, "--json").stdout)
    assert report["format"] == 1
    process, _ = report["processes"]
    assert process["host"] == os.uname().nodename
    assert (process["rank"], process["crash"], process["findings"]) == (None, None, [])
    thread = process["threads"][0]
    assert (thread["tid"], thread["name"], thread["gil"]) == (child.pid, "MainThread", "none")
    keys = "kind function file line module pc sp inlined folded locals"
    assert all(set(keys.split()) <= frame.keys() for frame in thread["frames"])
    stack_pointers = [int(frame["sp"], 16) for frame in thread["frames"] if frame["sp"]]
    assert stack_pointers == sorted(stack_pointers)
    assert {(frame["pc"], frame["module"]) for frame in python_frames(thread)} == {(None, None)}


@pytest.mark.parametrize("viewer", ["core", "gdb", "lldb"])
def test_py_bt_is_a_traceback(lab, viewer):
    view = lab.view(viewer, script("3.13", "many_threads.py"), ["py-bt"])
    (main,) = [thread for thread in view.truth["threads"] if thread["name"] == "MainThread"]
    wanted = "".join(
        '  File "{file}", line {line}, in {qualified}\n    {source}\n'.format(**frame)
        for frame in main["frames"]
    )
    assert view.outputs[0].endswith("\nTraceback (most recent call first):\n" + wanted)


@pytest.mark.parametrize(
    "content",
    [
        "x = 1\r\nstop(b'')  # café\r\n".encode(),
        "\ufeffx = 1\nstop(b'')  # café".encode(),
        "# -*- coding: latin-1 -*-\nstop(b'')  # café\n".encode("latin-1"),
    ],
)
def test_source_in_other_forms(lab, content):
    (lab.folder / "módulo uno.py").write_bytes(content)
    source = "import runpy\nrunpy.run_path('módulo uno.py', {'stop': native.stop_here})"
    text = lab.view("dump", lab.write("debian", source), ["py-native-bt"]).outputs[0]
    assert "at módulo uno.py:2\n          stop(b'')  # café\n" in text


def test_source_that_is_not_in_its_declared_encoding_is_noted(lab):
    (lab.folder / "odd.py").write_bytes(b"# coding: shift_jis\nstop(b'')  # \x81\n")
    source = "exec(compile('\\nstop(b\"\")', 'odd.py', 'exec'), {'stop': native.stop_here})"
    view = lab.view("dump", lab.write("debian", source), ["py-native-bt --json"])
    (frame,) = [each for each in view.report["threads"][0]["frames"] if each["file"] == "odd.py"]
    assert (frame["line"], frame["source"]) == (2, None)
    assert [note for note in view.report["notes"] if "odd.py" in note and "shift" in note]


def test_target_strings_cannot_steer_the_terminal(lab):
    source = "import threading\nthreading.current_thread().name = 'a\\x1b[2J\\nb\\udcff'\n"
    argv = lab.write("debian", source + "native.stop_here(b'')")
    view = lab.view("dump", argv, ["py-native-bt --json", "py-native-bt"])
    assert view.report["threads"][0]["name"] == "a\x1b[2J\nb\ufffd"
    assert r'"a\x1b[2J\x0ab\xff"' in view.outputs[1]


@pytest.mark.parametrize("viewer", ["pyext", "gdb", "lldb"])
@pytest.mark.parametrize(
    ("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_follows_the_terminal(lab, viewer, variables, coloured):
    argv = lab.write("debian", "native.stop_here(b'')")
    core = lab.kernel_core(argv)
    env = {**lab.env, "TERM": "xterm", "NO_COLOR": "", **variables}
    if viewer == "pyext":
        terminal = Terminal([PYEXT, "core", core], env)
    else:
        terminal = Terminal.of_debugger(viewer, argv, core, env)
        terminal.type("py-native-bt\n")
    with terminal:
        output = terminal.expect(r"native.stop_here\(b''\)")
    assert ("Py  \x1b[1;33m<module>\x1b[0m" if coloured else "Py  <module> at") in output
    assert "\x1b" not in pyext("core", core).stdout


def test_source_that_changed_is_noted(lab):
    argv = lab.write("debian", "native.stop_here(b'')")
    with lab.running(argv) as child:
        later = os.stat(argv[1]).st_mtime + 60
        os.utime(argv[1], (later, later))
        assert f"{argv[1]} is newer than the process" in pyext("dump", child.pid).stdout


def test_nested_imports_are_no_recursion(lab):
    for level in range(15):
        last = "from support import *\nnative.stop_here(b'')"
        (lab.folder / f"m{level}.py").write_text(f"import m{level + 1}" if level < 14 else last)
    text = lab.view("dump", lab.write("debian", "import m0"), ["py-native-bt"]).outputs[0]
    assert re.findall(r"<module> at m(\d+).py", text) == [str(n) for n in range(14, -1, -1)]
    assert "<module> at program.py:2" in text
