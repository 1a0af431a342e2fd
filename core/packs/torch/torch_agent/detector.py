"""Decides what a NaN in a result means. Its tests run in `Watcher.check`, and may return a Report.

torch's own derivatives often divide by zero and then mask the result. So a NaN that is made within
a built-in backward node is only a `Suspicion`, and counts if it outlives the node.
"""

from __future__ import annotations

import _thread

from .library import native
from .places import ForwardLog, here
from .reports import Report
from .values import KnownStorages, Tensor, WeakTensor, flatten, is_bad, is_suspect
from .verdicts import (
    find_fault,
    has_masked_row,
    inputs_for,
    inputs_of,
    is_unreadable,
    preserved_inputs,
    results_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .operators import Operator

    Named = list[tuple[str, Any]]

MOST_ARRIVALS = 3
ORIGIN = "_pyext_origin"  # on a custom Function's context: its place, and whether it had a NaN
LOCAL: Any = vars(_thread)["_local"]
current_node = native._current_autograd_node


class Suspicion:
    def __init__(self, node: Any, report: Report, tensor: Any) -> None:
        self.name: str = node.name()
        self.node = node
        self.report: Report | None = report
        self.carriers = [WeakTensor(tensor)]  # the node's tensors that the NaN has got into

    def has_survived(self) -> bool:
        with_inf = bool(self.report and self.report.is_infinity)
        return any(is_bad(each.get(), with_inf=with_inf) for each in self.carriers)

    def is_carried_by(self, inputs: Named, current: Named) -> bool:
        """`inputs` has the values before the operator, and `current` the tensors themselves."""
        with_inf, is_carried = bool(self.report and self.report.is_infinity), False
        for (_, value), (_, tensor) in zip(inputs, current):
            others = [each for each in self.carriers if not each.is_in(tensor)]
            if len(others) == len(self.carriers):
                continue
            if is_bad(value, with_inf=with_inf):
                is_carried = True
            elif value is not tensor:  # It had been masked, and another NaN may have got in.
                self.carriers = others
        return is_carried


class ThreadState(LOCAL):  # type: ignore[misc]
    is_busy = False  # within an operator or a check
    is_in_checked_backward = False  # of a custom Function, which answers for what it returns
    suspicion: Suspicion | None = None
    sightings = 0  # of a NaN in an operator's result
    stops = 0


class FunctionCall:
    def __init__(self, context: Any, phase: str, inputs: Named, thread: ThreadState) -> None:
        self.name = f"{type(context)._forward_cls.__name__}.{phase}"
        self.context, self.is_forward, self.inputs = context, phase == "forward", inputs
        self.sightings, self.stops = thread.sightings, thread.stops
        self.had_nan = self.had_inf = False


class Detector:
    def __init__(self, on_suspicion: Callable[[Suspicion], None]) -> None:
        self.on_suspicion = on_suspicion
        self.with_inf = False
        self.thread = ThreadState()
        self.forward_log = ForwardLog()
        self.known = KnownStorages()
        self.arrivals: set[object] = set()  # the places of those that were reported
        self.has_shown_nan = False

    def forget(self) -> None:
        self.forward_log.calls.clear()
        self.known = KnownStorages()

    def on_stop(self, report: Report) -> None:
        self.has_shown_nan = self.has_shown_nan or not report.is_infinity
        self.thread.stops += 1

    def bad_among(self, values: Named) -> Named:
        with_inf = self.with_inf
        return [
            (name, value)
            for name, value in values
            if (not isinstance(value, Tensor) or is_suspect(value, with_inf=with_inf))
            and is_bad(value, with_inf=with_inf)
        ]

    @staticmethod
    def before_write(operator: Operator, arguments: Any, options: Any) -> dict[str, Any]:
        return preserved_inputs(operator, operator.named(arguments, options))

    def after_operator(
        self, operator: Operator, arguments: Any, options: Any, old: Any, result: Any
    ) -> Report | None:
        is_simple = type(result) is Tensor and operator.returns_all_it_writes
        if is_simple and not is_suspect(result, with_inf=self.with_inf):
            return None
        given = operator.named(arguments, options)
        results = self.bad_among(results_of(operator, given, result))
        if not results:
            return None
        self.thread.sightings += 1
        current, inputs = inputs_of(operator, given), inputs_of(operator, {**given, **old})
        suspicion = self.thread.suspicion
        if suspicion and suspicion.is_carried_by(inputs, current):
            suspicion.carriers += [WeakTensor(tensor) for _, tensor in results]
            return None
        found = self.find_fault(operator, given, inputs, results)
        # What an operator has changed in place is known by its memory, and not by the copy's.
        strangers = [
            (name, value, now)
            for (name, value), (_, now) in zip(inputs, current)
            if not found and not self.known.has(now) and is_bad(value, with_inf=False)
        ]
        # A single number is a fill. More may be uninitialized, which matters once it is used.
        if operator.only_moves and any(getattr(each, "ndim", 0) for _, each, _ in strangers):
            return None
        for _, tensor in results:
            self.known.add(tensor)
        if found:
            return self.unless_deferred(*found)
        if not strangers or operator.only_moves:
            return None
        for _, _, now in strangers:
            if isinstance(now, Tensor):
                self.known.add(now)
        return self.arrival(operator, [each[:2] for each in strangers])

    def find_fault(
        self, operator: Operator, given: dict[str, Any], inputs: Named, results: Named
    ) -> tuple[Report, Any] | None:
        is_pointwise = operator.is_pointwise or operator.is_foreach
        for result in results:
            own = inputs_for(operator, given, result[0], inputs)
            fault = find_fault(own, result, with_inf=self.with_inf, is_pointwise=is_pointwise)
            if fault:
                report = self.new_report("operator", operator.name)
                report.add_fault(fault, is_pointwise=is_pointwise)
                report.fields["has_masked_row"] = has_masked_row(operator, fault)
                return report, result[1]
        return None

    def arrival(self, operator: Operator, sources: Named) -> Report | None:
        """After a stop, a NaN whose way pyext has lost is most likely the one that it showed."""
        if self.has_shown_nan or self.thread.is_in_checked_backward:
            return None
        place = tuple(here()[0]) or operator.name
        if place in self.arrivals or len(self.arrivals) >= MOST_ARRIVALS:
            return None
        self.arrivals.add(place)
        report = self.new_report("arrival", operator.name)
        report.add_inputs(sources)
        report.fields["is_last_arrival"] = len(self.arrivals) == MOST_ARRIVALS
        return report

    def new_report(self, kind: str, name: str) -> Report:
        report, node = Report(kind, name), current_node()
        report.add_place("place", here())
        report.fields["checks_infinities"] = self.with_inf
        if node is not None:
            report.fields["node"] = node.name()
            origin = getattr(node, ORIGIN, None)
            found = (origin[0], False) if origin else self.forward_log.find(node)
            if found:
                report.add_place("forward", found[0], is_guess=found[1])
        return report

    def unless_deferred(self, report: Report, tensor: Any) -> Report | None:
        node, place = current_node(), report.fields["place"]
        if node is None or place["lines"] or place["modules"]:
            return report
        earlier = self.thread.suspicion
        if earlier and earlier.has_survived():
            earlier.carriers.append(WeakTensor(tensor))
            return None
        if earlier:
            earlier.report = None
        report.forget_result()
        report.fields["node_has_ended"] = True
        self.thread.suspicion = Suspicion(node, report, tensor)
        self.on_suspicion(self.thread.suspicion)
        return None

    def settle(self, suspicion: Suspicion) -> Report | None:
        """The node has ended."""
        if self.thread.suspicion is suspicion:
            self.thread.suspicion = None
        report = suspicion.report if suspicion.has_survived() else None
        suspicion.node, suspicion.report, suspicion.carriers = None, None, []
        return report

    def before_function(self, context: Any, phase: str, arguments: Any) -> FunctionCall | None:
        noun = "input" if phase == "forward" else "grad_output"
        inputs = flatten([(noun, [each for each in arguments if each is not context])])
        if phase == "forward":
            vars(context)[ORIGIN] = here(), True
        if native._is_tracing() or any(is_unreadable(value) for _, value in inputs):
            return None
        call = FunctionCall(context, phase, inputs, self.thread)
        bad = self.bad_among(inputs)
        call.had_nan, call.had_inf = any(is_bad(v, with_inf=False) for _, v in bad), bool(bad)
        if not call.is_forward:  # What it has saved cannot be read without running its hooks.
            origin = getattr(context, ORIGIN, (None, self.has_shown_nan or bool(self.arrivals)))
            call.had_nan = call.had_nan or origin[1]
            self.thread.is_in_checked_backward = not call.had_nan
        return call

    def after_function(self, call: FunctionCall, result: Any) -> Report | None:
        thread = self.thread
        returned = flatten([("result", result)])
        results = self.bad_among([each for each in returned if isinstance(each[1], Tensor)])
        has_seen = thread.sightings != call.sightings
        if call.is_forward:
            has_nan = call.had_nan or any(is_bad(each, with_inf=False) for _, each in results)
            vars(call.context)[ORIGIN] = getattr(call.context, ORIGIN)[0], has_nan
        is_explained = thread.stops != call.stops or thread.suspicion or call.had_nan
        if is_explained or (call.is_forward and has_seen):
            return None
        for each in results:
            with_inf = self.with_inf and not call.had_inf
            fault = find_fault([], each, with_inf=with_inf, is_pointwise=False)
            if fault:
                fault.inputs = call.inputs
                report = self.new_report("function", call.name)
                report.add_fault(fault, is_pointwise=False)
                self.known.add(each[1])
                return report
        return None
