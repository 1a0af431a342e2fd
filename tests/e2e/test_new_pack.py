"""The example of docs/packs.md, added to a copy of the checkout just as that page says."""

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


@pytest.fixture
def extended_pyext(tmp_path):
    """With the options of ./dev test, so that ccache has all the other objects."""
    checkout = tmp_path / "checkout"
    for name in source_files():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    add_the_example(checkout)
    assert layers.check(checkout / "core") == []
    options = ["-GNinja", "-DPYEXT_TESTS=ON"]
    options += ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"] if shutil.which("ccache") else []
    env = {**os.environ, **CCACHE, "CCACHE_BASEDIR": str(checkout)}
    for command in (["-B", "build", *options], ["--build", "build", "-t", "pyext"]):
        subprocess.run(["cmake", *command], cwd=checkout, env=env, check=True)
    return checkout / "build/bin/pyext"


def test_a_pack_takes_one_folder_and_one_line(lab, extended_pyext):
    library = compile_library("widgets.cpp", lab.folder / "libwidgets.so")

    def crash(windows):
        return lab.kernel_core(
            lab.write("debian", PROGRAM.format(library=library, windows=windows))
        )

    def ask(core, *arguments):
        return subprocess.check_output([extended_pyext, "core", core, *arguments], text=True)

    def findings(core):
        return [
            each["kind"] for each in json.loads(ask(core, "--json"))["processes"][0]["findings"]
        ]

    core = crash(windows=0)
    before, after = pyext("core", core, "--locals").stdout, ask(core, "--locals")
    for part in ("the widget dispatcher", "[<Gauge at 42%>]", "It drew with no window open."):
        assert part in after
        assert part not in before
    assert "widgets::detail::pump" in before
    assert "widgets::detail::pump" not in after
    assert findings(core) == ["null_pointer", "no_window"]

    core = crash(windows=3)
    assert findings(core) == ["null_pointer"]
    assert ask(core, "-x", "widget-windows") == "Open windows: 3.\n"
