"""Builds the native test programs."""

import os
import subprocess

from .matrix import PROGRAMS


def compile_program(source, output, *flags):
    compiler = os.environ.get("CXX", "g++")
    command = [compiler, "-std=c++20", "-O2", str(PROGRAMS / source), "-o", str(output), *flags]
    subprocess.run(command, check=True)
    return output


def compile_library(source, output, *flags):
    return compile_program(source, output, "-shared", "-fPIC", *flags)


def python_config(python, name):
    ask = f"import sysconfig as s; print(s.get_config_var({name!r}))"
    return subprocess.check_output([python, "-c", ask], text=True).strip()
