"""The limit on threads never leaves out the thread that matters."""

import json

import pytest

from .harness.lab import pyext
from .harness.reports import functions

# The thread that is started last has the highest id.
CROWD = """
import threading
libc = ctypes.CDLL(None)
attributes, handle = ctypes.create_string_buffer(64), ctypes.c_ulong()
libc.pthread_attr_init(attributes), libc.pthread_attr_setstacksize(attributes, 1 << 16)
for _ in range(10_010):
    assert libc.pthread_create(ctypes.byref(handle), attributes, libc.pause, None) == 0
def culprit(): {}
thread = threading.Thread(target=culprit)
thread.start(), thread.join()
"""


def assert_has_culprit_and_main_thread(process):
    assert len(process["threads"]) == 10_000
    crashed, main = process["threads"][:2]
    assert "culprit" in functions(crashed)
    assert "<module>" in functions(main)


@pytest.mark.wide
def test_run_keeps_the_thread_that_crashed(lab):
    argv = lab.write("3.13", CROWD.format("native.stop_here(b'')"))
    assert_has_culprit_and_main_thread(lab.supervise(argv, status=-11)[1][0])


@pytest.mark.wide
def test_core_keeps_the_thread_that_crashed(lab):
    argv = lab.write("3.13", CROWD.format("native.stop_here(b'')"))
    assert_has_culprit_and_main_thread(lab.view("core", argv).report)


@pytest.mark.wide
def test_dump_keeps_the_thread_that_holds_the_gil(lab):
    work = "ctypes.PyDLL(None).system(b'echo stopped; read line')"
    with lab.running(lab.write("3.13", CROWD.format(work))) as child:
        (process,) = json.loads(pyext("dump", child.pid, "--json").stdout)["processes"]
    (holder,) = [thread for thread in process["threads"] if thread["gil"] == "holds"]
    assert "culprit" in functions(holder)
