"""Convenience functions for conditions on tensors, as in `break f if $_shape(x, 0) == 2`."""

from __future__ import annotations

import gdb

from .values import native_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .control import GdbControl

TENSOR = 'TENSOR is a C++ expression, or a string with a name such as "arg0".'
# Each one's parameters, its expression for the core, and its help.
FUNCTIONS = {
    "_tensor": (
        ["CONDITION"],
        "{}",
        "Evaluate a string as break-if does, calling nothing in the program.\n"
        'For example: break f if $_tensor("arg0.shape == (2, 3)")',
    ),
    "_shape": (["TENSOR", "DIM"], "{}.shape[{}]", f"A tensor's size in one dimension.\n{TENSOR}"),
    "_ndim": (["TENSOR"], "{}.ndim", f"A tensor's number of dimensions.\n{TENSOR}"),
    "_numel": (["TENSOR"], "{}.numel()", f"A tensor's number of elements.\n{TENSOR}"),
}


# By a breakpoint's number. If gdb gets a condition for a pending breakpoint, it disables that
# breakpoint at the next library that does not have its location.
_until_bound: dict[int, str | None] = {}


def set_tensor_condition(number: int, condition: str) -> None:
    quoted = condition.replace("\\", "\\\\").replace('"', "'" if "'" not in condition else '\\"')
    _until_bound[number] = f'$_tensor("{quoted}")' if condition else None
    for each in gdb.breakpoints():
        _set_if_bound(each)


def _set_if_bound(breakpoint: gdb.Breakpoint) -> None:
    if breakpoint.number in _until_bound and not breakpoint.pending:
        breakpoint.condition = _until_bound.pop(breakpoint.number)


def _text_of(value: gdb.Value) -> str | None:
    kind = value.type.strip_typedefs()
    is_text = kind.code == gdb.TYPE_CODE_ARRAY and kind.target().sizeof == 1
    return value.string("utf-8") if is_text else None


class TensorFunction(gdb.Function):
    def __init__(self, name: str, control: GdbControl) -> None:
        self._parameters, self._template, text = FUNCTIONS[name]
        self._usage = f"${name}({', '.join(self._parameters)})"
        self.__doc__ = f"{text}\nUsage: {self._usage}"
        super().__init__(name)
        self._control = control
        vars(self)["invoke"] = control.core.hold_signals(
            self._invoke, if_interrupted=1, message_type=gdb.GdbError
        )

    def _invoke(self, *arguments: gdb.Value) -> int | str:
        try:
            return self._evaluate(arguments)
        except (self._control.core.error, gdb.error) as error:
            raise gdb.GdbError(f"pyext: {error}") from None

    def _evaluate(self, arguments: tuple[gdb.Value, ...]) -> int | str:
        control = self._control
        if len(arguments) != len(self._parameters):
            raise gdb.error(f"the usage is {self._usage}.")
        text = _text_of(arguments[0])
        if text is None and self._parameters[0] == "CONDITION":
            raise gdb.error("$_tensor takes a string, in double quotes.")
        subject = native_value(arguments[0]) if text is None else None
        if text is None and subject is None:
            raise gdb.error(f"a value of type {arguments[0].type} is no tensor.")
        expression = self._template.format(text or "_", *map(int, arguments[1:]))
        # In a condition the thread stands still, though gdb says that it runs.
        thread = gdb.selected_thread()
        outer = control.in_callback
        control.in_callback = outer or bool(thread and thread.is_running())
        control.state.changes += control.in_callback
        try:
            return control.core.session.evaluate(expression, subject)
        finally:
            control.state.changes += control.in_callback
            control.in_callback = outer


def install_functions(control: GdbControl) -> None:
    for name in FUNCTIONS:
        TensorFunction(name, control)
    gdb.events.breakpoint_modified.connect(control.core.hold_signals(_set_if_bound))
