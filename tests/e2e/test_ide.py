"""Python frames and tensors over DAP and MI, and the configuration for VS Code."""

import json
import os
import re

import pytest

from .harness.debuggers import load_line
from .harness.ide import Dap, Mi
from .harness.lab import pyext
from .harness.matrix import prefix, program, wide

TRAINING = """import torch
def inner(weights):
    name = "é"
    native.call_back(Callback(print))
def outer(step):
    inner(torch.tensor([1.5, 2.5]))
for step in range(3):
    outer(step)
"""
OURS = "pyext: Python and C++"


@pytest.fixture(autouse=True)
def home_of_its_own(tmp_path, monkeypatch):
    """`pyext setup --vscode` must not install into the editor of whoever runs the tests."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_DATA_HOME", "VSCODE_IPC_HOOK_CLI"):
        monkeypatch.delenv(name, raising=False)


def test_dap_shows_python_frames_and_a_tensor(lab):
    python, path = lab.write("torch-2.14", TRAINING)
    with Dap([program("gdb-18"), "-nx", "-iex", load_line("gdb"), "-i=dap"], lab) as dap:

        def stack():
            thread = dap.wait("event", "stopped")["threadId"]
            return thread, dap.ask("stackTrace", threadId=thread)["stackFrames"]

        def variables(frame):
            scope = dap.ask("scopes", frameId=frame["id"])["scopes"][0]
            found = dap.ask("variables", variablesReference=scope["variablesReference"])
            return {each["name"]: each["value"] for each in found["variables"]}

        dap.ask("initialize", adapterID="gdb")
        dap.send("launch", program=python, args=[path])
        lines = [{"line": 7, "condition": "step == 2"}]
        dap.ask("setBreakpoints", source={"path": path}, breakpoints=lines)
        dap.ask("configurationDone")
        thread, frames = stack()
        assert (frames[0]["name"], frames[0]["line"]) == ("[Python] outer", 7)
        assert variables(frames[0]) == {"step": "2"}

        dap.ask("setFunctionBreakpoints", breakpoints=[{"name": "call_back"}])
        dap.ask("continue", threadId=thread)
        _, frames = stack()
        assert "call_back" in frames[0]["name"]
        own = [frame for frame in frames if frame.get("source", {}).get("path") == path]
        assert [(frame["name"], frame["line"]) for frame in own] == [
            ("[Python] inner", 5),
            ("[Python] outer", 7),
            ("[Python] <module>", 9),
        ]
        assert "1.5, 2.5" in variables(own[0])["weights"]
        assert variables(own[0])["name"] == "'é'"
        assert variables(own[1]) == {"step": "2"}


@pytest.mark.parametrize("gdb", ["gdb", wide("gdb-18"), wide("gdb-12")])
def test_the_configuration_for_vs_code_works_over_mi(lab, gdb):
    _, path = lab.write("torch-2.14", TRAINING)
    folders = [prefix("torch-2.14") / "bin", os.path.dirname(program(gdb)), os.environ["PATH"]]
    env = {"PATH": ":".join(map(str, folders)), "HOME": str(lab.folder)}
    pyext("setup", "--vscode", cwd=lab.folder, env=env)
    launch = json.loads((lab.folder / ".vscode/launch.json").read_text())["configurations"][0]
    with Mi([launch["miDebuggerPath"], "-nx", "--interpreter=mi"], lab) as mi:
        for command in launch["setupCommands"]:
            mi.ask(command["text"])
        mi.ask(f"-file-exec-and-symbols {launch['program']}")
        mi.ask(f"-exec-arguments {launch['args'][0].replace('${file}', path)}")
        mi.ask(f"-break-insert -f {path}:5")
        mi.ask("-exec-run")
        mi.stop()
        frames = mi.ask("-stack-list-frames")
        shown = re.findall(rf'func="\[Python\] (\S+)",file="{path}",line="(\d+)"', frames)
        assert shown == [("inner", "5"), ("outer", "7"), ("<module>", "9")]
        level = re.search(r'level="(\d+)",addr="\w+",func="\[Python\] inner', frames)[1]
        variables = mi.ask(f"-stack-list-variables --thread 1 --frame {level} --all-values")
        assert re.search(r'name="weights",value="<Tensor.* 1.5, 2.5>', variables)
        assert 'name="step",value="0"' in mi.ask(f"-stack-list-arguments 1 {level} {level}")
        mi.ask("-stack-list-variables --thread 1 --frame 0 --all-values")
        mi.ask("-break-delete 1")
        mi.ask("-exec-continue")
        assert "exited-normally" in mi.stop()


@pytest.mark.parametrize(
    "before",
    [
        '{\r\n  // mine: "configurations": [\r\n  "configurations": [ /* ] */\r\n    {"name": "a//b\\"",},\r\n  ],\r\n}\r\n',
        '\ufeff{"inputs": [{"configurations": []}], "configurations": []} // end',
        "{}",
    ],
)
def test_launch_json_keeps_every_byte(tmp_path, before):
    path = tmp_path / ".vscode/launch.json"
    path.parent.mkdir()
    path.write_bytes(before.encode())
    assert "Added" in pyext("setup", "--vscode", cwd=tmp_path).stdout
    after = path.read_bytes().decode()
    start = next(i for i, (old, new) in enumerate(zip(before, after)) if old != new)
    assert after.endswith(before[start:])
    # It reads its own result, and finds the entry in the right list.
    assert "already" in pyext("setup", "--vscode", cwd=tmp_path).stdout
    assert path.read_bytes().decode().count(OURS) == 1


@pytest.mark.parametrize("before", ['{"configurations": [', '{"configurations": 1}', "[]"])
def test_damaged_launch_json_is_left_alone(tmp_path, before):
    path = tmp_path / ".vscode/launch.json"
    path.parent.mkdir()
    path.write_text(before)
    assert "is unchanged" in pyext("setup", "--vscode", cwd=tmp_path, status=1).stderr
    assert path.read_text() == before
