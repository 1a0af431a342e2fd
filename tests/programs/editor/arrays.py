"""Tensors and arrays for an editor to open. The truth is what their own libraries say."""
# ruff: noqa: F841 - the editor reads these variables

import json
import os
import sys

import numpy
import torch


def look():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU())
    model(torch.ones(1, 3)).sum().backward()
    turned = torch.arange(24.0).reshape(2, 3, 4).transpose(0, 2)
    array = numpy.arange(1_000_000, dtype=numpy.int64)[::-1]
    batch = torch.rand(4, 3, 8, 8)
    batch[1, 2, 3, 4] = float("nan")
    single, empty = torch.tensor(2.5), torch.zeros(0, 3)
    meta, sparse = torch.empty(2, 3, device="meta"), torch.eye(3).to_sparse()
    capsule = torch.utils.dlpack.to_dlpack(torch.tensor([7, 8]))
    finite = batch[batch.isfinite()].double()
    truth = {
        "turned": turned.tolist(),
        "grad": model[0].weight.grad.tolist(),
        "batch": {name: getattr(finite, name)().item() for name in ("min", "max", "mean", "std")},
    }
    with open(os.environ["PYEXT_TRUTH"], "w") as file:
        json.dump(truth, file)
    sys.stdout.flush()  # the stop
    print(model[0].weight[1, 2].item(), model[0].bias[0].item(), turned[3, 2, 1].item(), array[5])


look()
