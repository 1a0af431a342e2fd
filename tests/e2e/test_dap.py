"""`pyext dap`: launching, stacks, steps, pause and crashes, as an editor sees them."""

import pytest

from .harness.editor import Editor, place
from .harness.matrix import program, wide
from .harness.tutorials import TUTORIALS, build_tutorial

EDITOR_DEBUGGERS = ["gdb", "gdb-18", "lldb", "cuda-gdb-13", wide("gdb-12"), wide("lldb-21")]
PROGRAM = """def callback(number):
    double = number * 2
    return double
{prepare}
result = {call}
print("result", result > 0)
"""


def tutorial_program(lab, name="pybind11"):
    tutorial, folder = TUTORIALS[name], build_tutorial(name, "-g -O0")
    lab.env |= {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    prepare = tutorial.prepare.format(folder=folder)
    (lab.folder / "program.py").write_text(PROGRAM.format(prepare=prepare, call=tutorial.call))
    return [program(tutorial.python), "program.py"]


@pytest.mark.parametrize("debugger", EDITOR_DEBUGGERS)
def test_steps_cross_both_languages_with_one_event_each(lab, debugger):
    first, call, last = (
        f"binder.cpp:{TUTORIALS['pybind11'].line(mark)}" for mark in ("first", "call", "last")
    )
    argv = tutorial_program(lab)
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        (pending,) = editor.break_at("program.py", 5)
        editor.ask("setExceptionBreakpoints", filters=["uncaught"])
        editor.run()
        assert editor.stop()["hitBreakpointIds"] == [pending["id"]]
        assert not pending["verified"]
        assert editor.event("breakpoint")["breakpoint"]["verified"]
        steps = [editor.step(each) for each in ("stepIn", "next", "stepIn", "next")]
        assert steps == [first, call, "program.py:2", "program.py:3"]
        assert list(map(place, editor.frames())) == ["program.py:3", call, "program.py:5"]
        steps = [editor.step(each) for each in ("stepOut", "next", "stepOut", "next")]
        assert steps == [call, last, "program.py:5", "program.py:6"]
        editor.resume()
        assert editor.exit_code() == 0
        assert len(editor.events("stopped")) == 9
        assert len(editor.events("breakpoint")) == 1
        assert editor.output() == "result True\n"
        editor.ask("disconnect")
