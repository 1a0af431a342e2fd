"""A stop selects the thread that caused it, also if another has just hit a hidden breakpoint."""

import pytest

from .harness.debuggers import pending_allowed
from .harness.matrix import LLDBS, mostly_wide

STOPS = 25
# The main thread hits the hidden breakpoint in the loader all the time.
PROGRAM = """
import _ctypes, signal, threading
signal.signal(signal.SIGUSR1, signal.SIG_IGN)
def work():
    for count in range(10**9):
        os.getppid()
        if sys.argv[1] == "signal": signal.raise_signal(signal.SIGUSR1)
threading.Thread(target=work, daemon=True).start()
while True: _ctypes.dlclose(_ctypes.dlopen("libanl.so.1"))
"""
BREAKPOINTS = {"python": ["py-break program.py:7"], "native": ["b getppid"], "signal": []}


@pytest.mark.parametrize("debugger", mostly_wide(["gdb", *LLDBS], "lldb"))
@pytest.mark.parametrize("cause", BREAKPOINTS)
def test_stop_beside_a_hidden_breakpoint(lab, debugger, cause):
    commands = [
        *pending_allowed(debugger),
        "break-on-load never_loaded",
        *BREAKPOINTS[cause],
        "run",
    ]
    commands += ["py-print count", "continue"] * STOPS
    outputs = lab.debug(debugger, commands, argv=[*lab.write("3.14t", PROGRAM), cause])
    shown = [each for each in outputs if "'count'" in each]
    assert shown == [f"local 'count' = {count}\n" for count in range(STOPS)]


@pytest.mark.parametrize("debugger", mostly_wide(LLDBS, "lldb"))
def test_condition_holds_beside_a_hidden_breakpoint(lab, debugger):
    commands = ["break-on-load never_loaded", "breakpoint set -n getppid -c 0"]
    commands += [f"py-break program.py:7 if count == {4 * STOPS}", "run", "py-print count"]
    outputs = lab.debug(debugger, commands, argv=[*lab.write("3.14t", PROGRAM), "native"])
    assert outputs[-1] == f"local 'count' = {4 * STOPS}\n"
