"""The compiler, libraries and debuggers: from apt where it can be used, else from conda-forge."""

from __future__ import annotations

import os
import shutil
import subprocess

from .environments import Environment
from .shell import FailedError, announce, run

APT_BUILD = (
    "g++ cmake ninja-build ccache gdb python3-dev python3-venv libdw-dev libelf-dev zlib1g-dev "
    "libfmt-dev pybind11-dev nlohmann-json3-dev libcli11-dev libpng-dev libzstd-dev liblz4-dev "
    "liblzma-dev libarchive-dev libdeflate-dev libutf8proc-dev libcapstone-dev libiberty-dev"
)
APT_UNIT_TESTS = "libgtest-dev"
APT_TESTS = (
    f"{APT_UNIT_TESTS} git time lldb-19 gdbserver libc6-dbg libexpat1-dev graphviz openmpi-bin "
    "make zstd lz4 xz-utils bzip2 zsh debootstrap bubblewrap patchelf mmdebstrap "
    "elfutils lld-22 libomp-dev rustc cargo gfortran nodejs iproute2 jq strace llvm-22"
)
APT_BROWSER = "chromium fonts-dejavu-core"
APT_LINTERS = "git clang-format-22 clang-tidy-22"
APT_FUZZER = "clang-22 libclang-rt-22-dev llvm-22"

# Later releases of pybind11 have dropped Python 3.8. The wheel brings libarchive along: its
# "lgpl" build leaves out LZO, which is under the GPL, and this build of libxml2 needs no ICU.
CONDA_BUILD = (
    "gxx=14 gcc=14 sysroot_linux-64=2.28 cmake ninja ccache gdb python elfutils zlib fmt "
    "pybind11=3.0 nlohmann_json cli11 libpng zstd lz4-c xz gtest time libutf8proc libcapstone "
    "libdeflate libarchive=*=lgpl* libxml2-16=2.15.4=hbdfff7e*"
)
TOOLCHAIN = Environment("toolchain", "cmake", tuple(CONDA_BUILD.split()))
LINTERS = Environment(
    "linters", "clang-tidy", ("clang-tools=22",), ("clang-format==22.*", "clang-tidy==22.*")
)


def _succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def _is_installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, check=False).stdout.startswith(b"installed")


def install_with_apt(packages: str) -> bool:
    """Installs those that this release has. Returns False if apt cannot be used."""
    if os.environ.get("PYEXT_NO_APT") or not shutil.which("apt-get"):
        return False
    missing = [package for package in dict.fromkeys(packages.split()) if not _is_installed(package)]
    if not missing:
        return True
    root = [] if os.geteuid() == 0 else ["sudo"]
    if root and not (shutil.which("sudo") and subprocess.call(["sudo", "true"]) == 0):
        return False
    announce(f"Installing {' '.join(missing)}")
    apt = [*root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    run(*apt, "update", quiet=True)
    known = [package for package in missing if _succeeds("apt-cache", "show", package)]
    run(*apt, "install", "--yes", "--no-install-recommends", *known, quiet=True)
    return True


def _prepend(variable: str, folder: os.PathLike[str]) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def prepare(*packages: str) -> None:
    """Installs what the build needs, on this process's PATH, and these packages if there is apt."""
    if install_with_apt(" ".join([APT_BUILD, *packages])):
        return
    if not TOOLCHAIN.install():
        raise FailedError(
            "nothing can install the compiler and libraries: that takes apt with root or sudo, or "
            f"micromamba or conda. On Debian, have these installed: {APT_BUILD}"
        )
    _prepend("PATH", TOOLCHAIN.prefix / "bin")
    _prepend("CMAKE_PREFIX_PATH", TOOLCHAIN.prefix)
    os.environ["CXX"] = str(TOOLCHAIN.prefix / "bin/g++")


def clang_tool(name: str) -> str:
    """Version 22, since each release formats and warns a little differently."""
    found = shutil.which(f"{name}-22")
    if found:
        return found
    LINTERS.install()
    return str(LINTERS.prefix / "bin" / name)
