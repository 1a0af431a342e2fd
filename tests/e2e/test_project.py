"""The generated tables, the layer check and the demo."""

import subprocess
from dataclasses import replace

import pytest

from tools.checks import layers
from tools.dev.shell import ROOT
from tools.layouts import cpython

from .harness.matrix import PYTHONS, program


@pytest.mark.parametrize("python", PYTHONS)
def test_layout_table_equals_what_the_headers_say(python):
    release = cpython.describe(program(python))
    for build in {release, replace(release, flavour="t") if release.minor >= 13 else release}:
        table = cpython.table_in_force(build).read_text()
        assert cpython.facts(table) == cpython.facts(cpython.probe(build))


def test_layer_check_finds_an_upward_include(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("set(layers low high)")
    for folder, other in [("low", "high"), ("high", "low"), ("stray", "low")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.h").write_text(f'#include "{other}/a.h"\n')
    assert layers.check(tmp_path) == [
        "core/low/a.h includes from high/, which does not come before low/",
        "core/stray/a.h is in no layer",
    ]


def test_demo_prints_what_the_readme_shows():
    ask = "from tools.dev.demo import demo; demo()"
    output = subprocess.check_output([program("debian"), "-c", ask], cwd=ROOT, text=True)
    stack = output.split("(gdb) py-native-bt\n")[1].split("\n", 1)[1]
    assert stack.startswith("#0  C++ kernels::scale_kernel at kernels.cpp")
    assert stack in (ROOT / "README.md").read_text()
