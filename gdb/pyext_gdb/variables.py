"""Native variables for an editor. core/frontends/dap/native_variables.h explains each method."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading

import gdb

from pyext_binding import as_operand
from pyext_records import NativeVariable

from .console import setting
from .contents import Contents, as_held, contents_of
from .values import native_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .contents import Child

SECONDS_FOR_A_CALL = 5
INTEGERS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL)
PLACE = "_pyext_place"  # a convenience variable


@contextlib.contextmanager
def _only_reading() -> Iterator[None]:
    with setting("may-call-functions", "off"), setting("may-write-memory", "off"):
        if gdb.parameter("may-call-functions"):
            raise gdb.error("gdb refuses `set may-call-functions off`, so it could run code.")
        yield


@contextlib.contextmanager
def _calls_allowed() -> Iterator[None]:
    """A call runs only in its own thread, passes the breakpoints, and has a time limit."""
    pid, struck = gdb.selected_inferior().pid, []

    def strike() -> None:
        struck.append(True)
        os.kill(pid, signal.SIGSTOP)

    timer = threading.Timer(SECONDS_FOR_A_CALL, strike)
    enabled = [each for each in gdb.breakpoints() if each.number > 0 and each.enabled]

    def before_call(event: object) -> None:
        if isinstance(event, gdb.InferiorCallPreEvent) and not timer.ident:
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            timer.start()  # The thread must not get gdb's signals.
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    gdb.events.inferior_call.connect(before_call)
    try:
        for each in enabled:
            each.enabled = False
        with setting("scheduler-locking", "on"):
            yield
    except gdb.error as error:
        if struck:
            raise gdb.error(f"the call was ended after {SECONDS_FOR_A_CALL} s.") from None
        if "was signaled" in str(error) or "received signal" in str(error):
            raise gdb.error("the call crashed, and gdb has returned from it.") from None
        raise gdb.error(str(error).partition("\n")[0]) from None
    finally:
        timer.cancel()
        gdb.events.inferior_call.disconnect(before_call)
        for each in enabled:
            each.enabled = True


class _Variable:
    """Keeps the way to a value, as gdb's values do not change when the program does."""

    def __init__(self, name: str, expression: str, find: Callable[[], gdb.Value]) -> None:
        self.name, self.expression, self.find = name, expression, find
        self.line = 0
        self.owner: _Variable | None = None  # of a member
        self.field: gdb.Field | None = None
        self._contents: Contents | None = None

    def refresh(self) -> None:
        self._contents = None

    def contents(self) -> Contents:
        if not self._contents:
            self._contents = contents_of(as_held(self.find()))
        return self._contents

    def child(self, child: Child, find: Callable[[], gdb.Value]) -> _Variable:
        written = self.expression and child.expression
        made = _Variable(child.name, written and written.format(as_operand(self.expression)), find)
        if child.name == "*":
            made.name += self.name
        made.owner, made.field = self, child.field
        return made

    def member(self, position: int) -> gdb.Value:
        return self.contents().member(position)

    def item(self, position: int) -> gdb.Value:
        return self.contents().item(position)

    def place(self) -> str:
        """What to assign to. A bit field, and a value in a register, have no address."""
        value = self.find()
        if value.type.strip_typedefs().code == gdb.TYPE_CODE_REF:
            value = value.referenced_value()
        if value.address is not None and not (self.field and self.field.bitsize):
            gdb.set_convenience_variable(PLACE, value.address)
            return f"(*${PLACE})"
        if self.owner and self.field and self.field.name:
            return f"{self.owner.place()}.{self.field.name}"
        if not self.expression:
            raise gdb.error("this value is not stored in the program, so it cannot be set.")
        return f"({self.expression})"


def _symbols_in_scope(frame: gdb.Frame) -> list[gdb.Symbol]:
    try:
        block: gdb.Block | None = frame.block()
    except RuntimeError:  # It has no debug information.
        return []
    place = frame.find_sal()
    file = place.symtab.filename if place.symtab else ""

    def is_in_scope(symbol: gdb.Symbol) -> bool:
        if not symbol.is_variable:
            return symbol.is_argument
        is_later = 0 < place.line < symbol.line and symbol.symtab.filename == file
        return not is_later and symbol.name not in ("__func__", "__PRETTY_FUNCTION__")

    symbols: list[gdb.Symbol] = []
    while block and not block.is_static and not block.is_global:
        symbols[:0] = filter(is_in_scope, block)
        block = None if block.function else block.superblock
    return symbols


