"""Keeps the hooks from changing a frame's variables, or keeping their values alive.

Before 3.13, `frame.f_locals` is a copy of the variables that the frame keeps. Before 3.11, CPython
makes that copy before each call of a hook, and writes it back afterwards. 3.11 does so if the hook
has read it. That undoes what other threads assign to a `nonlocal` variable while the hook runs.
"""

from __future__ import annotations

import _weakref
import sys

from .modules import partial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType


ALWAYS_WRITES_BACK = sys.version_info < (3, 11)
IS_FUNCTION = 1


class Refresher:
    """Renews the frame's copy as this is freed.

    A hook keeps one in a local variable. It is then freed after the hook's last bytecode, and only
    C runs from there to the write-back, so no other thread can come between the two.
    """

    __slots__ = "__weakref__", "reference"

    def __init__(self, frame: FrameType) -> None:
        self.reference = _weakref.ref(self, partial(getattr, frame, "f_locals"))


def refresher_for(frame: FrameType, other_hook: object) -> Refresher | None:
    """Another hook that is written in Python, as pdb's, may have assigned to the copy."""
    code = frame.f_code
    shares = code.co_freevars or code.co_cellvars
    return Refresher(frame) if shares and not hasattr(other_hook, "__code__") else None


def visible_in(frame: FrameType) -> dict[str, object]:
    own = frame.f_locals
    visible = {**frame.f_globals, **own}
    code = frame.f_code
    # Only in 3.12 is the copy not written back. Unless the program holds it, it can be emptied.
    is_spare = sys.version_info[:2] == (3, 12) and sys.getrefcount(own) <= 3
    if is_spare and code.co_flags & IS_FUNCTION:
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            own.pop(name, None)
    return visible
