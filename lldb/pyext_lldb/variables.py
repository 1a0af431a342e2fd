"""Native variables for an editor. core/frontends/dap/native_variables.h explains each method."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import lldb

from pyext_binding import as_operand
from pyext_printer_limit import bounded
from pyext_records import NativeVariable

from .values import NO_RESULT, evaluate, native_value

if TYPE_CHECKING:
    from collections.abc import Callable

    from .adapter import LldbAdapter

Result = TypeVar("Result")

MOST_ITEMS = 2**31 - 1
LINES_TO_PASS_AN_ITEM = 200
MOST_LINES = 5_000_000
CHILD_LIMIT = "target.max-children-count"
ARRAYS = lldb.eTypeIsArray | lldb.eTypeIsVector


@dataclass
class _Variable:
    value: lldb.SBValue  # lldb reads it again when the program has changed
    name: str
    expression: str
    line: int = 0


def _with_true_sizes(method: Callable[..., Result]) -> Callable[..., Result]:
    """The formatter of a list notes lldb's limit when it is made, and gives no greater size."""

    def call(variables: LldbVariables, *arguments: object) -> Result:
        target = variables.frame().GetThread().GetProcess().GetTarget()
        limit = target.GetMaximumNumberOfChildrenToDisplay()
        target.GetDebugger().HandleCommand(f"settings set {CHILD_LIMIT} {MOST_ITEMS}")
        try:
            return method(variables, *arguments)
        finally:
            target.GetDebugger().HandleCommand(f"settings set {CHILD_LIMIT} {limit}")

    return call


def _held(value: lldb.SBValue) -> lldb.SBValue:
    """What a reference refers to, as its most derived class and with its synthetic children."""
    if value.GetType().IsReferenceType():
        value = value.GetNonSyntheticValue().Dereference()
    value = value.GetDynamicValue(lldb.eDynamicDontRunTarget) or value
    is_pointer = value.GetType().IsPointerType()
    # Where pyext has only a text for a value, its members are still of use.
    if is_pointer or native_value(value):
        return value.GetNonSyntheticValue()
    value.SetPreferSyntheticValue(True)
    return value


def _is_behind_star(pointer: lldb.SBValue) -> bool:
    """Whether a pointer has one child, and not the members of what it points to."""
    pointee = pointer.GetType().GetPointeeType().GetCanonicalType()
    is_record = pointee.GetTypeFlags() & (lldb.eTypeIsClass | lldb.eTypeIsStructUnion)
    return not is_record or _held(pointer.Dereference()).IsSynthetic()


def _counts(value: lldb.SBValue) -> tuple[int, int]:
    """Of its members and of its items."""
    kind = value.GetType().GetCanonicalType()
    if value.GetError().Fail():
        return 0, 0
    if kind.IsPointerType():
        pointee = kind.GetPointeeType().GetUnqualifiedType()
        if (
            not value.GetValueAsUnsigned()
            or pointee.IsFunctionType()
            or pointee.GetName() in ("void", "char")
        ):
            return 0, 0
        return 1 if _is_behind_star(value) else value.GetNumChildren(), 0
    if not value.IsSynthetic() and not kind.GetTypeFlags() & ARRAYS and value.GetSummary():
        is_string = re.match(r"std::.*string", kind.GetUnqualifiedType().GetName() or "")
        if is_string:
            return 0, 0
    count = value.GetNumChildren(MOST_ITEMS)
    has_items = kind.GetTypeFlags() & ARRAYS or (
        value.IsSynthetic() and count and (value.GetChildAtIndex(0).GetName() or "[")[0] == "["
    )
    return (0, count) if has_items else (count, 0)


def _text(value: lldb.SBValue) -> str:
    if value.GetError().GetError() == NO_RESULT:
        return "void"
    if value.GetError().Fail():
        why = value.GetError().GetCString() or "it cannot be read"
        return "<optimized out>" if re.search("not available|optimized", why) else f"<{why}>"
    return " ".join(filter(None, [value.GetValue(), value.GetSummary()]))


def _is_in_scope(value: lldb.SBValue, place: lldb.SBLineEntry) -> bool:
    declared = value.GetDeclaration()
    is_later = 0 < place.GetLine() < declared.GetLine() and (
        declared.GetFileSpec().GetFilename() == place.GetFileSpec().GetFilename()
    )
    is_argument = value.GetValueType() == lldb.eValueTypeVariableArgument
    return bool(value.GetName()) and (is_argument or not is_later)


