"""A pytest plugin that makes a skip a failure, and records each test while it runs.

Run pytest with --capture=no. A test's output goes straight to its log, and so outlasts a kill.
"""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from .results import CUT_SHORT, Outcome, Record


def file_name(test: str) -> str:
    return re.sub(r"[^\w.]+", "-", test, flags=re.ASCII).strip("-")


def _cause(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    message = str(crash.message if crash else report.longrepr)
    return re.sub(r"^Failed: ", "", message).partition("\n")[0][:300] or "See its log."


@contextlib.contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """For this process and those that it starts."""
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    before = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with path.open("a") as log:
        for descriptor in before:
            os.dup2(log.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        for descriptor, copy in before.items():
            os.dup2(copy, descriptor)
            os.close(copy)


class Recorder:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._reports: list[pytest.TestReport] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            self._record.add(Outcome(item.name))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            cause = f"{report.nodeid} was skipped or could not be imported. See logs/pytest.txt."
            self._record.add(Outcome(report.nodeid, failure=cause))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._record.add(Outcome(item.name, failure=CUT_SHORT))
        with _output_to(self._record.logs / f"{file_name(item.name)}.txt"):
            result = yield
            outcome = self._finish(item.name)
        with contextlib.suppress(OSError):  # The reader of a pipe may have gone.
            os.write(sys.stderr.fileno(), f"{outcome.line()}\n".encode())
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self,
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.skipped:
            report.outcome = "failed"
            if isinstance(report.longrepr, tuple):
                report.longrepr = re.sub(r"^Skipped: ", "", report.longrepr[2])
        self._reports.append(report)
        return report

    def _finish(self, test: str) -> Outcome:
        reports, self._reports = self._reports, []
        failed = [report for report in reports if report.failed]
        print("", *(each.longreprtext for each in failed), sep="\n")
        seconds = sum(report.duration for report in reports)
        outcome = Outcome(test, seconds, _cause(failed[0]) if failed else None)
        self._record.add(outcome)
        return outcome


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--record", type=Path, help="the folder for outcomes and logs")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Recorder(Record(config.getoption("--record"))))
