"""gdb's values as the core takes them, and the pretty-printers."""

from __future__ import annotations

import functools
import re

import gdb

from pyext_binding import printer_for
from pyext_records import NativeValue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pyext_binding import Core


def in_host_charset(text: str) -> str:
    """gdb raises an exception for what its host charset lacks, which is ASCII with no locale."""
    try:
        return text.encode(gdb.host_charset(), "backslashreplace").decode(gdb.host_charset())
    except LookupError:
        return text.encode("ascii", "backslashreplace").decode()


TEXT_MARK = b"\0pyext\0\0"


def text_value(text: str) -> gdb.Value:
    """A value that is printed as this text, with no quotes."""
    content = TEXT_MARK + text.encode()
    byte = gdb.selected_inferior().architecture().integer_type(8, False)
    return gdb.Value(content, byte.array(len(content) - 1))


def _text_in(value: gdb.Value) -> str | None:
    # Asking for its address would make gdb copy it into the process.
    kind = value.type
    if kind.code != gdb.TYPE_CODE_ARRAY or kind.target().name != "uint8_t":
        return None
    if kind.sizeof < len(TEXT_MARK) or any(value[i] != byte for i, byte in enumerate(TEXT_MARK)):
        return None
    return content_of(value)[len(TEXT_MARK) :].decode(errors="replace")


def _name(kind: gdb.Type) -> str:
    # An unnamed struct has only the name of its typedef.
    name = kind.strip_typedefs().unqualified().name
    while not name and kind.code == gdb.TYPE_CODE_TYPEDEF:
        if kind.target().code != gdb.TYPE_CODE_TYPEDEF:
            return kind.name or ""
        kind = kind.target()
    return name or ""


def content_of(value: gdb.Value) -> bytes:
    """The value's own bytes. One in a register has no address, and $1 is not what is there now."""
    kind = value.type.strip_typedefs()
    if value.is_optimized_out:
        return b""
    if kind.code not in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION, gdb.TYPE_CODE_ARRAY):
        return (int(value) % (1 << 8 * kind.sizeof)).to_bytes(kind.sizeof, "little")
    # Value.bytes came with gdb 15.
    byte = gdb.selected_inferior().architecture().integer_type(8, False)
    array = value.cast(byte.array(kind.sizeof - 1))
    text = array.format_string(
        raw=True, format="x", max_elements=0, repeat_threshold=0, array_indexes=False
    )
    return bytes(int(number, 16) for number in re.findall(r"0x\w+", text))


def native_value(value: gdb.Value) -> NativeValue | None:
    """The printer for a value's type and the value's bytes, if the core prints that type."""
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_PTR:
        printer = printer_for(_name(kind.target()) + " *")
        return None if printer is None else NativeValue(printer=printer, content=content_of(value))
    reference = kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
    name = _name(kind.target() if reference else value.type)
    printer, by_address = printer_for(name), printer_for(name + " *")
    if printer is None and by_address is None:
        return None
    value = value.referenced_value() if reference else value
    if printer is not None:
        return NativeValue(printer=printer, content=content_of(value))
    if by_address is None or value.address is None:
        return None
    return NativeValue(printer=by_address, content=content_of(value.address))


class Printer:
    def __init__(self, text: str) -> None:
        # A Ctrl-C during a method written in Python would be printed as an exception, and lost.
        self.to_string = in_host_charset(text).__str__


def _look_up(core: Core, value: gdb.Value) -> Printer | None:
    try:
        text = _text_in(value)
        if text is not None:
            return Printer(text)
        native = native_value(value)
    except gdb.error:  # optimised out, or not in memory that can be read
        return None
    is_pointer = value.type.strip_typedefs().code == gdb.TYPE_CODE_PTR
    if native is None or not native.content or (is_pointer and not int(value)):
        return None
    description = core.session.describe(native, False)
    if description is None:
        return None
    return Printer(f"{int(value):#x} {description.summary}" if is_pointer else description.summary)


def install_printers(core: Core) -> None:
    """`disable pretty-printer global pyext` turns them off."""
    # gdb calls this for each argument of the frame at which it stops, where it would lose a Ctrl-C.
    printers = functools.partial(core.hold_signals(_look_up), core)
    vars(printers).update(name="pyext", enabled=True)
    gdb.pretty_printers.append(printers)
