"""pyext gdb and pyext lldb, and reading symbols lazily."""

import os
import re
import subprocess

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import pyext
from .harness.matrix import GDBS, PYEXT, mostly_wide, program
from .harness.project import Project, place


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("lazy")).make_by_hand("-g", "-O0")


def steady(text):
    """Without what differs from run to run, and gdb's remarks on what it loads."""
    text = re.sub(r"(?m)^(\[|Using host|warning:).*\n", "", text)
    return re.sub(r"0x[0-9a-f]+", "0x", text)


def unread(output):
    return set(re.findall(r"(?m) No +\S*/(\S+)$", output))


@pytest.mark.parametrize("debugger", mostly_wide(GDBS, "gdb", "gdb-18"))
def test_lazy_gdb_answers_as_plain_gdb(lab, project, debugger):
    argv = project.script(
        "import zlib, ssl\nfront.front_sum(-1)\nfront.front_sum(3)\nzlib.crc32(b'x' * 99)"
    )
    commands = [
        "set breakpoint pending on",
        f"break {place('front_sum', 'front.cpp')}",
        "run",
        "print count",
        "print helper_calls",
        "catch throw",
        "continue",
        "bt",
        "up",
        "print number",
        "delete",
        "break add_one",
        "continue",
        "finish",
        "delete",
        "up",
        "up",
        "finish",
        "tbreak crc32",
        "continue",
        "bt 3",
        "info sharedlibrary",
    ]
    *plain, all_read = lab.debug(debugger, commands, argv=argv)
    *lazy, some_read = lab.debug(debugger, commands, argv=argv, launcher=True)
    assert "Value returned is $4 = 1" in plain[13]
    for command, wanted, found in zip(commands, plain, lazy):
        if command != "tbreak crc32":
            assert steady(found) == steady(wanted), command
    assert not unread(all_read)
    assert any(name.startswith("libcrypto") for name in unread(some_read))


def test_breakpoint_that_is_set_again_in_a_later_run(lab, project):
    argv = project.script()
    commands = ["break-on-load front front_sum", "run", "delete", "run"]
    assert "front_sum (count=4)" in lab.debug("gdb", commands, argv=argv, launcher=True)[3]


def test_second_run_a_wrapper_and_names_on_request(lab, project):
    wrapper = lab.folder / "wrapper"
    wrapper.write_text('#!/bin/sh\nexec "$@"\n')
    wrapper.chmod(0o755)
    argv = project.script("import ssl\nfront.front_sum(3)")
    commands = [
        "break front_sum",
        "run",
        "run",
        "print EVP_sha256",
        "pyext symbols EVP_sha256",
        "print EVP_sha256",
    ]
    _, first, second, unknown, _, known = lab.debug("gdb", commands, argv=argv, launcher=True)
    wrapped = lab.debug("gdb", commands[:2], argv=[str(wrapper), *argv], launcher=True)[1]
    for stop in (first, second, wrapped):
        assert "front_sum (count=3)" in stop
    assert "<EVP_sha256>" not in unknown
    assert "<EVP_sha256>" in known


@pytest.mark.parametrize("way", ["attach", "core"])
def test_lazy_gdb_has_all_frames_of_a_process_that_it_finds(lab, way):
    argv = lab.write(
        "3.13", "import ssl\nnative.call_back(Callback(lambda: native.stop_here(truth())))"
    )
    commands = ["py-native-bt", "bt", "info sharedlibrary"]
    if way == "core":
        target = {"argv": argv, "core": lab.kernel_core(argv)}
        plain, lazy = (
            lab.debug("gdb", commands, launcher=each, **target) for each in (False, True)
        )
    else:
        with lab.running(argv) as child:
            plain, lazy = (
                lab.debug("gdb", commands, launcher=each, pid=child.pid) for each in (False, True)
            )
    assert "call_back" in plain[1]
    assert lazy[:2] == plain[:2]
    assert any(name.startswith("libssl") for name in unread(lazy[2]))


def launch(debugger, *arguments, path):
    batch = ["-nx", "-batch", "-ex", "run"] if debugger == "gdb" else ["--batch", "-o", "run"]
    env = {**os.environ, "PATH": f"{path}:{os.environ['PATH']}"}
    command = [PYEXT, debugger, *batch, "--", *arguments]
    return subprocess.check_output(
        command, text=True, env=env, stdin=subprocess.DEVNULL, timeout=TIMEOUT
    )


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_console_script_behind_a_shim(tmp_path, debugger):
    subprocess.run([program("3.13"), "-m", "venv", "--without-pip", tmp_path / "real"], check=True)
    real, shims = tmp_path / "real/bin", tmp_path / "shims"
    shims.mkdir()
    scripts = {
        real / "tool": f"#!{real}/python3\nimport sys\nprint('got', sys.argv[1:], sys.prefix)\n",
        # A debugger does not follow a fork, so these must be seen through.
        **dict.fromkeys(
            [shims / "python3", shims / "tool"], f'#!/bin/sh\n{real}/"${{0##*/}}" "$@"\nexit 3\n'
        ),
    }
    scripts[shims / "python3"] = scripts[shims / "python3"].replace("exit 3", "exit $?")
    for path, text in scripts.items():
        path.write_text(text)
        path.chmod(0o755)
    output = launch(debugger, "tool", "-k", "a b", path=shims)
    assert f"got ['-k', 'a b'] {real.parent}" in output
    assert re.search("exited normally|exited with status = 0", output)
    parent = "import os; print('parent', open(f'/proc/{os.getppid()}/comm').read())"
    assert re.search("parent (gdb|lldb)", launch(debugger, "python3", "-c", parent, path=shims))


def test_bad_input():
    assert "there is no program no-such" in pyext("gdb", "--", "no-such", status=1).stderr
    assert "nothing follows --" in pyext("lldb", "--", status=1).stderr
    assert (
        "there is no cuda-gdb on PATH" in pyext("cuda-gdb", status=1, env={"PATH": "/none"}).stderr
    )
