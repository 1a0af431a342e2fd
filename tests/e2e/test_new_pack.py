"""Packs for a made-up library, added to a copy of the checkout just as docs/packs.md says."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tools.checks import layers
from tools.dev.build import CCACHE
from tools.dev.lint import source_files
from tools.dev.shell import ROOT

from .harness.compile import compile_library
from .harness.lab import pyext

PROGRAM = """widgets = ctypes.CDLL("{library}")
ctypes.c_int.in_dll(widgets, "widgets_open").value = {windows}
class Gauge:
    def __init__(self):
        self.percent = 42
def on_timer(ticks):
    yield
parked = on_timer([10, 20, 30, 40])
next(parked)
ctypes.py_object.in_dll(widgets, "widgets_parked").value = {parked}
def on_click():
    gauges = [Gauge()]
    return widgets.widgets_draw(None)
widgets.widgets_run(ctypes.CFUNCTYPE(ctypes.c_int)(on_click))
"""


def add_the_example(checkout):
    page = (ROOT / "docs/packs.md").read_text()
    folder, source = re.search(
        r"(?s)Save it as `(\S+)/pack.cpp`:\s+```cpp\n(.*?)```", page
    ).groups()
    registry, line = re.search(
        r"(?s)Add this line to `(\S+)`.*?```cmake\n(.*?\n)```", page
    ).groups()
    (checkout / folder).mkdir()
    (checkout / folder / "pack.cpp").write_text(source)
    with (checkout / registry).open("a") as file:
        file.write(line)


def add_the_parking_pack(checkout):
    (checkout / "core/packs/parking").mkdir()
    shutil.copy(ROOT / "tests/programs/parking_pack.cpp", checkout / "core/packs/parking/pack.cpp")
    with (checkout / "core/packs/registry.cmake").open("a") as file:
        file.write("pyext_pack(parking)\n")


def extended_pyext(checkout, add_pack):
    """With the options of ./dev test, so that ccache has all the other objects."""
    for name in source_files():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    add_pack(checkout)
    assert layers.check(checkout / "core") == []
    options = ["-GNinja", "-DPYEXT_TESTS=ON"]
    options += ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"] if shutil.which("ccache") else []
    env = {**os.environ, **CCACHE, "CCACHE_BASEDIR": str(checkout)}
    for command in (["-B", "build", *options], ["--build", "build", "-t", "pyext"]):
        subprocess.run(["cmake", *command], cwd=checkout, env=env, check=True)
    return checkout / "build/bin/pyext"


def crash(lab, windows=0, parked="parked"):
    library = compile_library("widgets.cpp", lab.folder / "libwidgets.so")
    source = PROGRAM.format(library=library, windows=windows, parked=parked)
    return lab.kernel_core(lab.write("debian", source))


def test_a_pack_takes_one_folder_and_one_line(lab, tmp_path):
    program = extended_pyext(tmp_path / "checkout", add_the_example)

    def ask(core, *arguments):
        return subprocess.check_output([program, "core", core, *arguments], text=True)

    def findings(core):
        return [
            each["kind"] for each in json.loads(ask(core, "--json"))["processes"][0]["findings"]
        ]

    core = crash(lab, windows=0)
    before, after = pyext("core", core, "--locals").stdout, ask(core, "--locals")
    for part in ("the widget dispatcher", "[<Gauge at 42%>]", "It drew with no window open."):
        assert part in after
        assert part not in before
    assert "widgets::detail::pump" in before
    assert "widgets::detail::pump" not in after
    assert findings(core) == ["null_pointer", "no_window"]

    core = crash(lab, windows=3)
    assert findings(core) == ["null_pointer"]
    assert ask(core, "-x", "widget-windows") == "Open windows: 3.\n"


@pytest.mark.wide
def test_a_pack_adds_stacks_annotations_and_facts(lab, tmp_path):
    program = extended_pyext(tmp_path / "checkout", add_the_parking_pack)

    def ask(core, *arguments):
        return subprocess.check_output([program, "core", core, *arguments], text=True)

    core = crash(lab)
    saved = tmp_path / "report.json"
    saved.write_text(ask(core, "--json", "--locals"))
    [process] = json.loads(saved.read_text())["processes"]
    [stack] = process["suspended"]
    [frame] = stack["frames"]
    assert (stack["kind"], stack["name"], frame["source"]) == ("handler", "parked", "yield")
    assert frame["locals"] == {"ticks": "[10, 20, 30, 40]"}
    assert frame["annotations"] == {"event": "timer"}
    frames = process["threads"][0]["frames"]
    assert [each["annotations"] for each in frames if "annotations" in each] == [{"event": "click"}]
    [gauges] = [each["locals"]["gauges"] for each in frames if each["function"] == "on_click"]
    assert re.fullmatch(
        r"\[<unreadable at .*: the parking pack failed: gauges are too hard>]", gauges
    )
    assert process["findings"][-1] == {
        "kind": "parked",
        "message": "A handler is parked.\n  Nothing has resumed it.\n  Resume it.",
        "tids": [],
        "facts": {"count": 1},
        "evidence": ["Nothing has resumed it."],
        "remedy": "Resume it.",
        "guess": False,
    }
    assert ask(core, "-x", "parked") == "ticks: list = [10, 20, 30, 40]\n  [1] = 20\n  [2] = 30\n"

    # A pyext without the pack carries all of that on.
    assert json.loads(pyext("merge", "--json", saved).stdout)["processes"] == [process]
    for text in (ask(core), pyext("merge", saved).stdout):
        assert re.search(r'Suspended handler "parked".*\n.*on_timer.*timer', text)

    # Stacks that are alike are shown once.
    frame["locals"] = None
    process["suspended"] = [{**stack, "name": f"h{number}"} for number in range(1000)]
    saved.write_text(json.dumps({"format": 1, "processes": [process]}))
    text = pyext("merge", saved).stdout
    assert '1,000 suspended handlers ("h0", "h1", "h2", "h3", "h4" and 995 more)' in text
    assert text.count("Py  on_timer") == 1

    # A pack that fails leaves a note, and the threads are still shown.
    [process] = json.loads(ask(crash(lab, parked="None"), "--json"))["processes"]
    assert "suspended" not in process
    assert [note for note in process["notes"] if "parking: no generator is parked" in note]
    assert "on_click" in [each["function"] for each in process["threads"][0]["frames"]]
