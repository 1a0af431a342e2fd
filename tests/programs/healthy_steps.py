"""Runs the named healthy workloads, and prints a digest of each one's results and of the RNG."""

import hashlib
import sys

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

NAN = float("nan")


def training(model, x, **autocast):
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    for _ in range(2):
        optimizer.zero_grad()
        with torch.autocast("cpu", **autocast or {"enabled": False}):
            loss = model(x).float().square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return [loss, *model.parameters(), *(each.grad for each in model.parameters())]


def encoder():
    return nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)


def uninitialized():
    """In this mode, torch fills new memory with NaN."""
    torch.use_deterministic_algorithms(True)
    x = torch.ones(2, 3, 3)
    empty = torch.empty(2, 3, 3)
    assert empty.isnan().all()
    empty[0].copy_(x[0])
    empty.index_put_((torch.tensor([0]),), x[:1])
    empty.view(-1)[:4].clone(), torch.cat([empty, x]), empty.double(), x.new_empty(3).t()
    results = [
        torch.add(x, 1, out=torch.empty_like(x)),
        torch.baddbmm(empty, x, x, beta=0),
        torch.ones(2).resize_(100).normal_(),
        torch.empty_strided((2, 2), (1, 2)).uniform_(),
    ]
    torch.use_deterministic_algorithms(False)
    return results


def on_purpose():
    x = torch.arange(4.0, requires_grad=True)
    filled = [
        torch.full((2,), NAN),
        torch.full_like(x, NAN),
        torch.tensor(NAN),
        torch.ones(2).fill_(NAN),
        functional.pad(x, (1, 1), value=NAN),
    ]
    masked, chosen = x.masked_fill(x > 2, NAN), torch.where(x > 2, NAN, x)
    total = (masked * 2).nansum() + (chosen + 1).nan_to_num().sum()
    total.backward()
    return [*filled, total, x.grad]


def masked_derivatives():
    x = torch.zeros(3, 3, requires_grad=True)
    terms = x.norm(), x.std(), x.pow(0), x.sinc(), x.prod(), x.norm(3), torch.cdist(x, x)
    sum(each.sum() for each in terms).backward()
    return [x.grad]


def numbers():
    """A Python number has rules of its own for precision and for the type of the result."""
    tensors = [
        each.to(dtype)
        for each in (torch.tensor(3.3), torch.tensor([3.3, 7.7]))
        for dtype in (torch.bfloat16, torch.float32, torch.float64, torch.int32)
    ]
    return [
        result
        for x in tensors
        for n in (0.1, 3)
        for result in (x * n, x / n, n - x, x % n, x // n, n**x, x.fmod(n), x.xlogy(n))
    ]


def plain():
    return training(encoder(), torch.randn(2, 5, 16))


def autocast():
    return training(encoder(), torch.randn(2, 5, 16), dtype=torch.bfloat16)


def inference():
    with torch.inference_mode():
        return [encoder().eval()(torch.randn(2, 5, 16)), nn.LSTM(4, 4)(torch.randn(3, 4))[0]]


def checkpoints():
    layer, x = encoder(), torch.randn(2, 5, 16, requires_grad=True)
    for reentrant in True, False:
        checkpoint(layer, x, use_reentrant=reentrant).square().sum().backward()
    return [x.grad]


def sparse_and_meta():
    table = nn.Embedding(9, 4, sparse=True)
    table(torch.tensor([1, 2, 1])).sum().backward()
    torch.optim.SparseAdam(table.parameters()).step()
    matrix = torch.eye(4).to_sparse_csr()
    on_meta = encoder().to("meta")(torch.empty(2, 5, 16, device="meta")) * 2
    nested = torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]) * 2
    sizes = torch.tensor(on_meta.shape)
    return [
        table.weight,
        matrix @ torch.randn(4, 2),
        (matrix * 2).values(),
        sizes,
        *nested.unbind(),
    ]


class Cube(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x**3

    @staticmethod
    def setup_context(context, inputs, _output):
        context.save_for_backward(*inputs)

    @staticmethod
    def backward(context, gradient):
        return 3 * context.saved_tensors[0] ** 2 * gradient


def transforms():
    x = torch.randn(3, 2)
    return [
        torch.vmap(torch.func.grad(lambda row: Cube.apply(row).sum()))(x),
        torch.func.hessian(lambda row: row.sin().prod())(x[0]),
        torch.jit.trace(lambda y: y.cos() * 2, x)(x) if hasattr(torch.jit, "trace") else x,
    ]


def errors():
    try:
        torch.linalg.cholesky(-torch.eye(2))
    except torch.linalg.LinAlgError as error:
        return [torch.tensor(list(str(error).encode()))]


def compiled(backend="aot_eager"):
    """The count of graphs shows that Dynamo has compiled all of the program, and none of pyext."""

    def function(x):
        y = Cube.apply(layer(x))
        torch._dynamo.graph_break()
        return torch.compiler.disable(Cube.apply)(y).tanh()

    layer, x = nn.Sequential(nn.Linear(4, 4), nn.Dropout()), torch.randn(3, 4, requires_grad=True)
    torch.compile(function, backend=backend)(x).sum().backward()
    counters = torch._dynamo.utils.counters
    assert counters["stats"]["unique_graphs"] >= 2
    return [x.grad, torch.tensor([counters["stats"]["unique_graphs"], counters["frames"]["total"]])]


def inductor():
    return compiled("inductor")


def distributed():
    from torch.distributed import tensor  # noqa: PLC0415

    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    results = training(nn.parallel.DistributedDataParallel(encoder()), torch.randn(2, 5, 16))
    mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (1,))
    x = tensor.distribute_tensor(torch.randn(4, 4, requires_grad=True), mesh, [tensor.Shard(0)])
    (x * x * 2).sum().backward()
    results.append(x.grad.full_tensor())
    torch.distributed.destroy_process_group()
    return results


def loader():
    data = torch.utils.data.TensorDataset(torch.randn(8, 2))
    batches = torch.utils.data.DataLoader(data, 4, num_workers=1, collate_fn=lambda b: b[0][0] * 2)
    return list(batches)


def transformers():
    import transformers  # noqa: PLC0415

    sizes = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    tokens, mask = torch.randint(3, 64, (2, 8)), torch.ones(2, 8, dtype=torch.long)
    mask[0, :3] = 0
    results = []
    for kind, attention in ("llama", "sdpa"), ("llama", "eager"), ("gpt2", "eager"):
        config = transformers.AutoConfig.for_model(kind, **sizes, bos_token_id=1, eos_token_id=2)
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
        optimizer = torch.optim.AdamW(model.parameters())
        model(tokens, attention_mask=mask, labels=tokens).loss.backward()
        optimizer.step()
        results += model.parameters()
        results.append(
            model.generate(tokens, attention_mask=mask, max_new_tokens=3, pad_token_id=0)
        )
    return results


for name in sys.argv[1:]:
    torch.manual_seed(0)
    digest = hashlib.sha256()
    for each in [*globals()[name](), torch.get_rng_state()]:
        digest.update(f"{each.dtype} {each.tolist()}".encode())
    print("digest of", name, digest.hexdigest(), flush=True)
