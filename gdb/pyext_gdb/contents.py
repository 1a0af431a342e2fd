"""What a native value holds: its own text, its members and its items."""

from __future__ import annotations

import contextlib
import itertools
import json
import re

import gdb

from pyext_printer_limit import bounded

from .values import Printer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LONGEST_TEXT = 2000
LINES_FOR_AN_ITEM = 300
REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
RECORDS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)


class Child:
    def __init__(self, name: str, expression: str, field: gdb.Field | None = None) -> None:
        self.name = name
        self.expression = expression  # "{}" stands for the parent's; empty if there is none
        self.field = field


class Contents:
    """This class itself is for a value with nothing in it."""

    item_count: int | None = 0
    needs_preview = False

    def __init__(self, text: str = "") -> None:
        self.text = text
        self.members: list[Child] = []

    def member(self, position: int) -> gdb.Value:
        raise gdb.error("that member is no longer there")

    def items(self, first: int, count: int) -> list[Child]:
        last = min(first + count, self.item_count or 0)
        return [Child(f"[{i}]", f"{{}}[{i}]") for i in range(first, last)]

    def item(self, position: int) -> gdb.Value:
        raise gdb.error("that item is no longer there")


def _is_shown(field: gdb.Field) -> bool:
    """A static member has no position. The compiler's own include the pointer to the vtable."""
    return hasattr(field, "bitpos") and not field.artificial


class Record(Contents):
    def __init__(self, value: gdb.Value, text: str = "", *, by_pointer: bool = False) -> None:
        super().__init__(text)
        self._value = value
        self.needs_preview = not text
        for field in filter(_is_shown, value.type.strip_typedefs().fields()):
            if field.is_base_class or not field.name:
                # Its members are written as if they were the parent's.
                whole = "(*{})" if by_pointer else "{}"
                self.members.append(Child(field.name or "(unnamed)", whole, field))
            else:
                arrow = "->" if by_pointer and not has_only_dots() else "."
                self.members.append(Child(field.name, f"{{}}{arrow}{field.name}", field))

    def member(self, position: int) -> gdb.Value:
        field = self.members[position].field if position < len(self.members) else None
        return super().member(position) if field is None else self._value[field]


def has_only_dots() -> bool:
    """Whether the frame's language has no ->, and reaches through a pointer with a dot."""
    place = gdb.selected_frame().find_sal()
    return bool(place.symtab and place.symtab.filename.endswith(".rs"))


class Pointee(Contents):
    def __init__(self, pointer: gdb.Value, text: str) -> None:
        super().__init__(text)
        self._pointer = pointer
        self.members = [Child("*", "(*{})")]

    def member(self, position: int) -> gdb.Value:
        return self._pointer.dereference()


class Elements(Contents):
    """Of an array, or from a pointer on."""

    needs_preview = True

    def __init__(self, start: gdb.Value, count: int, text: str = "", lowest: int = 0) -> None:
        super().__init__(text)
        self._start, self._lowest = start, lowest
        self.item_count = count

    def item(self, position: int) -> gdb.Value:
        if position >= (self.item_count or 0):
            return super().item(position)
        return self._start[self._lowest + position]


