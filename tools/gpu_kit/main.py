"""The kit's one command."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from tools.dev.shell import ROOT as KIT
from tools.dev.shell import FailedError

from . import cuda_gdb, machine, results
from .processes import adopt_orphans, descendants, kill_descendants, output_of

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Of the total time: the facts about the machine end, the tests end, and pytest is killed. The rest
# is for packing.
FACTS_END, TESTS_END, PYTEST_ENDS = 0.25, 0.92, 0.97
PYTEST = (sys.executable, "-B", "-m", "pytest", "tests/gpu")
BAD_ARGUMENTS, NO_TEST_SELECTED = 4, 5  # pytest's exit statuses


def _seconds(text: str) -> float:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"give a whole number of seconds above 0, not {text!r}")
    return float(text)


def _parse() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        description="Runs pyext's GPU tests with the Python that runs this, and the nvcc and "
        f"cuda-gdb on PATH. Writes {', '.join(results.FILES)} to FOLDER. A skipped test fails.",
        epilog="Other arguments after FOLDER, such as -k NAME, go to pytest.",
        allow_abbrev=False,
    )
    parser.add_argument("folder", metavar="FOLDER", help="for the results")
    parser.add_argument(
        "--total-seconds",
        metavar="N",
        type=_seconds,
        default=480,
        help="the limit of the whole run (default: 480)",
    )
    parser.add_argument(
        "--test-seconds",
        metavar="N",
        type=_seconds,
        default=45,
        help="the limit of each test; one that uses torch gets twice as long (default: 45)",
    )
    options, others = parser.parse_known_args()
    if others and sys.argv.index(others[0]) < sys.argv.index(options.folder):
        parser.error(f"give FOLDER before {others[0]}")
    options.folder = Path(options.folder)
    return options, others


def _check_kit(deadline: float) -> None:
    if not importlib.util.find_spec("pytest"):
        raise FailedError(
            f"{sys.executable} has no pytest. Start the kit with the Python that has pytest and "
            f"torch: PYTHON {sys.argv[0]} FOLDER"
        )
    version = output_of([KIT / "pyext/bin/pyext", "--version"], deadline)
    if not version.startswith("pyext "):
        raise FailedError(
            f"the kit's pyext does not start: {version.strip()}\nCopy the whole kit with a tool "
            "that keeps file modes, such as tar, to a file system that allows programs to run."
        )


def _pytest_environment() -> dict[str, str]:
    """The machine's own pytest plugins and settings are for other projects."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return {**env, "PYEXT_PREFIX": str(KIT / "pyext"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def _selected_tests(arguments: list[str]) -> str:
    """Returns pytest's list of them, and refuses arguments that are wrong or select nothing."""
    command = [*PYTEST, "--collect-only", "--verbosity=-1", *arguments]
    answer = subprocess.run(
        command, cwd=KIT, env=_pytest_environment(), capture_output=True, text=True, check=False
    )
    if answer.returncode == NO_TEST_SELECTED:
        raise FailedError(f"no test matches {shlex.join(arguments)}. --collect-only lists them.")
    if answer.returncode == BAD_ARGUMENTS:
        raise FailedError(f"pytest refuses {shlex.join(arguments)}:\n{answer.stderr.strip()}")
    return answer.stdout


def _prepare_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FailedError(f"cannot write to {folder}: {error.strerror}. Give another.") from error
    for name in results.FILES:
        if os.path.lexists(folder / name):
            raise FailedError(f"{folder / name} exists. Give a new folder, so that it is not lost.")


def _append_facts(path: Path, facts: Iterable[tuple[str, str]]) -> dict[str, str]:
    written = {}
    with path.open("a", errors="backslashreplace") as file:
        for title, text in facts:
            print(f"== {title}\n{text.strip()}\n", file=file, flush=True)
            written[title] = text
    return written


