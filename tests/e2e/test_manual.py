"""The manual's recipes run as shown, and its reference, help and completion are current."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tools.dev.shell import BUILD, ROOT

from .harness.cuda import toolkit
from .harness.debuggers import TIMEOUT
from .harness.lab import pyext
from .harness.matrix import PYEXT, prefix, program
from .harness.terminal import Terminal

BLOCKS = dict(
    re.findall(r"(?ms)^#+ (.*?)$.*?^```console\n(.*?)^```", (ROOT / "docs/recipes.md").read_text())
)
PREPARATION = BLOCKS.pop("Recipes")


def as_script(block):
    """The shell's lines, with the debugger's as its arguments, and the lines of output."""
    commands, shown = [], []
    for line in block.splitlines():
        if line.startswith("$ "):
            commands.append(line[2:].replace("gdb -- ", "gdb -nx -batch -- "))
        elif re.match(r"\((cuda-)?gdb\) ", line):
            before, _, after = commands.pop().rpartition(" -- ")
            commands.append(f"{before} -ex {shlex.quote(line.partition(' ')[2])} -- {after}")
        else:
            shown.append(line)
    return "\n".join(commands), shown


@pytest.mark.parametrize("title", BLOCKS)
def test_recipe(tmp_path, title):
    folder = shutil.copytree(ROOT / "examples/recipes", tmp_path / "recipes")
    script, shown = as_script(PREPARATION + BLOCKS[title])
    path = [Path(PYEXT).parent, prefix("torch-2.14") / "bin", os.environ["PATH"]]
    env = {**os.environ, "PATH": ":".join(map(str, path))}
    if "cuda-gdb" in script:
        env.update(PYEXT_DEBUGGER=program("cuda-gdb-13"), PATH=f"{env['PATH']}:{toolkit()}/bin")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = ["bash", "-c", "ulimit -Sc 0\n" + script]
    with subprocess.Popen(
        command, cwd=folder, env=env, text=True, start_new_session=True, **pipes
    ) as shell:
        try:
            output = shell.communicate(timeout=TIMEOUT)[0]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shown, output
    rest = iter(output.splitlines())
    for line in shown:
        assert line in rest, f"{line}\nis not in\n{output}"


def test_reference_is_current():
    assert pyext("reference").stdout == (ROOT / "docs/commands.md").read_text()


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w/.]*)#?([-\w]*)\)", page.read_text()):
            text = (page.parent / (file or page.name)).read_text(errors="replace")  # or a picture
            titles = re.findall(r"(?m)^#+ (.*)", text)
            anchors = [re.sub(r"[^-\w ]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, (page.name, file, anchor)


def test_each_help_has_an_example():
    assert "pyext run -- python" in pyext("--help").stdout
    for command in pyext("complete", "").stdout.split():
        if command not in ("gdb", "lldb", "cuda-gdb"):
            assert f"pyext {command}" in pyext(command, "--help").stdout.partition("Example")[2], (
                command
            )


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        (["bash", "--norc", "-i"], f"source {BUILD}/share/bash-completion/completions/pyext"),
        (
            ["zsh", "-f", "-i"],
            f"fpath+=({BUILD}/share/zsh/site-functions); autoload compinit; compinit -u -D",
        ),
    ],
    ids=["bash", "zsh"],
)
def test_completion(tmp_path, shell, setup):
    if not shutil.which(shell[0]):
        pytest.skip(f"there is no {shell[0]}")
    (tmp_path / "unique.core").touch()
    env = {
        "PATH": f"{Path(PYEXT).parent}:{os.environ['PATH']}",
        "TERM": "xterm",
        "HOME": str(tmp_path),
    }
    with Terminal(shell, env) as terminal:
        terminal.type(f"cd {tmp_path}; {setup}; echo rea''dy\n")
        terminal.expect("ready")
        terminal.type("pyext cor\t--loc\tuniq\t\x01echo \n")
        terminal.expect(r"(?m)\bpyext core --locals unique.core\r$")