class Printed(Contents):
    """The children that a pretty-printer gives. Most can only give them one after another."""

    needs_preview = True
    item_count = None

    def __init__(self, printer: Any, text: str, hint: str) -> None:
        super().__init__(text)
        self._printer, self._hint = printer, hint
        self._is_indexed = (
            hint == "array"
            and isinstance(printer, getattr(gdb, "ValuePrinter", ()))
            and hasattr(printer, "child")
            and hasattr(printer, "num_children")
        )
        self._rest = iter(() if self._is_indexed else printer.children())
        self._seen: list[tuple[str, object]] = []
        self._failure = ""  # why the printer gave up; it is shown as one more item
        if self._is_indexed:
            self.item_count = printer.num_children()
        elif not self._children(0, 1) and not self._failure:
            self.item_count = 0

    def _children(self, first: int, count: int) -> list[tuple[str, object]]:
        if self._is_indexed:
            last = min(first + count, self.item_count or 0)
            return [self._printer.child(i) for i in range(first, last)]
        missing = max(first + count - len(self._seen), 0)
        try:
            more = itertools.islice(self._rest, missing)
            bounded(lambda: self._seen.extend(more), LINES_FOR_AN_ITEM * missing)
        except Exception as error:  # A pretty-printer can raise anything.
            self._failure, self._rest = str(error) or type(error).__name__, iter(())
        return self._seen[first : first + count]

    def items(self, first: int, count: int) -> list[Child]:
        found = self._items(first, count)
        return [*found, Child("…", "")] if self._failure and len(found) < count else found

    def _items(self, first: int, count: int) -> list[Child]:
        if self._hint == "map":
            keys = self._children(2 * first, 2 * count)[:-1:2]
            return [Child(f"[{_key_text(key)}]", "") for _, key in keys]
        names = [name for name, _ in self._children(first, count)]
        if self._hint == "array":
            return [Child(f"[{i}]", f"{{}}[{i}]") for i in range(first, first + len(names))]
        return [Child(name, "") for name in names]

    def item(self, position: int) -> gdb.Value:
        found = self._children(2 * position + 1 if self._hint == "map" else position, 1)
        if not found and self._failure:
            raise gdb.error(self._failure)
        return _as_value(found[0][1]) if found else super().item(position)


def _as_value(thing: Any) -> gdb.Value:
    if isinstance(thing, gdb.Value):
        return thing
    return thing.value() if hasattr(thing, "encoding") else gdb.Value(thing)  # a lazy string


def _formatted(value: gdb.Value, length: int = LONGEST_TEXT) -> str:
    return " ".join(value.format_string(max_elements=length).splitlines())


def _key_text(key: object) -> str:
    try:
        return key if isinstance(key, str) else _short_text(as_held(_as_value(key)))
    except Exception as error:  # A pretty-printer can raise anything.
        return f"<{error}>"


def _short_text(value: gdb.Value) -> str:
    contents = contents_of(value)
    return bounded(lambda: _formatted(value, 20)) if contents.needs_preview else contents.text[:100]


def _quoted(text: str, *, is_cut: bool) -> str:
    return json.dumps(text, ensure_ascii=False) + ("…" if is_cut else "")


def _text_at(start: gdb.Value, length: int) -> Contents:
    if length < 0:
        raise gdb.error("its length is negative")
    shown = min(length, LONGEST_TEXT)
    text = start.string("utf-8", "replace", shown) if shown else ""
    return Contents(_quoted(text, is_cut=shown < length))


def _run_of(start: gdb.Value, count: int, capacity: int | None = None) -> Contents:
    if not 0 <= count <= (count if capacity is None else capacity):
        raise gdb.error("its size is impossible; it may not have been constructed yet")
    for position in (0, count - 1) if count else ():
        (start + position).cast(gdb.lookup_type("char").pointer()).dereference().fetch_lazy()
    return Elements(start, count, f"size={count}")


