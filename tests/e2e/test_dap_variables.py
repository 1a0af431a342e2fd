"""`pyext dap`: the variables and expressions of Python frames."""

import base64
import contextlib
import struct

import pytest

from .harness.editor import Editor
from .harness.matrix import PROGRAMS, TORCHES, program, wide
from .harness.variables import Pane

OBJECTS = PROGRAMS / "editor/objects.py"
OTHER_PYTHONS = ["3.7", "3.8", "3.10", "3.12", "3.13", "3.14t", "3.15"]
SESSIONS = [
    ("debian", "gdb"),
    *(wide("debian", each) for each in ("lldb", "gdb-12", "gdb-18")),
    *(wide(each, "gdb") for each in OTHER_PYTHONS),
]


@contextlib.contextmanager
def stopped(lab, python, name, *words, debugger="gdb"):
    path = PROGRAMS / "editor" / name
    with Editor(lab, debugger) as editor:
        editor.launch([program(python), path, *words])
        editor.break_at(path, path.read_text().partition("# the stop")[0].count("\n") + 1)
        editor.run()
        editor.stop()
        yield editor, Pane(editor)


def check_pages(pane, truth):
    for name, facts in truth.items():
        assert pane[name].fields["indexedVariables"] == facts["size"]
        for start, rows in facts["pages"].items():
            page = pane[name].children(filter="indexed", start=int(start), count=10)
            assert [[row.name, row.value] for row in page] == rows, (name, start)
        assert pane[name].children(filter="indexed", start=facts["size"], count=10) == []


def check_objects(pane):
    assert pane["pair"].texts() == {"left": "1", "right": "[2]"}
    assert pane["point"].texts() == {"x": "3", "y": "[4, 5]"}
    assert pane["point"].fields.items() >= {"type": "Point", "namedVariables": 2}.items()
    assert pane["slotted"].texts() == {"set": "'yes'"}
    assert pane["counter"].texts() == {"count": "9"}
    assert pane["error"].texts() == {"args": "('outer', 2)", "__cause__": "KeyError('inner')"}
    assert pane["size"].reference == 0
    good, damaged, last = pane["damaged"].children()
    assert (good.value, last.value) == ("1", "3")
    assert damaged.value.startswith("<unreadable")
    assert not any("\x1b" in row.name for row in pane["odd_keys"].children())

    assert pane["grid"].fields["__vscodeVariableMenuContext"] == "tensor"
    assert pane["grid"].texts(filter="named")["shape"] == "[2, 3, 4]"
    assert pane["grid"]["statistics"].texts().items() >= {"max": "23", "mean": "11.5"}.items()
    element = pane["grid"].item(1).item(2).item(3)
    assert (element.value, element.reference) == ("23", 0)
    assert pane.hover(element.fields["evaluateName"]) == "23"

    names = pane.scopes["Globals"]
    groups = ["(modules)", "(classes)", "(functions)", "(internal)"]
    assert list(names.texts()) == ["LIMIT", "shadowed", "calls", *groups]
    assert names["(internal)"]["__name__"].value == "'__main__'"
    assert names["(modules)"]["os"]["sep"].value == "'/'"


def check_hover(pane):
    assert pane.hover("point.y[-1]") == "5"
    assert pane.hover("numbers[LIMIT]") == "7"
    assert pane.hover("len(point.y)") == "2"
    assert pane.ask("hover", "point")["y"].texts() == {"[0]": "4", "[1]": "5"}
    for expression in ("lazy.size", "calls.append(1)", "LIMIT = 1"):
        assert "a hover runs no code" in pane.refusal("hover", expression)
    assert pane.refusal("hover", "missing") == "the name 'missing' is not defined here."
    assert pane.complete("print(poi") == ["point"]
    assert pane.complete("1 + lazy.") == ["size"]
    assert pane.complete("point.y.app") == ["append"]
    assert pane.complete("lazy.size.") == []
    assert pane.hover("calls") == "[]"


