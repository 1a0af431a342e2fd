"""Writes down what Python itself gives for each expression that py-print must read."""

import array
import collections

import numpy as np
import torch

from support import json, native


class Longer(list):
    def __len__(self):
        return 99


class Shaped(torch.Tensor):
    @property
    def shape(self):
        return "its own"


class Plain(list):
    shape = "a class's attribute"


x = torch.ones(2, 3, 4)
batch = {"a.b": x.permute(2, 0, 1)[1:], "empty": torch.ones(0, 3, dtype=torch.bfloat16)}
model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU())
model(torch.ones(3)).sum().backward()
scalar, meta, sparse = torch.tensor(True), torch.ones(5, device="meta"), torch.eye(3).to_sparse()
a = np.arange(24, dtype="i2").reshape(2, 3, 4)
backwards, swapped, words = a.T[::-1], np.ones(3, ">f8"), np.array(["ab", "c"])
view = memoryview(a)
longer, shaped, plain = Longer(), x.as_subclass(Shaped), Plain([1])
sized = [[1, 2], (), "größe", b"abc", bytearray(5), {1: 2}, {1, 2, 3}, frozenset(), range(1, 9, 3)]
sized += [collections.deque("abcd"), collections.OrderedDict(a=1), array.array("d", [1]), plain]

OF_TENSORS = [
    "shape",
    "size()",
    "ndim",
    "dim()",
    "numel()",
    "stride()",
    "dtype",
    "device",
    "device.type",
    "data_ptr()",
    "nbytes",
    "element_size()",
    "is_contiguous()",
    "requires_grad",
    "is_cuda",
    "shape[1:]",
    "shape[::-1]",
]
OF_ARRAYS = [
    "shape",
    "ndim",
    "size",
    "strides",
    "dtype",
    "dtype.name",
    "itemsize",
    "nbytes",
    "ctypes.data",
    "shape[-1]",
]
TENSORS = ["x", "x[1,::2]", "batch['a.b']", "batch['empty']", "model[0].weight.grad", "scalar"]
expressions = [
    *(f"{tensor}.{fact}" for tensor in TENSORS for fact in OF_TENSORS),
    *(f"{each}.{fact}" for each in ("a", "backwards", "swapped", "a[1,1:]") for fact in OF_ARRAYS),
    *(f"len(sized[{i}])" for i in range(len(sized))),
    *[
        "x.shape[0]",
        "x.size(-1)",
        "x.size(dim=1)",
        "x.stride(0)",
        "x.size()[1]",
        "len(x)",
        "len(x.shape)",
    ],
    *[
        "meta.device",
        "meta.shape",
        "sparse.shape",
        "words.shape",
        "words.dtype",
        "words.itemsize",
        "len(a[0])",
        "len(model)",
        "plain.shape",
    ],
    *["view.shape", "view.strides", "view.nbytes", "len(view)", "model[0].bias.requires_grad"],
]
facts = {"reprs": {each: repr(eval(each)) for each in expressions}}
native.stop_here(json.dumps(facts).encode())
