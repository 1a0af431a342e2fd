"""For each seed on its input, dumps the core of a random model with one planted fault.

The core and the truth go into the working folder, and "done" is the answer.
"""

import contextlib
import json
import os
import random
import resource
import signal
import sys
import warnings

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 8
NAN = float("nan")
warnings.simplefilter("ignore")
torch.set_num_threads(1)


class Spoil(torch.autograd.Function):
    @staticmethod
    def forward(context, x, in_forward):
        context.in_forward = in_forward
        y = x.clone()
        if in_forward:
            y[0, 0, 0] = NAN
        return y

    @staticmethod
    def backward(context, gradient):
        return (gradient if context.in_forward else gradient * NAN), None


def blame(y):
    Site.node = (y.grad_fn.name(), y.grad_fn._sequence_nr())
    return y


def on_a_view(x):
    y = x * 1
    earlier = y.transpose(0, 1)
    y[0].sub_(1e4).log_()
    Site.kept = earlier  # whose grad_fn does not know of the write
    return blame(y)


def after_saving(x):
    y = -x.sigmoid()
    Site.kept = y.transpose(0, 1)
    return blame(y.sqrt_())


def after_overflow(x):
    big = blame(torch.exp(x.abs() + 1e3))
    return (x + big).abs() - big


def in_one_chunk(x):
    first, second = blame(Spoil.apply(x, True)).chunk(2, dim=-1)
    return torch.cat([first + 1, second.sin()], dim=-1)


def through_hook(x):
    y = blame(x + 1)
    y.register_hook(lambda gradient: gradient * NAN)
    return y


def interrupt(x):
    def refuse(_gradient):
        raise InterruptedError

    y = x + 0
    y.register_hook(refuse)
    return y


FAULTS = {
    "forward": [
        lambda x: x + blame(torch.log(x - 1e4)),
        lambda x: blame((x * 0) / (x - x)),
        lambda x: blame(x + NAN),
        lambda x: blame((x.abs() + 2).acos_()),
        after_overflow,
        lambda x: blame(Spoil.apply(x, True)),
        on_a_view,
        after_saving,
        in_one_chunk,
    ],
    "backward": [
        lambda x: x + blame(torch.sqrt(x * 0)),
        lambda x: torch.where(x > 1e4, blame(torch.sqrt(x - 1e4)), x),
        lambda x: x + blame((x - x).pow(0.5)),
        lambda x: blame(Spoil.apply(x, False)),
        through_hook,
    ],
}


class Site:
    """A place in a layer where the fault may be."""

    node = kept = None

    def __init__(self):
        self.fault = None

    def __call__(self, x):
        return self.fault(x) if self.fault else x


class Layer(nn.Module):
    def __init__(self, chance):
        super().__init__()
        self.kind = chance.choice([name for name in dir(self) if name.startswith("run_")])
        self.sites = [Site(), Site(), Site()]
        self.a = nn.Linear(WIDTH, WIDTH, bias=chance.random() < 0.7)
        self.b = nn.Linear(WIDTH, WIDTH)
        self.act = chance.choice([torch.relu, torch.tanh, nn.functional.gelu, torch.sigmoid])
        extras = {
            "run_residual": lambda: nn.LayerNorm(WIDTH),
            "run_attention": lambda: nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True),
            "run_convolution": lambda: nn.Sequential(nn.Conv1d(4, 4, 3, 1, 1), nn.BatchNorm1d(4)),
            "run_recurrent": lambda: nn.GRU(WIDTH, WIDTH, batch_first=True),
        }
        self.extra = extras.get(self.kind, nn.Identity)()

    def forward(self, x):
        return self.sites[2](getattr(self, self.kind)(self.sites[0](x), self.sites[1]))

    def run_plain(self, x, site):
        return self.b(self.act(site(self.a(x))))

    def run_residual(self, x, site):
        return x + self.b(site(self.act(self.a(self.extra(x)))))

    def run_branches(self, x, site):
        left = self.act(self.a(x))
        return left * self.b(site(x)) + x

    def run_gate(self, x, site):
        value, gate = site(self.a(x)).chunk(2, dim=-1)
        return self.b(torch.cat([value * gate.sigmoid(), gate], dim=-1))

    def run_in_place(self, x, site):
        y = self.b(site(self.a(x).relu_()))
        y += x
        y[:, 0] *= 0.5
        return y

    def run_saving_nothing(self, x, site):
        return (site(self.a(x).transpose(1, 2) + 1) - 2).transpose(1, 2) + self.b.bias

    def run_attention(self, x, site):
        mask = nn.Transformer.generate_square_subsequent_mask(4)
        return self.b(site(self.extra(self.a(x), src_mask=mask)))

    def run_convolution(self, x, site):
        return self.b(self.act(site(self.extra(self.a(x)))))

    def run_recurrent(self, x, site):
        return self.b(site(self.extra(self.a(x))[0]))

    def run_checkpoint(self, x, site):
        return self.b(site(checkpoint(lambda y: self.act(self.a(y)), x, use_reentrant=False)))


class Net(nn.Module):
    def __init__(self, chance):
        super().__init__()
        self.embed = nn.Embedding(10, WIDTH)
        self.layers = nn.ModuleList(Layer(chance) for _ in range(chance.randint(4, 9)))
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def crash(truth, model):
    gradients = {name: each.grad for name, each in model.named_parameters()}
    truth["node"] = Site.node
    truth["nan_gradients"] = [
        f"model.{name}.grad"
        for name, gradient in gradients.items()
        if gradient is not None and gradient.isnan().any()
    ]
    with open("truth.json", "w") as file:
        json.dump(truth, file)
    os.kill(os.getpid(), signal.SIGABRT)


def train(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    model = Net(chance)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    direction = ["forward", "backward"][seed % 2]
    layer = chance.randrange(len(model.layers))
    faults = FAULTS[direction]
    model.layers[layer].sites[chance.randrange(3)].fault = faults[seed // 2 % len(faults)]
    moments = {
        "forward": ["before"] * 3 + ["stepped"],
        "backward": ["after", "during", "interrupted"],
    }
    moment = chance.choice([*moments[direction], "retained"])
    truth = {"pass": direction, "layer": layer, "count": len(model.layers), "moment": moment}

    tokens = torch.randint(10, (2, 4))
    if moment == "interrupted" and layer > 0:
        model.layers[layer - 1].sites[0].fault = interrupt
        for each in model.parameters():
            each.grad = torch.ones_like(each)  # as an earlier batch leaves it
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    assert loss.isnan().item() == (direction == "forward")
    if moment == "during":
        model.embed.weight.register_post_accumulate_grad_hook(lambda _: crash(truth, model))
    if moment != "before":
        with contextlib.suppress(InterruptedError):
            loss.backward(retain_graph=moment == "retained")
    if moment == "stepped":
        optimizer.step()
    crash(truth, model)


resource.setrlimit(resource.RLIMIT_CORE, [resource.getrlimit(resource.RLIMIT_CORE)[1]] * 2)
# The first optimizer imports much, which each child would do again.
torch.optim.SGD([torch.ones(1)])
for line in sys.stdin:
    if os.fork() == 0:
        train(int(line))
    os.wait()
    print("done", flush=True)
