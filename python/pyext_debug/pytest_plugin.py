"""The options of `pytest --pyext`. pytest loads this in every run, so the work is elsewhere."""

from __future__ import annotations

import argparse
from typing import Iterator

import pytest

_NAME = "pyext-watch"


def _seconds(text: str) -> float:
    if not 0.001 <= float(text) <= 1e9:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds")
    return float(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pyext", "crashes and hangs, with Python and native frames")
    group.addoption(
        "--pyext", action="store_true", help="report a crash or a death, with the test's name"
    )
    group.addoption(
        "--pyext-timeout",
        type=_seconds,
        metavar="S",
        help="also report the stacks of a test that has run for S seconds; it runs on",
    )
    group.addoption(
        "--pyext-locals", action="store_true", help="show the variables of each Python frame"
    )
    group.addoption("--pyext-report", metavar="F.json", help="also write the report there, as JSON")


def _watch_if_asked(config: pytest.Config, options: argparse.Namespace) -> None:
    asked = options.pyext or options.pyext_timeout or options.pyext_locals or options.pyext_report
    if asked and not config.pluginmanager.has_plugin(_NAME):
        from ._pytest_watch import SessionWatch  # noqa: PLC0415

        config.pluginmanager.register(SessionWatch(options), _NAME)


# This comes before pytest captures standard error, and before a conftest.py can crash.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    _watch_if_asked(early_config, early_config.known_args_namespace)
    yield


# The hook above has passed if a conftest.py has loaded this plugin.
def pytest_configure(config: pytest.Config) -> None:
    _watch_if_asked(config, config.option)
