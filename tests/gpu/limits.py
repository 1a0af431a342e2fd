"""A pytest plugin that gives each test a time limit, and ends the processes that a test leaves."""

import signal
import subprocess
import time

import pytest

from tests.e2e.harness.matrix import PYEXT
from tools.gpu_kit.processes import adopt_orphans, descendants, kill_descendants

# After its processes are killed, a test has this long to print what they had printed.
GRACE_SECONDS = 3


def print_stacks():
    """Without a pause, because a debugger may hold the processes."""
    if pids := descendants():
        command = [PYEXT, "dump", "--no-pause", *map(str, pids)]
        try:
            subprocess.run(command, timeout=GRACE_SECONDS, check=False)
        except subprocess.TimeoutExpired:
            print("pyext dump did not finish.")


class Limits:
    def __init__(self, test_seconds, total_seconds):
        self._test_seconds = test_seconds
        self._deadline = time.monotonic() + total_seconds
        self._overrun = None

    def _start(self, item):
        seconds = self._test_seconds * (2 if item.get_closest_marker("torch") else 1)
        left = self._deadline - time.monotonic()
        if left < 1:
            pytest.fail("No time was left for this test.", pytrace=False)

        def on_alarm(*_):
            print_stacks()  # At the second alarm, of what the test has started since the first.
            if self._overrun:
                pytest.fail(self._overrun)
            self._overrun = (
                f"It took longer than its limit of {seconds:.0f} s."
                if seconds <= left
                else "The run's time ended during this test."
            )
            kill_descendants()
            signal.alarm(GRACE_SECONDS)

        signal.signal(signal.SIGALRM, on_alarm)
        signal.setitimer(signal.ITIMER_REAL, min(seconds, left))

    def _name_overrun(self):
        """As a hook wrapper: a test that overran fails for that, whatever the killing caused."""
        try:
            return (yield)
        finally:
            if self._overrun:
                pytest.fail(self._overrun)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item):
        self._overrun = None
        self._start(item)
        return (yield from self._name_overrun())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self):
        return (yield from self._name_overrun())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if call.when == "call" or call.excinfo:
            signal.alarm(0)
            kill_descendants()


def pytest_addoption(parser):
    parser.addoption("--test-seconds", type=float, default=45, help="the limit of each test")
    parser.addoption("--total-seconds", type=float, default=float("inf"), help="that of all tests")


def pytest_configure(config):
    adopt_orphans()
    seconds = map(config.getoption, ["--test-seconds", "--total-seconds"])
    config.pluginmanager.register(Limits(*seconds))
