"""break-why on projects that are built as their tools' tutorials say. Each test runs the command
that break-why prints, and the breakpoint must then hit."""

import os
import shutil

import pytest

from tools.dev import systems

from .harness.matrix import PROGRAMS, installed, wide
from .harness.package import INSTALL, Package, place, pyproject, stops_at

SUM_TO = place("sum_to", "sums.c")
USE_SUMS = "import _sums\nprint(_sums.triangle(4))\n"
USE_FAST = "import array, fast\nprint(fast.total(array.array('d', [1, 2]), 'sum'))\n"
CALL_IN_FAST = "fast.pyx:10"
IN_PLACE = "python setup.py build_ext --inplace"


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def with_setup_py(package, options="extra_compile_args=['-g0', '-O3']"):
    package.copy("module.c", "sums.c", "sums.h", to="src")
    package.write(
        "setup.py",
        "from setuptools import Extension, setup\n"
        f"sums = Extension('_sums', ['src/module.c', 'src/sums.c'], {options})\n"
        "setup(name='sums', version='1.0', py_modules=[], ext_modules=[sums])\n",
    )


def with_pybind11_in_cmake(package, more=""):
    package.copy("geo.cpp")
    backend = ("scikit_build_core.build", "scikit-build-core", "pybind11")
    package.write("pyproject.toml", pyproject(*backend, name="geo", more=more))
    package.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.15...3.30)\nproject(geo CXX)\n"
        "set(PYBIND11_FINDPYTHON ON)\nfind_package(pybind11 CONFIG REQUIRED)\n"
        "pybind11_add_module(geo geo.cpp)\ninstall(TARGETS geo DESTINATION .)\n",
    )


def with_cmake(
    package, more="", steps="python_add_library(_sums MODULE module.c sums.c WITH_SOABI)"
):
    package.copy("module.c", "sums.c", "sums.h", "fast.pyx")
    package.write(
        "pyproject.toml", pyproject("scikit_build_core.build", "scikit-build-core", more=more)
    )
    target = "fast" if "fast" in steps else "_sums"
    package.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.15...3.30)\nproject(sums C)\n"
        "find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)\n"
        f"{steps}\ninstall(TARGETS {target} DESTINATION .)\n",
    )


def with_meson(package, module, *sources):
    package.copy("sums.h", *sources)
    package.write("pyproject.toml", pyproject("mesonpy", "meson-python", "Cython>=3"))
    package.write(
        "meson.build",
        "project('sums', 'c', 'cython')\npy = import('python').find_installation(pure: false)\n"
        f"py.extension_module('{module}', {list(sources)}, install: true)\n",
    )


@pytest.mark.parametrize(
    ("build", "debugger", "launcher"),
    [
        (IN_PLACE, "gdb", True),
        wide(f"{INSTALL} .", "gdb", False),
        wide(f"{INSTALL} -e .", "gdb", False),
        wide(f"{INSTALL} .", "lldb", True),
    ],
)
def test_setup_py(package, build, debugger, launcher):
    with_setup_py(package)
    package.shell(build)
    cause, command = package.mend(SUM_TO, USE_SUMS, debugger=debugger, launcher=launcher)
    assert cause.endswith(".so holds sums.c, but it was built without -g.")
    assert command == "pyext debuginfo src/sums.c -p ."


@pytest.mark.wide
@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_from_another_folder_with_no_active_environment(package, debugger):
    with_setup_py(package, "extra_link_args=['-s']")
    package.shell(f"{INSTALL} -e .")
    package.folder = package.elsewhere
    package.env["PATH"] = package.env["PATH"].split(os.pathsep, 2)[2]
    del package.env["VIRTUAL_ENV"]
    cause, command = package.mend(SUM_TO, USE_SUMS, debugger=debugger)
    assert "is stripped" in cause
    assert command.endswith(f"--python {package.venv}/bin/python")


