"""Runs tests/guest under a kernel that has Yama, with little memory, and on aarch64."""

import json
import subprocess
import zipfile

import pytest

from tools.dev import cross, systems
from tools.dev.environments import TOOLS
from tools.dev.wheel import build_wheel
from tools.layouts import torch as torch_layouts

from .harness import privileges
from .harness.compile import compile_library
from .harness.guest import run_in_guest, seen_from_guest
from .harness.lab import pyext
from .harness.matrix import PREFIX, installed
from .harness.reports import assert_matches_truth, assert_whole, named, python_frames, shown

pytestmark = pytest.mark.wide


def run_on_x86_64(folder, native_library, tests, **options):
    (kernel,) = installed(systems.X86_64_GUEST).prefix.glob("boot/vmlinuz-*")
    env = {
        "PYEXT_PREFIX": seen_from_guest(PREFIX),
        "PYEXT_PREBUILT": seen_from_guest(native_library.parent),
    }
    run_in_guest(
        folder, "x86_64", kernel, root="/", python=TOOLS.path, tests=tests, env=env, **options
    )


def test_yama(tmp_path, native_library):
    run_on_x86_64(tmp_path, native_library, ["tests/guest/test_yama.py"])


def test_out_of_memory(tmp_path, native_library):
    run_on_x86_64(tmp_path, native_library, ["tests/guest/test_out_of_memory.py"], memory="1G")


@pytest.fixture(scope="module")
def for_aarch64(tmp_path_factory):
    """A folder with the unpacked wheel and the tests' libraries."""
    folder = tmp_path_factory.mktemp("aarch64")
    installed(cross.BUILT)
    with privileges.granted():
        wheel = build_wheel(folder, aarch64=True)
    assert wheel.name.endswith("-py3-none-manylinux_2_28_aarch64.whl")
    for package in ("elfutils", "libarchive", "capstone", "libutf8proc", "cli11"):
        assert any(f"licenses/{package}/" in name for name in zipfile.ZipFile(wheel).namelist())
    subprocess.run([TOOLS.path, "-m", "wheel", "unpack", wheel, "-d", folder], check=True)
    (folder / "prefix").symlink_to(next(folder.glob("*/*.data/data")).relative_to(folder))
    for source, name in (("native.cpp", "libnative.so"), ("faults.cpp", "faults.so")):
        flags = ["-g", "-mbranch-protection=standard"]
        compile_library(source, folder / name, *flags, compiler=cross.tool("g++"))
    return folder


@pytest.mark.parametrize("page_size", [4096, 16384])
def test_aarch64(tmp_path, for_aarch64, page_size):
    tree = installed(systems.AARCH64_GUEST).prefix
    (kernel,) = tree.glob("boot/vmlinuz-*-arm64" + ("" if page_size == 4096 else "-16k"))
    pythons = {n: seen_from_guest(installed(e).path) for n, e in systems.AARCH64_PYTHONS.items()}
    env = {
        "PYEXT_PREFIX": seen_from_guest(for_aarch64 / "prefix"),
        "PYEXT_PREBUILT": seen_from_guest(for_aarch64),
        "PYEXT_PROGRAMS": json.dumps(pythons),
        "TORCH_FOLDER": seen_from_guest(installed(systems.AARCH64_TORCH).prefix),
        "PAGE_SIZE": page_size,
    }
    tests = ["tests/guest/test_aarch64.py", "-n2"] + ["-m", "any_page_size"] * (page_size != 4096)
    out = run_in_guest(
        tmp_path, "aarch64", kernel, root=tree, python="python3", tests=tests, env=env
    )

    # The guest's core opens here, first with none of its files and then with all.
    truth = json.loads((out / "truth.json").read_text())
    command = ["core", out / "kernel.core", "--json"]
    (bare,) = json.loads(pyext(*command).stdout)["processes"]
    (main,) = [each for each in truth["threads"] if each["name"] == "MainThread"]
    lines = [frame["line"] for frame in python_frames(named(bare, "MainThread"))]
    assert lines == [frame["line"] for frame in main["frames"]]
    command += ["--sysroot", tree, "--search", for_aarch64, "--search", out]
    (whole,) = json.loads(pyext(*command).stdout)["processes"]
    assert_matches_truth(whole, truth)
    assert_whole({**whole, "notes": []})
    assert shown(named(whole, "MainThread"))[:2] == ["stop_here", "inner"]
    assert whole["findings"][0]["kind"] == "null_pointer"


def test_shipped_layout_for_aarch64_equals_what_the_headers_say():
    with privileges.granted():
        layout = torch_layouts.probe_for_aarch64(installed(systems.AARCH64_TORCH).prefix)
    shipped = torch_layouts.shipped_file(layout, aarch64=True).read_text()
    assert {**json.loads(shipped), "torch": ""} == {**json.loads(layout), "torch": ""}
