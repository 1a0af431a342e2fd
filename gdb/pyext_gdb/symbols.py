"""Makes gdb read only the symbols that the core asks for."""

from __future__ import annotations

import collections
import functools
import os

import gdb

from . import ctrl_c
from .console import define_hook, output_of, path_from
from .interpreter import InterpreterSymbols
from .jit import GeneratedSymbols

# What each hook runs. A stop reads what its stack needs; an attach leaves that to these commands.
HOOKS = {
    "hook-stop": "pyext before-stop",
    "hook-thread": "pyext symbols --threads",
    "info hook-threads": "pyext symbols --threads",
    **dict.fromkeys(
        [
            f"hook-{name}"
            for name in (
                "backtrace",
                "up",
                "down",
                "frame",
                "finish",
                "next",
                "step",
                "until",
                "return",
                "print",
                "list",
            )
        ],
        "pyext symbols --stack",
    ),
}


class GdbSymbols:
    def __init__(self) -> None:
        self.is_lazy = False
        self.interpreter = InterpreterSymbols()
        self._language_chosen = False
        # by the number of the inferior
        self._generated: dict[int, GeneratedSymbols] = collections.defaultdict(GeneratedSymbols)

    def defer_symbols(self) -> bool:
        self.is_lazy = True
        output_of("set auto-solib-add off")
        output_of("set breakpoint pending on")
        # To guess the language gdb looks for main, which takes seconds in a Python built with LTO.
        if gdb.parameter("language") == "auto" and not gdb.objfiles():
            self._language_chosen = True
            output_of("set language c++")
        for hook, call in HOOKS.items():
            define_hook(hook, call)
        return True

    def stop_deferring_symbols(self) -> None:
        self.is_lazy = False
        output_of("set auto-solib-add on")
        with ctrl_c.left_to_gdb():
            output_of("sharedlibrary")

    def read_symbols(self, addresses: list[int]) -> None:
        names = filter(None, (path_from(functools.partial(gdb.solib_name, a)) for a in addresses))
        # gdb takes a basic regular expression.
        patterns = ["".join(map(_matching, os.path.basename(name))) + "$" for name in names]
        with ctrl_c.left_to_gdb():
            self.interpreter.read(addresses)
            if patterns:
                output_of("sharedlibrary " + r"\|".join(patterns))

    def read_generated_symbols(self, objects: dict[int, bytes], replace: bool) -> None:
        generated = self._generated[gdb.selected_inferior().num]
        if replace:
            generated.keep_only(list(objects.values()))
        for pc, image in objects.items():
            generated.add(pc, image)

    def await_loader(self, *, on: bool) -> None:
        """The loader's own symbols are needed to hear of the other libraries."""
        if self.is_lazy:
            output_of(f"set auto-solib-add {'on' if on else 'off'}")

    def restore_language(self) -> None:
        if self._language_chosen and gdb.parameter("language") == "c++":
            output_of("set language auto")
        self._language_chosen = False


def _matching(letter: str) -> str:
    if not letter.isascii():
        return ".*"
    return letter if letter.isalnum() or letter in "_-" else "."
