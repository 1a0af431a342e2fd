"""dump --watch reports the process as it is at the end, whatever changed during the watch."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from .harness.compile import compile_library
from .harness.lab import eventually
from .harness.matrix import PYEXT, program
from .harness.reports import functions

NANOSLEEP = "230"
READY = "print('stopped', flush=True)\ninput()\n"


def watch_across_change(child):
    """Holds pyext between two samples while the child goes on to its next stop."""

    def state(name):
        return Path(f"/proc/{watcher.pid}/{name}").read_text()

    def hold_while_it_sleeps():
        watcher.send_signal(signal.SIGSTOP)
        eventually(lambda: "(stopped)" in state("status"))
        asleep = state("syscall").split()[0] == NANOSLEEP
        if not asleep:
            watcher.send_signal(signal.SIGCONT)
        return asleep

    command = [PYEXT, "dump", str(child.pid), "--watch", "2", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
        try:
            eventually(hold_while_it_sleeps)
            print(file=child.stdin, flush=True)
            assert child.stdout.readline() == "stopped\n"
            eventually(lambda: "(sleeping)" in Path(f"/proc/{child.pid}/status").read_text())
        finally:
            watcher.send_signal(signal.SIGCONT)
        (process,) = json.load(watcher.stdout)["processes"]
    return process, {each["kind"]: each["message"] for each in process["findings"]}


def test_library_that_loads(lab, native_library):
    shutil.copy(native_library, lab.folder / "late.so")
    source = READY + "ctypes.CDLL('./late.so').stop_here(b'')"
    with lab.running(lab.write("3.13", source)) as child:
        process, findings = watch_across_change(child)
    assert "stop_here" in functions(process["threads"][0])
    assert "late.so" in findings["libraries"]


def test_library_that_is_rebuilt_and_loaded_again(lab, native_library):
    shutil.copy(native_library, lab.folder / "same.so")
    compile_library("native.cpp", lab.folder / "new.so", "-g", "-Dstop_here=stop_anew")
    source = f"""import _ctypes
old = ctypes.CDLL("./same.so")
{READY}_ctypes.dlclose(old._handle)
os.replace("new.so", "same.so")
ctypes.CDLL("./same.so").stop_anew(b"")
"""
    with lab.running(lab.write("3.13", source)) as child:
        process, findings = watch_across_change(child)
    assert "stop_anew" in functions(process["threads"][0])
    assert "same.so" in findings["libraries"]


def test_process_that_starts_another_program(lab):
    second = lab.write("3.12", "native.stop_here(b'')", "second.py")
    first = lab.write("3.13", f"{READY}os.execv({program('3.12')!r}, {second!r})")
    with lab.running(first) as child:
        process, _ = watch_across_change(child)
    assert process["python"].startswith("3.12")
    files = [os.path.basename(frame["file"] or "") for frame in process["threads"][0]["frames"]]
    assert "second.py" in files
