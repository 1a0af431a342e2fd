"""`pyext dap`: the variables and expressions of native frames."""

import contextlib
import subprocess

import pytest

from .harness.compile import compile_library, torch_flags
from .harness.editor import Editor
from .harness.matrix import PROGRAMS, wide
from .harness.reports import line_of
from .harness.variables import Pane
from .test_dap import tutorial_program

BOTH = [wide("gdb"), wide("lldb")]
DEBUGGERS = ["gdb", "lldb", *map(wide, ["gdb-12", "gdb-18", "cuda-gdb-13", "lldb-21"])]
SOURCE = "editor/values.cpp"
CALL = "ctypes.PyDLL({!r}).look({}, ctypes.py_object({{'a': [1, 2], 'b': memoryview(b'xy')}}))"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library(SOURCE, tmp_path_factory.mktemp("values") / "values.so", "-g", "-O0")


@contextlib.contextmanager
def stopped(lab, debugger, argv, source, *more_lines):
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.break_at(PROGRAMS / source, line_of("stop", source), *more_lines)
        editor.run()
        editor.stop()
        yield editor, Pane(editor)


def check_values(pane, size):
    assert pane["size"].value == str(size)
    assert pane["depth"].value == "2"
    assert pane[f"depth (line {line_of('outer', SOURCE)})"].value == "1"
    assert not pane.locals.keys() & {"ended", "later"}

    assert pane["numbers"].value == f"size={size} {{0, 1, 2, 3, 4, 5, …}}"
    assert pane["numbers"].fields["indexedVariables"] == size
    page = pane["numbers"].texts(filter="indexed", start=size - 2, count=100)
    assert page == {f"[{i}]": str(i) for i in (size - 2, size - 1)}
    assert len(pane["numbers"].children()) == 101
    assert pane["grid"].item(299).item(999).value == "8"
    assert pane["text"].value == '"some text that is long"'
    assert pane["word"].value.startswith('"hi\\')

    shape = pane["shape"]
    assert list(shape.texts()) == ["Base", "width", "flags", "(unnamed)", "next"]
    assert "width = 2.5" in shape.value
    assert pane["base"]["width"].value == "2.5"
    assert (pane["first"].value, pane["last"].texts()) == ("0", {"*last": str(size - 1)})
    assert shape["next"]["next"].reference == 0
    for row, value in [
        (shape["Base"]["inherited"], "1"),
        (shape["(unnamed)"]["whole"], "6"),
        (shape["next"]["flags"], "5"),
        (pane["shapes"].item(1)["width"], "2.5"),
        (pane["object"].item(0).item(1), "2"),
        (pane["object"].item(1).item(0), "120"),
    ]:
        assert row.value == pane.hover(row.fields["evaluateName"]) == value

    assert pane["wild"]["*wild"].value.startswith("<")
    for name in ("raw_vector", "raw_text", "raw_map", "raw_list"):
        answer = pane.editor.response(
            pane.editor.send("variables", variablesReference=pane[name].reference)
        )
        assert len(answer["body"].get("variables", [])) <= 101

    assert pane.hover("numbers[depth]") == "2"
    assert pane.hover("grid[299][1000-1]") == "8"
    assert pane.hover("depth * 2 + 1") == "5"
    assert pane.hover("len(object['a'])") == "2"
    for expression in ("counted(1)", "depth = 5", "depth++", "(depth += 1)", "missing"):
        pane.refusal("hover", expression)
    assert pane.complete("1 + sha") == ["shape", "shapes"]
    assert pane.complete("shape.next->w") == ["width"]


@pytest.mark.parametrize("debugger", DEBUGGERS)
def test_native_values_open_run_and_change(lab, library, debugger):
    argv = lab.write("debian", CALL.format(str(library), 1_000_000))
    with stopped(lab, debugger, argv, SOURCE, line_of("called", SOURCE)) as (editor, pane):
        check_values(pane, 1_000_000)
        assert "only the console" in pane.refusal("watch", "depth = 5")
        assert pane.ask("watch", "counted(depth)").value == "3"
        pane.refusal("watch", "crashes()")
        assert pane.ask("repl", "depth = 5").value == "5"
        assert pane["numbers"].item(2).set("depth + 1") == "6"
        assert pane["shape"]["flags"].set("2") == "2"
        assert pane["first"].set("-4") == "-4"
        assert pane.set("shapes[1].width", "0.25") == "0.25"
        following = pane["shape"]["next"]
        assert following["width"].value == "0.25"
        assert pane[f"depth (line {line_of('outer', SOURCE)})"].set("9") == "9"
        write = "set var" if "gdb" in debugger else "expression"
        pane.ask("repl", f"-exec {write} shape.next = &shape")
        assert following["width"].value == "2.5"
        item = pane["object"].item(0)
        assert "only native" in editor.refusal("setVariable", **item.address, value="1")
        shown = editor.ask("pyext/viewTensor", **pane["object"].item(1).address)
        assert {"name": "max", "text": "121"} in shown["statistics"]

        python = Pane(editor, next(f for f in editor.frames() if "<module>" in f["name"]))
        assert python.ask("watch", "sys.argv[0]").value == repr(argv[1])
        assert "a Python line" in python.refusal("watch", "1 + 1")
        editor.resume()
        assert editor.exit_code() == 0
        assert editor.output() == "5 6 2 0.25 -4 1\n9 3\n"


