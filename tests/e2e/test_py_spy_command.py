"""The stand-in for py-spy as a program: its errors, its place, and the way to the real py-spy."""

import os
import shutil
import subprocess

import pytest

from tools.dev.shell import BUILD

from .harness.lab import pyext
from .harness.matrix import PREFIX
from .harness.py_spy import STAND_IN, real_py_spy, run

NO_PID = 2**22 + 1  # above the kernel's limit


def on_path(*folders):
    return {"PATH": ":".join(map(str, folders))}


def write_script(folder, body):
    folder.mkdir()
    (folder / "py-spy").write_text(f"#!/bin/sh\n{body}\n")
    (folder / "py-spy").chmod(0o755)
    return folder


@pytest.mark.parametrize(
    "words",
    [
        "",
        "-h",
        "--help",
        "help",
        "help dump",
        "dump -h",
        "dump --help",
        "-V",
        "--version",
        "--unknown",
        "unknown",
        "dump",
        "dump --pid",
        "dump --pid x",
        "dump --pid 99999999999",
        f"dump --pid {NO_PID}",
        f"dump --pid {NO_PID} --pid {NO_PID}",
        f"dump --pid {NO_PID} -jj",
        f"dump --pid {NO_PID} extra",
        f"dump --pid {NO_PID} --nat",
        f"dump --pid {NO_PID} --native --nonblocking",
        "dump --version",
        "dump --core missing",
        "dump --core /etc/passwd",
    ],
)
def test_status_and_stream_are_py_spys(words):
    ours, real = (
        run(each, *words.split(), status=None, env=on_path()) for each in (STAND_IN, real_py_spy())
    )
    assert ours.returncode == real.returncode
    assert (bool(ours.stdout), bool(ours.stderr)) == (bool(real.stdout), bool(real.stderr))


def test_an_unknown_flag_is_named():
    """Monarch then tries again without it."""
    result = run(STAND_IN, "dump", "--pid", NO_PID, "--json", "--native-all", status=2)
    assert "--native-all" in result.stderr


def test_a_process_without_python():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        run(real_py_spy(), "dump", "--pid", child.pid, status=1)
        result = run(STAND_IN, "dump", "--pid", child.pid, status=1)
    assert result.stderr.startswith(f"Error: process {child.pid} does not run Python.")
    assert result.stdout == ""


def test_a_process_that_forbids_tracing(lab):
    source = 'ctypes.CDLL(None).prctl(4, 0)\nnative.stop_here(b"{}")'  # PR_SET_DUMPABLE
    with lab.running(lab.write("debian", source)) as child:
        run(real_py_spy(), "dump", "--pid", child.pid, status=1)
        result = run(STAND_IN, "dump", "--pid", child.pid, status=1)
    assert result.stderr.startswith("Error: no permission to trace process")


def test_version_names_both_programs():
    name, version = run(STAND_IN, "--version").stdout.split()
    assert name == "py-spy"
    assert version.partition("+pyext.")[2] == pyext("--version").stdout.split()[1]


def test_other_subcommands_reach_the_real_py_spy(tmp_path):
    """Past a link to the stand-in, a copy, a wrapper that runs it, and what cannot be run."""
    folders = [tmp_path / name for name in ("link", "copy", "plain", "folder")]
    for folder in folders:
        folder.mkdir()
    (tmp_path / "link/py-spy").symlink_to(STAND_IN)
    shutil.copy(STAND_IN, tmp_path / "copy")
    (tmp_path / "plain/py-spy").touch()
    (tmp_path / "folder/py-spy").mkdir()
    folders += [write_script(tmp_path / "wrapper", f'"{STAND_IN}" "$@"'), STAND_IN.parent]

    env = on_path(*folders, real_py_spy().parent)
    expected = run(real_py_spy(), "record", "--help", env=env).stdout
    assert run("py-spy", "record", "--help", env=env).stdout == expected
    assert "no other py-spy" in run("py-spy", "record", env=on_path(*folders), status=2).stderr


def test_the_real_py_spy_gets_the_words_and_gives_the_status(tmp_path):
    other = write_script(tmp_path / "other", 'printf "[%s]" "$@"; exit 7')
    words = ["top", "--", "two words", "", "dump"]
    result = run("py-spy", *words, env=on_path(STAND_IN.parent, other), status=7)
    assert result.stdout == "[top][--][two words][][dump]"


def test_a_recorded_program_can_run_py_spy_too(tmp_path):
    other = write_script(tmp_path / "other", '[ "$1" = top ] && echo inner || py-spy top')
    assert run("py-spy", "record", env=on_path(STAND_IN.parent, other)).stdout == "inner\n"


def test_a_copy_outside_the_tree_uses_the_pyext_on_path(tmp_path):
    copy = shutil.copy(STAND_IN, tmp_path)
    assert run(copy, "--folder", env=on_path(PREFIX / "bin")).stdout == f"{STAND_IN.parent}\n"


def test_installed_and_moved(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"], check=True)
    tree = (tmp_path / "first").rename(tmp_path / "another place")
    assert os.listdir(tree / "bin") == ["pyext"]
    folder = tree / "share/pyext/compat"
    assert pyext("py-spy", "--folder", prefix=tree).stdout == f"{folder}\n"
    assert (folder / "py-spy").stat().st_mode & 0o777 == 0o755
    (tmp_path / "link").symlink_to(folder / "py-spy")
    # Ray runs it through sudo, by its whole path and with another PATH.
    for path in (folder / "py-spy", "./py-spy", tmp_path / "link"):
        assert run(path, "--folder", env={}, cwd=folder).stdout == f"{folder}\n"
