"""Builds an extension in each binding style, with debug info or stripped."""

import hashlib
import os
import subprocess

from tools.dev.shell import CACHE, one_at_a_time

from .compile import python_config
from .matrix import PROGRAMS, prefix, program

SOURCES = PROGRAMS / "bindings"
CFFI = """
import cffi
ffi = cffi.FFI()
ffi.cdef("int own_function(int);")
ffi.set_source("with_cffi", 'extern "C" int own_function(int);', source_extension=".cpp")
ffi.emit_c_code("generated.cpp")
"""
FLAGS = {"-g": ["-g", "-O0"], "-g -O2": ["-g", "-O2"], "stripped": ["-O2", "-s"]}


def _recipe(style, folder):
    """The module's name, and what to compile."""
    python = program("binders")
    (site,) = prefix("binders").glob("lib/python3*/site-packages")
    if style == "cython":
        command = ["-m", "cython", "--cplus", "--module-name", "cythonic", SOURCES / "cythonic.pyx"]
        subprocess.run([python, *command, "-o", folder / "generated.cpp"], check=True)
        return "cythonic", [folder / "generated.cpp"]
    if style == "cffi":
        subprocess.run([python, "-c", CFFI], cwd=folder, check=True)
        return "with_cffi", [
            "-fvisibility=default",
            folder / "generated.cpp",
            SOURCES / "plain.cpp",
        ]
    nanobind = site / "nanobind"
    return {
        "c_api": ("c_api", [SOURCES / "c_api.cpp"]),
        "plain": ("plain", ["-fvisibility=default", SOURCES / "plain.cpp"]),
        "pybind11 2": ("classes", [SOURCES / "classes.cpp"]),
        "pybind11": ("classes", [f"-I{site}/pybind11/include", SOURCES / "classes.cpp"]),
        "nanobind": (
            "classes",
            [
                "-DWITH_NANOBIND",
                "-fno-strict-aliasing",
                f"-I{nanobind}/include",
                f"-I{nanobind}/ext/robin_map/include",
                SOURCES / "classes.cpp",
                nanobind / "src/nb_combined.cpp",
            ],
        ),
    }[style]


def build_binding(style, kind):
    """The folder that has the module. It is kept between runs, as some take long."""
    texts = [path.read_bytes() for path in sorted(SOURCES.iterdir())]
    facts = [
        style,
        CFFI,
        FLAGS[kind],
        str(SOURCES),
        os.lstat(program("binders")).st_mtime,
        texts,
    ]
    folder = CACHE / "bindings" / hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with one_at_a_time(f"binding-{folder.name}"):
        if not (folder / "done").exists():
            name, inputs = _recipe(style, folder)
            compiler = [
                os.environ.get("CXX", "g++"),
                "-std=c++17",
                "-shared",
                "-fPIC",
                "-w",
                f"-I{SOURCES}",
            ]
            subprocess.run(
                [*compiler, SOURCES / "mark.cpp", "-o", folder / "libmark.so"], check=True
            )
            include = python_config(program("binders"), "INCLUDEPY")
            link = [f"-L{folder}", "-lmark", f"-Wl,-rpath,{folder}", "-o", folder / f"{name}.so"]
            subprocess.run(
                [*compiler, "-fvisibility=hidden", f"-I{include}", *FLAGS[kind], *inputs, *link],
                check=True,
            )
            (folder / "done").touch()
    return folder
