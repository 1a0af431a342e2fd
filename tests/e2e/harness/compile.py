"""Builds the native test programs."""

import os
import shutil
import subprocess

from tools.dev.system import TOOLCHAIN

from .matrix import PROGRAMS, installed, prefix


def compile_program(source, output, *flags, compiler=None):
    """In a guest, which has no compiler, PYEXT_PREBUILT names a folder with the results."""
    if prebuilt := os.environ.get("PYEXT_PREBUILT"):
        shutil.copy(f"{prebuilt}/{output.name}", output)
        return output
    compiler = compiler or os.environ.get("CXX", "g++")
    command = [compiler, "-std=c++20", "-O2", str(PROGRAMS / source), "-o", str(output), *flags]
    subprocess.run(command, check=True)
    return output


def compile_library(source, output, *flags, compiler=None):
    return compile_program(source, output, "-shared", "-fPIC", *flags, compiler=compiler)


def portable_compiler():
    """One whose programs need only glibc 2.28."""
    return installed(TOOLCHAIN).prefix / "bin/g++"


def python_config(python, name):
    ask = f"import sysconfig as s; print(s.get_config_var({name!r}))"
    return subprocess.check_output([python, "-c", ask], text=True).strip()


def torch_flags(torch):
    (package,) = {
        path.resolve() for path in prefix(torch).glob("lib/python3.*/site-packages/torch")
    }
    root = package if (package / "include/c10").exists() else prefix(torch)
    libraries = (root / "lib/libc10.so").resolve().parent
    link = [
        f"-L{libraries}",
        "-ltorch_cpu",
        "-lc10",
        f"-Wl,-rpath,{libraries}:{prefix(torch)}/lib",
        "-Wl,--allow-shlib-undefined,--disable-new-dtags",
    ]
    return ["-O0", "-g", "-w", f"-I{root}/include", *link]
