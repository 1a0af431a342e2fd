"""What a run collects in its temporary folder, and the few small files that it becomes."""

from __future__ import annotations

import json
import tarfile
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

FILES = SUMMARY, MACHINE, LOGS, CAPTURES = (
    "summary.txt",
    "machine.txt",
    "logs.tar.xz",
    "captures.tar",
)
MOST_CAPTURED_BYTES = 15 << 20
NOT_STARTED = "The run ended before this test began."
CUT_SHORT = "The run ended during this test. See its log, and logs/last-stacks.txt."


@dataclass
class Outcome:
    test: str
    seconds: float = 0
    failure: str | None = NOT_STARTED

    def line(self) -> str:
        return f"{'FAILED' if self.failure else 'passed'} {self.seconds:5.1f} s  {self.test}"


class Record:
    """Written as the tests go, so that it is complete up to the moment at which pytest dies."""

    def __init__(self, folder: Path) -> None:
        self.logs, self.captures = folder / "logs", folder / "captures"
        self._outcomes = folder / "outcomes.jsonl"
        self.logs.mkdir(exist_ok=True)
        self.captures.mkdir(exist_ok=True)
        self._outcomes.touch()

    def add(self, outcome: Outcome) -> None:
        """A later outcome of the same test replaces an earlier one."""
        with self._outcomes.open("a") as file:
            file.write(json.dumps(asdict(outcome)) + "\n")

    def outcomes(self) -> list[Outcome]:
        every = (Outcome(**json.loads(line)) for line in self._outcomes.read_text().splitlines())
        return list({each.test: each for each in every}.values())

    def pack_logs(self, path: Path) -> None:
        with tarfile.open(path, "w:xz") as archive:
            archive.add(self.logs, "logs")

    def pack_captures(self, path: Path) -> list[str]:
        """Packs the smallest first, and returns the names of those that did not fit."""
        left_out = []
        with tarfile.open(path, "w") as archive:
            for file in sorted(self.captures.glob("*/*"), key=lambda each: each.stat().st_size):
                name = str(file.relative_to(self.captures.parent))
                if archive.offset + file.stat().st_size <= MOST_CAPTURED_BYTES:
                    archive.add(file, name)
                else:
                    left_out.append(name)
        return left_out


def conclusion(outcomes: list[Outcome]) -> list[str]:
    """Says how many tests passed, and names each cause of failure once."""
    failures = Counter(each.failure for each in outcomes if each.failure)
    passed = len(outcomes) - sum(failures.values())
    causes = (f"{count} failed: {cause}" for cause, count in failures.items())
    return [f"{passed} of {len(outcomes)} tests passed.", *causes]
