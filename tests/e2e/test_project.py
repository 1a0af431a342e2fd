"""The generated tables, the project's own checks, ./dev's partial runs and the demo."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tools.checks import catches, layers
from tools.dev.on_demand import ON_DEMAND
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


def test_catch_check_finds_a_dropped_error(tmp_path):
    clauses = [
        "(const Error&) { return; }",
        '(const Error& error) { say("error"); }  // error',
        "(...) { if (x) { y(); } } throw;",
        "(const Error& error) { if (x) { y('}'); } use(error); }",
        "(const Error&) { undo(); throw; }",
        "(const Interrupted&) { stop(); }",
    ]
    (tmp_path / "a.cpp").write_text("".join(f"}} catch {clause}\n" for clause in clauses))
    places = [problem.split()[0] for problem in catches.check(tmp_path)]
    assert places == ["core/a.cpp:1", "core/a.cpp:2", "core/a.cpp:3"]


@pytest.mark.parametrize(
    ("selection", "installed"),
    [
        ("test_layer_check_finds", set()),
        ("test_layout_table_equals and 3.9", {"3.9"}),
    ],
)
def test_selected_tests_install_only_what_they_need(tmp_path, selection, installed):
    """As `./dev test -k` runs them, from an empty cache."""
    program("3.9")  # which says why, if it cannot be installed here
    env = {**os.environ, "PYEXT_CACHE": str(tmp_path), ON_DEMAND: "1"}
    command = [sys.executable, "-m", "pytest", __file__, "-k", f"{selection} and not selected"]
    assert "1 passed" in subprocess.check_output(command, cwd=ROOT, env=env, text=True)
    assert {path.name for path in tmp_path.glob("envs/*")} == installed


def test_demo_prints_what_the_readme_shows():
    ask = "from tools.dev.demo import demo; demo()"
    output = subprocess.check_output([program("debian"), "-c", ask], cwd=ROOT, text=True)
    stack = output.split("(gdb) py-native-bt\n")[1].split("\n", 1)[1]
    assert stack.startswith("#0  C++ kernels::scale_kernel at kernels.cpp")
    assert stack in (ROOT / "README.md").read_text()