@pytest.mark.wide
def test_line_of_a_header(package):
    with_setup_py(package)
    package.write(
        "src/module.c",
        (package.source / "src/module.c")
        .read_text()
        .replace('#include "sums.h"', "long sum_to(long);"),
    )
    package.shell(IN_PLACE)
    _, command = package.mend(place("added", "sums.h"), USE_SUMS)
    assert command == "pyext debuginfo src/sums.c -p ."


@pytest.mark.wide
def test_file_of_the_same_name_for_another_platform(package):
    with_setup_py(package)
    package.copy("sums.c", to="bsd")
    package.shell(IN_PLACE)
    package.mend(SUM_TO, USE_SUMS)


@pytest.mark.wide
def test_installed_from_a_wheel(package):
    with_setup_py(package)
    package.write("pyproject.toml", pyproject("setuptools.build_meta", "setuptools"))
    package.shell(f"python -m pip wheel --no-build-isolation . && {INSTALL} *.whl && rm -r build")
    cause, _ = package.mend(SUM_TO, USE_SUMS)
    assert f"was not installed from {package.source}." in cause


@pytest.mark.wide
def test_isolated_build_whose_requirements_are_gone(tmp_path):
    package = Package(tmp_path, bare=True)
    package.copy("geo.cpp")
    requirements = ("setuptools>=77", "pybind11")
    package.write("pyproject.toml", pyproject("setuptools.build_meta", *requirements, name="geo"))
    package.write(
        "setup.py",
        "from pybind11.setup_helpers import Pybind11Extension, build_ext\n"
        "from setuptools import setup\n"
        "setup(ext_modules=[Pybind11Extension('geo', ['geo.cpp'])], cmdclass={'build_ext': build_ext})\n",
    )
    package.shell("pip install .")
    _, command = package.mend(place("area", "geo.cpp"), "import geo\ngeo.area(2, 3)\n")
    assert command.startswith("python -m pip install 'setuptools>=77' pybind11 && pyext debuginfo")


def test_another_packages_file_of_the_same_name(package):
    """That package's library is loaded first, and names the file. The project's is stripped."""
    with_setup_py(package, "extra_link_args=['-s']")
    package.shell(IN_PLACE)
    (package.elsewhere / "sums.c").write_text("static int n;\nint other(void) { return ++n; }\n")
    package.shell(f"gcc -shared -fPIC sums.c -o {package.site}/libother.so", package.elsewhere)
    code = f"import ctypes\nctypes.CDLL('{package.site}/libother.so')\n{USE_SUMS}"
    text = package.debug(SUM_TO, code)
    assert f"  {package.source}/_sums." in text
    assert "libother" not in text


@pytest.mark.wide
@pytest.mark.parametrize("build", [f"{INSTALL} .", f"{INSTALL} -e ."])
def test_torch_cpp_extension(tmp_path, build):
    """libtorch_cpu has an ops.cpp too."""
    package = Package(tmp_path, base="torch-2.14")
    package.write("ops.cpp", (PROGRAMS / "packages/torch_ops.cpp").read_text())
    package.write(
        "setup.py",
        "from setuptools import setup\n"
        "from torch.utils.cpp_extension import BuildExtension, CppExtension\n"
        "ops = CppExtension('myops', ['ops.cpp'], extra_compile_args={'cxx': ['-O1']})\n"
        "setup(name='myops', ext_modules=[ops], cmdclass={'build_ext': BuildExtension})\n",
    )
    package.shell(build)
    code = "import torch, myops\ntorch.ops.myops.scale(torch.ones(2), 2.0)\n"
    cause, command = package.mend(place("scale", "torch_ops.cpp").removeprefix("torch_"), code)
    assert "/myops.cpython" in cause
    assert command == "pyext debuginfo ops.cpp -p ."


