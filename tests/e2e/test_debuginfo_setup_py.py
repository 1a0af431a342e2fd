"""pyext debuginfo on projects that setuptools builds."""

import os

import pytest

from .harness.package import INSTALL, Package, place, pyproject, stops_at

SUM_TO = place("sum_to", "sums.c")
IN_PLACE = "python setup.py build_ext --inplace"
SUMS = "Extension('pkg._sums', ['module.c', 'sums.c'], extra_compile_args=['-g0'])"
USE = "from pkg import _sums\nprint('sum', _sums.triangle(4))\n"


def make(folder, arguments=f"ext_modules=[{SUMS}]", before="", build=IN_PLACE):
    package = Package(folder)
    package.copy("module.c", "sums.c", "sums.h")
    package.write("pkg/__init__.py", "")
    package.write(
        "setup.py",
        f"from setuptools import Extension, setup\n{before}\n"
        f"setup(name='pkg', packages=['pkg'], {arguments})\n",
    )
    package.shell(build)
    return package


def files_of(package):
    return {
        path: (path.is_file() and path.read_bytes(), path.is_file() and path.stat().st_mtime_ns)
        for path in package.source.rglob("*")
        if "__pycache__" not in path.parts and path.name != "use.py"
    }


def test_only_the_library_changes_and_undo_restores_it(tmp_path):
    package = make(tmp_path)
    before = files_of(package)
    assert "-g -O0" in package.shell("pyext debuginfo sums.c --dry-run")
    assert files_of(package) == before
    assert "Keeping 1 object of the last build" in package.shell("pyext debuginfo sums.c")
    after = files_of(package)
    assert [path.parent.name for path in before if before[path] != after[path]] == ["pkg"]
    assert "sums.c (-g -O0)" in package.shell("pyext debuginfo --list")
    package.shell("pyext debuginfo --undo")
    assert files_of(package) == before


@pytest.mark.wide
def test_editable_install_has_no_objects_and_no_build_folder(tmp_path):
    package = make(tmp_path, build=f"{INSTALL} -e .")
    before = files_of(package)
    assert "module.c with its usual flags" in package.shell("pyext debuginfo sums.c")
    assert "Keeping the object of" in package.shell("pyext debuginfo module.c")
    # It remembers the Python, which is no longer on PATH.
    package.env["PATH"] = package.env["PATH"].split(os.pathsep, 2)[2]
    package.shell("pyext debuginfo --undo module.c")
    assert "module.c" not in package.shell("pyext debuginfo --list")
    assert stops_at(SUM_TO, package.debug(SUM_TO, USE))
    package.shell("pyext debuginfo --undo")
    assert files_of(package) == before


@pytest.mark.wide
def test_objects_that_are_older_than_a_header_are_not_used(tmp_path):
    package = make(tmp_path)
    package.write(
        "sums.h", (package.source / "sums.h").read_text().replace("total + ", "total + 2 * ")
    )
    assert "sums.c with its usual flags" in package.shell("pyext debuginfo module.c")
    assert "sum 20" in package.debug("main", USE, then=["continue"])


@pytest.mark.wide
def test_source_that_two_extensions_compile_with_different_macros(tmp_path):
    other = "Extension('pkg.other._sums', ['module.c', 'sums.c'], define_macros=[('START', '100')])"
    package = make(
        tmp_path, f"ext_modules=[{SUMS}, {other}]", build=f"mkdir pkg/other && {IN_PLACE}"
    )
    code = USE + USE.replace("pkg", "pkg.other")
    for source in ("module.c", "sums.c"):
        assert package.shell(f"pyext debuginfo {source}").count("now has lines") == 2
        assert "sum 10\nsum 110\n" in package.debug("main", code, then=["continue"])


@pytest.mark.wide
@pytest.mark.parametrize("source", ["sums.c", "module.c"])
def test_static_library(tmp_path, source):
    library = "('sums', {'sources': ['sums.c'], 'cflags': ['-g0']})"
    arguments = f"libraries=[{library}], ext_modules=[Extension('pkg._sums', ['module.c'])]"
    package = make(tmp_path, arguments, build=f"{INSTALL} -e .")
    package.shell(f"pyext debuginfo {source}")
    assert stops_at(SUM_TO, package.debug(SUM_TO, USE)) == (source == "sums.c")
    assert "sum 10" in package.debug("main", USE, then=["continue"])


COPYING = """
import shutil
from setuptools.command.build_ext import build_ext

class Copying(build_ext):
    def build_extension(self, extension):
        super().build_extension(extension)
        shutil.copy(self.get_ext_fullpath(extension.name), "kept.so.bin")
"""


@pytest.mark.wide
def test_steps_after_the_link_damage_nothing(tmp_path):
    arguments = f"ext_modules=[{SUMS}], cmdclass={{'build_ext': Copying}}, options={{'build_ext': {{'inplace': True}}}}"
    package = make(tmp_path, arguments, COPYING)
    before = files_of(package)
    package.shell("pyext debuginfo sums.c")
    assert stops_at(SUM_TO, package.debug(SUM_TO, USE))
    package.shell("pyext debuginfo --undo")
    assert files_of(package) == before


@pytest.mark.wide
def test_extension_that_pyproject_toml_declares(tmp_path):
    package = Package(tmp_path)
    package.copy("module.c", "sums.c", "sums.h")
    modules = 'ext-modules = [{name = "_sums", sources = ["module.c", "sums.c"], extra-compile-args = ["-g0"]}]'
    more = f"[tool.setuptools]\npy-modules = []\n{modules}\n"
    package.write("pyproject.toml", pyproject("setuptools.build_meta", "setuptools", more=more))
    package.shell(f"{INSTALL} .")
    package.mend(SUM_TO, "import _sums\n_sums.triangle(4)\n")


@pytest.mark.wide
def test_bad_input_leaves_nothing_behind(tmp_path):
    package = make(tmp_path, build="true")

    def refusal(arguments):
        before = files_of(package)
        text = package.shell(f"pyext debuginfo {arguments}", status=1)
        assert files_of(package) == before
        return text

    assert "Build it first" in refusal("sums.c")
    assert "Did you mean" in refusal("sumz.c")
    assert "there is no nowhere/python" in refusal("sums.c --python nowhere/python")
    package.write("setup.py", "import no_such_tool\n")
    assert "No module named 'no_such_tool'" in refusal("sums.c")
