"""The extension for VS Code without the editor: its logic, its package and `pyext setup --vscode`."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import PurePath
from xml.etree import ElementTree

import pytest

from tools.dev.shell import BUILD, ROOT

from .harness.debuggers import TIMEOUT
from .harness.lab import pyext
from .harness.matrix import PYEXT, SHARE, program

VSIX = SHARE / "pyext.vsix"
OWN, RELEASED = "pyext: Python file", "pyext: Python and C++"
EDITOR = """
case $1 in
  --install-extension) echo "$2" > "$0.got" ;;
  --list-extensions) echo pyext.pyext-debug ;;
esac
"""


def test_the_extensions_logic():
    if not shutil.which("node"):
        pytest.skip("there is no node")
    files = sorted((ROOT / "vscode/test").glob("*.test.js"))
    assert files
    subprocess.run(["node", "--test", *files], check=True, timeout=TIMEOUT)


def test_an_install_has_the_whole_package(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path], check=True)
    with zipfile.ZipFile(tmp_path / "share/pyext/pyext.vsix") as vsix:
        files = {name: vsix.read(name) for name in vsix.namelist()}
    for source in (ROOT / "vscode/src").iterdir():
        assert files[f"extension/src/{source.name}"] == source.read_bytes()
    types = ElementTree.fromstring(files.pop("[Content_Types].xml"))
    assert {PurePath(name).suffix for name in files} == {each.get("Extension") for each in types}

    package = json.loads(files["extension/package.json"])
    assert package["version"] in pyext("--version").stdout.split()
    manifest = ElementTree.fromstring(files["extension.vsixmanifest"])
    identity = manifest.find(".//{*}Identity")
    for attribute, key in [("Id", "name"), ("Publisher", "publisher"), ("Version", "version")]:
        assert identity.get(attribute) == package[key]
    assert {each.get("Path") for each in manifest.findall(".//{*}Asset")} <= files.keys()


class Account:
    """A home folder and a PATH that have no editor until a test adds one."""

    def __init__(self, home):
        self.home = home
        (home / "bin").mkdir()
        (home / "bin/gdb").symlink_to(program("gdb"))
        (home / "bin/python3").symlink_to(program("debian"))

    def add_editor(self, name, script=EDITOR):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}")
        path.chmod(0o755)
        return path

    def set_up(self, **variables):
        env = {"HOME": str(self.home), "PATH": str(self.home / "bin"), **variables}
        return pyext("setup", "--vscode", cwd=self.home, env=env).stdout

    def entries(self):
        text = (self.home / ".vscode/launch.json").read_text()
        return {each["name"]: each for each in json.loads(text)["configurations"]}

    def installers(self):
        found = list(self.home.rglob("*.got"))
        assert all(path.read_text() == f"{VSIX}\n" for path in found)
        return {path.with_suffix("") for path in found}


@pytest.fixture
def account(tmp_path):
    return Account(tmp_path)


def test_setup_without_an_editor_names_the_file(account):
    output = account.set_up()
    assert "Install from VSIX" in output
    assert str(VSIX) in output
    assert list(account.entries()) == [RELEASED]
    assert (account.home / ".local/share/pyext/program-path").read_text() == f"{PYEXT}\n"


def test_setup_installs_in_each_editor_and_the_newest_server(account):
    names = [
        "bin/code",
        "bin/cursor",
        ".vscode-server/cli/servers/Stable-b/server/bin/code-server",
        ".vscodium-server/bin/c/bin/codium-server",
    ]
    editors = {account.add_editor(name) for name in names}
    os.utime(account.add_editor(".vscode-server/bin/a/bin/code-server"), (1, 1))
    assert "Install from VSIX" not in account.set_up()
    assert account.installers() == editors
    entries = account.entries()
    assert list(entries) == [RELEASED, OWN]
    assert "python" not in entries[OWN]
    assert account.set_up().count("already") == 2
    assert account.entries() == entries


def test_the_extension_needs_no_gdb_and_gets_the_active_python(account):
    account.add_editor("bin/codium")
    (account.home / "bin/gdb").unlink()
    account.set_up(VIRTUAL_ENV=str(account.home))
    assert list(account.entries()) == [OWN]
    assert account.entries()[OWN]["python"] == str(account.home / "bin/python3")


@pytest.mark.parametrize("status", [0, 1])
def test_an_editor_that_installs_nothing_is_quoted(account, status):
    account.add_editor("bin/code", f"echo Only in my terminal.; exit {status}")
    output = account.set_up()
    assert "did not install the extension:\n    Only in my terminal.\n" in output
    assert str(VSIX) in output
    assert list(account.entries()) == [RELEASED]
