"""Training code with one leak, which the first argument names. It stops once it has grown."""

import functools
import gc
import os
import sys

import torch

from support import native, truth


def make_model():
    layers = [torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.GELU()) for _ in range(3)]
    return torch.nn.Sequential(*layers)


def saved_by(node):
    if isinstance(node, torch.autograd.function.BackwardCFunction):
        return [each for each in node.saved_tensors if each is not None]
    found = []
    for name in dir(node):
        if name.startswith("_raw_saved_"):
            value = getattr(node, name[len("_raw") :])
            found += value if isinstance(value, tuple) else [value]
    return [each for each in found if each is not None]


def parts_of(tensor):
    if tensor.is_sparse:
        return [tensor._indices(), tensor._values()]
    return [tensor]


def storage_bytes():
    """By torch: the storages of all tensors, their gradients and what their graphs have saved."""
    tensors = [
        each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter)
    ]
    tensors += [each.grad for each in tensors if each.is_leaf and each.grad is not None]
    nodes, seen = [each.grad_fn for each in tensors], set()
    while nodes:
        node = nodes.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        nodes += [each for each, _ in node.next_functions]
        tensors += [node.variable] if hasattr(node, "variable") else []
        try:
            tensors += saved_by(node)
        except RuntimeError:  # Backward has released them.
            continue
    storages = [part.untyped_storage() for each in tensors for part in parts_of(each)]
    return sum({each.data_ptr(): each.nbytes() for each in storages if each.data_ptr()}.values())


def stop(**more):
    gc.collect()
    native.stop_here(truth(tensor_bytes=storage_bytes(), **more))


def evaluate():
    model, losses = make_model(), []
    for _ in range(30):
        losses.append(model(torch.randn(1024, 128)).pow(2).mean())
    stop()


def running_sum():
    model, total = make_model(), 0
    for _ in range(30):
        total += model(torch.randn(1024, 128)).pow(2).mean()
    stop()


def record_outputs(module):
    outputs = []
    module.register_forward_hook(lambda _module, _inputs, output: outputs.append(output.detach()))


def hook():
    model = make_model()
    record_outputs(model[1])
    for _ in range(100):
        model(torch.randn(1024, 128)).sum().backward()
    stop()


class Trainer:
    def __init__(self):
        self.model = make_model()
        self.history = {"step": [], "first_row": []}


def views():
    trainer = Trainer()
    with torch.no_grad():
        for step in range(100):
            trainer.history["step"].append(step)
            trainer.history["first_row"].append(trainer.model(torch.randn(1024, 128))[0])
    stop()


@functools.cache
def causal_mask(length):
    return torch.ones(length, length).tril()


def cache():
    for length in range(400, 480):
        causal_mask(length)
    stop()


def language_model():
    import transformers  # noqa: PLC0415

    sizes = {"n_layer": 2, "n_embd": 64, "n_head": 2, "vocab_size": 2000, "n_positions": 64}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    optimizer = torch.optim.AdamW(model.parameters())
    metrics = {"train": [], "validation": []}
    for _ in range(20):
        batch = torch.randint(2000, (8, 64))
        loss = model(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        metrics["train"].append(loss.item())
        metrics["validation"].append(model(batch, labels=batch).loss)
    stop()


def sharded():
    from torch.distributed.device_mesh import init_device_mesh  # noqa: PLC0415
    from torch.distributed.fsdp import fully_shard  # noqa: PLC0415

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    model = torch.nn.Linear(3000, 3000)
    fully_shard(model, mesh=init_device_mesh("cpu", (1,)))
    model(torch.randn(4, 3000)).sum().backward()
    stop()


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x + 1, None, x + 2)
        context.note = torch.ones(3000)
        return x * x


def kinds_of_node():
    """Each tensor that is saved has more than 1% of all bytes."""
    x = torch.randn(64, 64, requires_grad=True)
    norm = torch.nn.BatchNorm2d(4)
    kept = [
        (x + 1).exp() + 1,
        (x + 1) @ (x + 2) + 1,
        (x + 1)[torch.randint(64, (2000,)), torch.randint(64, (2000,))] + 1,
        torch.nn.functional.dropout(x + 1) + 1,
        torch.nn.functional.max_pool2d(norm(x.view(1, 4, 32, 32) + 1), 2) + 1,
        torch.nn.functional.scaled_dot_product_attention(*[x.view(1, 1, 64, 64) + 1] * 3) + 1,
        torch.where(x > 0, x, 2 * x).softmax(0) + 1,
        Square.apply(x + 1) + 1,
        torch.randn(64, 64).to_sparse(),
        x.detach()[3],
        torch.empty(10**6, device="meta"),
    ]
    stop(kept=len(kept))


def hidden_from_python():
    """Graphs whose saved tensors torch does not list. Each keeps one block, besides its result."""
    x = torch.randn(500, 500, requires_grad=True)
    in_view = x + 1
    in_view[:].mul_(torch.randn(500, 500))
    with torch.autograd.graph.saved_tensors_hooks(lambda t: [t.clone()], lambda box: box[0]):
        packed = (x + 1).sin()
    native.stop_here(truth(block=x.nbytes, shapes=[in_view.shape, packed.shape]))


def on_devices():
    """Storages that claim to be on GPUs. Nothing may read their memory."""
    make = torch._C._construct_storage_from_data_pointer
    first = make(0x7000_0000_0000, torch.device("cuda:0"), 3_000_000_000)
    second = make(0x7000_0000_0000, torch.device("cuda:1"), 2_000_000_000)
    native.stop_here(truth(sizes=[first.nbytes(), second.nbytes()]))


torch.set_num_threads(1)
globals()[sys.argv[1]]()
