"""What pyext keeps for each debugger, and the events that it sends to the core."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import TYPE_CHECKING, ClassVar

import lldb

from pyext_binding import Core, child_not_followed
from pyext_records import Backtrace

from .adapter import LldbAdapter
from .attach import QuickAttach
from .children import ChildFinder
from .selection import Selection

if TYPE_CHECKING:
    from collections.abc import Iterator

    from pyext_records import Reply

POLL_SECONDS = 0.2


class Plugin:
    """pyext within one SBDebugger, of which a process can have several."""

    _by_debugger: ClassVar[dict[int, Plugin]] = {}

    def __init__(self, debugger: lldb.SBDebugger) -> None:
        self.adapter = LldbAdapter(debugger)
        self.core = Core(self.adapter)
        self.selection = Selection()
        self.quick_attach = QuickAttach(debugger)
        self.shows_python_frames = True
        self._debugger = debugger
        self._lock = threading.RLock()
        self._process = 0  # the unique id of the last one that the core may know of
        self._ended = 0  # and of the last one whose end it has heard of
        self._children = ChildFinder()
        self._with_child = 0  # and of the last one in which a child was found
        self._closing = threading.Event()
        # lldb calls no script when a process exits, and in batch mode sends no event either.
        self._poller = threading.Thread(target=self._poll, daemon=True)
        self._poller.start()
        if hasattr(debugger, "AddDestroyCallback"):  # from lldb 19
            debugger.AddDestroyCallback(self._close)
        elif hasattr(debugger, "SetDestroyCallback"):  # from lldb 17
            debugger.SetDestroyCallback(self._close)

    @classmethod
    def of(cls, debugger: lldb.SBDebugger) -> Plugin:
        if debugger.GetID() not in cls._by_debugger:
            cls._by_debugger[debugger.GetID()] = cls(debugger)
        return cls._by_debugger[debugger.GetID()]

    @contextlib.contextmanager
    def within(self, context: lldb.SBExecutionContext) -> Iterator[Core]:
        """The core, looking at this context, and told if its process has ended or is a new one."""
        self._look_for_exit(context.GetProcess())
        identity = context.GetProcess().GetUniqueID()
        with self._lock:
            outer, self.adapter.context = self.adapter.context, context
            try:
                if self._process not in (0, identity):
                    self.adapter.forget_process()
                    if self._process != self._ended:
                        self.notify("gone")
                self._process = identity
                yield self.core
            finally:
                self.adapter.context = outer

    def notify(self, kind: str, pc: int = 0) -> Reply:
        colour = os.isatty(1) and self._debugger.GetUseColor()
        return self.core.notify(kind, pc, self.write, colour=colour)

    def backtrace_of(self, thread: lldb.SBThread) -> Backtrace:
        """Empty if it cannot be read."""
        self.adapter.known_registers.forget()
        try:
            with self.within(lldb.SBExecutionContext(thread)) as core:
                return core.session.python_frames(False)
        except (self.core.error, KeyboardInterrupt):
            return Backtrace(frames=[], at_python_line=False)

    def write(self, text: str) -> None:
        output = self._debugger.GetOutputFile()
        output.Write(text.encode())
        output.Flush()

    def _look_for_exit(self, process: lldb.SBProcess) -> None:
        identity = process.GetUniqueID()
        if process.GetState() != lldb.eStateExited or identity == self._ended:
            return
        # A command in another thread can hold lldb's lock and want ours, so all is asked first.
        remains = self.adapter.remains_of(process.GetTarget())
        how = "gone" if process.GetExitDescription() == "killed" else "exited"
        with self._lock:
            if identity != self._ended and self._process <= identity:
                self._ended, self.adapter.remains = identity, remains
                try:
                    self.notify(how)
                finally:
                    self.adapter.remains = None

    def _look_for_child(self, process: lldb.SBProcess) -> None:
        """For a session in which the core has no traps of its own to notice one."""
        pid, identity = process.GetProcessID(), process.GetUniqueID()
        if not pid or identity == self._with_child or self.adapter.child_policy() == "tell":
            return
        if self._children.finds_one(pid) and process.GetTarget().GetNumBreakpoints():
            self._with_child = identity
            self.write(child_not_followed() + "\n")

    def _poll(self) -> None:
        while not self._closing.wait(POLL_SECONDS):
            process = self._debugger.GetSelectedTarget().GetProcess()
            self._look_for_child(process)
            for note in self.quick_attach.notes_on_new_libraries(process):
                self.write(note + "\n")
            self._look_for_exit(process)

    def stop_polling(self) -> None:
        self._closing.set()
        self._poller.join()

    def _close(self, _identity: int) -> None:
        self.stop_polling()
        self.adapter.remove_watchpoints()
        self._look_for_exit(self._debugger.GetSelectedTarget().GetProcess())


def on_hit(frame: lldb.SBFrame, location: lldb.SBBreakpointLocation, _variables: object) -> bool:
    plugin = Plugin.of(frame.GetThread().GetProcess().GetTarget().GetDebugger())
    with plugin.within(lldb.SBExecutionContext(frame)), plugin.adapter.hearing(frame.GetThread()):
        if plugin.adapter.is_loader(location.GetBreakpoint()):
            plugin.adapter.replant_breakpoints()
            stops = plugin.notify("loader").stop
        else:
            # lldb 22 can give the frame the pc of the hit before.
            stops = plugin.notify("trap", location.GetLoadAddress()).stop
        plugin.selection.after_hit(frame.GetThread(), stops=stops)
        return stops
