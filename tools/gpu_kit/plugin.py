"""A pytest plugin that makes a skip a failure, and records each test as soon as it ends."""

from __future__ import annotations

import re
import sys
from collections.abc import Generator
from pathlib import Path

import pytest

from .results import Outcome, Record


def file_name(test: str) -> str:
    return re.sub(r"[^\w.]+", "-", test, flags=re.ASCII).strip("-")


def _cause(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    message = str(crash.message if crash else report.longrepr)
    return re.sub(r"^Failed: ", "", message).partition("\n")[0][:300] or "See its log."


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
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.skipped:
            report.outcome = "failed"
            if isinstance(report.longrepr, tuple):
                report.longrepr = re.sub(r"^Skipped: ", "", report.longrepr[2])
        self._reports.append(report)
        if report.when == "teardown":
            self._finish(item.name)
        return report

    def _finish(self, test: str) -> None:
        reports, self._reports = self._reports, []
        failed = [report for report in reports if report.failed]
        texts = [text for _, text in reports[-1].sections] + [each.longreprtext for each in failed]
        log = self._record.logs / f"{file_name(test)}.txt"
        log.write_text("\n".join(texts) + "\n", errors="backslashreplace")
        seconds = sum(report.duration for report in reports)
        outcome = Outcome(test, seconds, _cause(failed[0]) if failed else None)
        self._record.add(outcome)
        print(outcome.line(), file=sys.stderr, flush=True)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--record", type=Path, help="the folder for outcomes and logs")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Recorder(Record(config.getoption("--record"))))
