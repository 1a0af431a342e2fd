"""Trains a random model for each seed, with one fault planted in it, and writes down where.

Usage: planted_nans.py FIRST_SEED COUNT. Each line of planted.jsonl is the truth of one seed.
"""

import inspect
import json
import random
import sys
import threading

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 8


class NumpyRoot(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        with np.errstate(invalid="ignore"):
            return torch.from_numpy(np.sqrt(x.detach().numpy()))

    @staticmethod
    def backward(_context, gradient):
        return gradient


class NumpyGradient(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x.clone()

    @staticmethod
    def backward(_context, gradient):
        with np.errstate(invalid="ignore"):
            return torch.from_numpy(np.sqrt(-1 - np.abs(gradient.numpy())))


class ZeroByZero(NumpyGradient):
    @staticmethod
    def backward(_context, gradient):
        return (gradient * 0) / (gradient * 0)


kept_apply = NumpyRoot.apply

# Each has the operator or node that is to be named, and is one line long.
FORWARD = [
    ("aten::log", lambda x: x + torch.log(-1 - x.abs())),
    ("aten::div.Tensor", lambda x: (x * 0) / (x * 0)),
    ("aten::sub.Tensor", lambda x: (x.abs() + 1e3).exp() - (x.abs() + 1e3).exp()),
    ("aten::_softmax", lambda x: x.masked_fill(x == x, -torch.inf).softmax(-1)),
    ("aten::sqrt_", lambda x: (-1 - x.abs()).sqrt_()),
    ("aten::mm", lambda x: (x[0] * 0).mm(torch.full((WIDTH, WIDTH), torch.inf)) + x),
    ("aten::_foreach_log", lambda x: torch._foreach_log([x.abs() + 1, -1 - x.abs()])[1]),
    ("NumpyRoot.forward", lambda x: kept_apply(-1 - x.abs())),
]
BACKWARD = [
    ("SqrtBackward0", lambda x: x + (x * 0).sqrt() * 0),
    ("PowBackward0", lambda x: x + (x * 0).pow(0.5) * 0),
    ("LogBackward0", lambda x: torch.where(x.abs() < 0, (x * 0).log(), x)),
    ("SqrtBackward0", lambda x: x + (x * 0).sqrt_() * 0),
    ("CopySlices", lambda x: x + (x * 0)[..., :1].sqrt_() * 0),
    ("AcosBackward0", lambda x: x + (x * 0 + 1).to(torch.float64).acos().float() * 0),
    ("NumpyGradient.backward", lambda x: NumpyGradient.apply(x)),  # noqa: PLW0108
    ("ZeroByZeroBackward", lambda x: ZeroByZero.apply(x)),  # noqa: PLW0108
]


class Leaf(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.inner = rng.choice(
            [
                lambda: nn.Linear(WIDTH, WIDTH),
                lambda: nn.LayerNorm(WIDTH),
                lambda: nn.Conv1d(4, 4, 3, padding=1),
                lambda: nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True),
                lambda: nn.Dropout(0.2),
                nn.GELU,
            ]
        )()
        self.scale = nn.Parameter(torch.ones(WIDTH))
        self.fault = None

    def forward(self, x):
        x = self.inner(x * self.scale)
        x = x + (x - x).norm()  # Its derivative makes a NaN, and masks it.
        return self.fault(x) if self.fault else x


class Group(nn.Module):
    def __init__(self, rng, depth, may_recompute):
        super().__init__()
        # None, or the kind of checkpoint.
        self.reentrant = rng.choice([None, None, True, False]) if may_recompute else None
        may_recompute = self.reentrant is None
        parts = [
            Group(rng, depth - 1, may_recompute) if depth and rng.random() < 0.6 else Leaf(rng)
            for _ in range(rng.randint(1, 3))
        ]
        named = {f"part_{n}": each for n, each in enumerate(parts)}
        self.parts = rng.choice([nn.ModuleList(parts), nn.ModuleDict(named)])

    def forward(self, x):
        for part in self.parts.children():
            if self.reentrant is None:
                x = x + part(x)
            else:
                x = x + checkpoint(part, x, use_reentrant=self.reentrant)
        return x


def train(model, x, *, with_backward):
    loss = model(x).square().mean()
    if with_backward:
        loss.backward()
    return loss


def run(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    model = Group(rng, 3, may_recompute=False)
    x = torch.randn(2, 4, WIDTH, requires_grad=True)
    assert train(model, x, with_backward=True).isfinite()
    assert x.grad.isfinite().all()

    name, fault = (FORWARD + BACKWARD)[seed % len(FORWARD + BACKWARD)]
    is_backward = (name, fault) in BACKWARD
    path, leaf = rng.choice([each for each in model.named_modules() if type(each[1]) is Leaf])
    leaf.fault = fault
    truth = {"name": name, "module": f"model.{path}", "line": inspect.getsourcelines(fault)[1]}
    with open("planted.jsonl", "a") as file:
        print(json.dumps({**truth, "is_backward": is_backward}), file=file)
    thread = threading.Thread(target=train, args=(model, x), kwargs={"with_backward": is_backward})
    if rng.random() < 0.3:
        thread.start()
        thread.join()
    else:
        thread.run()
    assert x.grad.isnan().any() == is_backward


torch.set_num_threads(1)
first, count = map(int, sys.argv[1:])
for seed in range(first, first + count):
    run(seed)
print("the end")
