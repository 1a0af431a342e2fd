"""Summaries and children for the types that the core prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

import lldb

from pyext_binding import printers

from .plugin import Plugin
from .values import native_value

if TYPE_CHECKING:
    from pyext_records import Description

CATEGORY = "pyext"


def _describe(value: lldb.SBValue, *, with_children: bool) -> Description | None:
    native = native_value(value)
    if native is None or (value.GetType().IsPointerType() and not any(native.content)):
        return None
    plugin = Plugin.of(value.GetTarget().GetDebugger())
    thread = value.GetThread() or value.GetProcess().GetSelectedThread()
    with plugin.within(lldb.SBExecutionContext(thread)) as core:
        return core.session.describe(native, with_children)


def summary(value: lldb.SBValue, _variables: object) -> str:
    description = _describe(value, with_children=False)
    if description or value.GetType().IsPointerType():
        return description.summary if description else ""
    # lldb hides the members of whatever has a summary.
    raw = value.GetNonSyntheticValue()
    return str(raw.GetValue() or ", ".join(f"{m.GetName()} = {m.GetValue()}" for m in raw))


class Children:
    """A tensor's shape, dtype and so on, or the tensors of a list, each as a string."""

    def __init__(self, value: lldb.SBValue, _variables: object) -> None:
        self._value = value
        self._children: list[tuple[str, str]] = []

    def update(self) -> bool:
        description = _describe(self._value, with_children=True)
        self._children = description.children if description else []
        return False

    def num_children(self) -> int:
        return len(self._children)

    def get_child_index(self, name: str) -> int:
        return next((i for i, child in enumerate(self._children) if child[0] == name), -1)

    def get_child_at_index(self, index: int) -> lldb.SBValue | None:
        if index >= len(self._children):
            return None
        name, text = self._children[index]
        target = self._value.GetTarget()
        content = text.encode() + b"\0"
        data = lldb.SBData()
        data.SetData(lldb.SBError(), content, target.GetByteOrder(), target.GetAddressByteSize())
        kind = target.GetBasicType(lldb.eBasicTypeChar).GetArrayType(len(content))
        return self._value.CreateValueFromData(name, data, kind)


def register(debugger: lldb.SBDebugger) -> None:
    category = debugger.GetCategory(CATEGORY) or debugger.CreateCategory(CATEGORY)
    for printer in printers():
        either = "|".join(filter(None, [printer.pattern, printer.pointee_pattern]))
        names = lldb.SBTypeNameSpecifier(f"^(const )?({either})$", True)
        options = lldb.eTypeOptionCascade | lldb.eTypeOptionSkipPointers
        one_line = options | lldb.eTypeOptionHideChildren
        if printer.replaces_enumerator:
            one_line |= lldb.eTypeOptionHideValue
        summarise = lldb.SBTypeSummary.CreateWithFunctionName(f"{__name__}.summary", one_line)
        category.AddTypeSummary(names, summarise)
        if printer.has_children:
            children = lldb.SBTypeSynthetic.CreateWithClassName(f"{__name__}.Children", options)
            category.AddTypeSynthetic(names, children)
    category.SetEnabled(True)