@pytest.mark.wide
@pytest.mark.parametrize(
    ("modules", "build", "debugger"),
    [
        ("cythonize('fast.pyx', annotate=True)", IN_PLACE, "gdb"),
        ("cythonize('fast.pyx')", f"{INSTALL} .", "lldb"),
        ("[Extension('fast', ['fast.pyx'], language='c++')]", f"{INSTALL} -e .", "gdb"),
    ],
)
def test_cython_in_setup_py(package, modules, build, debugger):
    package.copy("fast.pyx")
    package.write(
        "setup.py",
        "from Cython.Build import cythonize\nfrom setuptools import Extension, setup\n"
        f"setup(name='fast', py_modules=[], ext_modules={modules})\n",
    )
    package.shell(build)
    (generated,) = package.source.glob("fast.c*[cp]" if "c++" in modules else "fast.c")
    before = generated.read_bytes()
    cause, command = package.mend(CALL_IN_FAST, USE_FAST, debugger=debugger)
    assert f"Cython wrote {generated.name} without #line directives (emit_linenums)" in cause
    assert command == "pyext debuginfo fast.pyx -p ."
    assert generated.read_bytes() == before
    stepped = package.debug(CALL_IN_FAST, USE_FAST, then=["break fast.pyx:5", "continue", "bt 2"])
    assert "s += p[i]" in stepped
    assert "fast.pyx:10" in stepped.splitlines()[-1]
    assert "fast.pyx:8, and Cython gives" in package.debug("total", USE_FAST)


@pytest.mark.wide
def test_cython_file_that_another_includes(package):
    package.write("pkg/__init__.py", "")
    package.write("pkg/whole.pyx", 'include "part.pyx"\n')
    package.write("pkg/part.pyx", "def twice(int n):\n    n *= 2\n    return n\n")
    package.write(
        "setup.py",
        "from Cython.Build import cythonize\nfrom setuptools import setup\n"
        "setup(name='pkg', packages=['pkg'], ext_modules=cythonize('pkg/whole.pyx'))\n",
    )
    package.shell(IN_PLACE)
    code = "from pkg import whole\nwhole.twice(2)\n"
    cause, _ = package.mend("part.pyx:2", code)
    assert "Cython wrote whole.c without" in cause
    package.shell("pyext debuginfo --undo && pyext debuginfo pkg/part.pyx")
    assert stops_at("part.pyx:2", package.debug("part.pyx:2", code))


@pytest.mark.wide
def test_scikit_build_core_with_pybind11(package):
    with_pybind11_in_cmake(package)
    package.shell(f"{INSTALL} .")
    cause, command = package.mend(place("area", "geo.cpp"), "import geo\ngeo.area(2, 3)\n")
    assert cause.startswith(f"{package.site}/geo.")
    assert "is stripped" in cause
    assert command.endswith("--config-settings=cmake.build-type=Debug .")


@pytest.mark.wide
@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("-e .", ""),
        (".", '[tool.scikit-build]\nbuild-dir = "build"\ninstall.strip = true\n'),
        ("-Ceditable.rebuild=true -Cbuild-dir=build -e .", ""),
    ],
)
def test_scikit_build_core(package, options, settings):
    with_cmake(package, settings)
    package.shell(f"{INSTALL} {options}")
    _, command = package.mend(SUM_TO, USE_SUMS)
    assert (" -e " in command) == ("-e " in options)
    assert ("editable.rebuild=true" in command) == ("rebuild" in options)


@pytest.mark.wide
def test_scikit_build_core_with_cython(package):
    with_cmake(
        package,
        steps='add_custom_command(OUTPUT fast.c DEPENDS fast.pyx VERBATIM COMMAND Python::Interpreter -m cython "${CMAKE_CURRENT_SOURCE_DIR}/fast.pyx" --output-file fast.c)\n'
        "python_add_library(fast MODULE fast.c WITH_SOABI)",
    )
    package.shell(f"{INSTALL} .")
    package.mend(CALL_IN_FAST, USE_FAST)


@pytest.mark.wide
def test_isolated_scikit_build_core_under_uv(tmp_path):
    package = Package(tmp_path, bare=True)
    with_cmake(package)
    package.shell("pip install uv && pip uninstall --yes pip && uv pip install .")
    package.folder = tmp_path
    _, command = package.mend(SUM_TO, USE_SUMS)
    assert command.startswith("uv pip install")
    assert "--no-build-isolation" not in command


