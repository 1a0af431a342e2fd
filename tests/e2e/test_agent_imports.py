"""The agent can start in the middle of an import, so it must never use the import system."""

import subprocess

import pytest

from .harness.attached import Attached
from .harness.debuggers import TIMEOUT
from .harness.matrix import PYTHONS, program

# One thread holds the import lock for good, and another one runs the line with the breakpoint.
HOLDS_THE_LOCK = """import _imp, _thread, posix, sys, time, warnings
def work():
    return 1 is 1
def hold():
    _imp.acquire_lock()
    print("stopped", flush=True)
    posix.read(0, 1)
    ended.append(1)
def spin():
    while True:
        work(), time.sleep(0.01)
ended, shown, before = [], [], set(sys.modules)
warnings.simplefilter("always")
warnings.showwarning = lambda message, *_: shown.append(str(message))
filters = list(warnings.filters)
_thread.start_new_thread(hold, ()), _thread.start_new_thread(spin, ())
while not ended:
    time.sleep(0.01)
new = [sys.modules[name].__spec__.origin for name in set(sys.modules) - before]
print([each for each in new if each != "built-in" and not each.endswith(".so")])
print([each for each in shown if "literal" in each], warnings.filters == filters, flush=True)
posix._exit(0)
"""


def without_site(lab, python, source):
    """With -S, Python has loaded next to nothing."""
    (lab.folder / "program.py").write_text(source)
    return [program(python), "-S", "program.py"]


@pytest.mark.parametrize("python", PYTHONS)
def test_a_breakpoint_while_the_import_lock_is_held(lab, python):
    argv = without_site(lab, python, HOLDS_THE_LOCK)
    with lab.running(argv, finishes=False, stderr=subprocess.DEVNULL) as job:
        with Attached(lab, "gdb", job.pid, ["py-break program.py:3", "continue", "detach"]) as gdb:
            gdb.finish()
        assert "Python breakpoint 1, thread" in gdb.text
        assert job.communicate(timeout=TIMEOUT)[0] == "[]\n[] True\n"


@pytest.mark.parametrize("python", ["3.7", "3.10", "debian", "3.13"])
def test_a_thread_of_a_program_that_imports_threading_late(lab, python):
    source = """import sys
def work():
    return 1
print("loaded early:", "threading" in sys.modules, flush=True)
import threading
threading.Thread(target=work, name="late").start()
"""
    argv = without_site(lab, python, source)
    output = lab.debug("gdb", ["py-break work", "run"], argv=argv)[-1]
    assert "loaded early: False" in output
    assert "Python breakpoint 1, thread" in output


@pytest.mark.parametrize("python", ["3.10", "3.13"])
@pytest.mark.parametrize("name", ["{}/link/job.py", "{}/real/job.py", "real/job.py"])
@pytest.mark.parametrize("deleted", [False, True])
def test_a_file_is_matched_through_links_and_dots(lab, python, name, deleted):
    """The agent does this without os.path."""
    (lab.folder / "real").mkdir()
    (lab.folder / "link").symlink_to("real")
    source = f"import posix\n{deleted} and posix.unlink(__file__)\nprint('here')\n"
    (lab.folder / "real/job.py").write_text(source)
    commands = [f"py-break {name.format(lab.folder)}:3", "run"]
    argv = [program(python), "./real/../real//job.py"]
    assert "Python breakpoint 1, thread" in lab.debug("gdb", commands, argv=argv)[-1]
