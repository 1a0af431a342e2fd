"""The interpreters, torch builds and debuggers that the tests run on, kept outside the checkout."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace

from .installable import Installable
from .shell import FailedError, run


def find_conda() -> str | None:
    names = () if os.environ.get("PYEXT_NO_CONDA") else ("micromamba", "mamba", "conda")
    return next(filter(None, map(shutil.which, names)), None)


@dataclass(frozen=True)
class Environment(Installable):
    """Made from conda-forge where it has `conda` packages and that is at hand, else with pip."""

    name: str
    program: str
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    wide: bool = False
    base: Environment | None = None  # the Python that pip installs for, if not the system's
    platform: str = ""  # conda's name for it, if it is not this machine's

    def recipe(self) -> str:
        return repr((self.conda, self.pip))

    def prepare(self) -> bool:
        has_tool = bool(self.pip or (self.conda and find_conda()))
        return has_tool and (not self.base or self.base.install())

    def fill(self) -> None:
        conda = find_conda() if self.conda else None
        if conda:
            options = ["--yes", "--override-channels", "--channel", "conda-forge"]
            options += ["--platform", self.platform] if self.platform else []
            run(conda, "create", "--prefix", self.prefix, *options, *self.conda, quiet=True)
        else:
            python = self.base.path if self.base else base_python()
            run(python, "-m", "venv", self.prefix, quiet=True)
            run(self.prefix / "bin/python", "-m", "pip", "install", *self.pip, quiet=True)


def base_python() -> str:
    python = "/usr/bin/python3" if os.path.exists("/usr/bin/python3") else shutil.which("python3")
    if not python:
        raise FailedError("there is no python3 to make a virtual environment with")
    return python


def _python(version: str, *, wide: bool = False) -> Environment:
    number = version.rstrip("t")
    build = f".*=*_cp{number.replace('.', '')}t" if version.endswith("t") else ""
    return Environment(version, "python3", (f"python={number}{build}",), wide=wide)


def _torch(version: str, python: str, numpy: str) -> Environment:
    conda = (f"pytorch-cpu={version}", f"python={python}", f"numpy={numpy}")
    return Environment(
        f"torch-{version}", "python3", conda, (f"torch=={version}.*", f"numpy=={numpy}.*")
    )


NEWEST = "3.7 3.8 3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15"
# Layouts can change within a release series, so the wide tests also run the first of each.
OLDEST = "3.7.3 3.8.0 3.9.0 3.10.0 3.11.0 3.12.0 3.13.0 3.14.0 3.15.0"
PYTHONS = [_python(v) for v in NEWEST.split()] + [_python(v, wide=True) for v in OLDEST.split()]

TORCHES = [
    _torch("2.14", "3.13", "2"),
    _torch("2.5", "3.11", "1"),
    Environment("torch-pypi", "python3", pip=("torch", "numpy"), wide=True),
]

# The first release in which gloo uses the Flight Recorder.
RECORDING_TORCH = replace(_torch("2.8", "3.12", "2"), wide=True)

# Enough to make the layout of the newest release, without the gigabytes that running it takes.
HEADERS = Environment(
    "torch-newest-headers", "python3", pip=("--no-deps", "--no-compile", "torch==2.16.*")
)
TVM = Environment("tvm", "python3", pip=("apache-tvm", "apache-tvm-ffi", "numpy", "ml_dtypes"))

# Where pyarrow is installed, pandas 3 keeps strings in Arrow's arrays, even the names of columns.
PANDAS = [
    Environment("pandas-3", "python3", pip=("--no-compile", "pandas==3.*", "pyarrow")),
    Environment("pandas-2", "python3", pip=("--no-compile", "pandas==2.*", "numpy==1.*")),
]

BINDERS = Environment(
    "binders", "python3", pip=("pybind11", "nanobind", "cython", "cffi", "coverage")
)

# The build backends. Tests install their projects into environments that inherit this one.
BUILDERS = Environment(
    "builders",
    "python3",
    pip=(
        "--upgrade",
        "pip",
        "setuptools",
        "scikit-build-core",
        "meson-python",
        "cython",
        "maturin",
        "pybind11",
    ),
)

# The libraries of the public bug reports that tests recreate.
INCIDENTS = Environment(
    "incidents",
    "python3",
    pip=(
        "numpy",
        "grpcio",
        "joblib",
        "filelock",
        "loguru",
        "cffi",
        "pybind11",
        "uvicorn",
        "uvloop",
        "flask",
    ),
    base=_python("3.12"),
)

# Wheels that are written in Rust and in Cython, and a compiler for Go.
WHEELS = Environment("wheels", "python3", pip=("--no-compile", "polars", "uvloop"), wide=True)
GO = Environment("go", "go", ("go-nocgo",), wide=True)

# A greenlet's saved state differs with the release of Python.
GREENLETS = [
    Environment("gevent", "python3", pip=("greenlet", "gevent"), base=_python("3.12")),
    *(
        Environment(f"greenlet-{v}", "python3", pip=("greenlet",), wide=True, base=_python(v))
        for v in ("3.8", "3.9", "3.10", "3.11", "3.13", "3.14", "3.14t", "3.15")
    ),
]

# The programs that load pyext_debug as a plugin.
HOSTS = Environment(
    "hosts", "python3", pip=("ipykernel", "jupyter_client", "pytest", "pytest-xdist")
)

# Libraries whose hot code is generated at run time or written in assembly.
KERNELS = Environment(
    "kernels",
    "python3",
    pip=("--no-compile", "numba", "onnxruntime", "onnx", "jax", "polars"),
    wide=True,
    base=_python("3.12"),
)
# For the torch of TORCHES[0], which has the same version of Python.
TRANSFORMERS = Environment(
    "transformers",
    "python3",
    pip=("--no-compile", "transformers"),
    wide=True,
    base=_python("3.13"),
)
# On top of those two, which have all else that these need.
LAUNCHERS = Environment(
    "launchers",
    "python3",
    pip=(
        "--no-deps",
        "--no-compile",
        "pytorch-lightning",
        "lightning-utilities",
        "torchmetrics",
        "accelerate",
        "psutil",
    ),
    wide=True,
    base=_python("3.13"),
)

BUNDLER = Environment("bundler", "python3", ("python=3.12", "pyinstaller"), wide=True)

# VS Code as a server, and the library that drives a browser to it.
CODE_SERVER = Environment("code-server", "code-server", ("code-server=4.114",), wide=True)
PLAYWRIGHT = Environment("playwright", "python3", pip=("playwright",), wide=True)

CUOBJDUMP = Environment("cuobjdump", "cuobjdump", ("cuda-cuobjdump=13", "cuda-nvdisasm=13"))

DEBUGGERS = [
    Environment("gdb-12", "gdb", ("gdb=12",)),
    Environment("gdb-18", "gdb", ("gdb=18",)),
    Environment("lldb-21", "lldb", ("lldb=21",)),
    Environment("cuda-gdb-13", "cuda-gdb", ("cuda-gdb=13.1.115",)),
    Environment("cuda-gdb-12", "cuda-gdb", ("cuda-gdb=12.1.105",), wide=True),
]

# conda-forge builds this one without Python.
BARE_CUDA_GDB = Environment("cuda-gdb-bare", "cuda-gdb", ("cuda-gdb=13.2",))

# The GPU kit brings this Python's library along, for a cuda-gdb that finds none.
KIT_PYTHON = _python("3.12")
# What a GPU node has, for the test of the GPU kit. Like NVIDIA's, this cuda-gdb needs a libpython.
NODE_PYTHON = Environment(
    "node-python",
    "python3",
    pip=("--no-compile", "torch==2.11.0", "pytest"),
    wide=True,
    base=KIT_PYTHON,
)
NODE_CUDA_GDB = Environment("node-cuda-gdb", "cuda-gdb", ("cuda-gdb=13.2.20=py312*",), wide=True)

TOOLS = Environment(
    "tools",
    "python",
    pip=(
        "pytest==9.2.0",
        "pytest-xdist==3.8.0",
        "ruff==0.17.5",
        "mypy==2.4.1",
        "types-gdb==16.3.*",
        "wheel",
        "jsonschema==4.*",
    ),
)
# Its wheel has the schema of the Debug Adapter Protocol.
DAP_SCHEMA = Environment("dap-schema", "python3", pip=("--no-compile", "debugpy"))
PEERS = Environment("peers", "python", pip=("py-spy", "pystack"))
# What PyTorch's debug server imports besides PyTorch's own dependencies.
DEBUG_SERVER = Environment("debug-server", "python3", pip=("requests", "tabulate"), wide=True)
SEAM = Environment("seam", "python3", pip=("seam-debugger", "pybind11"), base=_python("3.12"))
