"""Builds one small extension with each binding, by the tools that its own tutorial uses."""

import hashlib
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tools.dev import systems
from tools.dev.shell import CACHE, one_at_a_time

from .matrix import PROGRAMS, installed, program

SOURCES = PROGRAMS / "tutorials"
SETUP = """from setuptools import Extension, setup
{imports}
setup(name="example", ext_modules={modules})
"""
BUILD_EXT = "$PYTHON setup.py -q build_ext --inplace"
NANOBIND = """cmake_minimum_required(VERSION 3.15...3.27)
project(example CXX)
find_package(Python 3.8 COMPONENTS Interpreter Development.Module REQUIRED)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(example NOMINSIZE NOSTRIP binder.cpp)
"""
CFFI = """import cffi
builder = cffi.FFI()
builder.cdef("int each(int (*)(int));")
builder.set_source("example", "int each(int (*)(int));", sources=["plain.c"])
builder.compile()
"""
CARGO = """[package]
name = "example"
version = "1.0.0"
edition = "2021"
[lib]
crate-type = ["cdylib"]
path = "lib.rs"
[dependencies]
pyo3 = { version = "0.17", features = ["extension-module"] }
"""


@dataclass(frozen=True)
class Tutorial:
    source: str
    build: str  # for a shell, with $PYTHON, and the flags in $CFLAGS and $CXXFLAGS
    files: tuple = ()  # the name and text of each that the build needs
    prepare: str = "import example"  # one line of Python, after the definition of `callback`
    call: str = "example.each(callback)"
    python: str = "binders"

    def line(self, name):
        lines = (SOURCES / self.source).read_text().splitlines()
        (number,) = [n for n, text in enumerate(lines, 1) if re.search(rf"(//|#) {name}$", text)]
        return number


def _setup_py(modules, imports=""):
    return (("setup.py", SETUP.format(imports=imports, modules=modules)),)


SHARED = "cc $CFLAGS -shared -fPIC plain.c -o example.so"
TUTORIALS = {
    "C API": Tutorial("c_api.c", BUILD_EXT, _setup_py("[Extension('example', ['c_api.c'])]")),
    "pybind11": Tutorial(
        "binder.cpp",
        "c++ $CXXFLAGS -shared -std=c++11 -fPIC $($PYTHON -m pybind11 --includes) binder.cpp "
        "-o example.so",
    ),
    "nanobind": Tutorial(
        "binder.cpp",
        'CXXFLAGS="$CXXFLAGS -DWITH_NANOBIND" cmake -S . -B build -DPython_EXECUTABLE=$PYTHON '
        "-DCMAKE_BUILD_TYPE=None && cmake --build build && mv build/example.*so .",
        (("CMakeLists.txt", NANOBIND),),
    ),
    "Cython": Tutorial(
        "example.pyx",
        BUILD_EXT,
        _setup_py("cythonize('example.pyx')", "from Cython.Build import cythonize"),
    ),
    "PyO3": Tutorial(
        "lib.rs",
        "CARGO_PROFILE_DEV_OPT_LEVEL=${CFLAGS##*-O} PYO3_PYTHON=$PYTHON cargo build -q --offline "
        "&& mv target/debug/libexample.so example.so && rm -r target",
        (("Cargo.toml", CARGO),),
    ),
    "ctypes": Tutorial(
        "plain.c",
        SHARED,
        prepare="import ctypes as c; example = c.CDLL('example.so'); "
        "pointer = c.CFUNCTYPE(c.c_int, c.c_int)(callback)",
        call="example.each(pointer)",
    ),
    "cffi ABI": Tutorial(
        "plain.c",
        SHARED,
        prepare="import cffi; ffi = cffi.FFI(); ffi.cdef('int each(int (*)(int));'); "
        "example = ffi.dlopen('example.so'); pointer = ffi.callback('int(int)', callback)",
        call="example.each(pointer)",
    ),
    "cffi API": Tutorial(
        "plain.c",
        "$PYTHON build.py",
        (("build.py", CFFI),),
        prepare="from example import ffi, lib; pointer = ffi.callback('int(int)', callback)",
        call="lib.each(pointer)",
    ),
    "ufunc": Tutorial(
        "ufunc.cc",
        BUILD_EXT,
        _setup_py(
            "[Extension('example', ['ufunc.cc'], include_dirs=[numpy.get_include()])]",
            "import numpy",
        ),
        prepare="import example, numpy; array = numpy.array([1])",
        call="example.each(array)",
        python="tvm",
    ),
    "TVM": Tutorial(
        "packed.cc",
        'config="$PYTHON -m tvm_ffi.config"; c++ $CXXFLAGS -shared -fPIC packed.cc '
        "$($config --cxxflags) $($config --ldflags) $($config --libs) -o example.so",
        prepare="import tvm_ffi; each = tvm_ffi.load_module('{folder}/example.so').each",
        call="each(callback)",
        python="tvm",
    ),
    "torch.ops": Tutorial(
        "operator.cc",
        BUILD_EXT + " && mv example.*so example.so",
        (
            (
                "setup.py",
                "from setuptools import setup\n"
                "from torch.utils.cpp_extension import BuildExtension, CppExtension\n"
                "setup(name='example', ext_modules=[CppExtension('example', ['operator.cc'])],\n"
                "      cmdclass={'build_ext': BuildExtension})\n",
            ),
        ),
        prepare="import torch; torch.ops.load_library('{folder}/example.so'); x = torch.ones(2); "
        "torch.library.impl('example::callback', 'default', callback)",
        call="torch.ops.example.each(x)",
        python="torch-2.14",
    ),
}
FLAGS = {"-g -O0": "-g -O0", "-g -O2": "-g -O2", "stripped": "-g -O2"}


