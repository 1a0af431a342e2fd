"""Puts a Python function in the way of each operator, in every thread.

It is a kernel for the dispatch key BackendSelect, which every call has and most operators skip.
That key comes last before the device's own kernel: after autograd, autocast, vmap, modes and tensor
subclasses. A TorchDispatchMode would not do. It holds in one thread only, it makes torch choose
other formulas, which round differently, and it turns torch.compile off.
"""

from __future__ import annotations

import sys

from agent.signals import OWN_FILE

from .library import native, torch
from .operators import COPY, Operator, has_kernel, may_be_checked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

KEY = native.DispatchKey.BackendSelect
BELOW = native._dispatch_keyset_full_after(KEY)
NUMBER_TYPES = {float: torch.float64, int: torch.int64, bool: torch.bool, complex: torch.complex128}
# Their kernels keep more of a number's precision than a tensor of the result's type has.
TAKE_NUMBERS = "add", "sub", "mul", "div", "floor_divide"
OVERRIDE_WARNING = r"(?s).*Overriding a previously registered kernel"


def is_free(name: str) -> bool:
    return not has_kernel(name, "BackendSelect") or bool(
        native._dispatch_kernel_for_dispatch_key_is_fallthrough(name, KEY)
    )


class Kernels:
    def __init__(self, make_kernel: Callable[[Operator], Any]) -> None:
        self.make_kernel = make_kernel
        self.seen: set[str] = set()
        self.hooked: dict[str, Any] = {}  # the kernels
        self.libraries: list[Any] = []
        self.is_closed = False

    def add_new(self) -> None:
        self.add(set(native._dispatch_get_all_op_names()) - {COPY})

    def add_copies(self) -> None:
        self.add([COPY])

    def add(self, names: Iterable[str]) -> None:
        kernels, seen = {}, set()
        for name in set(names) - self.seen:
            try:
                operator = Operator(name) if may_be_checked(name) and is_free(name) else None
            except RuntimeError:  # It has kernels, but no schema yet.
                continue
            seen.add(name)
            if operator and operator.can_be_checked():
                kernels[name] = self.make_kernel(operator)
                kernels[name].owner = self  # See close().
        if kernels and not self.is_closed:
            self.hooked.update(kernels)
            self.register(kernels)
        self.seen |= seen

    def register(self, kernels: dict[str, Any]) -> None:
        # torch warns once if a kernel lies over another. The agent may not import a module.
        filters = sys.modules["warnings"].filters
        silence = "ignore", sys.modules["re"].compile(OVERRIDE_WARNING), Warning, None, 0
        filters.insert(0, silence)
        try:
            libraries: dict[str, Any] = {}
            for name, kernel in kernels.items():
                namespace = name.partition("::")[0]
                if namespace not in libraries:
                    libraries[namespace] = native._dispatch_library(
                        "IMPL", namespace, "", OWN_FILE, 0
                    )
                    self.libraries.append(libraries[namespace])
                libraries[namespace].impl(name, KEY, kernel, True)
        finally:
            if silence in filters:
                filters.remove(silence)

    def close(self) -> None:
        """Makes the dispatcher skip the key again.

        The kernels are covered and not freed, since another thread may be waiting for the GIL
        inside one. Each holds this object, and so its own registration, for good.
        """
        self.is_closed = True
        self.register(dict.fromkeys(self.hooked, torch.library.fallthrough_kernel))
        self.hooked = {}


def pass_on_call(operator: Operator, keys: Any, arguments: Any, options: Any) -> Any:
    for position in operator.tensor_positions:
        if position < len(arguments) and type(arguments[position]) in NUMBER_TYPES:
            return pass_on_numbers(operator, keys & BELOW, arguments, options)
    return operator.handle.redispatch_boxed(keys & BELOW, *arguments, **options)


def pass_on_numbers(operator: Operator, keys: Any, arguments: Any, options: Any) -> Any:
    """In `x * 2`, the 2 is a tensor with a special mark. It reaches Python as a number."""
    key = keys.highestPriorityTypeId()
    with native.DisableTorchFunction():
        if operator.stem in TAKE_NUMBERS and has_kernel(operator.name, key):
            return operator.call_with_key(key, *arguments, **options)
        operands = [arguments[n] for n in operator.tensor_positions if n < len(arguments)]
        with native._DisableTorchDispatch(), native._DisableFuncTorch():
            arguments = [
                as_tensor(each, operands, promotes=operator.stem != "copy")
                if n in operator.tensor_positions and type(each) in NUMBER_TYPES
                else each
                for n, each in enumerate(arguments)
            ]
    return operator.handle.redispatch_boxed(keys, *arguments, **options)


def as_tensor(number: Any, operands: list[Any], *, promotes: bool) -> Any:
    """One that leads to the same type of result as the number does."""
    dtype = torch.uint64 if type(number) is int and number >> 63 > 0 else NUMBER_TYPES[type(number)]
    tensor = torch.scalar_tensor(number, dtype=dtype, device="cpu")
    other = next((each for each in operands if each is not number and each is not None), number)
    if not promotes or torch.result_type(other, tensor) == torch.result_type(other, number):
        return tensor
    return tensor.to(torch.result_type(other, number))
