"""lldb's values as the core takes them."""

from __future__ import annotations

import re

import lldb

from pyext_binding import printer_for
from pyext_records import NativeValue

MICROSECONDS_FOR_A_CALL = 5_000_000
NO_RESULT = 0x1001  # the "error" of an expression whose type is void


def _name(kind: lldb.SBType) -> str:
    return str(kind.GetCanonicalType().GetUnqualifiedType().GetName() or "")


def native_value(value: lldb.SBValue) -> NativeValue | None:
    """The printer for a value's type and the value's bytes, if the core prints that type."""
    value = value.GetStaticValue().GetNonSyntheticValue()
    kind = value.GetType()
    if kind.IsReferenceType():
        value = value.Dereference().GetNonSyntheticValue()
        kind = kind.GetDereferencedType()
    printer = printer_for(
        _name(kind.GetPointeeType()) + " *" if kind.IsPointerType() else _name(kind)
    )
    if printer is None and not kind.IsPointerType():
        printer, value = printer_for(_name(kind) + " *"), value.AddressOf()
    data = value.GetData()
    content = (
        data.ReadRawData(lldb.SBError(), 0, data.GetByteSize()) if data.GetByteSize() else None
    )
    if printer is None or not content:
        return None
    return NativeValue(printer=printer, content=content)


def _refuse_unknown_name(frame: lldb.SBFrame, expression: str) -> None:
    """Keeps Python names from lldb's evaluator, which steps a thread through mmap()."""
    start = re.match(r"([A-Za-z_]\w*)(?:$|[.[])", expression)
    target = frame.GetThread().GetProcess().GetTarget()
    if (
        start
        and frame.GetValueForVariablePath(start[1]).GetError().Fail()
        and not target.FindFirstGlobalVariable(start[1])
    ):
        raise RuntimeError(f"use of undeclared identifier '{start[1]}'")


def evaluate(frame: lldb.SBFrame, expression: str, *, may_run: bool = False) -> lldb.SBValue:
    """Code that runs does so only in the frame's own thread, and passes the breakpoints."""
    value = frame.GetValueForVariablePath(expression)
    if value.GetError().Fail():
        _refuse_unknown_name(frame, expression)
        options = lldb.SBExpressionOptions()
        options.SetAllowJIT(may_run)
        options.SetSuppressPersistentResult(True)
        options.SetIgnoreBreakpoints(True)
        options.SetTryAllThreads(False)
        options.SetTimeoutInMicroSeconds(MICROSECONDS_FOR_A_CALL)
        value = frame.EvaluateExpression(expression, options)
    if value.GetError().Fail() and value.GetError().GetError() != NO_RESULT:
        lines = (value.GetError().GetCString() or "lldb cannot evaluate it").splitlines()
        reason = next((line for line in lines if "error:" in line), lines[0])
        raise RuntimeError(re.sub(r"^(error: |<.*?>:\d+:\d+: )+", "", reason))
    return value
