"""Builds the CUDA test program."""

import shutil
import subprocess
from pathlib import Path

import pytest

from .matrix import PROGRAMS


def marked_lines(source):
    """The number of each line that ends in a comment "line: NAME", by that name."""
    lines = enumerate(source.read_text().splitlines(), 1)
    return {text.rpartition(" line: ")[2]: number for number, text in lines if " line: " in text}


SOURCE = PROGRAMS / "launches.cu"
LINE = marked_lines(SOURCE)


def toolkit():
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    return Path(shutil.which("nvcc")).resolve().parents[1]


def nvcc(output, *flags):
    subprocess.run([toolkit() / "bin/nvcc", SOURCE, "-o", output, *flags], check=True)
    return output


def launches_library(output, *flags):
    rpath = ["-Xlinker", f"-rpath={toolkit()}/lib64"]
    return nvcc(output, "-shared", "-Xcompiler", "-fPIC", *rpath, *flags)
