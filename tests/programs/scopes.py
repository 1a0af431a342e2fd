"""Variables in cells, globals, instances and containers, three Python frames deep."""

import ctypes
import gc
import sys

from support import Callback, native, truth

LIMIT = 10
gc.disable()  # which would trip over the damaged lists


class Plain:
    kind = "class attribute"

    def __init__(self, backwards):
        if backwards:
            self.b, self.a = 2, 1
        else:
            self.a, self.b = 1, 2

    @property
    def total(self):
        return self.a + self.b


class Slotted:
    __slots__ = ("unset", "x")

    def __init__(self):
        self.x = [Plain(False)]


def damaged():
    """A list whose middle item is memory that holds no object."""
    junk = ctypes.create_string_buffer(b"\x01" * 64)
    items = ["before", None, "after"]
    header = object.__basicsize__
    array = ctypes.c_void_p.from_address(id(items) + header + 8).value
    ctypes.c_void_p.from_address(array + 8).value = ctypes.addressof(junk)
    return junk, items


def dangling():
    """A list whose middle item has been freed."""
    # Of a size that nothing else has, so that its memory is not used again.
    rare = type("Rare", (), {"__slots__": [f"slot{n}" for n in range(53)]})
    items = ["before", rare(), "after"]
    ctypes.pythonapi.Py_DecRef(ctypes.py_object(items[1]))
    return items


def outer(shared, step):
    def inner(argument):
        first, second, with_dict = Plain(False), Plain(True), Plain(False)
        with_dict.__dict__["c"] = with_dict
        slotted = Slotted()
        batch = {"x": (1, slotted), 3: "three", (1, 2): "pair", "a b]": "odd", "é": 1}
        deep = [[[[[[[[[[[[1]]]]]]]]]]]]
        long = list(range(1000))
        gone = 1
        del gone
        _junk, overwritten = damaged()
        facts = truth(line=sys._getframe().f_lineno + 2)
        freed = dangling()
        native.stop_here(facts)
        return shared, argument, first, second, batch, deep, long, overwritten, freed

    def middle():
        inner(step + 1)

    native.call_back(Callback(middle))


outer("in a cell", 41)