@pytest.mark.wide
@pytest.mark.parametrize("options", [".", "-e ."])
@pytest.mark.parametrize("language", ["c", "cython"])
def test_meson_python(package, language, options):
    if language == "c":
        with_meson(package, "_sums", "module.c", "sums.c")
    else:
        with_meson(package, "fast", "fast.pyx")
    package.shell(f"{INSTALL} {options}")
    _, command = package.mend(
        *((SUM_TO, USE_SUMS) if language == "c" else (CALL_IN_FAST, USE_FAST))
    )
    assert command.startswith("pyext debuginfo") == (options == "-e .")


CMAKE_IN_SETUP_PY = """
import os, subprocess, sys
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class CMakeBuild(build_ext):
    def build_extension(self, extension):
        output = os.path.dirname(os.path.abspath(self.get_ext_fullpath(extension.name)))
        options = [f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={output}", f"-DPython_EXECUTABLE={sys.executable}"]
        subprocess.check_call(["cmake", "-GNinja", "-B", self.build_temp, "-DCMAKE_BUILD_TYPE=Release", *options])
        subprocess.check_call(["cmake", "--build", self.build_temp])

setup(name="sums", py_modules=[], ext_modules=[Extension("_sums", [])], cmdclass={"build_ext": CMakeBuild})
"""


@pytest.mark.wide
def test_setup_py_that_runs_cmake(package):
    with_cmake(package)
    (package.source / "pyproject.toml").unlink()
    package.write("setup.py", CMAKE_IN_SETUP_PY)
    package.shell(f"{INSTALL} .")
    assert "leaves the build to cmake" in package.shell("pyext debuginfo sums.c", status=1)
    _, command = package.mend(SUM_TO, USE_SUMS)
    assert command.startswith("pyext debuginfo sums.c -p build/temp.")


@pytest.fixture(scope="session")
def cargo_target(tmp_path_factory):
    """PyO3 is compiled once for each profile."""
    folder = tmp_path_factory.mktemp("cargo")
    yield folder
    shutil.rmtree(folder)


@pytest.mark.wide
@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (f"{INSTALL} .", ""),
        ("maturin develop --release", ""),
        ("maturin develop --release", "[tool.maturin]\nstrip = true\n"),
    ],
)
def test_maturin(package, cargo_target, build, settings):
    crates = installed(systems.PYO3_CRATES).prefix / "usr/share/cargo/registry"
    package.env["PATH"] += f"{os.pathsep}{installed(systems.RUST).path.parent}"
    package.env |= {"CARGO_TARGET_DIR": str(cargo_target), "CARGO_NET_OFFLINE": "true"}
    package.copy("lib.rs", to="src")
    package.write(
        "pyproject.toml", pyproject("maturin", "maturin>=1,<2", name="picker", more=settings)
    )
    package.write(
        "Cargo.toml",
        '[package]\nname = "picker"\nversion = "1.0.0"\nedition = "2021"\n'
        '[lib]\ncrate-type = ["cdylib"]\n'
        '[dependencies]\npyo3 = { version = "0.17", features = ["extension-module"] }\n',
    )
    package.write(
        ".cargo/config.toml",
        f'[source.crates-io]\nreplace-with = "debian"\n[source.debian]\ndirectory = "{crates}"\n',
    )
    package.shell(build)
    cause, command = package.mend(
        place("pick", "lib.rs"), "import picker\npicker.pick([1, 2], 1)\n"
    )
    assert cause.startswith(f"{package.site}/picker/picker.")
    assert ("maturin develop" in command) == ("develop" in build and not settings)


@pytest.mark.wide
def test_source_that_changed_after_the_install(package):
    with_cmake(package, '[tool.scikit-build]\ncmake.build-type = "Debug"\n')
    package.shell(f"{INSTALL} .")
    package.write("sums.c", "\n" * 20 + (package.source / "sums.c").read_text())
    moved = f"sums.c:{int(SUM_TO.split(':')[1]) + 20}"
    cause, _ = package.mend(moved, USE_SUMS)
    assert "sums.c is newer than" in cause
    assert stops_at(moved, package.debug(moved, USE_SUMS, debugger="lldb"))