@pytest.mark.parametrize("debugger", BOTH)
def test_pretty_printers_give_children(lab, library, debugger):
    argv = lab.write("debian", CALL.format(str(library), 1000))
    with stopped(lab, debugger, argv, SOURCE) as (editor, pane):
        if debugger == "gdb":
            assert pane["ages"].texts() == {'["ann"]': "30", '["bob"]': "40"}
        else:
            assert pane["ages"].item(1).texts() == {"first": '"bob"', "second": "40"}
        *first, rest = pane["chain"].children()
        assert [row.value for row in first] == list(map(str, range(100)))
        assert pane["chain"].item(299).value == "299"
        assert rest.reference
        assert "5 s" in pane.refusal("watch", "(int)pause()")
        editor.resume()
        assert editor.exit_code() == 0


@pytest.mark.parametrize("debugger", BOTH)
def test_native_values_of_a_core(lab, library, debugger):
    argv = lab.write("debian", CALL.format(str(library), 301))
    with Editor(lab, debugger) as editor:
        editor.attach(coreFile=str(lab.kernel_core(argv)), python=argv[0])
        editor.run()
        editor.stop()
        pane = Pane(editor, next(each for each in editor.frames() if "look" in each["name"]))
        check_values(pane, 301)
        assert "core file" in editor.refusal("setVariable", **pane["depth"].address, value="1")
        assert "core file" in pane.refusal("repl", "depth = 1")


@pytest.mark.parametrize("debugger", BOTH)
def test_optimised_code_shows_what_is_left(lab, debugger):
    library = compile_library(SOURCE, lab.folder / "values.so", "-g", "-O2")
    argv = lab.write("debian", CALL.format(str(library), 1000))
    with stopped(lab, debugger, argv, SOURCE) as (_, pane):
        assert pane["depth"].value == "2"
        assert "<optimized out>" in [row.value for row in pane.locals.values()]


@pytest.mark.parametrize("debugger", BOTH)
def test_cython_variables_have_the_users_names(lab, debugger):
    argv = tutorial_program(lab, "Cython")
    with Editor(lab, debugger) as editor:
        editor.launch(argv)
        editor.break_at("program.py", 2)
        editor.run()
        editor.stop()
        pane = Pane(editor, next(each for each in editor.frames() if "each" in each["name"]))
        assert pane["callback"].value.startswith("<function callback")
        assert pane.hover("callback") == pane["callback"].value
        assert not any(name.startswith("__pyx") for name in pane.locals)


@pytest.mark.parametrize("debugger", [wide("gdb"), wide("gdb-18")])
def test_rust_values(lab, debugger):
    source, library = "editor/values.rs", lab.folder / "values.so"
    build = ["/usr/bin/rustc", "-g", "--crate-type=cdylib", PROGRAMS / source, "-o", library]
    subprocess.run(build, check=True)
    argv = lab.write("debian", f"ctypes.CDLL({str(library)!r}).look(1000)")
    with stopped(lab, debugger, argv, source) as (_, pane):
        assert pane["numbers"].item(999).value == pane.hover("numbers[999]") == "999"
        assert pane["part"].value == "size=3 {5, 6, 7}"
        assert pane["word"].value == '"word"'
        assert pane["point"].texts() == pane["near"].texts() == {"x": "3", "name": '"three"'}
        assert pane.hover(pane["near"]["x"].fields["evaluateName"]) == "3"
        assert "Some" in pane["maybe"].value
        assert pane["point"]["x"].set("4") == "4"


@pytest.mark.parametrize("debugger", BOTH)
def test_tensors_in_a_cpp_frame(lab, debugger):
    source = "editor/torch_tensors.cpp"
    library = compile_library(source, lab.folder / "tensors.so", *torch_flags("torch-2.14"))
    argv = lab.write("torch-2.14", f"import torch; ctypes.CDLL({str(library)!r}).look()")
    with stopped(lab, debugger, argv, source) as (editor, pane):
        for tensor in (pane["matrix"], pane["pointer"], pane["list"].item(1)):
            assert tensor.fields["__vscodeVariableMenuContext"] == "tensor"
            element = tensor.item(1).item(2)
            assert element.value == pane.hover(element.fields["evaluateName"]) == "5"
            assert tensor["statistics"].texts()["mean"] == "2.5"
            assert "png" in editor.ask("pyext/viewTensor", **tensor.address)
        assert pane.hover("matrix[1]").endswith(": 3, 4, 5>")
        assert pane.hover("matrix.size(1)") == "3"
        assert pane["holder"]["inner"].fields["indexedVariables"] == 2
        assert "png" in editor.ask("pyext/viewTensor", expression="holder.inner", **pane.frame)
