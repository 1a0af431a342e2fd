"""What lldb calls at a watchpoint of watch-tensor, and at a breakpoint with break-if."""

from __future__ import annotations

import lldb

from .plugin import Plugin

LONGEST_CONDITION = 8192


def _plugin_of(frame: lldb.SBFrame) -> Plugin:
    return Plugin.of(frame.GetThread().GetProcess().GetTarget().GetDebugger())


def on_write(frame: lldb.SBFrame, watchpoint: lldb.SBWatchpoint) -> bool:
    plugin = _plugin_of(frame)
    with plugin.within(lldb.SBExecutionContext(frame)):
        plugin.adapter.in_watchpoint_callback = True
        try:
            stops = plugin.notify("written", watchpoint.GetWatchAddress()).stop
            if stops:
                plugin.notify("writer")
        finally:
            plugin.adapter.in_watchpoint_callback = False
        plugin.selection.after_hit(frame.GetThread(), stops=stops)
        return stops


def on_condition(
    frame: lldb.SBFrame,
    location: lldb.SBBreakpointLocation,
    arguments: lldb.SBStructuredData,
    _variables: object,
) -> bool:
    """A condition that fails stops the program, as lldb's own do."""
    plugin = _plugin_of(frame)
    condition = arguments.GetValueForKey("condition").GetStringValue(LONGEST_CONDITION)
    with plugin.within(lldb.SBExecutionContext(frame)) as core:
        stops = True
        try:
            stops = bool(core.session.evaluate(condition, None))
        except core.error as error:
            number = location.GetBreakpoint().GetID()
            plugin.write(f"The condition of breakpoint {number} failed. pyext: {error}\n")
        except KeyboardInterrupt:
            plugin.write("Interrupted.\n")
        plugin.selection.after_hit(frame.GetThread(), stops=stops)
        return stops
