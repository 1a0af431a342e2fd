"""break-on-nan. packs/torch/nan_command.cpp has the debugger's half.

kernels.py    brings each operator's call here, and functions.py each custom Function's
values.py     looks for a NaN in the result, which is all that a healthy call costs
detector.py   decides what a NaN means, with verdicts.py, which compares a result with the inputs
places.py     knows the module and the line, also of a backward node's forward call
reports.py    describes it all for the debugger
"""

from __future__ import annotations

import sys

from agent.modules import c_module
from agent.signals import reraise_if_from_signal_handler
from agent.texts import describe

from .detector import Detector, current_node
from .functions import Patches, hook_classes
from .kernels import Kernels, pass_on_call
from .library import native, never_compile, set_compiler, torch
from .reports import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from agent.session import Session

    from .detector import Suspicion
    from .operators import Operator


class Watcher:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.watches: dict[int, dict[str, Any]] = {}
        self.detector = Detector(self.on_suspicion)
        self.thread = self.detector.thread
        self.kernels = Kernels(self.make_kernel)
        self.patches = Patches()
        self.is_hooked = False
        self.unchecked: set[str] = set()  # what a check has failed on

    def configure(self, watches: dict[int, dict[str, Any]]) -> None:
        self.watches = watches
        self.detector.with_inf = any(options["inf"] for options in watches.values())
        if not self.is_hooked:
            c_module("atexit").register(self.close)  # A native thread may outlive Python.
            self.kernels.add_new()
            self.patches.undo()
            hook_classes(self, self.patches)
            self.is_hooked = True
        if self.detector.with_inf:
            self.kernels.add_copies()  # A cast can overflow.

    def close(self) -> None:
        self.watches = {}
        c_module("atexit").unregister(self.close)
        self.patches.undo()
        self.kernels.close()
        self.detector.forget()

    def on_packet(self, name: str, overloads: list[str]) -> None:
        if self.watches and not name.startswith("aten::"):
            self.kernels.add({f"{name}.{each}" if each else name for each in overloads})

    def is_off(self) -> bool:
        self.session.look_for_debugger()
        return not self.watches or self.session.is_inside()

    def make_kernel(self, operator: Operator) -> Any:
        thread, detector, check = self.thread, self.detector, self.check

        def pass_on_operator(_keys: Any, *arguments: Any, **options: Any) -> Any:
            compiler, was_busy = set_compiler(None), thread.is_busy
            try:
                thread.is_busy = True
                if not operator.is_prepared:
                    operator.prepare()
                # A thread without Python frames does a part of another's operator or collective.
                if was_busy or not (sys._getframe().f_back or current_node()) or self.is_off():
                    return pass_on_call(operator, _keys, arguments, options)
                suspicion = thread.suspicion
                if suspicion and suspicion.node is not current_node():
                    check(detector.settle, suspicion)
                detector.forward_log.record(operator)
                old = (
                    check(detector.before_write, operator, arguments, options)
                    if operator.may_write
                    else {}
                )
                result = pass_on_call(operator, _keys, arguments, options)
                if old is not None:
                    check(detector.after_operator, operator, arguments, options, old, result)
                return result
            finally:
                thread.is_busy = was_busy
                set_compiler(compiler)

        return never_compile(pass_on_operator)

    @never_compile
    def pass_on_function(
        self, context: Any, phase: str, function: Any, arguments: Any, options: Any
    ) -> Any:
        """The forward or the backward of a custom Function. Dynamo may compile that as usual."""
        detector, thread = self.detector, self.thread
        was_quiet = thread.is_in_checked_backward
        call = self.check_alone(detector.before_function, context, phase, arguments)
        try:
            result = function(*arguments, **options)
        finally:
            thread.is_in_checked_backward = was_quiet
        if call:
            self.check_alone(detector.after_function, call, result)
        return result

    def on_suspicion(self, suspicion: Suspicion) -> None:
        def at_end_of_backward() -> None:
            """In case no operator comes after the node."""
            self.check_alone(self.detector.settle, suspicion)

        self.kernels.add_copies()  # The NaN must not get away in one.
        torch.autograd.Variable._execution_engine.queue_callback(never_compile(at_end_of_backward))

    @never_compile
    def check_alone(self, test: Any, *arguments: Any) -> Any:
        """The same as `check`, outside a kernel."""
        compiler, thread = set_compiler(None), self.thread
        was_busy = thread.is_busy
        try:
            thread.is_busy = True
            if was_busy or self.is_off():
                return None
            suspicion = thread.suspicion
            if suspicion and suspicion.node is not current_node():
                self.check(self.detector.settle, suspicion)
            return self.check(test, *arguments)
        finally:
            thread.is_busy = was_busy
            set_compiler(compiler)

    def check(self, test: Any, subject: Any, *arguments: Any) -> Any:
        """Sends the test's result if that is a report. A test that fails gives None."""
        try:
            # These hide pyext's own calls from subclasses, autograd and modes.
            with native.DisableTorchFunction(), native._AutoDispatchBelowAutograd():  # noqa: SIM117
                with native._DisableTorchDispatch():
                    found = test(subject, *arguments)
        except Exception as error:
            reraise_if_from_signal_handler(error)
            self.on_failure(subject, error)
            return None
        if type(found) is not Report:
            return found
        self.send(found)
        return None

    def on_failure(self, subject: object, error: Exception) -> None:
        name = vars(subject).get("name") or type(subject).__name__
        if name not in self.unchecked and not isinstance(error, RecursionError):
            self.unchecked.add(name)
            why = describe(error).partition("\n")[0]
            self.session.tell("notice", text=f"break-on-nan could not check {name}: {why}")

    def send(self, report: Report) -> None:
        numbers = " ".join(
            str(number)
            for number, options in self.watches.items()
            if options["inf"] or not report.is_infinity
        )
        if numbers and report.is_arrival:
            self.session.tell("remark", numbers, report.text())
        elif numbers:
            self.detector.on_stop(report)
            self.session.stop("watch", numbers, report.text())