def _value_of(symbol: gdb.Symbol) -> gdb.Value:
    return symbol.value(gdb.selected_frame())


def _kept(value: gdb.Value) -> Callable[[], gdb.Value]:
    """For the result of an expression that must not be evaluated again."""
    address = value.address if value.type.strip_typedefs().code != gdb.TYPE_CODE_REF else None
    return (lambda: value) if address is None else address.dereference


class GdbVariables:
    def __init__(self) -> None:
        self._variables: dict[int, _Variable] = {}
        self._last_handle = 0

    def locals(self) -> list[NativeVariable]:
        symbols = _symbols_in_scope(gdb.selected_frame())
        innermost = {symbol.name: symbol for symbol in symbols}
        found = []
        with _only_reading():
            for symbol in symbols:
                expression = symbol.name if innermost[symbol.name] is symbol else ""
                variable = _Variable(symbol.name, expression, functools.partial(_value_of, symbol))
                variable.line = symbol.line
                found.append(self._add(variable))
        return found

    def members(self, handle: int, limit: int) -> list[NativeVariable]:
        owner = self._variables[handle]
        with _only_reading():
            return [
                self._add(owner.child(child, functools.partial(owner.member, position)))
                for position, child in enumerate(owner.contents().members[:limit])
            ]

    def items(self, handle: int, first: int, count: int) -> list[NativeVariable]:
        owner = self._variables[handle]
        with _only_reading():
            return [
                self._add(owner.child(child, functools.partial(owner.item, position)))
                for position, child in enumerate(owner.contents().items(first, count), first)
            ]

    def read(self, handle: int) -> NativeVariable:
        with _only_reading():
            return self._describe(handle)

    def evaluate(self, expression: str, may_change: bool) -> NativeVariable:
        if may_change:
            with _calls_allowed():
                find = _kept(gdb.parse_and_eval(expression))
        elif "$_shell" in expression:
            raise gdb.error("$_shell would run a command.")
        else:
            find = functools.partial(gdb.parse_and_eval, expression)
        with _only_reading():
            try:
                find()
            except gdb.error as error:
                if "may-call-functions" in str(error):
                    raise gdb.error("this needs a call of a function in the program.") from None
                raise
            return self._add(_Variable(expression, expression, find))

    def assign(self, handle: int, expression: str) -> None:
        with _only_reading():
            place = self._variables[handle].place()
        with _calls_allowed():
            gdb.parse_and_eval(f"{place} = ({expression})")

    def refresh(self) -> None:
        for each in self._variables.values():
            each.refresh()

    def forget(self) -> None:
        self._variables.clear()

    def _add(self, variable: _Variable) -> NativeVariable:
        self._last_handle += 1
        self._variables[self._last_handle] = variable
        return self._describe(self._last_handle)

    def _describe(self, handle: int) -> NativeVariable:
        variable = self._variables[handle]
        type_name, is_pointer, number, known = "", False, None, None
        try:
            value = variable.find()
            type_name = str(value.type)
            contents = variable.contents()
            with contextlib.suppress(gdb.error):  # It may be optimised out.
                held = as_held(value)
                code = held.type.strip_typedefs().code
                is_pointer = code == gdb.TYPE_CODE_PTR
                number = int(held) if code in INTEGERS and abs(int(held)) < 1 << 63 else None
                known = native_value(value)
        except Exception as error:  # A pretty-printer can raise anything.
            is_gone = "optimized out" in str(error)
            contents = Contents("<optimized out>" if is_gone else f"<{error}>")
        return NativeVariable(
            name=variable.name,
            type=type_name,
            text=contents.text,
            expression=variable.expression,
            handle=handle,
            line=variable.line,
            is_pointer=is_pointer,
            needs_preview=contents.needs_preview,
            member_count=len(contents.members),
            item_count=contents.item_count,
            number=number,
            known=known if known and known.content else None,
        )
