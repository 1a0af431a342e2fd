"""Holds seeded random views of every dtype, and saves what torch and NumPy say is in them."""

import json
import random
import sys

import numpy as np
import torch

from support import native

chance = random.Random(int(sys.argv[1]))
torch.manual_seed(0)
folder = sys.argv[2]
SHAPES = [(), (1,), (7,), (0, 3), (3, 4), (2, 3, 4), (2, 1, 3, 2, 2, 3, 2), (40, 50)]
NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
NUMPY_TYPES += " complex64 complex128"
TORCH_TYPES = NUMPY_TYPES + " bfloat16 complex32 float8_e5m2 float8_e4m3fn float8_e5m2fnuz"
TORCH_TYPES += " float8_e4m3fnuz float8_e8m0fnu"


def random_bytes(shape, size, boolean):
    count = int(np.prod(shape)) * size
    return np.array([chance.randrange(2 if boolean else 256) for _ in range(count)], np.uint8)


def random_slices(shape, steps):
    return tuple(slice(chance.choice([None, 1]), None, chance.choice(steps)) for _ in shape)


def torch_view(name):
    dtype, shape = getattr(torch, name), chance.choice(SHAPES)
    raw = torch.tensor(
        random_bytes(shape, dtype.itemsize, name == "bool").tolist(), dtype=torch.uint8
    )
    view = raw.view(dtype).reshape(shape) if raw.numel() else torch.empty(shape, dtype=dtype)
    if chance.random() < 0.6:
        view = view[random_slices(shape, [1, 2])].permute(
            chance.sample(range(len(shape)), len(shape))
        )
    if chance.random() < 0.3:
        view = view.expand(2, *view.shape)
    if name in ("complex64", "complex128") and chance.random() < 0.7:
        view = view.conj()
    if name in ("complex64", "float32", "float64", "int32") and chance.random() < 0.5:
        view = view._neg_view()
    wide = view
    if name not in NUMPY_TYPES.split():
        wide = view.to(torch.complex64 if dtype.is_complex else torch.float32)
    return view, wide.resolve_conj().resolve_neg().numpy()


def numpy_view(name):
    dtype, shape = np.dtype(name), chance.choice(SHAPES)
    view = random_bytes(shape, dtype.itemsize, name == "bool").view(dtype).reshape(shape)
    if chance.random() < 0.3:
        view = view.view(dtype.newbyteorder(">"))
    if shape and chance.random() < 0.7:
        view = view[random_slices(shape, [1, 2, -1, -3])].T
    if chance.random() < 0.3:
        view = np.broadcast_to(view, (3, *view.shape))
    return view, view.astype(dtype)


held, facts = {}, {}
kinds = [(torch_view, name) for name in TORCH_TYPES.split() if hasattr(torch, name)]
kinds += [(numpy_view, name) for name in NUMPY_TYPES.split()]
for index, (make, name) in enumerate(kinds * 5):
    view, expected = make(name)
    key = f"t{index}"
    held[key] = memoryview(view) if make is numpy_view and index % 4 == 0 else view
    np.save(f"{folder}/{key}.expected.npy", expected)
    facts[key] = {"kind": type(held[key]).__name__, "dtype": name, "shape": list(view.shape)}
    facts[key]["negated"] = make is torch_view and (view.is_neg() or view.is_conj())
native.stop_here(json.dumps(facts).encode())
