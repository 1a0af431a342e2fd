"""Looks at tensors with torch's own operators, so on any device. `Watcher.check` calls these."""

from __future__ import annotations

from .library import WeakStorage, native, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

Tensor = torch.Tensor
PLAIN_CLASSES = Tensor, torch.nn.Parameter
USUAL_DTYPES = frozenset((torch.float32, torch.float64, torch.float16, torch.bfloat16))
STRIDED = torch.strided
INFINITY = float("inf")
LARGEST_COPY = 1 << 16  # in elements


def has_floats(tensor: Any) -> bool:
    dtype = tensor.dtype
    return dtype in USUAL_DTYPES or bool(dtype.is_floating_point or dtype.is_complex)


def stored(tensor: Any) -> Any:
    """A dense tensor with its floats. None if it has none, or they cannot be read now."""
    if not has_floats(tensor):
        return None
    if type(tensor) not in PLAIN_CLASSES and native._dispatch_keys(tensor).has(
        native.DispatchKey.Python
    ):
        return None  # The operators on its inner tensors are checked.
    if not tensor.is_cpu and (
        tensor.is_meta or (tensor.is_cuda and native._cuda_isCurrentStreamCapturing())
    ):
        return None
    if tensor.layout is STRIDED and not tensor.is_nested:
        return tensor
    if tensor.is_mkldnn:
        return tensor.to_dense()
    return tensor._values() if tensor.is_sparse else tensor.values()


def computable(dense: Any) -> Any:
    """Few operators take float8 or complex32."""
    dtype = dense.dtype
    if dtype in USUAL_DTYPES:
        return dense
    if dtype.is_complex:
        return dense if dtype.itemsize >= torch.complex64.itemsize else dense.to(torch.complex64)
    return dense.float()


def elements(value: Any) -> Any:
    dense = stored(value) if isinstance(value, Tensor) else None
    return None if dense is None else computable(dense)


def is_suspect(tensor: Any, *, with_inf: bool) -> bool:
    """Quick, and never wrongly False: any NaN or infinity shows in the sum."""
    dense = stored(tensor)
    if dense is None:
        return False
    total = computable(dense).sum().item()
    return bool(total - total != 0 if with_inf else total != total)


def marks(dense: Any, *, with_inf: bool) -> Any:
    return dense.isfinite().logical_not() if with_inf else dense.isnan()


def is_bad(value: Any, *, with_inf: bool) -> bool:
    """Whether a tensor or a number has a NaN, or on request an infinity."""
    if isinstance(value, Overwritten):
        return with_inf and value.has_inf
    if isinstance(value, (float, complex)):
        return value != value or (with_inf and abs(value) == INFINITY)
    dense = elements(value)
    return dense is not None and bool(marks(dense, with_inf=with_inf).any().item())


def flatten(named: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Takes lists of tensors or floats apart, and leaves a list of sizes whole."""
    flat: list[tuple[str, Any]] = []
    for name, value in named:
        if isinstance(value, (list, tuple)) and any(type(each) is not int for each in value):
            flat += flatten((f"{name}[{n}]", each) for n, each in enumerate(value))
        else:
            flat.append((name, value))
    return flat


class Overwritten:
    """What is left of a large tensor without a NaN, after an operator has changed it in place."""

    def __init__(self, tensor: Any, least: float, most: float) -> None:
        self.dtype, self.shape, self.device = tensor.dtype, tensor.shape, tensor.device
        self.least, self.most = least, most
        self.has_inf = least == -INFINITY or most == INFINITY


def preserve(value: Any) -> Any:
    """Stands for an input that an operator is about to change."""
    if type(value) is list:
        return [preserve(each) for each in value]
    dense = stored(value) if isinstance(value, Tensor) else None
    if dense is None:
        return value
    if dense.numel() > LARGEST_COPY and dense.dtype in USUAL_DTYPES:
        least, most = (each.item() for each in (dense.amin(), dense.amax()))
        if least == least:
            return Overwritten(value, least, most)
    return dense.clone()


def storage_of(value: Any) -> int:
    """0 unless it is a tensor whose floats can be read."""
    dense = stored(value) if isinstance(value, Tensor) else None
    return 0 if dense is None else WeakStorage(dense).pointer


class WeakTensor:
    """Lasts as long as the tensor's memory, whichever views use that."""

    def __init__(self, tensor: Any) -> None:
        dense = stored(tensor)
        self.storage, self.dtype = WeakStorage(dense), dense.dtype
        self.geometry = dense.storage_offset(), dense.shape, dense.stride()

    def is_in(self, value: Any) -> bool:
        return bool(storage_of(value) == self.storage.pointer)

    def get(self) -> Any:
        storage = self.storage.get()
        if storage is None or not storage.nbytes():
            return None
        empty = torch.empty(0, dtype=self.dtype, device=storage.device)
        return empty.set_(storage, *self.geometry)


class KnownStorages:
    """The memory whose NaNs need no more words."""

    MOST = 10_000

    def __init__(self) -> None:
        self.known: dict[int, WeakStorage] = {}  # A weak reference keeps the address taken.

    def add(self, tensor: Any) -> None:
        if len(self.known) >= self.MOST:
            self.known = dict(list(self.known.items())[self.MOST // 2 :])
        storage = WeakStorage(stored(tensor))
        self.known.pop(storage.pointer, None)
        self.known[storage.pointer] = storage

    def has(self, value: Any) -> bool:
        return storage_of(value) in self.known
