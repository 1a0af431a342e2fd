"""What pyext keeps for each debugger."""

from __future__ import annotations

from typing import ClassVar

import lldb

from pyext_binding import Core

from .adapter import LldbAdapter


class Plugin:
    """pyext within one SBDebugger, of which a process can have several."""

    _by_debugger: ClassVar[dict[int, Plugin]] = {}

    def __init__(self, debugger: lldb.SBDebugger) -> None:
        self.adapter = LldbAdapter(debugger)
        self.core = Core(self.adapter)

    @classmethod
    def of(cls, debugger: lldb.SBDebugger) -> Plugin:
        if debugger.GetID() not in cls._by_debugger:
            cls._by_debugger[debugger.GetID()] = cls(debugger)
        return cls._by_debugger[debugger.GetID()]