@pytest.mark.parametrize(("python", "debugger"), SESSIONS)
def test_python_values_open_run_and_change(lab, python, debugger):
    with stopped(lab, python, "objects.py", 20_000, debugger=debugger) as (editor, pane):
        check_pages(pane, lab.truth())
        check_objects(pane)
        check_hover(pane)

        # A client that does not page gets to every item too.
        *first, rest = pane["numbers"].children()
        assert [row.value for row in first] == list(map(str, range(100)))
        assert rest.children()[-1].children()[-1].children()[-1].value == "19999"

        # Python itself agrees with each evaluateName.
        global_name = pane.scopes["Globals"]["shadowed"]
        for row in [*pane["odd_keys"].children(), pane["members"].item(77), global_name]:
            assert pane.ask("watch", f"({row.fields['evaluateName']})").value == row.value

        assert pane.ask("watch", "lazy.size").value == "42"
        assert pane.ask("watch", "doubling['a']").value == "2"
        assert pane.refusal("watch", "1 / 0") == "ZeroDivisionError: division by zero"
        assert pane.refusal("watch", "LIMIT = 1").startswith("SyntaxError")
        pane.ask("repl", "import datetime; day = datetime.date(2020, 1, 2); globals()['DAY'] = day")
        assert pane.ask("repl", "DAY").value == "datetime.date(2020, 1, 2)"
        result = pane.ask("repl", "Noisy()")
        assert result["items"].item(0).set("[LIMIT]") == "[7]"
        assert result.texts() == {"items": "[[7], 2]"}
        assert pane.hover("calls") == "['size']"
        source = "  max = 0\n  for each in point.y:\n      max += each\n"
        assert pane.ask("repl", source).value == ""
        assert pane.ask("repl", "max").value == "9"

        # An open row follows its variable, and not the object that was there.
        inner = pane["point"]["y"]
        pane.ask("repl", "point = Point(5, [6])")
        assert inner.texts() == {"[0]": "6"}
        pane.ask("repl", "py-eval point.y = [7]")
        assert inner.texts() == {"[0]": "7"}

        assert pane["size"].set("size + 1") == "20001"
        assert pane["numbers"].item(1).set("'one'") == "'one'"
        assert pane["table"].item(1).set("None") == "None"
        assert pane["odd_keys"].item(0).item(0).set("8") == "8"
        assert pane["point"]["x"].set("1, 2") == "(1, 2)"
        assert pane["counter"]["count"].set("10") == "10"
        assert pane["grid"].item(1).item(2).item(3).set("99") == "99"
        assert global_name.set("'changed'") == "'changed'"
        assert pane.set("slotted.set", "LIMIT * 2") == "14"
        assert pane.set("LIMIT", "8") == "8"
        for row, error in [
            (pane["pair"]["left"], "TypeError"),
            (pane["members"].item(0), "a set"),
            (pane["grid"]["shape"], "no variable"),
        ]:
            assert error in editor.refusal("setVariable", **row.address, value="1")
        assert "SyntaxError" in editor.refusal("setVariable", **pane["size"].address, value="1 +")
        copy = {"expression": pane["odd_keys"].item(0).fields["evaluateName"], **pane.frame}
        assert "a copy" in editor.refusal("setExpression", **copy, value="1")
        assert "no tensor" in editor.refusal("pyext/viewTensor", **pane["pair"].address)
        for wrong in ({"start": -1}, {"filter": "odd"}, {"count": "many"}):
            editor.refusal("variables", variablesReference=inner.reference, **wrong)

        editor.step("next")
        assert "no variable" in editor.refusal("variables", variablesReference=inner.reference)
        editor.resume()
        assert editor.exit_code() == 0
        assert editor.output().splitlines() == [
            "20001 [0, 'one'] None [8] Point(x=(1, 2), y=[7]) 14",
            "10 99 local changed 8 ['size', 'freed']",
        ]


