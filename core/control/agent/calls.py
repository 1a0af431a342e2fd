"""Finds the native objects that a frame is about to call, for a step into them.

Python's hooks show only some calls, and no operators. But whatever an instruction calls lies on the
frame's stack of operands, so this reads that stack from memory. Some releases do not say how deep
the stack is, and its free slots hold pointers to objects that may be gone. So nothing here is
touched as an object: all reads go through the kernel. To name an object too many does no harm, as
the debugger only sets a breakpoint that is not hit.

Each object is named once in a step, and those of the interpreter not at all. So the debugger stops
no more often if the step passes through more Python code.
"""

from __future__ import annotations

import sys
from posix import O_CLOEXEC, O_RDONLY, close, pread
from posix import open as open_descriptor

from .modules import partial
from .operations import CALL, GET, SET, Operations
from .signals import reraise_if_from_signal_handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType, FrameType
    from typing import Any

WORD = 8
HEADER = object.__basicsize__  # An object's type is the last word of that.
TYPE_SIZE: int = type.__basicsize__  # type: ignore[assignment]
MOST_BASES = 32
MOST_WRAPPERS = 4
# Built-in functions that call a special method of their argument.
BUILTINS = {
    id(len): "__len__", id(abs): "__abs__", id(repr): "__repr__", id(str): "__str__",
    id(hash): "__hash__", id(iter): "__iter__", id(next): "__next__", id(int): "__int__",
    id(float): "__float__", id(bool): "__bool__",
}  # fmt: skip
BUILTIN_TYPES = {id(type(len)), *map(id, type(len).__subclasses__())}
METHOD_DESCRIPTOR, SLOT_WRAPPER = id(type(list.append)), id(type(list.__len__))
# The first field of each is what it calls.
WRAPPER_TYPES = {id(type((lambda: None).__get__(0))), id(partial), id(staticmethod)}
WRAPPER_TYPES |= {
    id(each) for each in type.__subclasses__(object) if each.__name__ == "instancemethod"
}

operations: list[Operations] = []  # made by the first step that needs them


class Memory:
    """The program may close any descriptor, so this one is open only for a moment."""

    def __init__(self) -> None:
        self.descriptor = open_descriptor("/proc/self/mem", O_RDONLY | O_CLOEXEC)

    def close(self) -> None:
        close(self.descriptor)

    def read(self, address: int, size: int) -> bytes:
        """Zeros where there is no memory."""
        try:
            return pread(self.descriptor, size, address).ljust(size, b"\0")
        except (OSError, OverflowError) as error:
            reraise_if_from_signal_handler(error)
            return bytes(size)

    def words(self, address: int, count: int) -> list[int]:
        return memoryview(self.read(address, count * WORD)).cast("Q").tolist()

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, WORD), sys.byteorder)

    def type_of(self, value: int) -> int:
        return self.word(value + HEADER - WORD)


def variable_count(code: CodeType) -> int:
    cells = code.co_cellvars
    if sys.version_info >= (3, 11):  # An argument in a cell has only one slot.
        cells = tuple(name for name in cells if name not in code.co_varnames)
    return code.co_nlocals + len(cells) + len(code.co_freevars)


