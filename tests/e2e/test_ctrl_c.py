"""Ctrl-C in gdb while one of pyext's commands fails."""

import random
import signal
import subprocess
import time

import pytest

from .harness.attached import status_of
from .harness.debuggers import TIMEOUT, assert_debugger_was_well
from .harness.lab import eventually
from .harness.matrix import PYEXT, program, wide


@pytest.mark.parametrize("debugger", ["gdb", wide("gdb-12"), wide("gdb-18")])
@pytest.mark.parametrize("command", ["step-native", "py-bt"])
def test_ctrl_c_never_garbles_an_error(lab, debugger, command):
    log = lab.folder / "log"
    choose = random.Random(0)
    env = {**lab.env, "PYEXT_DEBUGGER": program(debugger)}
    with log.open("w") as output:
        streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output, "bufsize": 0}
        gdb = subprocess.Popen([PYEXT, "gdb", "-nx", "-q"], env=env, **streams)
    with gdb:
        eventually(lambda: log.read_text().endswith("(gdb) "))
        before = status_of(gdb.pid, "SigBlk")
        for _ in range(300):
            gdb.stdin.write(f"{command} --nonsense\n".encode() * 8)
            time.sleep(choose.uniform(0.0002, 0.002))
            gdb.send_signal(signal.SIGINT)
            time.sleep(0.005)
        eventually(lambda: status_of(gdb.pid, "SigBlk") == before)
        gdb.communicate(timeout=TIMEOUT)
    assert f"pyext: {command} has no option --nonsense" in log.read_text()
    assert_debugger_was_well(log.read_text(), gdb.returncode)