@pytest.mark.parametrize("debugger", [wide("gdb"), wide("lldb")])
@pytest.mark.parametrize("way", ["core", "crash"])
def test_variables_are_read_where_python_cannot_run(lab, debugger, way):
    argv = [program("debian"), str(OBJECTS), "1000", "crash"]
    with Editor(lab, debugger) as editor:
        if way == "core":
            editor.attach(coreFile=str(lab.kernel_core(argv)), python=argv[0])
        else:
            editor.launch(argv)
        editor.run()
        editor.stop()
        pane = Pane(editor, next(each for each in editor.frames() if "look" in each["name"]))
        check_pages(pane, lab.truth())
        check_objects(pane)
        check_hover(pane)
        assert pane.ask("watch", "point.y[0]").value == "4"
        why = "a core file" if way == "core" else "stopped at a Python line"
        assert why in pane.refusal("watch", "lazy.size")
        assert why in pane.refusal("repl", "size = 1")
        assert why in editor.refusal("setVariable", **pane["size"].address, value="1")
        assert why in editor.refusal("setExpression", expression="size", value="1", **pane.frame)


def numbers_in(row):
    if not row.reference:
        return float(row.value)
    return [numbers_in(each) for each in row.children(filter="indexed")]


@pytest.mark.wide
@pytest.mark.parametrize("torch", TORCHES)
def test_tensors_open_down_to_their_elements(lab, torch):
    with stopped(lab, torch, "arrays.py") as (editor, pane):
        truth = lab.truth()
        weight = pane["model"]["0"]["weight"]
        assert numbers_in(pane["turned"]) == truth["turned"]
        assert numbers_in(weight["grad"]) == truth["grad"]
        assert "_modules" in pane["model"]["(internal)"].texts()
        assert pane["array"].item(999_998).value == "1"
        assert pane["capsule"].texts(filter="indexed") == {"[0]": "7", "[1]": "8"}
        assert pane["single"].texts()["values"] == "2.5"
        assert pane["empty"].texts()["values"] == "empty"
        for name in ("meta", "sparse"):
            assert pane[name].texts()["values"].startswith("no values, as ")
            shown = editor.ask("pyext/viewTensor", **pane[name].address)
            assert "png" not in shown
            assert shown["note"].startswith("There are no values")

        statistics = pane["batch"]["statistics"].texts()
        assert statistics["NaN"] == "1, the first at [1, 2, 3, 4]"
        for name, value in truth["batch"].items():
            assert float(statistics[name]) == pytest.approx(value, rel=1e-5)
        shown = editor.ask("pyext/viewTensor", **pane["batch"].address)
        assert {each["name"]: each["text"] for each in shown["statistics"]}["max"] == (
            statistics["max"]
        )
        assert sum(each["count"] for each in shown["histogram"]) == 4 * 3 * 8 * 8 - 1
        assert "only [0]" in shown["note"]
        picture = base64.b64decode(shown["png"], validate=True)
        assert struct.unpack(">II", picture[16:24]) == (256, 256)
        assert picture.endswith(b"IEND\xaeB`\x82")
        shown = editor.ask("pyext/viewTensor", expression="turned[0] * 2", **pane.frame)
        assert shown["heading"].startswith("<Tensor [3, 2] float32")

        assert pane.hover("turned.shape") == "torch.Size([4, 3, 2])"
        assert numbers_in(pane.ask("watch", "turned.sum(0)[0]")) == [6, 54]
        assert pane.ask("watch", weight.fields["evaluateName"]).value == weight.value
        assert weight.item(1).item(2).set("0.5") == "0.5"
        assert pane.set("model[0].bias[0]", "4") == "4.0"
        assert pane["turned"].item(3).item(2).item(1).set("-1") == "-1.0"
        assert pane["array"].item(5).set("6") == "6"
        editor.resume()
        assert editor.exit_code() == 0
        assert editor.output() == "0.5 4.0 -1.0 6\n"
