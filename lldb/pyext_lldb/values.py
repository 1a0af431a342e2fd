"""lldb's values as the core takes them."""

from __future__ import annotations

import lldb

from pyext_binding import printer_for
from pyext_records import NativeValue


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
