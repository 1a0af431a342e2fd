"""Keeps the main thread busy in one library's kernels. The argument names the library."""

# ruff: noqa: PLC0415

import os
import sys


def transformers():
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=2, n_embd=256, n_head=4, vocab_size=1000, n_positions=64)
    model = GPT2LMHeadModel(config)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(1000, (4, 64))

    def step():
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def onednn():
    import torch

    assert torch.backends.mkldnn.is_available()
    layer, images = torch.nn.Conv2d(64, 64, 3), torch.randn(4, 64, 56, 56, requires_grad=True)
    return lambda: layer(images).sum().backward()


def onnxruntime():
    import numpy as np
    import onnxruntime as ort
    from onnx import TensorProto, helper, numpy_helper

    weights = {"w": np.ones((32, 32, 3, 3), np.float32), "m": np.ones((62, 512), np.float32)}
    steps = [("Conv", "xw", "a"), ("Tanh", "a", "b"), ("MatMul", "bm", "c"), ("Softmax", "c", "y")]
    graph = helper.make_graph(
        [helper.make_node(kind, list(inputs), [output]) for kind, inputs, output in steps],
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 32, 64, 64))],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    inputs = {"x": np.ones((1, 32, 64, 64), np.float32)}
    return lambda: session.run(None, inputs)


def numba():
    import numpy as np
    from numba import njit

    @njit
    def smooth(values):
        total = 0.0
        for value in np.sort(values):
            total += np.sin(value) if value > 0.5 else value / (1 + total)
        return total

    values = np.random.rand(100_000)
    return lambda: smooth(values)


def jax():
    import jax as library
    import jax.numpy as jnp

    library.config.update("jax_cpu_enable_async_dispatch", False)
    gradient = library.jit(library.grad(lambda w, x: jnp.sin(jnp.tanh(x @ w)).sum()))
    weights, inputs = jnp.ones((64, 64)), jnp.ones((512, 64))
    return lambda: gradient(weights, inputs).block_until_ready()


def polars():
    import numpy as np
    import polars as pl

    table = pl.DataFrame({"key": np.arange(200_000) % 1000, "value": np.random.rand(200_000)})

    def step():
        table.group_by("key").agg(pl.col("value").mean()).sort("value")
        table["value"].sort().cum_sum()

    return step


if hasattr(os, "sched_setaffinity"):  # Each library sizes its pools by this.
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
step = globals()[sys.argv[1]]()
step()
print("stopped", flush=True)
while True:
    step()
