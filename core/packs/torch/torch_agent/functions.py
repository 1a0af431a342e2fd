"""Hooks for what Python sees of autograd Functions and of operators that are defined late.

A Function may compute with NumPy or a kernel of its own, which the dispatcher never sees. So its
forward and backward are also checked as a whole.
"""

from __future__ import annotations

import _thread
import _weakref

from .library import never_compile, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .nans import Watcher

MISSING = object()


class Patches:
    """Attributes of torch's classes."""

    def __init__(self) -> None:
        self.made: list[tuple[type, str, object, object]] = []

    def set(self, owner: type, name: str, function: Any) -> None:
        self.made.append((owner, name, vars(owner).get(name, MISSING), function))
        setattr(owner, name, never_compile(function))

    def undo(self) -> None:
        while self.made:
            owner, name, old, new = self.made.pop()
            if vars(owner).get(name) is not new:
                continue  # The program has put its own over it. Ours now only passes calls on.
            if old is MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, old)


def hook_forward(watcher: Watcher, patches: Patches) -> None:
    """`apply` makes a context and then looks `forward` up. No other look-up gets the wrapper.

    To replace `apply` would miss a program that has kept `MyFunction.apply` in a variable.
    """
    module = torch.autograd.function
    fresh = vars(_thread)["_local"]()
    look_up = type.__getattribute__

    def on_context(context: Any, *_: object, **__: object) -> None:
        fresh.context = _weakref.ref(context)

    def on_attribute(kind: Any, name: str) -> Any:
        found = look_up(kind, name)
        if name != "forward":
            return found
        context = vars(fresh).pop("context", lambda: None)()
        if getattr(type(context), "_forward_cls", None) is not kind:
            return found

        def pass_on_forward(*arguments: Any, **options: Any) -> Any:
            return watcher.pass_on_function(context, "forward", found, arguments, options)

        vars(pass_on_forward)["__wrapped__"] = found
        return pass_on_forward

    for each in on_attribute.__code__.co_consts:
        if isinstance(each, type(on_attribute.__code__)):
            never_compile(each)
    patches.set(module.BackwardCFunction, "__init__", on_context)
    patches.set(module.FunctionMeta, "__getattribute__", on_attribute)


def hook_backward(watcher: Watcher, patches: Patches, name: str) -> None:
    owner = torch.autograd.function.BackwardCFunction
    original = vars(owner).get(name)

    def pass_on_backward(context: Any, *gradients: Any) -> Any:
        return watcher.pass_on_function(context, "backward", original, (context, *gradients), {})

    if original:
        patches.set(owner, name, pass_on_backward)


def hook_new_operators(watcher: Watcher, patches: Patches) -> None:
    """torch makes this object when Python first names an operator, and so before its first call."""
    owner = torch._ops.OpOverloadPacket
    original = owner.__init__

    def pass_on_packet(packet: Any, *arguments: Any, **options: Any) -> None:
        original(packet, *arguments, **options)
        watcher.on_packet(packet._qualified_op_name, packet._overload_names)

    patches.set(owner, "__init__", pass_on_packet)


def hook_classes(watcher: Watcher, patches: Patches) -> None:
    hook_forward(watcher, patches)
    hook_backward(watcher, patches, "apply")
    hook_backward(watcher, patches, "apply_boxed")
    hook_new_operators(watcher, patches)