class Calls:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.offsets: dict[str, int] = settings["offsets"]
        self.type_names = {name.encode() for name in settings["types"]}
        self.libraries: list[tuple[int, int]] = []  # the addresses of all but Python's own
        self.module_count = len(sys.modules)
        self.native_types: dict[int, bool] = {}
        self.named: set[tuple[int, str, int]] = set()
        if not operations:
            operations.append(Operations())

    def set_libraries(self, libraries: list[tuple[int, int]]) -> None:
        if libraries != self.libraries:
            self.libraries, self.native_types = libraries, {}

    def is_out_of_date(self) -> bool:
        """Whether an import may have brought new libraries, since this was last asked."""
        before, self.module_count = self.module_count, len(sys.modules)
        return before != self.module_count

    def operation_at(self, frame: FrameType) -> str:
        return operations[0].at(frame.f_code, frame.f_lasti) if frame.f_lasti >= 0 else ""

    def find(self, frame: FrameType, operation: str, *, is_users: bool) -> tuple[str, str] | None:
        """The operands, and a line for each new target: its position and its operation."""
        if operation.startswith((GET, SET)) and not is_users:
            return None
        # A pack may go by the glue that makes a call.
        caller = 0 if is_users else id(frame.f_code)
        memory = Memory()
        try:
            operands = self.operands(memory, frame)
            lines = []
            for position, value in enumerate(operands):
                for target, wanted in self.targets(memory, value, operation, operands):
                    if target and (target, wanted, caller) not in self.named:
                        self.named.add((target, wanted, caller))
                        lines.append(f"{position} {wanted}")
        finally:
            memory.close()
        return (" ".join(map(str, operands)), "\n".join(lines)) if lines else None

    def operands(self, memory: Memory, frame: FrameType) -> list[int]:
        code, link = frame.f_code, self.offsets["frame_data"]
        data = memory.word(id(frame) + link) if link else id(frame)
        start = data + self.offsets["variables"] + variable_count(code) * WORD
        # From Python 3.14 the low bits are tags, and with both set the rest is a number.
        slots = (each & ~3 for each in memory.words(start, code.co_stacksize) if each & 3 != 3)
        return list(dict.fromkeys(filter(None, slots)))

    def targets(
        self, memory: Memory, value: int, operation: str, operands: list[int]
    ) -> Iterator[tuple[int, str]]:
        if operation == CALL:
            yield self.native_callee(memory, value), CALL
            operation = " ".join(BUILTINS[each] for each in operands if each in BUILTINS)
        if operation and self.is_native_type(memory, memory.type_of(value)):
            yield memory.type_of(value), operation

    def native_callee(self, memory: Memory, value: int) -> int:
        """An address that stands for the native code behind a callable. 0 if there is none."""
        kind = memory.type_of(value)
        for _ in range(MOST_WRAPPERS):
            if kind not in WRAPPER_TYPES:
                break
            value = memory.word(value + HEADER)
            kind = memory.type_of(value)
        if kind in BUILTIN_TYPES:
            definition = memory.word(value + HEADER)
            return definition if self.is_native(memory.word(definition + WORD)) else 0
        if kind in (METHOD_DESCRIPTOR, SLOT_WRAPPER):
            return value if self.is_native_type(memory, memory.word(value + HEADER)) else 0
        if memory.word(kind + self.offsets["flags"]) & self.offsets["is_type"]:
            return value if self.is_native_type(memory, value) else 0
        is_callable = self.is_native_type(memory, kind) and memory.word(kind + self.offsets["call"])
        return value if is_callable else 0

    def is_native(self, address: int) -> bool:
        return any(start <= address < end for start, end in self.libraries)

    def is_native_type(self, memory: Memory, kind: int) -> bool:
        """Whether it or one of its bases points into a library, as to the function of a slot."""
        if kind not in self.native_types:
            self.native_types[kind] = any(
                self.is_native(each)
                or any(map(self.is_native, filter(None, self.slots_of(memory, each))))
                or self.name_of(memory, each) in self.type_names
                for each in self.bases_of(memory, kind)
            )
        return self.native_types[kind]

    def slots_of(self, memory: Memory, kind: int) -> list[int]:
        is_heap_type = memory.word(kind + self.offsets["flags"]) & self.offsets["is_heap_type"]
        return memory.words(kind, TYPE_SIZE // WORD) if is_heap_type else []

    def name_of(self, memory: Memory, kind: int) -> bytes:
        return memory.read(memory.word(kind + self.offsets["name"]), 64).partition(b"\0")[0]

    def bases_of(self, memory: Memory, kind: int) -> Iterator[int]:
        for _ in range(MOST_BASES):
            metatype = memory.type_of(kind)
            if not memory.word(metatype + self.offsets["flags"]) & self.offsets["is_type"]:
                return
            yield kind
            kind = memory.word(kind + self.offsets["base"])