def _between(start: gdb.Value, end: gdb.Value, limit: gdb.Value | None = None) -> Contents:
    size = start.type.strip_typedefs().target().sizeof
    count = (int(end) - int(start)) // size
    return _run_of(start, count, None if limit is None else (int(limit) - int(start)) // size)


def _first_pointer(value: gdb.Value) -> gdb.Value | None:
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_PTR:
        return value
    fields = filter(_is_shown, kind.fields()) if kind.code in RECORDS else ()
    return next((p for p in (_first_pointer(value[f]) for f in fields) if p is not None), None)


def _buffer_of(vec: gdb.Value) -> gdb.Value:
    start = _first_pointer(vec["buf"])
    if start is None:
        raise gdb.error("it has no buffer")
    return start.cast(vec.type.strip_typedefs().template_argument(0).pointer())


def _gnu_vector(vector: gdb.Value) -> Contents:
    own = vector["_M_impl"]
    return _between(own["_M_start"], own["_M_finish"], own["_M_end_of_storage"])


# Those whose items lie side by side, by the name of the type. A page of them then costs the same
# anywhere, and they need no pretty-printers, which many builds of the libraries lack.
SIDE_BY_SIDE: dict[str, Callable[[gdb.Value], Contents]] = {
    r"std::vector<(?!bool,)": _gnu_vector,
    r"std::__1::vector<(?!bool,)": lambda v: _between(v["__begin_"], v["__end_"]),
    r"std::__cxx11::basic_string<char,": lambda v: _text_at(
        v["_M_dataplus"]["_M_p"], int(v["_M_string_length"])
    ),
    r"alloc::vec::Vec<": lambda v: _run_of(_buffer_of(v), int(v["len"])),
    r"alloc::string::String$": lambda v: _text_at(_buffer_of(v["vec"]), int(v["vec"]["len"])),
    r"&(mut )?str$": lambda v: _text_at(v["data_ptr"], int(v["length"])),
    r"&(mut )?\[": lambda v: _run_of(v["data_ptr"], int(v["length"])),
}


def _printed(value: gdb.Value, printer: Any) -> Contents:
    hint = printer.display_hint() if hasattr(printer, "display_hint") else ""
    if hint == "string" or not hasattr(printer, "children"):
        return Contents(_formatted(value))
    text = printer.to_string() if hasattr(printer, "to_string") else None
    if text is not None and not isinstance(text, str):
        text = _formatted(_as_value(text))
    return Printed(printer, text or "", hint or "")


def _pointed(pointer: gdb.Value, text: str) -> Contents:
    target = pointer.type.strip_typedefs().target().strip_typedefs().unqualified()
    is_opaque = target.code in (gdb.TYPE_CODE_VOID, gdb.TYPE_CODE_FUNC) or target.name == "char"
    if is_opaque or pointer.is_optimized_out or not int(pointer):
        return Contents(text)
    if target.code not in RECORDS:
        return Pointee(pointer, text)
    record = pointer.dereference()
    with contextlib.suppress(Exception):  # A pretty-printer can raise anything.
        printer = bounded(lambda: gdb.default_visualizer(record))
        if _reader_for(target) or (printer is not None and not isinstance(printer, Printer)):
            return Pointee(pointer, text)
    return Record(record, text, by_pointer=True)


def _array(value: gdb.Value, kind: gdb.Type) -> Contents:
    lowest, highest = kind.range()
    count = max(highest - lowest + 1, 0)
    elements = Elements(value, count, lowest=lowest)
    if count and kind.target().strip_typedefs().unqualified().name == "char":
        text = value.string("utf-8", "replace", min(count, LONGEST_TEXT))
        elements.text = _quoted(text.partition("\0")[0], is_cut=count > len(text) >= LONGEST_TEXT)
        elements.needs_preview = False
    return elements


def _reader_for(kind: gdb.Type) -> Callable[[gdb.Value], Contents] | None:
    name = kind.unqualified().name or ""
    is_nested = name.startswith("std::") and not name.endswith(">")  # such as an iterator
    found = (read for start, read in SIDE_BY_SIDE.items() if re.match(start, name))
    return None if is_nested else next(found, None)


def _contents(value: gdb.Value, kind: gdb.Type) -> Contents:
    read = _reader_for(kind) if kind.code in RECORDS else None
    if read:
        return read(value)
    printer = bounded(lambda: gdb.default_visualizer(value))
    if printer is not None and not isinstance(printer, Printer):
        return bounded(lambda: _printed(value, printer))
    # Where pyext has only a text for a value, its members are still of use.
    text = printer.to_string() if printer else ""
    if kind.code in RECORDS:
        return Record(value, str(text))
    if kind.code == gdb.TYPE_CODE_ARRAY:
        return _array(value, kind)
    text = str(text) or _formatted(value)
    return _pointed(value, text) if kind.code == gdb.TYPE_CODE_PTR else Contents(text)


def contents_of(value: gdb.Value) -> Contents:
    """If a container cannot be read as one, this gives its members."""
    kind = value.type.strip_typedefs()
    try:
        return _contents(value, kind)
    except Exception as error:  # A pretty-printer can raise anything.
        if kind.code not in RECORDS:
            raise
        return Record(value, f"<{error}>")


def as_held(value: gdb.Value) -> gdb.Value:
    """What a reference refers to, and an object as its most derived class."""
    with contextlib.suppress(gdb.error):
        kind = value.type.strip_typedefs()
        if kind.code in REFERENCES:
            value = value.referenced_value()
        elif kind.code != gdb.TYPE_CODE_PTR:
            return value
        derived = value.dynamic_type
        if derived.unqualified() != value.type.unqualified():
            return value.cast(derived)
    return value