def _prepare_cargo(folder, env):
    crates = installed(systems.PYO3_CRATES).prefix / "usr/share/cargo/registry"
    (folder / ".cargo").mkdir()
    (folder / ".cargo/config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "debian"\n[source.debian]\ndirectory = "{crates}"\n'
    )
    env["PATH"] = f"/usr/bin:{env['PATH']}"  # Debian's crates fit Debian's compiler.


def _build(tutorial, flags, folder):
    shutil.copy(SOURCES / tutorial.source, folder)
    for name, text in tutorial.files:
        (folder / name).write_text(text)
    env = {**os.environ, "PYTHON": program(tutorial.python), "CFLAGS": flags, "CXXFLAGS": flags}
    env |= {"CC": "cc", "CXX": "c++"}
    if tutorial.source.endswith(".rs"):
        _prepare_cargo(folder, env)
    subprocess.run(tutorial.build, shell=True, cwd=folder, env=env, check=True)
    (library,) = folder.glob("example*.so")
    (folder / "stripped").mkdir()
    subprocess.run(["strip", library, "-o", folder / "stripped" / library.name], check=True)


def build_tutorial(name, kind):
    """The folder that has the module. A stripped one has its original in the folder above."""
    tutorial, flags = TUTORIALS[name], FLAGS[kind]
    source = (SOURCES / tutorial.source).read_text()
    made = os.lstat(program(tutorial.python)).st_mtime
    facts = repr([source, tutorial.build, tutorial.files, flags, made])
    folder = CACHE / "tutorials" / hashlib.sha256(facts.encode()).hexdigest()[:16]
    with one_at_a_time(f"tutorial-{folder.name}"):
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            _build(tutorial, flags, folder)
            (folder / "done").touch()
    return folder / "stripped" if kind == "stripped" else folder


def function_at(folder: Path, offset):
    """By binutils, from the original of a stripped module."""
    (library,) = folder.parent.glob("example*.so")
    command = ["addr2line", "--functions", "--inlines", "--demangle", "-e", library, offset]
    return subprocess.check_output(command, text=True).splitlines()[-2]
