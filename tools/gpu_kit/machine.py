"""Records what someone who reads the results needs to know about the machine."""

from __future__ import annotations

import importlib.util
import os
import platform
import resource
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from .processes import output_of

FILES = (
    "/etc/os-release",
    "/proc/sys/kernel/core_pattern",
    "/proc/sys/kernel/core_uses_pid",
    "/proc/sys/kernel/yama/ptrace_scope",
    "/proc/driver/nvidia/version",
)
GPUS = "--query-gpu=name,compute_cap,driver_version,memory.total,compute_mode"
TORCH = "import torch; print(torch.__version__, 'for CUDA', torch.version.cuda)"
DEBUGGERS_PYTHON = """\
import sys
print("Python", sys.version)
print("gdb", gdb.VERSION)
def names(thing):
    return " ".join(name for name in dir(thing) if not name.startswith("_"))
print("gdb.events:", names(gdb.events))
cuda = getattr(gdb, "cuda", None)
print("gdb.cuda:", names(cuda) if cuda else "missing")
for name, member in sorted(vars(cuda).items() if cuda else []):
    if isinstance(member, type) and not name.startswith("_"):
        print(f"gdb.cuda.{name}:", names(member))
"""


def _content(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="backslashreplace")
    except OSError as error:
        return f"[{error.strerror}]"


def _core_limit() -> str:
    limits = resource.getrlimit(resource.RLIMIT_CORE)
    soft, hard = ("unlimited" if each == resource.RLIM_INFINITY else each for each in limits)
    return f"soft {soft}, hard {hard}"


def installed_cuda_gdb(deadline: float) -> Iterator[tuple[str, str]]:
    """Yields what explains a cuda-gdb that starts without Python."""
    found = shutil.which("cuda-gdb")
    if not found:
        return
    path = Path(found).resolve()
    for each in sorted({path, *path.parent.glob("cuda-gdb-*")}):
        with each.open("rb") as file:
            is_script = file.read(2) == b"#!"
        yield str(each), _content(each) if is_script else output_of(["ldd", each], deadline)


def facts(kit: Path, deadline: float) -> Iterator[tuple[str, str]]:
    """Yields titles and texts. Of the environment it takes only CUDA's settings."""
    pyext = kit / "pyext/bin/pyext"
    yield "Kit", _content(kit / "VERSION")
    yield "System", f"{platform.platform()}, {len(os.sched_getaffinity(0))} CPUs, uid {os.getuid()}"
    yield from ((path, _content(path)) for path in FILES)
    yield "Limit on cores", _core_limit()
    settings = (f"{name}={value}" for name, value in os.environ.items() if name.startswith("CUDA_"))
    yield "CUDA's variables", "\n".join(sorted(settings)) or "none"
    yield "Python", f"{sys.executable} {sys.version}"
    commands: dict[str, list[str | Path]] = {
        "pyext": [pyext, "--version"],
        "pytest": [sys.executable, "-m", "pytest", "--version"],
        "nvcc": ["nvcc", "--version"],
        "cuda-gdb": ["cuda-gdb", "--version"],
        "cuda-gdb's Python": [
            "cuda-gdb",
            "-nx",
            "-batch",
            "-ex",
            f"python exec({DEBUGGERS_PYTHON!r})",
        ],
        "torch": [sys.executable, "-W", "ignore", "-c", TORCH],
        "GPUs": ["nvidia-smi", GPUS, "--format=csv"],
        "nvidia-smi": ["nvidia-smi", "--version"],
        "pyext doctor": [pyext, "doctor"],
    }
    yield from ((title, output_of(command, deadline)) for title, command in commands.items())


def warnings(found: dict[str, str]) -> Iterator[str]:
    """Yields what the facts show to be missing, so that a trial with no GPU tells of it too."""
    if not shutil.which("nvcc"):
        yield "There is no nvcc on PATH. Add the CUDA toolkit's bin folder to PATH."
    if not importlib.util.find_spec("torch"):
        yield f"{sys.executable} has no torch. Use a Python that has torch with CUDA."
    elif "for CUDA None" in found["torch"]:
        yield f"The torch of {sys.executable} was built without CUDA. Use one that has CUDA."
