"""What `pytest --pyext` does: it starts the watcher, and tells it which test is running.

xdist's workers are children of the controller, so one watcher holds them all, and writes to the
controller's standard error.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import tempfile
from typing import Any, Iterator

import pytest

from ._inspect import saved_processes, text_of
from ._program import Error
from ._tracer import find_watcher
from ._watcher import enable, is_enabled, say

_STANDARD_ERROR = 2


class SessionWatch:
    def __init__(self, options: argparse.Namespace) -> None:
        seconds = options.pyext_timeout
        self._limit = [str(round(seconds * 1000))] if seconds else []
        self._worker_pids: dict[str, int] = {}
        self._report: str | None = None
        # A worker on another host, or one whose controller is not watched, needs its own watcher.
        is_worker = "PYTEST_XDIST_WORKER" in os.environ and "PYTEST_CURRENT_TEST" not in os.environ
        if is_enabled() and not find_watcher():
            if not is_worker:
                say(_STANDARD_ERROR, "under `pyext run`, --pyext cannot name or time the tests.")
        elif not is_worker:
            self._start(options.pyext_report, options.pyext_locals)
        elif not is_enabled():
            self._start(None, options.pyext_locals)
        self._watcher = find_watcher()
        if self._watcher and not is_worker and self._watcher.ask("end") is None:
            say(_STANDARD_ERROR, "--pyext cannot reach its watcher to name or time the tests.")

    def _start(self, report: str | None, locals: bool) -> None:
        # A crashed worker's failure gets its text from the report, so there always is one.
        default = os.path.join(tempfile.gettempdir(), f"pyext-pytest-{os.urandom(6).hex()}.json")
        self._report = os.path.abspath(report or default)
        try:
            enable(self._report, locals, file=_STANDARD_ERROR)
        except Error as error:
            raise pytest.UsageError(f"--pyext: {error}") from error

    def _tell(self, *words: str) -> None:
        if self._watcher:
            with contextlib.suppress(OSError):  # A test may have used up the descriptors.
                self._watcher.ask(*words)

    @contextlib.contextmanager
    def _running(self, name: str) -> Iterator[None]:
        self._tell("begin", name, *self._limit)
        try:
            yield
        finally:
            self._tell("end")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        with self._running(f"the test {item.nodeid}"):
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        if isinstance(collector, pytest.Module):
            with self._running(f"the collection of {collector.nodeid}"):
                yield
        else:
            yield

    def pytest_enter_pdb(self) -> None:
        self._tell("end")  # Time at the debugger's prompt is no hang.

    @pytest.hookimpl(tryfirst=True)
    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector) -> None:
        if node.config.getoption("usepdb", False):
            self._tell("end")

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if gateway.spec.popen:
            channel = gateway.remote_exec("import os; channel.send(os.getpid())")
            self._worker_pids[gateway.id] = channel.receive()
            channel.waitclose()

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        """Puts the worker's report into the test's failure, and so into a JUnit file too."""
        pid = self._worker_pids.get(report.node.gateway.id)
        try:
            saved = saved_processes(self._report) if self._report else []
            ended = [each for each in saved if each.pid == pid and (each.crash or each.death)]
            if ended:
                report.longrepr = f"{report.longrepr}\n\n{text_of(ended)}"
        except (Error, OSError) as error:
            say(_STANDARD_ERROR, str(error))
