"""lldb's values as the core takes them."""

from __future__ import annotations

import re
import time

import lldb

from pyext_binding import printer_for
from pyext_records import NativeValue

SECONDS_FOR_A_CALL = 5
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


def _reason(error: lldb.SBError) -> str:
    text = error.GetCString() or "lldb cannot evaluate it"
    if "without a running target" in text:
        return "lldb would have to run code in the program for this."
    if "Couldn't look up symbols" in text:
        return "a function that this calls is not in the program. It may have been inlined."
    lines = text.splitlines()
    reason = next((line for line in lines if "error:" in line), lines[0])
    return re.sub(r"^(error: |<.*?>:\d+:\d+: )+", "", reason)


def evaluate(frame: lldb.SBFrame, expression: str, *, may_run: bool = False) -> lldb.SBValue:
    """Code that runs does so only in the frame's own thread, and passes the breakpoints."""
    if not re.search(r"\[[^]]*-", expression):  # In a path, x[3-1] is a range of bits.
        value = frame.GetValueForVariablePath(expression)
        if value.GetError().Success():
            return value
        # A path cannot reach through a pointer that has synthetic children.
        pointer = frame.GetValueForVariablePath(expression[1:]) if expression[:1] == "*" else None
        if pointer and pointer.GetType().IsPointerType():
            return pointer.GetNonSyntheticValue().Dereference()
    if not may_run:
        _refuse_unknown_name(frame, expression)
    options = lldb.SBExpressionOptions()
    options.SetAllowJIT(may_run)
    options.SetSuppressPersistentResult(True)
    options.SetIgnoreBreakpoints(True)
    options.SetTryAllThreads(False)
    options.SetTimeoutInMicroSeconds(SECONDS_FOR_A_CALL * 1_000_000)
    start = time.monotonic()
    value = frame.EvaluateExpression(expression, options)
    error = value.GetError()
    if error.Success() or error.GetError() == NO_RESULT:
        return value
    if (
        "interrupted" in (error.GetCString() or "")
        and time.monotonic() - start > SECONDS_FOR_A_CALL
    ):
        raise RuntimeError(f"the call was ended after {SECONDS_FOR_A_CALL} s.")
    raise RuntimeError(_reason(error))
