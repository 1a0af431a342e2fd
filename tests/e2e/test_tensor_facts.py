"""py-print reads len(x), x.shape and the like, and prints what Python would."""

import pytest

from .harness.lab import script
from .harness.matrix import wide

REFUSED = {
    "len(longer)": "takes its __len__, and pyext runs no code. Use py-eval.",
    "shaped.shape": "Shaped defines its own shape, and pyext runs no code. Use py-eval.",
    "x.sum()": "use py-eval",
    "x.T": "Use py-eval",
    "a.numel()": "use py-eval",
    "x[None].stride()": "libraries differ on such a slice",
    "sparse.data_ptr()": "it is sparse",
    "x.shape[3]": "index 3 is out of range for torch.Size([2, 3, 4])",
    "len(scalar)": "has no dimensions",
    "len(model[0])": "Linear, which has no length",
    "nothing.shape": "'nothing' not found",
}


def lines(reprs):
    return [f"global '{expression}' = {text}\n" for expression, text in reprs.items()]


def options(reprs):
    return [word for expression in reprs for word in ("-x", f"py-print {expression}")]


@pytest.mark.parametrize("torch", ["torch-2.14", wide("torch-2.5")])
def test_live_process(lab, torch):
    with lab.running(script(torch, "tensor_facts.py")) as child:
        reprs = lab.truth()["reprs"]
        assert lab.pyext("dump", child.pid, *options(reprs)).stdout.splitlines(True) == lines(reprs)
        for expression, text in REFUSED.items():
            assert text in lab.pyext("dump", child.pid, *options([expression]), status=1).stderr


@pytest.mark.wide
def test_core(lab):
    argv = script("torch-2.14", "tensor_facts.py")
    core = lab.kernel_core(argv)
    reprs = lab.truth()["reprs"]
    assert lab.pyext("core", core, *options(reprs)).stdout.splitlines(True) == lines(reprs)
    for debugger in ("gdb", "lldb", "cuda-gdb-13"):
        assert lab.debug(debugger, options(reprs)[1::2], argv=argv, core=core) == lines(reprs)
