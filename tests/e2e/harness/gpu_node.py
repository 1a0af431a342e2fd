"""A bare root file system that has what a GPU node has, except the GPU."""

import os
import shutil
import subprocess

import pytest

from tools.dev.environments import BARE_CUDA_GDB, KIT_PYTHON, NODE_CUDA_GDB, NODE_PYTHON
from tools.dev.shell import CACHE

from .cuda import toolkit

# Like NVIDIA's script of this name, it falls back to the build without Python.
CUDA_GDB = """#!/bin/sh
with_python="$(dirname "$0")/cuda-gdb-python3.12-tui"
"$with_python" --version >/dev/null 2>&1 && exec "$with_python" "$@"
exec "$(dirname "$0")/cuda-gdb-minimal" "$@"
"""
DEBUGGERS_LIBRARIES = ("libncursesw", "libtinfo", "libtinfow", "libgmp", "libstdc++", "libgcc_s")


def install_cuda_gdb(folder):
    """In the layout of NVIDIA's toolkit, with no libpython. Returns the folder of the programs."""
    if not (NODE_CUDA_GDB.install() and BARE_CUDA_GDB.install()):
        pytest.skip("the cuda-gdb of a GPU node takes micromamba or conda")
    programs, libraries = folder / "bin", folder / "lib"
    programs.mkdir(parents=True)
    libraries.mkdir()
    shutil.copy(NODE_CUDA_GDB.path, programs / "cuda-gdb-python3.12-tui")
    shutil.copy(BARE_CUDA_GDB.path, programs / "cuda-gdb-minimal")
    (programs / "cuda-gdb").write_text(CUDA_GDB)
    (programs / "cuda-gdb").chmod(0o755)
    shutil.copytree(NODE_CUDA_GDB.prefix / "share/gdb", folder / "share/gdb")
    for name in DEBUGGERS_LIBRARIES:
        for library in NODE_CUDA_GDB.prefix.glob(f"lib/{name}.so.*"):
            shutil.copy(library, libraries)
    return programs


def bare_root():
    """Debian's smallest system, and the C++ compiler that nvcc needs."""
    root = CACHE / "bare-root"
    if not root.exists():
        if os.geteuid() != 0 or not shutil.which("debootstrap"):
            pytest.skip("making a bare root takes debootstrap, and root")
        unfinished = root.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        command = ["debootstrap", "--variant=minbase", "--include=g++", "bookworm", unfinished]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        unfinished.rename(root)
    return root


def on_a_node(folder):
    """The start of a command that runs in the bare root, with no network and `folder` as /home."""
    if not shutil.which("bwrap") or not NODE_PYTHON.install():
        pytest.skip("a GPU node's stand-in takes bubblewrap, and micromamba or conda")
    # This leaves the compiled modules that an ordinary installation has.
    subprocess.run([NODE_PYTHON.path, "-c", "import torch, pytest"], check=True)
    debuggers = install_cuda_gdb(folder / "cuda-gdb").relative_to(folder)
    root = bare_root()
    command = ["bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent", "--clearenv"]
    for name in ("bin", "etc", "lib", "lib64", "sbin", "usr"):
        command += ["--ro-bind", root / name, f"/{name}"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", folder, "/home"]
    command += ["--ro-bind", toolkit(), "/opt/cuda"]
    for environment in (KIT_PYTHON, NODE_PYTHON):
        command += ["--ro-bind", environment.prefix, environment.prefix]
    for libpython in KIT_PYTHON.prefix.glob("lib/libpython3.12.so.*"):
        command += ["--ro-bind", "/dev/null", libpython]
    path = f"/home/{debuggers}:{NODE_PYTHON.prefix}/bin:/opt/cuda/bin:/usr/bin"
    return [*command, "--setenv", "PATH", path, "--setenv", "HOME", "/home", "--chdir", "/home"]
