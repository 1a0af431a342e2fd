"""Keeps the hooks from changing a frame's variables, or keeping their values alive.

Before 3.13, `frame.f_locals` is a copy of the variables that the frame keeps. Before 3.11, CPython
makes that copy before each call of a hook, and writes it back afterwards. 3.11 does so if the hook
has read it. That undoes what other threads assign to a `nonlocal` variable while the hook runs.
"""

from __future__ import annotations

import _weakref
import sys

from .modules import c_api, partial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any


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


def variable_names(frame: FrameType) -> tuple[str, ...]:
    """Those of a function. Other code keeps its variables in a dict."""
    code = frame.f_code
    names = code.co_varnames + code.co_cellvars + code.co_freevars
    return names if code.co_flags & IS_FUNCTION else ()


def locals_of(frame: FrameType) -> dict[str, Any]:
    """A copy, unless they are the frame's globals."""
    own = frame.f_locals
    if own is frame.f_globals:
        return own
    copy = {**own}
    # Only in 3.12 is the copy not written back. Unless the program holds it, it can be emptied.
    if sys.version_info[:2] == (3, 12) and sys.getrefcount(own) <= 3:
        for name in variable_names(frame):
            own.pop(name, None)
    return copy


def visible_in(frame: FrameType) -> dict[str, object]:
    return {**frame.f_globals, **locals_of(frame)}


def assign(frame: FrameType, values: dict[str, object], deleted: list[str]) -> None:
    """A name means what it does in the frame's own code. A new one stays with the frame."""
    variables = variable_names(frame)
    for name, value in values.items():
        if name not in variables and name not in frame.f_locals and name in frame.f_globals:
            frame.f_globals[name] = value
            continue
        frame.f_locals[name] = value
        if name in variables and sys.version_info < (3, 13):
            c_api("PyFrame_LocalsToFast", 2)(id(frame), 0)
        if locals_of(frame).get(name, frame) is not value:
            raise RuntimeError(f"Python does not let a debugger assign to {name} here")
    for name in deleted:
        if name in variables:
            raise RuntimeError(f"{name} is a function's variable, which py-eval cannot delete")
        del (frame.f_locals if name in frame.f_locals else frame.f_globals)[name]
