"""`pyext setup`, with real debuggers and a home of the test's own."""

import os
import shutil
import stat
import subprocess

import pytest

from tools.dev.shell import BUILD

from .harness.lab import pyext
from .harness.matrix import SHARE, program

GDB_LINE = f"source {SHARE}/pyext.gdb"
LLDB_LINE = f"command script import {SHARE}/pyext_lldb"


class Home:
    def __init__(self, folder):
        self.path = folder / "home"
        self.programs = folder / "programs"
        self.path.mkdir()
        self.programs.mkdir()
        self.env = {"HOME": str(self.path), "PATH": str(self.programs)}

    def install(self, name, debugger):
        wrapper = self.programs / name
        wrapper.write_text(f'#!/bin/sh\nPATH={os.environ["PATH"]} exec {program(debugger)} "$@"\n')
        wrapper.chmod(0o755)

    def setup(self, *arguments, status=0):
        return pyext("setup", *arguments, status=status, env=self.env).stdout

    def files(self):
        found = (path for path in self.path.rglob("*init*") if path.is_file())
        return {str(path.relative_to(self.path)): path.read_bytes() for path in found}


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    home.install("gdb", "gdb")
    return home


def test_three_debuggers_once_and_back(home):
    home.install("lldb-19", "lldb")
    home.install("cuda-gdb", "cuda-gdb-13")
    assert home.setup().splitlines() == [
        f"gdb: added to {home.path}/.gdbinit; the plugin loads.",
        f"cuda-gdb: added to {home.path}/.cuda-gdbinit; the plugin loads.",
        f"lldb-19: added to {home.path}/.lldbinit; the plugin loads.",
    ]
    files = home.files()
    assert files[".gdbinit"].decode().endswith(f"\n{GDB_LINE}\n")
    assert files[".lldbinit"].decode().endswith(f"\n{LLDB_LINE}\n")
    assert home.setup().count(": already in ") == 3
    assert home.files() == files
    assert home.setup("--remove").count("Removed from ") == 3
    assert home.files() == {}
    assert home.setup("--remove") == "No init file loads pyext.\n"


@pytest.mark.parametrize(
    "content", [b"set confirm off\n", b"set confirm off", b"# caf\xe9\r\nset confirm off\r\n"]
)
def test_all_else_is_kept(home, content):
    file = home.path / ".gdbinit"
    file.write_bytes(content)
    file.chmod(0o640)
    assert "the plugin loads" in home.setup()
    assert file.read_bytes().startswith(content)
    home.setup("--remove")
    assert file.read_bytes() == content
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


@pytest.mark.parametrize("folder", [".config", "elsewhere"])
@pytest.mark.parametrize(("name", "debugger"), [("gdb", "gdb"), ("cuda-gdb", "cuda-gdb-13")])
def test_xdg_file_is_used_where_it_exists(home, folder, name, debugger):
    (home.programs / "gdb").unlink()
    home.install(name, debugger)
    if folder != ".config":
        home.env["XDG_CONFIG_HOME"] = str(home.path / folder)
    file = home.path / folder / f"gdb/{name}init"
    file.parent.mkdir(parents=True)
    file.write_text("set confirm off\n")
    assert home.setup() == f"{name}: added to {file}; the plugin loads.\n"
    assert list(home.files()) == [f"{folder}/gdb/{name}init"]


def test_symlink_stays_a_symlink(home):
    real = home.path / "dotfiles/gdbinit"
    real.parent.mkdir()
    real.write_text("set confirm off\n")
    (home.path / ".gdbinit").symlink_to("dotfiles/gdbinit")
    home.setup()
    assert GDB_LINE in real.read_text()
    home.setup("--remove")
    assert (home.path / ".gdbinit").is_symlink()
    assert real.read_text() == "set confirm off\n"


def test_moved_copy_replaces_the_old_line(home, tmp_path):
    home.install("lldb", "lldb")
    home.setup()
    tree = tmp_path / "new place"
    for part in ("bin", "lib", "share"):
        shutil.copytree(BUILD / part, tree / part)
    output = subprocess.check_output([tree / "bin/pyext", "setup"], env=home.env, text=True)
    assert output.count("the plugin loads") == 2
    for content in home.files().values():
        assert content.count(b"share/pyext") == content.count(b"new place") == 1


def test_print_changes_nothing(home):
    lines = home.setup("--print").splitlines()
    assert [line for line in lines if not line.startswith("#")] == [GDB_LINE, GDB_LINE, LLDB_LINE]
    assert home.files() == {}


def test_failure_to_load_is_reported(home):
    (home.path / ".gdbinit").write_text("no-such-command\n")
    output = home.setup(status=1)
    assert "but the plugin does not load" in output
    assert 'Undefined command: "no-such-command"' in output


def test_unusable_init_file_is_left_alone(home):
    (home.path / ".gdbinit").mkdir()
    assert f"Add this line to it yourself: {GDB_LINE}" in home.setup(status=1)


def test_no_debugger(home):
    (home.programs / "gdb").unlink()
    assert "no gdb, lldb or cuda-gdb is on PATH" in pyext("setup", status=1, env=home.env).stderr
