"""Something that the tests need, which is installed once into a folder of the cache."""

from __future__ import annotations

import abc
import shutil
from pathlib import Path

from .shell import CACHE, announce


class Installable(abc.ABC):
    name: str
    program: str  # the one in its bin/ that tests run
    wide: bool  # only for `./dev test --wide`

    @property
    def prefix(self) -> Path:
        return CACHE / "envs" / self.name

    @property
    def path(self) -> Path:
        return self.prefix / "bin" / self.program

    @property
    def _stamp(self) -> Path:
        return self.prefix / ".pyext-packages"

    def is_installed(self) -> bool:
        return self._stamp.exists() and self._stamp.read_text() == self.recipe()

    def install(self) -> bool:
        """Returns False if this machine lacks a tool that it takes, such as conda."""
        if self.is_installed():
            return True
        if not self.prepare():
            return False
        announce(f"Installing {self.name}")
        shutil.rmtree(self.prefix, ignore_errors=True)
        self.prefix.parent.mkdir(parents=True, exist_ok=True)
        self.fill()
        self._stamp.write_text(self.recipe())
        return True

    def recipe(self) -> str:
        """A text that changes whenever the folder must be made anew."""
        return repr(self)

    @abc.abstractmethod
    def prepare(self) -> bool:
        """Installs what fill() needs. Returns False if that cannot be done."""

    @abc.abstractmethod
    def fill(self) -> None:
        """Makes the folder `prefix`, which does not exist yet."""
