"""For each name on its input, builds that graph, says "ready", and keeps it until the next name."""
# ruff: noqa: F841

import functools
import gc
import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

NAN, INF = float("nan"), float("inf")
torch.set_num_threads(1)


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def stack(count=4, at=1, fault=None):
    model = nn.Sequential(*[nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(count)])
    if fault:
        model[at].append(Call(fault))
    return model


def data():
    return torch.randn(3, 4)


def bad_data():
    return torch.full((3, 4), NAN)


def in_forward(x):
    return (x - 2).log()


def in_backward(x):
    return x + (x * 0).sqrt()


def wait():
    print("ready", flush=True)
    return sys.stdin.readline()


class Fused(torch.autograd.Function):
    @staticmethod
    def forward(context, x, scale):
        inner = (x * scale).log()
        context.save_for_backward(inner, scale)
        return inner * 2


def custom_intermediate():
    scale = -torch.ones(4)
    model = stack(fault=lambda x: Fused.apply(x.abs(), scale))
    loss = model(data()).sum()
    return wait()


def custom_input():
    scale = torch.full([4], NAN)
    model = stack(fault=lambda x: Fused.apply(x.abs(), scale))
    loss = model(data()).sum()
    return wait()


def compiled():
    model = stack(fault=in_forward)
    output = torch.compile(model, backend="aot_eager")(data())
    logged = output.detach()
    return wait()


def nan_metric():
    model = stack(fault=in_backward)
    output = model(data())
    loss, rare = output.pow(2).mean(), output[output > 5].mean()
    loss.backward()
    return wait()


def nan_metric_of_a_freed_output():
    model = stack(fault=in_backward)
    output = model(data())
    loss, rare = output.pow(2).mean(), output[output > 5].mean()
    del output
    loss.backward()
    return wait()


def finite_metric(*, retain_graph=False):
    model = stack()
    output = model(data())
    loss, mean = (output - 2).sqrt().mean(), output.mean()
    loss.backward(retain_graph=retain_graph)
    return wait()


def finite_metric_and_retained_graph():
    return finite_metric(retain_graph=True)


def two_losses():
    maker, critic = stack(2), stack(2)
    fake = maker(data())
    critic_loss = critic(fake.detach()).sum()
    critic_loss.backward()
    critic.zero_grad()
    maker_loss = (critic(fake) * 0).sqrt().sum()
    maker_loss.backward()
    return wait()


def lost_term():
    model = stack()
    hidden = model[:2](data())
    main = model[2:](hidden).pow(2).mean()
    (main + (hidden * 0).sqrt().sum()).backward()
    return wait()


def earlier_step():
    model = stack()
    (model(data()) * 0).sqrt().sum().backward()
    loss = model(data()).pow(2).sum()
    return wait()


def batch_norm(*, training=False):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4))
    batch = data()
    batch[0, 0] = INF
    loss = model(batch).sum()
    if not training:
        loss = model.eval()(data()).sum()
    return wait()


def training_batch_norm():
    return batch_norm(training=True)


def batch_norm_of_bad_data():
    model, batch = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 4)), bad_data()
    loss = model(batch).sum()
    return wait()


def checkpoints(*, use_reentrant=False, wrap=lambda layer: layer, fault=in_forward):
    model, hidden = stack(8, 5, fault), data().requires_grad_()
    for layer in model:
        hidden = checkpoint(wrap(layer), hidden, use_reentrant=use_reentrant)
    loss = hidden.sum()
    return wait()


def many_common_causes():
    return checkpoints(fault=lambda x: in_forward(x.exp().sqrt().pow(2).reciprocal() * 0))


def reentrant():
    return checkpoints(use_reentrant=True)


def reentrant_method():
    return checkpoints(use_reentrant=True, wrap=lambda layer: functools.partial(layer.__call__))


def reentrant_partial():
    return checkpoints(
        use_reentrant=True, wrap=lambda layer: functools.partial(nn.Sequential.forward, layer)
    )


def reentrant_closure():
    return checkpoints(use_reentrant=True, wrap=lambda layer: lambda x: layer(x * 1))


def infinite_loss():
    model = stack()
    loss = -(model(data()) * 0).log().mean()
    return wait()


name = sys.stdin.readline()
while name:
    gc.collect()
    torch.manual_seed(0)
    name = globals()[name.strip()]()
