"""Builds the CUDA test program."""

import functools
import re
import shlex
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


def compiler():
    found = shutil.which("nvcc")
    if not found:
        pytest.skip("There is no nvcc on PATH. Add the CUDA toolkit's bin folder to PATH.")
    # nvcc looks for its toolkit beside the path that started it, so a link to it does not work.
    target = Path(found).resolve()
    return target if target.name == "nvcc" else Path(found)


@functools.lru_cache(maxsize=None)
def toolkit():
    """As nvcc says, since what is on PATH may be a script that starts it."""
    command = [compiler(), "--dryrun", SOURCE]
    steps = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    here = re.search(r"(?m)^#\$ _HERE_=(.*)", steps)
    if not here:
        pytest.fail(f"nvcc does not work: {steps}")
    return Path(here[1]).resolve().parent


def nvcc(output, *flags, source=SOURCE):
    command = [compiler(), source, "-o", output, *flags]
    print(f"$ {shlex.join(map(str, command))}")
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        pytest.fail(f"nvcc failed: {result.stderr}")
    return output


def launches_library(output, *flags, source=SOURCE):
    rpath = ["-Xlinker", f"-rpath={toolkit()}/lib64"]
    return nvcc(output, "-shared", "-Xcompiler", "-fPIC", *rpath, *flags, source=source)