class Run:
    def __init__(self, options: argparse.Namespace, work: Path, start: float) -> None:
        self._options, self._work, self._start = options, work, start
        self._folder: Path = options.folder
        self._record = results.Record(work)
        self._opening: list[str] = []
        self._problems: list[str] = []

    def _time_at(self, share: float) -> float:
        return self._start + share * float(self._options.total_seconds)

    def _examine_machine(self) -> None:
        path, deadline = self._folder / results.MACHINE, self._time_at(FACTS_END)
        _append_facts(path, machine.installed_cuda_gdb(deadline))
        (self._work / "bin").mkdir()
        debugger = cuda_gdb.choose(KIT, self._work / "bin", deadline)
        self._announce(debugger)
        _append_facts(path, [("The tests' cuda-gdb", debugger)])
        for warning in machine.warnings(_append_facts(path, machine.facts(KIT, deadline))):
            self._announce(warning)

    def _announce(self, line: str) -> None:
        self._opening.append(line)
        with contextlib.suppress(OSError):  # The reader of a pipe may have gone.
            print(line, flush=True)

    def _log_last_stacks(self) -> None:
        if pids := descendants():
            command = [str(KIT / "pyext/bin/pyext"), "dump", "--no-pause", *map(str, pids)]
            stacks = output_of(command, time.monotonic() + 3)
            (self._record.logs / "last-stacks.txt").write_text(stacks, errors="backslashreplace")

    def _run_pytest(self, arguments: list[str]) -> None:
        command = [
            *PYTEST,
            *("-p", "tools.gpu_kit.plugin", "--capture=no"),
            "--continue-on-collection-errors",
            f"--basetemp={self._work / 'tests'}",
            f"--record={self._work}",
            f"--captures={self._record.captures}",
            f"--test-seconds={self._options.test_seconds}",
            f"--total-seconds={self._time_at(TESTS_END) - time.monotonic()}",
            *arguments,
        ]
        # A compiler that is killed leaves its temporary files.
        env = {**_pytest_environment(), "TMPDIR": str(self._work)}
        with (self._record.logs / "pytest.txt").open("w") as log:
            pytest = subprocess.Popen(
                command,
                cwd=KIT,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                start_new_session=True,
            )
        try:
            status = pytest.wait(self._time_at(PYTEST_ENDS) - time.monotonic())
        except subprocess.TimeoutExpired:
            self._problems.append("The run was out of time, and pytest was killed.")
            return
        if status not in (0, 1):
            self._problems.append(f"pytest ended with status {status}. See logs/pytest.txt.")

    def execute(self, arguments: list[str]) -> None:
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        try:
            self._examine_machine()
            self._run_pytest(arguments)
        except KeyboardInterrupt:
            self._problems.append("The run was interrupted.")
        finally:
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            self._log_last_stacks()
            kill_descendants()

    def report(self) -> bool:
        """Writes the results, and returns whether every test passed."""
        self._record.pack_logs(self._folder / results.LOGS)
        left_out = self._record.pack_captures(self._folder / results.CAPTURES)
        outcomes = self._record.outcomes()
        ending = [*results.conclusion(outcomes), *self._problems]
        ending += [f"Left out of {results.CAPTURES} for its size: {name}" for name in left_out]
        lines = list(self._opening)
        for each in outcomes:
            lines += [each.line(), *([f"    {each.failure}"] if each.failure else [])]
        summary = "\n".join([*lines, "", *ending, ""])
        (self._folder / results.SUMMARY).write_text(summary, errors="backslashreplace")
        seconds = time.monotonic() - self._start
        with contextlib.suppress(OSError):  # After a SIGHUP there is no terminal.
            print("", *ending, sep="\n")
            print(f"It took {seconds:.0f} s. The results are in {self._folder}.", flush=True)
        return bool(outcomes) and not self._problems and not any(each.failure for each in outcomes)


def main() -> int:
    start = time.monotonic()
    options, arguments = _parse()
    adopt_orphans()
    try:
        _check_kit(start + options.total_seconds)
        selected = _selected_tests(arguments) if arguments else ""
        if {"--collect-only", "--co"} & set(arguments):
            print(selected, end="")
            return 0
        _prepare_folder(options.folder)
    except FailedError as failure:
        print(f"{sys.argv[0]}: {failure}", file=sys.stderr)
        return 2
    with tempfile.TemporaryDirectory(prefix="pyext-gpu-") as work:
        run = Run(options, Path(work), start)
        run.execute(arguments)
        return 0 if run.report() else 1
