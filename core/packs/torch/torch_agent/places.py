"""Where the program calls an operator, and where the forward call of a backward node was."""

from __future__ import annotations

import _thread
import _weakref
import sys

from agent.modules import c_module
from agent.signals import OWN_FILE
from agent.steps import standard_library
from agent.variables import locals_of

from .library import FOLDER, native, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .operators import Operator

    # The frames' code and lines, and weak references to the modules. Both innermost first.
    Place = tuple[list[tuple[Any, int]], list[Any]]

CALL_OF_MODULE = torch.nn.Module._call_impl.__code__
ENGINE = "_engine_run_backward"
OWN, TORCH, LIBRARY, USER = range(4)
MOST_CALLS = 100_000
MOST_NODES_COMPARED = 12
sequence_number = native._autograd._get_sequence_nr
_owners: dict[str, int] = {}


def owner_of(file: str) -> int:
    if file == OWN_FILE:
        owner = OWN
    elif file.startswith(FOLDER):
        owner = TORCH
    else:
        is_library = "-packages/" in file or file.startswith(("<frozen ", standard_library()))
        owner = LIBRARY if is_library else USER
    return _owners.setdefault(file, owner)


def first_argument(frame: FrameType) -> object:
    name = frame.f_code.co_varnames[0]
    return (locals_of(frame) if sys.version_info[:2] == (3, 12) else frame.f_locals).get(name)


def here() -> Place:
    """Only as far out as a call of backward(), whose own caller has no part in what a node does."""
    lines: list[tuple[Any, int]] = []
    modules: list[Any] = []
    wanted = LIBRARY
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code, caller = frame.f_code, frame.f_back
        if code is CALL_OF_MODULE:
            modules.append(_weakref.ref(first_argument(frame)))
        elif code.co_name == ENGINE:
            break
        elif code.co_name == "forward" and is_called_directly(frame):
            module = first_argument(frame)
            if isinstance(module, torch.nn.Module):
                modules.append(_weakref.ref(module))
        if wanted <= USER:
            owner = _owners.get(code.co_filename) or owner_of(code.co_filename)
            if owner >= wanted:
                lines.append((code, frame.f_lineno))
                wanted = owner + 1
        frame = caller
    return lines, modules


def is_called_directly(frame: FrameType) -> bool:
    """As in `self.norm.forward(x)`. To read a frame's variables has a cost, so few are read."""
    caller = frame.f_back
    return bool(frame.f_code.co_argcount and caller) and (
        caller is not None and owner_of(caller.f_code.co_filename) > TORCH
    )


class ForwardLog:
    """The newest forward calls. Each thread numbers the backward nodes that it makes."""

    def __init__(self) -> None:
        self.calls = c_module("_collections").deque(maxlen=MOST_CALLS)
        self.counted = vars(_thread)["_local"]()

    def record(self, operator: Operator) -> None:
        """Autograd has made the operator's node already, if it needs one."""
        end = sequence_number()
        start = getattr(self.counted, "end", None)
        if start != end:
            self.counted.end = end
            first = end - 1 if start is None else start
            in_place, thread = bool(operator.updated), _thread.get_ident()
            self.calls.append((first, end, operator.stem, in_place, thread, here()))

    def find(self, node: Any) -> tuple[Place, bool] | None:
        """The place, and whether that is a guess."""
        calls = list(self.calls)[::-1]
        found = calls_for(node, calls)
        if len(found) <= 1:
            return next(((place, not fits) for place, fits in found.values()), None)
        # A node does not say which thread has numbered it. Those before it must fit that one too.
        earlier = [calls_for(each, calls) for each in nodes_before(node)]
        scores = {
            thread: (fits, sum(each[thread][1] for each in earlier if thread in each))
            for thread, (_, fits) in found.items()
        }
        best = [thread for thread in found if scores[thread] == max(scores.values())]
        if _thread.get_ident() in best:
            best = [_thread.get_ident()]
        place, fits = found[best[0]]
        return place, not fits or any(found[each][0] != place for each in best)


def calls_for(node: Any, calls: list[Any]) -> dict[int, tuple[Place, bool]]:
    """For each thread, its first of these calls with the node's number, and whether that fits."""
    number, node_name = node._sequence_nr(), plain_name(node.name())
    is_late = node_name == "copyslices"  # An operator that changes a view gets it afterwards.
    found: dict[int, tuple[Place, bool]] = {}
    for first, end, name, in_place, thread, place in calls:
        if (in_place and end == number) if is_late else first <= number < end:
            fits = is_late or node_name.startswith(plain_name(name)[:6])
            found.setdefault(thread, (place, fits))
    return found


def nodes_before(node: Any) -> list[Any]:
    nodes = [node]
    for each in nodes:
        if len(nodes) > MOST_NODES_COMPARED:
            break
        nodes += [before for before, _ in each.next_functions if before is not None]
    return nodes[1 : MOST_NODES_COMPARED + 1]


def plain_name(name: str) -> str:
    return name.rpartition("::")[2].replace("_", "").lower()
