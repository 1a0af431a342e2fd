"""py-eval. control/evaluation.h has the debugger's half, and writes the request."""

from __future__ import annotations

from .destinations import store
from .modules import c_module
from .signals import OWN_FILE
from .texts import cut, describe, name_of
from .time_limit import Stopped, TimeLimit
from .variables import assign, locals_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

SOURCE_FILE = "<py-eval>"
ONLY_AST = 0x400


def compile_source(source: str, *, is_expression: bool) -> tuple[CodeType, CodeType | None]:
    """The statements, and the expression at their end if there is one."""
    if is_expression:
        nothing = compile("", SOURCE_FILE, "exec", dont_inherit=True)
        return nothing, compile(source, SOURCE_FILE, "eval", dont_inherit=True)
    ast = c_module("_ast")
    tree: Any = compile(source, SOURCE_FILE, "exec", ONLY_AST, dont_inherit=True)
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = compile(
            ast.Expression(tree.body.pop().value), SOURCE_FILE, "eval", dont_inherit=True
        )
    return compile(tree, SOURCE_FILE, "exec", dont_inherit=True), last


def run(statements: CodeType, last: CodeType | None, frame: FrameType) -> object:
    names, own = frame.f_globals, locals_of(frame)
    codes = [statements, last] if last else [statements]
    # A lambda or a comprehension sees no local names of the code around it, only global ones.
    if own is not names and any(type(each) is type(c) for c in codes for each in c.co_consts):
        names = own = {**names, **own}
    before = own if own is frame.f_globals else dict(own)
    try:
        exec(statements, names, own)
        return eval(last, names, own) if last else None
    finally:
        if before is not own:
            changed = {n: v for n, v in own.items() if n not in before or before[n] is not v}
            assign(frame, changed, [name for name in before if name not in own])


def where_raised(error: BaseException) -> str:
    entry, place = error.__traceback__, ""
    while entry:
        code = entry.tb_frame.f_code
        if code.co_filename not in (OWN_FILE, SOURCE_FILE):
            place = f"\n  in {code.co_name} at {code.co_filename}:{entry.tb_lineno}"
        entry = entry.tb_next
    return place


def evaluate(
    request: dict[str, Any], stack: list[FrameType], kept: dict[int, object]
) -> tuple[str, str]:
    """Returns the outcome and its text. A result that is to stay alive goes into `kept`."""
    interrupted = bytearray(1)  # The debugger finds it by this name, and sets it.
    frame = stack[request["depth"]] if request["depth"] < len(stack) else None
    if not frame or id(frame.f_code) != request["code"]:
        return "error", "Python does not have the selected frame among those of this thread."
    outcome = "error"

    def value_of(expression: str) -> object:
        return run(*compile_source(expression, is_expression=True), frame)

    def work() -> str:
        nonlocal outcome
        try:
            statements, last = compile_source(
                request["source"], is_expression=request["is_expression"]
            )
            value = run(statements, last, frame)
            if request["destination"]:
                store(value, request["destination"], frame, kept, value_of)
                last = None
            text = cut(repr(value), request["length"]) if last else ""
        except Stopped:
            raise
        except BaseException as error:
            return describe(error) + where_raised(error)
        outcome = "value"
        if last and request["keep"]:
            kept[id(value)] = value
            outcome += f" {id(value)}"
        return text

    limit = TimeLimit(request["seconds"], interrupted)
    try:
        text = limit.run(work)
    except Stopped as error:
        text = where_raised(error)
    except BaseException as error:
        return "error", name_of(type(error))
    if limit.has_struck:
        return "interrupted" if interrupted[0] else "late", text if text.startswith("\n") else ""
    return outcome, text
