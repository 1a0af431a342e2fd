"""Crashes the example extension under gdb, and prints the merged stack."""

from __future__ import annotations

import os
import subprocess

from .environments import base_python
from .shell import BUILD, ROOT, announce, run

EXAMPLE = ROOT / "examples" / "crash"


def demo() -> None:
    python = base_python()
    ask = "import sysconfig; print(sysconfig.get_paths()['include'])"
    include = subprocess.check_output([python, "-c", ask], text=True).strip()
    folder = BUILD / "demo"
    folder.mkdir(exist_ok=True)
    compiler = os.environ.get("CXX", "g++")
    flags = [
        "-std=c++20",
        "-O1",
        "-g",
        "-shared",
        "-fPIC",
        f"-I{include}",
        f"-idirafter{include}/..",
    ]
    run(compiler, *flags, EXAMPLE / "kernels.cpp", "-o", folder / "kernels.so")

    announce("Running examples/crash/train.py in gdb")
    steps = [f"source {BUILD}/share/pyext/pyext.gdb", "run", r"echo \n(gdb) py-native-bt\n"]
    commands = [word for step in [*steps, "py-native-bt"] for word in ("-ex", step)]
    program = ["--args", python, str(EXAMPLE / "train.py")]
    run("gdb", "-nx", "-batch", *commands, *program, env={"PYTHONPATH": str(folder)})
