"""The wheel and `pip install git+…`, outside the checkout, for a user who is not root."""

import gzip
import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from tools.dev.build import CCACHE
from tools.dev.environments import find_conda
from tools.dev.shell import ROOT
from tools.dev.wheel import build_wheel

from .harness.debuggers import is_lldb, load_line, run_debugger
from .harness.matrix import DEBUGGERS, prefix, program
from .harness.py_spy import CONSENT, DUMPS_ITSELF

CRASH = "import ctypes\ndef work(): ctypes.string_at(8, 100)\nwork()\n"


@pytest.fixture
def home():
    """A folder that any user can reach, with a Python that no debugger embeds."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        shutil.copytree(prefix("3.10"), f"{name}/env", symlinks=True)
        Path(name, "crash.py").write_text(CRASH)
        yield Path(name)


def main_job(home, debugger, *, as_nobody):
    batch = ["-b", "-o", "run", "-k", "py-native-bt", "-k", "quit 0"]
    batch = batch if is_lldb(debugger) else ["-batch", "-ex", "run", "-ex", "py-native-bt"]
    user = {"user": 65534, "group": 65534} if as_nobody and os.geteuid() == 0 else {}
    env = {
        "PATH": f"{home}/env/bin:/usr/bin",
        "HOME": str(home),
        "PYEXT_DEBUGGER": program(debugger),
    }
    command = [home / "env/bin/pyext", "lldb" if is_lldb(debugger) else "gdb", *batch]
    result = subprocess.run(
        [*command, "--", "python", "crash.py"],
        cwd=home,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        **user,
    )
    assert "Py  work at crash.py:2" in result.stdout, (debugger, result.stdout, result.stderr)


def assert_package_works(home):
    source = f"""import importlib.metadata, pyext_debug
print(*(each.value for each in importlib.metadata.entry_points(group="pytest11")), flush=True)
pyext_debug.enable()
{CRASH}"""
    command = [home / "env/bin/python", "-c", source]
    result = subprocess.run(command, cwd=home, env={}, capture_output=True, text=True, check=False)
    assert result.stdout == "pyext_debug.pytest_plugin\n"
    assert "Py  work at" in result.stderr


def assert_py_spy_works(home):
    assert not (home / "env/bin/py-spy").exists()
    env = {"PATH": str(home / "env/share/pyext/compat")}
    command = [home / "env/bin/python", "-c", CONSENT + DUMPS_ITSELF]
    assert "    report (<string>:" in subprocess.check_output(command, env=env, text=True)


def pip_install(home, what, **options):
    command = [home / "env/bin/python", "-m", "pip", "install", what]
    return subprocess.run(command, cwd=home, capture_output=True, text=True, check=False, **options)


@pytest.mark.wide
@pytest.mark.privileged
def test_wheel(home):
    if not find_conda():
        pytest.skip("the wheel takes micromamba or conda")
    wheel = build_wheel(home / "dist")
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert sum("/_pyext.cpython-3" in name for name in names) == 8
    for package in ("elfutils", "libarchive", "libutf8proc", "libcapstone", "libdeflate"):
        assert any(f"licenses/{package}/licenses/" in name for name in names)
    assert pip_install(home, wheel).returncode == 0
    assert "pyext_debug/py.typed" in names
    assert zipfile.is_zipfile(home / "env/share/pyext/pyext.vsix")
    assert_package_works(home)
    assert_py_spy_works(home)
    packed = gzip.compress(b'{"format":1,"processes":[{"pid":1,"threads":[]}]}')
    merged = subprocess.check_output([home / "env/bin/pyext", "merge"], input=packed, env={})
    assert merged.startswith(b"1 process")
    for debugger in DEBUGGERS:
        if isinstance(debugger, str):
            main_job(home, debugger, as_nobody=debugger in ("gdb", "lldb"))
    # Debian's gdb has a libdw and a libstdc++ of its own, which pyext must not bind to.
    command = [program("gdb"), "-nx", "-batch", "-ex", load_line("gdb", home / "env/share/pyext")]
    log = subprocess.run(
        command,
        env={"LD_DEBUG": "bindings", "LD_BIND_NOW": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    ours = [
        line.partition(" to ")[2]
        for line in log.splitlines()
        if "/lib/pyext/" in line.partition(" to ")[0]
    ]
    assert any("pyxdw" in line for line in ours)
    assert [
        line for line in ours if "/libdw" in line or "/libelf" in line or "/libstdc++" in line
    ] == []


@pytest.mark.wide
def test_pip_from_git(home):
    # With these, it finds the objects that ./dev build has left in the cache.
    env = {
        **os.environ,
        **CCACHE,
        "CCACHE_BASEDIR": tempfile.gettempdir(),
        "SKBUILD_BUILD_DIR": "build",
    }
    env["CMAKE_CXX_COMPILER_LAUNCHER"] = shutil.which("ccache") or ""
    result = pip_install(home, f"git+file://{ROOT}", env=env)
    assert result.returncode == 0, result.stderr
    assert zipfile.is_zipfile(home / "env/share/pyext/pyext.vsix")
    assert_package_works(home)
    assert_py_spy_works(home)
    for debugger in ("gdb", "lldb"):
        main_job(home, debugger, as_nobody=True)

    # A debugger that was not on PATH gets a remedy. The copied environment's pip has a stale path.
    load = load_line("gdb-18", home / "env/share/pyext")
    (complaint,) = run_debugger("gdb-18", [load], load=False)
    subprocess.run(["git", "clone", "--quiet", ROOT, home / "source"], check=True)
    env["PATH"] = f"{home}/env/bin:{env['PATH']}"
    remedy = complaint.partition(" run: ")[2].replace(" pip ", " python -m pip ")
    subprocess.run(remedy, shell=True, cwd=home / "source", env=env, check=True)
    main_job(home, "gdb-18", as_nobody=False)


def test_missing_package_is_named(home):
    env = {**os.environ, "CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON"}
    result = pip_install(home, ROOT, env=env)
    assert "apt-get install libcli11-dev" in result.stderr


@pytest.fixture(scope="module")
def cpythons_script(tmp_path_factory):
    """From Debian's package, which is not installed, as it would give the system's Python symbols."""
    if not shutil.which("apt-get"):
        pytest.skip("there is no apt to fetch CPython's gdb script with")
    folder = tmp_path_factory.mktemp("cpython")
    name = Path(program("debian")).resolve().name
    subprocess.run(
        f"apt-get download {name}-dbg && dpkg -x *.deb .", shell=True, cwd=folder, check=True
    )
    return next(folder.rglob(f"{name}-gdb.py"))


@pytest.mark.wide
@pytest.mark.parametrize("ours_first", [False, True])
def test_beside_cpythons_script_and_libstdcxxs_printers(lab, cpythons_script, ours_first):
    loads = [load_line("gdb"), f"source {cpythons_script}"][:: 1 if ours_first else -1]
    commands = [
        "set auto-load python-scripts on",
        *loads,
        "run",
        "pyext py-bt",
        "py-bt",
        "bt",
        "info pretty-printer",
    ]
    argv = lab.write("3.11", "def work(): native.stop_here(b'')\nwork()")
    *_, ours, plain, backtrace, printers = lab.debug("gdb", commands, argv=argv, load=False)
    assert "line 2, in work" in ours
    assert (plain == ours) != ours_first
    assert "[Python] work" in backtrace
    assert "Python Exception" not in backtrace
    assert "libstdc++-v6" in printers
    assert "pyext" in printers
