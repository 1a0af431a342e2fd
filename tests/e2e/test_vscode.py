"""A headless browser drives real VS Code through the scenarios of tests/vscode/scenarios.py.

They leave their screenshots in the test's folder, which `-o tmp_path_retention_policy=all` keeps.
"""

import shutil
import subprocess

import pytest

from tools.dev.environments import PLAYWRIGHT
from tools.dev.shell import ROOT

from .harness.compile import compile_library, python_config
from .harness.lab import forbid_cores
from .harness.matrix import PYEXT, installed, prefix, program

pytestmark = [pytest.mark.wide, pytest.mark.privileged]  # for `unshare`

PROJECT = ROOT / "tests/vscode/project"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With its extension module built, and torch in its .venv."""
    folder = shutil.copytree(PROJECT, tmp_path_factory.mktemp("vscode") / "photo")
    (folder / ".venv").symlink_to(prefix("torch-2.14"))
    (pybind11,) = prefix("binders").glob("lib/python3*/site-packages/pybind11/include")
    headers = [f"-I{pybind11}", f"-I{python_config(program('torch-2.14'), 'INCLUDEPY')}"]
    compile_library(folder / "filters.cpp", folder / "filters.so", "-g", "-O0", *headers)
    return folder


@pytest.fixture
def play(tmp_path, project, host_of_its_own):
    """Runs `pyext setup --vscode`, and then a scenario. pyext is not on the editor's PATH."""
    if not (shutil.which("chromium") and shutil.which("ip")):
        pytest.skip("there is no chromium or no ip; ./dev test --wide installs them, given apt")
    launcher = tmp_path / "bin/code-server"
    launcher.parent.mkdir()
    launcher.write_text(
        f'#!/bin/sh\nPATH={prefix("code-server")}/bin:$PATH exec code-server "$@" '
        f"--user-data-dir {tmp_path}/data --extensions-dir {tmp_path}/extensions\n"
    )
    launcher.chmod(0o755)
    path = f"{launcher.parent}:/usr/bin:/bin:/usr/sbin:/sbin"
    env = {"HOME": str(tmp_path), "PATH": path, "SHELL": "/bin/bash", "LC_ALL": "C.UTF-8"}
    isolate = [*host_of_its_own, "--net"]

    def run(scenario, *, with_launch_json=False):
        shutil.rmtree(project / ".vscode", ignore_errors=True)
        folder = project if with_launch_json else tmp_path
        active = {**env, "PATH": f"{project}/.venv/bin:{path}"}
        setup = subprocess.check_output(
            [*isolate, PYEXT, "setup", "--vscode"], cwd=folder, env=active
        )
        assert b"Installed the extension" in setup
        command = [
            installed(PLAYWRIGHT).path,
            "-B",
            "-m",
            "tests.vscode.scenarios",
            scenario,
            project,
        ]
        options = {"cwd": ROOT, "env": env, "timeout": 500, "preexec_fn": forbid_cores}
        subprocess.run([*isolate, *command], check=True, **options)

    return run


def test_f5_steps_into_cpp_shows_a_tensor_and_meets_a_crash(play):
    play("from_python_into_cpp")


def test_both_entries_of_setup_start_the_adapter(play):
    program("lldb")
    play("with_the_launch_json_of_setup", with_launch_json=True)


def test_an_attached_process_outlives_the_editor(play):
    play("attach_from_the_list")


def test_the_extension_waits_for_trust_and_says_that_pyext_is_missing(play):
    play("without_pyext")
