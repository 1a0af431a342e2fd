"""The core and gdb tell each other of a frame by its stack pointer."""

from __future__ import annotations

import gdb


def stack_pointer(frame: gdb.Frame) -> int:
    return int(frame.read_register("sp")) % (1 << 64)


def shares_callers_stack_pointer(frame: gdb.Frame) -> bool:
    """An inlined call does, and on aarch64 a function that needs no stack."""
    if frame.type() in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
        return True
    caller = frame.older() if frame.architecture().name() == "aarch64" else None
    return caller is not None and stack_pointer(caller) == stack_pointer(frame)