class LldbVariables:
    def __init__(self, adapter: LldbAdapter) -> None:
        self._adapter = adapter
        self._variables: dict[int, _Variable] = {}
        self._last_handle = 0

    @_with_true_sizes
    def locals(self) -> list[NativeVariable]:
        frame = self.frame()
        values: list[lldb.SBValue] = []
        block = frame.GetBlock()
        while block:
            values[:0] = block.GetVariables(frame, True, True, True, lldb.eNoDynamicValues)
            block = None if block.IsInlined() else block.GetParent()
        values = [each for each in values if _is_in_scope(each, frame.GetLineEntry())]
        innermost = {each.GetName(): each for each in values}
        found = []
        for each in values:
            name = each.GetName()
            expression = name if innermost[name] is each else ""
            found.append(
                self._add(_Variable(each, name, expression, each.GetDeclaration().GetLine()))
            )
        return found

    @_with_true_sizes
    def members(self, handle: int, limit: int) -> list[NativeVariable]:
        owner = self._variables[handle]
        value, start = _held(owner.value), owner.expression and as_operand(owner.expression)
        count, kind = _counts(value)[0], value.GetType().GetCanonicalType()
        is_pointer = kind.IsPointerType()
        if is_pointer and count and _is_behind_star(value):
            star = _Variable(value.Dereference(), "*" + owner.name, start and f"(*{start})")
            return [self._add(star)]
        record = kind.GetPointeeType() if is_pointer else kind
        bases = {each.GetName() for each in record.get_bases_array() + record.get_vbases_array()}
        found = []
        for position in range(min(count, limit)):
            member = value.GetChildAtIndex(position)
            name = member.GetName() or ""
            if not start or value.IsSynthetic():
                expression = ""
            elif not name or name in bases:  # Its members are written as if they were the parent's.
                expression = f"(*{start})" if is_pointer else start
            else:
                expression = start + ("->" if is_pointer else ".") + name
            found.append(self._add(_Variable(member, name or "(unnamed)", expression)))
        return found

    @_with_true_sizes
    def items(self, handle: int, first: int, count: int) -> list[NativeVariable]:
        owner = self._variables[handle]
        value = _held(owner.value)
        kind = value.GetType().GetCanonicalType().GetUnqualifiedType()
        has_subscript = kind.GetTypeFlags() & ARRAYS or re.match(
            r"std::(\w+::)?(vector|deque|span|array)<", kind.GetName() or ""
        )
        start = owner.expression and as_operand(owner.expression) if has_subscript else ""
        found = []
        for i in range(first, min(first + count, bounded(lambda: _counts(value))[1])):
            fetch = functools.partial(value.GetChildAtIndex, i)
            # Most formatters walk to each item from the first one.
            item = bounded(fetch, min(i * LINES_TO_PASS_AN_ITEM, MOST_LINES))
            found.append(self._add(_Variable(item, f"[{i}]", start and f"{start}[{i}]")))
        return found

    @_with_true_sizes
    def read(self, handle: int) -> NativeVariable:
        return self._read(handle)

    def _read(self, handle: int) -> NativeVariable:
        variable = self._variables[handle]
        try:
            return bounded(lambda: self._describe(handle))
        except RuntimeError as error:
            return NativeVariable(
                name=variable.name,
                type=variable.value.GetDisplayTypeName() or "",
                text=f"<{error}>",
                expression=variable.expression,
                handle=handle,
                line=variable.line,
                is_pointer=False,
                needs_preview=False,
                member_count=0,
                item_count=0,
                number=None,
                known=None,
            )

    def _describe(self, handle: int) -> NativeVariable:
        variable = self._variables[handle]
        value = _held(variable.value)
        flags = value.GetType().GetCanonicalType().GetTypeFlags()
        member_count, item_count = _counts(value)
        text, known = _text(value), native_value(variable.value)
        is_pointer = bool(flags & lldb.eTypeIsPointer)
        is_number = flags & (lldb.eTypeIsInteger | lldb.eTypeIsEnumeration) and value.GetValue()
        is_compound = bool(flags & lldb.eTypeHasChildren) and not is_pointer and not is_number
        return NativeVariable(
            name=variable.name,
            type=variable.value.GetDisplayTypeName() or "",
            text=text,
            expression=variable.expression,
            handle=handle,
            line=variable.line,
            is_pointer=is_pointer,
            needs_preview=is_compound and (not text or (item_count > 0 and value.IsSynthetic())),
            member_count=member_count,
            item_count=item_count,
            number=value.GetValueAsSigned() if is_number and not is_pointer else None,
            known=known,
        )

    @_with_true_sizes
    def evaluate(self, expression: str, may_change: bool) -> NativeVariable:
        work = functools.partial(evaluate, self.frame(), expression, may_run=may_change)
        value = bounded(work, MOST_LINES)
        return self._add(_Variable(value, expression, expression))

    def assign(self, handle: int, expression: str) -> None:
        target = self._variables[handle].value
        if target.GetType().IsReferenceType():
            target = target.GetNonSyntheticValue().Dereference()
        kind = target.GetType()
        if not target.GetValue() and target.GetError().Success():
            address = target.GetLoadAddress()
            assignment = f"*(__typeof__({kind.GetName()}) *) {address:#x} = ({expression})"
            evaluate(self.frame(), assignment, may_run=True)
            return
        # Only this way reaches a register or a bit field. It takes nothing but a number.
        source = evaluate(self.frame(), f"({expression})", may_run=True)
        if source.GetValue() is None:
            raise RuntimeError(f"a value of type {source.GetTypeName()} cannot be assigned here.")
        is_float = source.GetType().GetCanonicalType().GetTypeFlags() & lldb.eTypeIsFloat
        number = source.GetValue() if is_float else str(source.GetValueAsSigned())
        if is_float and not kind.GetCanonicalType().GetTypeFlags() & lldb.eTypeIsFloat:
            number = str(int(float(number)))
        error = lldb.SBError()
        if not target.SetValueFromCString(number, error):
            raise RuntimeError(error.GetCString() or "lldb cannot set this value.")

    def refresh(self) -> None:
        pass

    def forget(self) -> None:
        self._variables.clear()

    def frame(self) -> lldb.SBFrame:
        return self._adapter.context.GetThread().GetSelectedFrame()

    def _add(self, variable: _Variable) -> NativeVariable:
        self._last_handle += 1
        self._variables[self._last_handle] = variable
        return self._read(self._last_handle)
