"""break-on-nan with CUDA tensors. It has never run on a GPU."""

import sys

import pytest

from tests.e2e.harness.debuggers import run_debugger

PROGRAM = """import torch
class Root(torch.nn.Module):
    def forward(self, x):
        return x.sqrt() * 0
model = torch.nn.Sequential(torch.nn.Identity(), Root())
x = torch.tensor([4.0, 0.0], device="cuda", requires_grad=True)
graph = torch.cuda.CUDAGraph()
with torch.no_grad():
    model(x)
    with torch.cuda.graph(graph):
        model(x)
    model(x - 1)
model(x).sum().backward()
"""


@pytest.mark.torch
@pytest.mark.usefixtures("gpu")
def test_a_nan_on_the_device_in_forward_and_on_autograds_thread(job):
    (job.folder / "nans.py").write_text(PROGRAM)
    # The check runs in the program, so the debugger's own support for CUDA has no part in it.
    _, forward, backward = run_debugger(
        "cuda-gdb",
        ["break-on-nan", "run", "continue"],
        argv=[sys.executable, "nans.py"],
        launcher=True,
        cwd=job.folder,
        env=job.env,
    )
    print(forward, backward)
    assert "could not check" not in forward + backward
    assert "aten::sqrt made a NaN in model.1 (Root)" in forward
    assert "float32 (2) on cuda:0, -1 to 3" in forward
    assert "the backward node SqrtBackward0 made a NaN in model.1 (Root)" in backward
    assert "forward at nans.py:4" in backward
