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

from .harness.matrix import PYTHONS, program, wide


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("aarch64", [False, wide(True)])
def test_layout_table_equals_what_the_headers_say(python, aarch64):
    release = cpython.describe(program(python))
    for build in {release, replace(release, flavour="t") if release.minor >= 13 else release}:
        table = cpython.table_in_force(build).read_text()
        table = table if aarch64 else cpython.without_aarch64(table)
        assert cpython.facts(table) == cpython.facts(cpython.probe(build, aarch64=aarch64))


def layer_problems(core, files):
    files = {
        "CMakeLists.txt": "set(layers low group/high packs apps/tool)",
        "packs/registry.cmake": "pyext_pack(cuda)\npyext_pack(torch USES cuda)\n",
        **files,
    }
    for name, text in files.items():
        (core / name).parent.mkdir(parents=True, exist_ok=True)
        (core / name).write_text(text)
    return layers.check(core)


@pytest.mark.parametrize(
    ("folder", "other", "is_allowed"),
    [
        ("group/high", "low", True),
        ("low", "group/high", False),
        ("packs/torch/inner", "packs/cuda", True),
        ("packs/cuda", "packs", True),
        ("packs/cuda", "packs/torch", False),
        ("packs/cuda", "apps/tool", False),
        ("packs", "packs/cuda", False),
        ("apps/tool", "packs/torch/inner", True),
    ],
)
def test_layer_check_judges_an_include(tmp_path, folder, other, is_allowed):
    problems = layer_problems(tmp_path, {f"{folder}/a.h": f'#include "{other}/b.h"\n'})
    refusal = f"core/{folder}/a.h includes {other}/b.h, but {folder}/ may not use that folder"
    assert problems[:1] == ([] if is_allowed else [refusal])


@pytest.mark.parametrize("include", ["<packs/cuda/b.h>", '"low/../packs/cuda/b.h"'])
def test_layer_check_sees_through_other_spellings(tmp_path, include):
    files = {"packs/cuda/b.h": "", "low/a.h": f"#include <sys/types.h>\n#include {include}\n"}
    refusal = f"core/low/a.h includes {include[1:-1]}, but low/ may not use that folder"
    assert layer_problems(tmp_path, files)[0] == refusal


def test_layer_check_finds_a_use_of_no_pack(tmp_path):
    assert layer_problems(tmp_path, {"packs/registry.cmake": "pyext_pack(tvm USES dlpak)"}) == [
        "core/packs/registry.cmake says that tvm uses dlpak, but there is no such pack"
    ]


def test_layer_check_finds_a_stray_folder(tmp_path):
    assert layer_problems(tmp_path, {"packs/new/a.h": "", "stray/a.h": ""}) == [
        f"core/{folder}/a.h is in no layer, and in no pack of the registry"
        for folder in ("packs/new", "stray")
    ]


def test_layer_check_keeps_frameworks_out_of_generic_code(tmp_path):
    lines = ['"libtorch_cpu.so"', "kCudaEntry", "// as PyTorch does", "at::Tensor", "has_cuda"]
    text = "\n".join([*lines, "cuda-gdb", "concatenate(format::text)"])
    files = {f"{folder}/a.h": text for folder in ("low", "packs/cuda", "apps/tool")}
    places = [problem.split()[0] for problem in layer_problems(tmp_path, files)]
    assert places == [f"core/low/a.h:{number}" for number in range(1, len(lines) + 1)]


def test_layer_check_keeps_frameworks_out_of_the_plugins_and_the_agent(tmp_path):
    generic = ["core/control/agent/hooks.py", "gdb/pyext_gdb/values.py", "lldb/pyext_lldb/a.py"]
    files = {f"../{name}": "import torch" for name in [*generic, "gdb/pyext_gdb/device.py"]}
    problems = layer_problems(tmp_path / "core", files)
    assert [problem.split(":")[0] for problem in problems] == generic


def test_layer_check_keeps_processors_in_their_folder(tmp_path):
    files = {f"{folder}/a.h": "EM_AARCH64" for folder in ("platform/arch", "low")}
    files["CMakeLists.txt"] = "set(layers platform/arch low packs)"
    assert layer_problems(tmp_path, files) == [
        "core/low/a.h names EM_AARCH64. Ask the Architecture instead."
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
        ("test_layer_check_finds_a_stray", set()),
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
