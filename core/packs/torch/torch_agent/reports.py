"""Writes what packs/torch/nan_event.h reads. `Watcher.check` calls these."""

from __future__ import annotations

import sys

from agent.texts import cut

from .library import torch
from .values import Overwritten, Tensor, elements
from .verdicts import fits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .places import Place
    from .verdicts import Fault

MOST_INPUTS = 12
LONGEST_VALUE = 80
SIMPLE_TYPES = bool, int, float, complex, str


def number_text(number: complex) -> str:
    return format(number, ".6g")


def value_text(value: object) -> str:
    """It runs none of the program's code."""
    if isinstance(value, (list, tuple)) and all(type(each) in SIMPLE_TYPES for each in value):
        return cut(repr(list(value)), LONGEST_VALUE)
    is_simple = type(value) in SIMPLE_TYPES or value is None
    return cut(repr(value), LONGEST_VALUE) if is_simple else f"<{type(value).__name__}>"


class Report:
    def __init__(self, kind: str, name: str) -> None:
        self.fields: dict[str, Any] = {"kind": kind, "name": name, "inputs": [], "result": {}}
        self.kept: list[object] = []  # what the debugger gets the address of
        self.is_infinity, self.is_arrival = False, kind == "arrival"

    def text(self) -> str:
        text: str = sys.modules["json"].dumps(self.fields, ensure_ascii=False)
        return text.encode(errors="backslashreplace").decode()

    def address_of(self, value: object) -> int:
        self.kept.append(value)
        return id(value)

    def add_place(self, key: str, place: Place, *, is_guess: bool = False) -> None:
        lines, references = place
        modules = [each() for each in reversed(references)]
        self.fields[key] = {
            "lines": [
                {
                    "function": getattr(code, "co_qualname", code.co_name),
                    "file": code.co_filename,
                    "line": line or 0,
                }
                for code, line in lines
            ],
            "modules": [self.address_of(each) for each in modules if each is not None],
            "is_guess": is_guess,
        }

    def add_inputs(self, inputs: list[tuple[str, Any]]) -> None:
        self.fields["inputs"] = [self.operand(*each) for each in inputs[:MOST_INPUTS]]
        self.fields["inputs_left_out"] = max(len(inputs) - MOST_INPUTS, 0)

    def add_fault(self, fault: Fault, *, is_pointwise: bool) -> None:
        self.is_infinity = self.fields["is_infinity"] = fault.is_infinity
        self.add_inputs(fault.inputs)
        name, result = fault.result
        self.fields["result"] = self.operand(name, result)
        if result.layout is not torch.strided or result.is_nested:
            return
        index = self.fields["index"] = first_index(fault.new)
        for (_, value), operand in zip(fault.inputs, self.fields["inputs"]):
            is_dense = isinstance(value, Tensor) and value.layout is torch.strided
            if is_pointwise and is_dense and fits(value.shape, result.shape):
                own = zip(index[len(index) - value.dim() :], value.shape)
                operand["element"] = number_text(value[tuple(n % size for n, size in own)].item())

    def forget_result(self) -> None:
        """A later operator of the node may change it, and it must be free to die."""
        address = self.fields["result"].pop("object", 0)
        self.kept = [each for each in self.kept if id(each) != address]

    def operand(self, name: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, (Tensor, Overwritten)):
            return {"name": name, "value": value_text(value)}
        operand: dict[str, Any] = {
            "name": name,
            "dtype": str(value.dtype).rpartition(".")[2],
            "device": str(value.device),
            "shape": [] if getattr(value, "is_nested", False) else list(value.shape),
        }
        if isinstance(value, Overwritten):
            return {**operand, "least": number_text(value.least), "most": number_text(value.most)}
        address = 0 if self.is_arrival else self.address_of(value)  # The program may go on.
        return {**operand, **statistics(value), "object": address}


def first_index(mask: Any) -> list[int]:
    position, index = mask.reshape(-1).to(torch.uint8).argmax().item(), []
    for size in reversed(mask.shape):
        position, within = divmod(position, size)
        index.append(within)
    return index[::-1]


def statistics(tensor: Any) -> dict[str, Any]:
    dense = elements(tensor)
    if dense is None:
        is_plain = tensor.dtype in (torch.int64, torch.int32) and type(tensor) is Tensor
        if not is_plain or tensor.layout is not torch.strided or tensor.is_meta or tensor.is_nested:
            return {}
        dense = tensor
    found = {"nans": dense.isnan().sum().item(), "infinities": dense.isinf().sum().item()}
    if not dense.is_complex() and sum(found.values()) < dense.numel():
        finite = dense.masked_select(dense.isfinite()) if any(found.values()) else dense
        found.update(
            least=number_text(finite.amin().item()), most=number_text(finite.amax().item())
        )
    if found["infinities"] and not dense.is_complex():
        found["negative_infinities"] = dense.isneginf().sum().item()
    return found
