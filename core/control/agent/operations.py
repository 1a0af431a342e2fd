"""Tells which special methods an instruction can call.

Opcodes differ in each release of Python, and the agent may not import `dis`. So it compiles an
example of each operation, and takes the instruction that does the work from that.
"""

from __future__ import annotations

import sys

from .signals import OWN_FILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

CALL, GET, SET = "call", "get", "set"
SIGNS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip
# The last instruction of each statement does the work, apart from one that stores `r`.
EXAMPLES = {
    "r = x(y)": CALL,
    "r = x.a(y)": CALL,
    "r = x(a=y)": CALL,
    "r = x(*y)": CALL,
    "r = x.a": GET,
    "x.a = y": SET,
    **{f"r = x {sign} y": f"__{name}__ __r{name}__" for sign, name in SIGNS.items()},
    **{f"r {sign}= y": f"__i{name}__ __{name}__ __r{name}__" for sign, name in SIGNS.items()},
    "r = x[y]": "__getitem__",
    "r = x[y:y]": "__getitem__",
    "x[y] = y": "__setitem__",
    "x[y:y] = y": "__setitem__",
    "del x[y]": "__delitem__",
    "r = -x": "__neg__",
    "r = ~x": "__invert__",
    "r = x < y": "__lt__ __le__ __eq__ __ne__ __gt__ __ge__",
    "r = x in y": "__contains__",
}


def instructions_of(source: str) -> list[tuple[int, int]]:
    """Opcodes and their arguments, without the room that Python keeps for caches."""
    code = compile(source, OWN_FILE, "exec").co_code
    return [pair for pair in zip(code[::2], code[1::2]) if pair[0]]


class Operations:
    def __init__(self) -> None:
        ending = 1 if sys.version_info[:2] in ((3, 12), (3, 13)) else 2  # `return None`

        def last_of(source: str, skip: int = 0) -> tuple[int, int]:
            return instructions_of(source)[-1 - ending - source.startswith("r ") - skip]

        self.by_opcode: dict[int, str] = {}
        # From Python 3.11, one opcode has all arithmetic, and its argument says which.
        self.by_argument: dict[tuple[int, int], str] = {}
        shared = last_of("r = x + y")[0] if sys.version_info >= (3, 11) else None
        for source, operation in EXAMPLES.items():
            opcode, argument = last_of(source)
            if opcode == shared:
                self.by_argument[opcode, argument] = operation
            else:
                self.by_opcode.setdefault(opcode, operation)
        if sys.version_info[:2] == (3, 11):  # PRECALL can make the call itself.
            self.by_opcode[last_of("r = x(y)", skip=1)[0]] = CALL
        self.get_shift = last_of("r = x.a")[1] - 1  # The name `a` is the second.
        # An argument above 255 has its higher bytes in the instructions before.
        self.extended_argument = last_of("; ".join(f"x.a{n} = y" for n in range(256)), skip=1)[0]

    def at(self, code: CodeType, offset: int) -> str:
        """CALL, the names of special methods, or GET or SET and an attribute. Empty for none."""
        instructions = code.co_code
        argument, start = 0, offset
        # Before Python 3.12, a hook hears only of the first of such a run of instructions.
        while instructions[offset] == self.extended_argument:
            offset += 2
        while start >= 2 and instructions[start - 2] == self.extended_argument:
            start -= 2
        for byte in instructions[start + 1 : offset + 2 : 2]:
            argument = argument << 8 | byte
        opcode = instructions[offset]
        operation = self.by_opcode.get(opcode) or self.by_argument.get((opcode, argument), "")
        if operation == GET:
            is_method = argument & self.get_shift  # whose call comes later
            return "" if is_method else f"{GET} {code.co_names[argument >> self.get_shift]}"
        return f"{SET} {code.co_names[argument]}" if operation == SET else operation
