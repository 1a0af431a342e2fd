"""Assigns to a variable that an editor shows. See Destination in control/evaluation.h."""

from __future__ import annotations

from .variables import assign, visible_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Step = tuple[str, Any]


def with_rows_joined(steps: list[Step]) -> list[Step]:
    """x[1][2] becomes x[1, 2], which every kind of array takes."""
    joined: list[Step] = []
    for kind, detail in steps:
        if kind == "row" and joined and joined[-1][0] == "rows":
            joined[-1] = "rows", (*joined[-1][1], detail)
        else:
            joined.append(("rows", (detail,)) if kind == "row" else (kind, detail))
    return joined


def member_at(container: Any, address: int) -> object:
    for each in container:
        if id(each) == address:
            return each
    raise LookupError("that item is no longer there")


def subscript_of(container: object, kind: str, detail: Any) -> object:
    if kind == "key":
        return member_at(container, detail)
    return eval(detail, {}) if kind == "literal" else detail


def read(owner: Any, kind: str, detail: Any) -> object:
    if kind == "attribute":
        return getattr(owner, detail)
    if kind == "cell":
        return owner.__closure__[detail].cell_contents
    if kind == "member":
        return member_at(owner, detail)
    return owner[subscript_of(owner, kind, detail)]


def write(owner: Any, kind: str, detail: Any, value: object) -> None:
    if kind == "attribute":
        setattr(owner, detail, value)
    elif kind == "cell":
        owner.__closure__[detail].cell_contents = value
    elif kind == "member":
        raise TypeError("a member of a set cannot be assigned to")
    else:
        owner[subscript_of(owner, kind, detail)] = value


def store(
    value: object,
    destination: list[Step],
    frame: FrameType,
    kept: dict[int, object],
    value_of: Callable[[str], object],
) -> None:
    (start, detail), *steps = with_rows_joined(destination)
    if start == "variable" and not steps:
        assign(frame, {detail: value}, [])
        return
    owner: object
    if start == "expression":
        owner = value_of(detail)
    elif start == "result":
        owner = kept[detail]
    else:
        owner = frame.f_globals if start == "global" else visible_in(frame)
        steps.insert(0, ("item", detail))
    for step in steps[:-1]:
        owner = read(owner, *step)
    write(owner, *steps[-1], value)
