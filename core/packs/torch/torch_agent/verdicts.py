"""Decides whether an operator has made the NaN in its result, or has only passed it on."""

from __future__ import annotations

from .library import native, torch
from .operators import STATISTICS
from .values import (
    INFINITY,
    Overwritten,
    Tensor,
    elements,
    flatten,
    has_floats,
    is_bad,
    marks,
    preserve,
    storage_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .operators import Operator


class Fault:
    """A result's new NaNs or infinities."""

    def __init__(
        self, inputs: list[tuple[str, Any]], result: tuple[str, Any], new: Any, *, is_infinity: bool
    ) -> None:
        self.inputs, self.result, self.is_infinity = inputs, result, is_infinity
        self.new = new  # a mask of the result's elements


def inputs_of(operator: Operator, given: dict[str, Any]) -> list[tuple[str, Any]]:
    """Those whose values the operator reads."""
    unread = set(operator.unread)
    if operator.stem.startswith(("add", "baddbmm")) and given.get("beta") == 0:
        unread.add("self")  # Attention often passes torch.empty() for it.
    if operator.is_training(given) and not operator.updates_statistics:
        unread.update(STATISTICS)
    return flatten(each for each in given.items() if each[0] not in unread and each[1] is not None)


def preserved_inputs(operator: Operator, given: dict[str, Any]) -> dict[str, Any]:
    """Stand-ins for the inputs that it is about to change, also by way of another argument."""
    updated = (*operator.updated, *operator.statistics_written(given))
    old = {name: preserve(given[name]) for name in updated if name in given}
    others = {
        name: value
        for name, value in given.items()
        if name not in old and name not in operator.unread and isinstance(value, (Tensor, list))
    }
    if not others or not operator.written:
        return old
    written = flatten((name, given.get(name)) for name in operator.written)
    storages = {storage_of(value) for _, value in written} - {0}

    def preserve_if_written(value: Any) -> Any:
        if type(value) is list:
            return [preserve_if_written(each) for each in value]
        return preserve(value) if storage_of(value) in storages else value

    return {**old, **{name: preserve_if_written(value) for name, value in others.items()}}


def inputs_for(
    operator: Operator, given: dict[str, Any], result: str, inputs: list[tuple[str, Any]]
) -> list[tuple[str, Any]]:
    """Those that one of its results is computed from."""
    if operator.is_foreach:
        position = "[" + result.rpartition("[")[2]
        return [each for each in inputs if "[" not in each[0] or each[0].endswith(position)]
    if operator.is_training(given):
        return [each for each in inputs if each[0] not in STATISTICS or result == f"new {each[0]}"]
    return inputs


def has_masked_row(operator: Operator, fault: Fault) -> bool:
    """Whether it is a softmax whose NaNs are all in rows that had nothing but -inf."""
    if operator.packet not in ("aten::_softmax", "aten::_log_softmax") or fault.is_infinity:
        return False
    inputs = dict(fault.inputs)
    scores = elements(inputs["self"])
    if scores is None or scores.shape != fault.new.shape:
        return False
    is_open = scores.ne(-INFINITY).any(inputs["dim"], keepdim=True)
    return not fault.new.logical_and(is_open).any().item()


def is_unreadable(value: Any) -> bool:
    if not isinstance(value, Tensor) or not has_floats(value):
        return False
    is_wrapper = native._functorch.is_functorch_wrapped_tensor(value)
    return bool(is_wrapper or torch._is_functional_tensor(value)) or elements(value) is None


def without_inherited(new: Any, sources: list[Any], *, with_inf: bool) -> Any:
    """For an operator that works element by element. None if an input's elements are not known."""
    for each in sources:
        if isinstance(each, Overwritten) or not isinstance(each, Tensor):
            return None
        if each.layout is not torch.strided or each.is_nested:
            return None
        inherited = marks(elements(each), with_inf=with_inf).to(new.device)
        if not fits(inherited.shape, new.shape):
            return None
        new = new.logical_and(inherited.logical_not())
    return new


def fits(shape: Any, target: Any) -> bool:
    """Whether it broadcasts to the target."""
    pairs = zip(reversed(shape), reversed(target))
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


def find_fault(
    inputs: list[tuple[str, Any]], result: tuple[str, Any], *, with_inf: bool, is_pointwise: bool
) -> Fault | None:
    if any(is_unreadable(value) for _, value in inputs):
        return None
    dense = elements(result[1])
    for is_infinity in (False, True) if with_inf else (False,):
        new = dense.isinf() if is_infinity else dense.isnan()
        if not new.any().item():
            continue
        sources = [value for _, value in inputs if is_bad(value, with_inf=is_infinity)]
        if sources:
            new = without_inherited(new, sources, with_inf=is_infinity) if is_pointwise else None
        if new is not None and new.any().item():
            return Fault(inputs, result, new, is_infinity=is_infinity)
    return None


def results_of(operator: Operator, given: dict[str, Any], result: Any) -> list[tuple[str, Any]]:
    statistics = operator.statistics_written(given)
    written = flatten(
        (name, given.get(name)) for name in operator.written if name not in statistics
    )
    returned = flatten([("result", result)])
    if operator.first_result_only:
        written, returned = [], returned[:1]
    results = [
        (f"new {name}" if name.partition("[")[0] in operator.updated else name, value)
        for name, value in written
    ]
    results += [each for each in returned if all(each[1] is not t for _, t in written)]
    results += [(f"new {name}", given.get(name)) for name in statistics]
    return [each for each in results if isinstance(each[1], Tensor)]
