"""Stops inside a layer of a model, with tensors of every awkward kind at hand."""

import collections
import warnings

import numpy as np
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from support import native, truth

warnings.simplefilter("ignore")


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(_context, tensor):
        return tensor * 2


class Probe(nn.Linear):
    def forward(self, x):
        native.stop_here(truth(grad_fn=x.grad_fn.name()))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.Linear(3, 3)
        self.linear1 = Probe(3, 2)

    def forward(self, x):
        return self.linear1(self.norm(x))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Identity(), Block()])
        self.heads = nn.ModuleDict({"a": nn.Linear(1, 1)})
        self.register_buffer("scale", torch.tensor([1.0, float("inf")]))

    def forward(self, batch):
        return self.layers[1](batch["x"])


model = Model()
model.heads["a"].weight.grad = torch.tensor([[float("nan")]])
grid = torch.arange(24.0).reshape(2, 3, 4)
holes = torch.arange(12.0).reshape(3, 4)
holes[1, 2] = float("nan")
recent = collections.deque([{model.heads: torch.tensor(float("nan"))}])
picture = torch.zeros(3, 2, 4)
picture[2, 0, 0] = 1
custom = Twice.apply(torch.ones(1, requires_grad=True))
meta = torch.empty(2, 3, device="meta")
sparse = torch.eye(3).to_sparse()
csr = torch.eye(3).to_sparse_csr()
quantized = torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8)
nested = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])
symbolic = FakeTensorMode(shape_env=ShapeEnv()).from_tensor(torch.ones(4, 5), static_shapes=False)
resized = torch.ones(4)
resized.untyped_storage().resize_(0)
capsule = torch.utils.dlpack.to_dlpack(grid[0].T)
strings = np.array(["a"])
number = np.float32(1.5)
large = torch.arange(3000 * 1500, dtype=torch.int32).reshape(3000, 1500).T
model({"x": torch.ones(2, 3)})
