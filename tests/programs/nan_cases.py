"""Stops with the NaNs that its argument names."""
# ruff: noqa: F841, PLC0415, RUF006

import asyncio
import math
import os
import sys
import threading
from math import inf, nan

from support import native, truth

if sys.argv[1] not in ("plain", "many"):
    import numpy as np
if sys.argv[1] not in ("plain", "many", "threads", "frames"):
    import torch
    from torch import nn


def stop(**facts):
    native.stop_here(truth(**facts))


def in_thread(name, function, *arguments):
    started = threading.Event()
    threading.Thread(target=function, args=(started, *arguments), name=name, daemon=True).start()
    started.wait()


def park(started):
    started.set()
    threading.Event().wait()


def threads():
    def handle(started, size):
        logits = np.full(size, np.nan)
        park(started)

    def score(started):
        scores = np.array([1.0, np.nan, np.inf])
        mean = np.float32("nan")
        park(started)

    in_thread("first", handle, 1)
    in_thread("second", handle, 2)
    in_thread("scorer", score)
    masked = np.ma.masked_invalid([1.0, np.nan])
    half_masked = np.ma.array([np.nan, 1.0, np.nan], mask=[True, False, False])
    stop()


class Box:
    pass


def plain():
    def counter():
        total = math.nan

        def add():
            return total

        return add

    def batches():
        held = [math.nan]
        yield

    async def serve():
        latency = math.nan
        await asyncio.Event().wait()

    async def main():
        task = asyncio.ensure_future(serve())
        await asyncio.sleep(0)
        loss = 1.5  # which hides the caller's
        stop()

    loss, best, ratio = nan, inf, complex(0, nan)
    keyed = {"a b": nan, "it's": nan, "\x1b[2J": nan, "`x`": nan, (1, 2): nan, Box(): nan}
    box = Box()
    setattr(box, "no name", [nan])
    members = {frozenset([float("nan")])}
    add, generator = counter(), batches()
    next(generator)
    asyncio.run(main())


def many():
    history = [1.0] * 5 + [nan] * 50
    deep = [nan]
    for _ in range(40):
        deep = [deep]
    stop()


def frames():
    import pandas as pd

    table = pd.DataFrame({"age": [31.0, np.nan], "size": [1.0, 2.0], "mixed": ["a", np.nan]})
    table["mixed"] = table["mixed"].astype(object)
    table["nullable"] = pd.array([1.0, None], dtype="Float64")
    twice = pd.DataFrame([[1.0, np.nan]], columns=["a", "a"])
    column = pd.Series([np.nan, 1.0, np.nan])
    stop()


def encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
    return nn.TransformerEncoder(layer, 12)


def spoil_backward(_module, _inputs, y):
    return y + torch.sqrt(y * 0)


def nan_names(model, gradients=True):
    return [
        f"model.{name}.grad" if gradients else f"model.{name}"
        for name, each in model.named_parameters()
        if (each.grad if gradients else each).isnan().any()
    ]


def gradients():
    model = encoder()
    optimizer = torch.optim.AdamW(model.parameters())
    model.layers[7].register_forward_hook(spoil_backward)
    model(torch.randn(2, 4, 8)).pow(2).mean().backward()
    stop(paths=nan_names(model))


def clipped():
    model = encoder()
    model.layers[3].register_forward_hook(spoil_backward)
    loss = model(torch.randn(2, 4, 8)).pow(2).mean()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    stop()


def stepped():
    model = nn.ModuleDict({"a-b": nn.Linear(2, 2), "c": nn.Linear(2, 2)})
    optimizer = torch.optim.Adam(model.parameters())
    model["c"](torch.ones(2)).sum().backward()
    model["a-b"](torch.full([2], nan)).sum().backward()
    optimizer.step()
    stop()


def forward():
    best = torch.tensor(inf)
    model = encoder()
    model.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(4))
    model.layers[7].linear1.register_forward_hook(lambda _module, _inputs, y: torch.log(y))
    with torch.autograd.set_detect_anomaly(True, check_nan=False):
        loss = model(torch.randn(2, 4, 8), mask=model.mask).pow(2).mean()
    stop()


def bad_input():
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2))
    batch = {"x": torch.tensor([[[1.0, nan]]])}
    loss = model(batch["x"]).sum()
    stop()


def unseen():
    from torch.utils.checkpoint import checkpoint

    weight = torch.ones(2, requires_grad=True)
    packed = checkpoint(torch.sin, weight * 2, use_reentrant=False)
    released = weight.exp().sum()
    released.backward()
    sparse = torch.tensor([nan]).to_sparse()
    stop()


def scratch():
    # This makes torch.empty fill its memory with NaN.
    torch.use_deterministic_algorithms(True)
    scores = torch.randn(6, 2, 4, requires_grad=True).log_softmax(2)
    loss = nn.functional.ctc_loss(scores, torch.tensor([[1, 2], [3, 0]]), [6, 3], [2, 1])
    stop(
        unwritten=loss.grad_fn.next_functions[0][0]
        .next_functions[0][0]
        ._saved_result1.isnan()
        .any()
        .item()
    )


def shard(*modules):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = torch.distributed.HashStore()
    output = os.dup(1)
    os.dup2(2, 1)  # Some builds of gloo print as they connect.
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    os.dup2(output, 1)
    mesh = init_device_mesh("cpu", (1,))
    for module in modules:
        fully_shard(module, mesh=mesh)


def sharded_forward():
    model = encoder()
    model.layers[7].linear1.register_forward_hook(lambda _module, _inputs, y: torch.log(y))
    shard(*model.layers, model)
    loss = model(torch.randn(2, 4, 8)).sum()
    stop()
    torch.distributed.destroy_process_group()


def sharded():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    shard(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    torch.sqrt(model(torch.ones(2, 4)) * 0).sum().backward()
    optimizer.step()
    weight = model[0].weight
    counts = {}
    for name, each in model.named_parameters():
        counts[f"model.{name}"] = each.to_local().isnan().sum().item()
        counts[f"model.{name}.grad"] = each.grad.to_local().isnan().sum().item()
    stop(counts=counts)
    torch.distributed.destroy_process_group()


def language_model():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=50, num_hidden_layers=6, **sizes))
    in_forward = sys.argv[2] == "forward"
    fault = (lambda _module, _inputs, y: torch.log(y)) if in_forward else spoil_backward
    model.model.layers[4].mlp.up_proj.register_forward_hook(fault)
    tokens = torch.randint(50, (2, 8))
    output = model(tokens, labels=tokens)
    if not in_forward:
        output.loss.backward()
    stop()


globals()[sys.argv[1]]()
