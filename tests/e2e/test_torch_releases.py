"""One real process of each release of torch for which pyext has a layout."""

import json
import shutil

import pytest

from tools.dev.environments import Environment
from tools.layouts.torch import LAYOUTS

from .harness.lab import pyext
from .harness.reports import assert_whole, functions

RELEASES = sorted(
    {path.name.split("-")[1] for path in LAYOUTS.glob("*.json")},
    key=lambda release: int(release.split(".")[1]),
)
# The first two have the older string ABI there, and conda-forge may lack the others.
FROM_PYPI = ("2.5", "2.6", "2.11", "2.15", "2.16")
PROGRAM = """import torch
class Parked(torch.autograd.Function):
    @staticmethod
    def forward(context, x): return x * 2
    @staticmethod
    def backward(context, gradient):
        weights, plain = WEIGHTS, torch.tensor([[1, 2], [3, 4]]).t()
        native.stop_here(truth(torch=torch.__version__))
        return gradient
WEIGHTS = torch.tensor([0.5, 1.5], requires_grad=True)
Parked.apply(WEIGHTS.exp()).sum().backward()
"""


@pytest.fixture
def python(request):
    """PyPI's build takes up to 7 GB with CUDA's libraries, so each environment is removed again."""
    release = request.param
    conda = () if release in FROM_PYPI else (f"pytorch={release}.*=cpu*",)
    pip = ("--no-compile", "--no-cache-dir", f"torch=={release}.*")
    environment = Environment(f"release-{release}", "python3", conda, pip)
    try:
        assert environment.install()
        yield str(environment.path)
    finally:
        shutil.rmtree(environment.prefix, ignore_errors=True)


@pytest.mark.wide
@pytest.mark.parametrize("python", RELEASES, indirect=True)
def test_tensors_and_autograd(lab, python, request):
    with lab.running([python, lab.write("debian", PROGRAM)[1]]) as child:
        commands = ["py-locals", "autograd-queue", "autograd-graph", "py-native-bt --json"]
        variables, queue, graph, stack = (
            pyext("dump", child.pid, "-x", c).stdout for c in commands
        )
    assert lab.truth()["torch"].startswith(request.node.callspec.params["python"] + ".")
    assert "weights = <Tensor [2] float32 cpu requires_grad: 0.5, 1.5>" in variables
    assert "plain = <Tensor [2, 2] int64 cpu strides=[1, 2]: 1, 3, 2, 4>" in variables
    assert "ParkedBackward" in queue
    assert "ExpBackward0" in graph
    assert "AccumulateGrad" in graph
    (process,) = json.loads(stack)["processes"]
    assert_whole(process)
    assert "torch::autograd::Engine::evaluate_function" in functions(process["threads"][0])
