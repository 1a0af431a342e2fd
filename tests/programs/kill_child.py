"""For gdb: kills the first child at a moment at which gdb holds it stopped."""

import os
import signal
import time
from pathlib import Path

import gdb


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    while "zombie" not in Path(f"/proc/{pid}/status").read_text():
        time.sleep(0.001)


def kill_child_at(name, condition):
    done = []

    def on_event(event):
        child = next((each for each in gdb.inferiors() if each.num == 2 and each.pid), None)
        if child and not done and eval(condition, {"event": event, "child": child}):
            done.append(child.pid)
            kill(child.pid)

    getattr(gdb.events, name).connect(on_event)
