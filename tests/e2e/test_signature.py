"""A crash's signature, across runs of one program and between different crashes."""

import json
import re
import shutil
import signal
import subprocess

from .harness.lab import pyext

# The other thread is somewhere else in each run, and the recursion is of another depth.
CRASHING = """import random, threading, time
faults = ctypes.CDLL(sys.argv[2])
def one_place(): time.sleep(99)
def another_place(): time.sleep(99)
threading.Thread(target=[one_place, another_place][int(sys.argv[3]) % 2], daemon=True).start()
time.sleep(0.05)
def crash(kind, depth):
    if depth: return crash(kind, depth - 1)
    if kind == "write": faults.write_to(None)
    if kind == "write_elsewhere": faults.write_to(None)
    if kind == "overflow": faults.overflow(0)
    if kind == "assert": faults.check_positive(0)
    getattr(faults, kind)(None if kind == "measure" else 1)
crash(sys.argv[1], int(sys.argv[3]) + 1)
"""
KINDS = ["write", "write_elsewhere", "overflow", "assert", "measure", "write_together"]


def crash(lab, library, kind, run, python="3.13"):
    folder = lab.folder / f"host{run}"
    folder.mkdir(exist_ok=True)
    copy = shutil.copy(library, folder)
    if run == 1:
        subprocess.run(["strip", "-g", copy], check=True)
    lab.env["PADDING"] = "x" * (1000 * run)
    argv = [*lab.write(python, CRASHING, name=f"host{run}/program.py"), kind, copy, str(run)]
    status = -signal.SIGABRT if kind == "assert" else -signal.SIGSEGV
    _, (process,) = lab.supervise(argv, "--save", lab.folder / "saved", status=status)
    return process["signature"]


def test_same_crash_same_signature(lab, faults):
    """The runs differ in their folder, addresses, debug info, and Python."""
    signatures = {
        kind: {crash(lab, faults, kind, run, python) for run, python in enumerate(pythons)}
        for pythons in [("3.13", "3.13", "3.10")]
        for kind in KINDS
    }
    assert {kind: len(found) for kind, found in signatures.items()} == dict.fromkeys(KINDS, 1)
    distinct = set.union(*signatures.values())
    assert len(distinct) == len(KINDS)
    assert all(re.fullmatch("[0-9a-f]{16}", each) for each in distinct)

    paths = list((lab.folder / "saved").iterdir())
    merged = pyext("merge", *paths)
    assert merged.stderr == ""
    assert merged.stdout.startswith(f"{3 * len(KINDS)} processes with {len(KINDS)} distinct stacks")
    processes = json.loads(pyext("merge", "--json", *paths).stdout)["processes"]
    assert {each["signature"] for each in processes} == distinct


def test_generated_files(lab):
    source = """import runpy, tempfile
with tempfile.NamedTemporaryFile("w", suffix=".py", dir=".") as file:
    print(f"exec(compile('stop(None)', '<generated>.{os.getpid()}', 'exec'))", file=file, flush=True)
    runpy.run_path(file.name, {"stop": lambda _: native.stop_here(b"")})
"""
    runs = [lab.supervise(lab.write("3.13", source), status=-signal.SIGSEGV)[1] for _ in range(2)]
    assert runs[0][0]["signature"] == runs[1][0]["signature"] is not None


def test_core_has_the_signature_of_the_live_crash(lab):
    argv = lab.write("3.13", "native.stop_here(b'')")
    _, (live,) = lab.supervise(argv, status=-signal.SIGSEGV)
    (dumped,) = json.loads(pyext("core", lab.kernel_core(argv), "--json").stdout)["processes"]
    assert dumped["signature"] == live["signature"] is not None
    with lab.running(argv) as child:
        (healthy,) = json.loads(pyext("dump", child.pid, "--json").stdout)["processes"]
    assert healthy["signature"] is None
