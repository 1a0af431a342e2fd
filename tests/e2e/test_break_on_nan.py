"""break-on-nan, and the module's path at a stop. The programs say where the faults are."""

import json
import re
import signal
import subprocess

import pytest

from .harness.attached import Attached
from .harness.debuggers import TIMEOUT, is_lldb, pending_allowed
from .harness.matrix import PROGRAMS, prefix, program, wide
from .test_break_on_raise import debug, marked
from .test_py_eval import printed

STOP = re.compile(r"(?m)^break-on-nan \d+: (?!will stop)(.*)")
BOTH = [("gdb", "torch-2.14"), ("lldb", "torch-2.5")]


def with_transformers(lab):
    packages = next(prefix("transformers").glob("lib/python3.??/site-packages"))
    lab.env.update(PYTHONPATH=str(packages), HF_HUB_OFFLINE="1", HF_HOME=str(lab.folder))


@pytest.mark.parametrize(
    ("debugger", "python", "first", "count"),
    [
        ("gdb", "torch-2.14", 0, 16),
        wide("gdb", "torch-2.14", 16, 160),
        wide("lldb", "torch-2.5", 200, 64),
        wide("gdb", "torch-2.8", 300, 32),
        wide("gdb", "torch-pypi", 400, 32),
    ],
)
def test_the_planted_fault_is_named_every_time(lab, debugger, python, first, count):
    argv = [program(python), str(PROGRAMS / "planted_nans.py"), str(first), str(count)]
    commands = ["break-on-nan", "run", *["continue"] * count]
    _, *stops, end = lab.debug(debugger, commands, argv=argv, launcher=True)
    planted = list(map(json.loads, (lab.folder / "planted.jsonl").read_text().splitlines()))
    assert "the end" in end
    assert len(planted) == count
    for truth, stop in zip(planted, stops):
        (heading,) = STOP.findall(stop)
        assert f"{truth['name']} " in heading, stop
        assert heading.endswith(f" a NaN in {truth['module']} (Leaf)"), stop
        shown = stop.partition("Its forward call was at:")[2] if truth["is_backward"] else stop
        assert f"<lambda> at planted_nans.py:{truth['line']}\n" in shown, stop
        assert "no checked operator" not in stop


MODEL = """import torch
class Block(torch.nn.Module):
    def forward(s, x):
        shifted = x - 2
        return helper(0, shifted)  # call
def helper(_, value):
    return value.log()  # fault
class Net(torch.nn.Module):
    def __init__(s):
        super().__init__()
        s.layers = torch.nn.ModuleList([torch.nn.Identity(), Block()])
    def forward(s, x):
        for layer in s.layers:
            x = layer(x)
        return x
model = Net()
"""
STOPS = (
    MODEL
    + """import numpy
(torch.from_numpy(numpy.array([1, numpy.nan])) * 2 + 1).sum()  # outside
model(torch.tensor([[3.0, 4.0], [0.5, 6.0]])).exp().sum()
large = torch.arange(100_000.0).sub_(1)
large.sqrt_()  # large
padded = torch.ones(3).masked_fill(torch.tensor([True, False, False]), torch.nan)
(padded - torch.tensor([0, 0, 2])).sqrt()  # padded
torch.tensor([1e6]).half()  # overflow
@torch.library.custom_op("mine::spoil", mutates_args=())
def spoil(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy() * numpy.nan)
spoil(torch.ones(2))  # custom
torch.tensor(-1.0).log()
print("the end")
"""
)


@pytest.mark.parametrize(("debugger", "python"), BOTH)
def test_what_a_stop_shows(lab, debugger, python):
    looks = ["py-bt", "py-locals", "py-eval value.min().log().item()", "print-tensor value"]
    commands = ["break-on-nan", "break-on-nan --inf", "run", *looks, *["continue"] * 4]
    commands += ["break-on-nan --list", "break-on-nan --delete 3", "break-on-nan 1"]
    commands += ["break-on-nan --delete", "continue"]
    cost, _, first, stack, variables, value, tensor, *rest = debug(
        lab, debugger, python, STOPS, commands
    )
    large, padded, overflow, custom, listed, unknown, misused, _, end = rest

    def at(mark):
        return f"program.py:{marked(STOPS, '# ' + mark)[0]}\n"

    assert "times as long" in cost
    assert first.count("no checked operator made has reached aten::mul.Tensor.") == 1
    assert first.count("no checked operator") == 1
    assert at("outside") in first
    assert STOP.findall(first) == ["aten::log made a NaN in model.layers.1 (Block)"]
    assert "self   = float32 (2, 2), -1.5 to 4, at 0x" in first
    assert "The first is result[1, 0], where self is -1.5." in first
    assert at("fault") in first
    assert first.count("layers.1") == 1
    assert "forward [layers.1]\n" in stack
    assert "<pyext>" not in stack
    assert "value = " in variables
    assert "nan" in printed(value).splitlines()
    assert "-1.5" in tensor

    assert "float32 (100000), -1 to 99998\n" in large
    assert at("large") in large
    assert "The first is result[2], where self is -1." in padded
    assert "break-on-nan 2: aten::copy_ made an infinity" in overflow
    assert at("overflow") in overflow
    assert STOP.findall(custom) == ["mine::spoil made a NaN"]
    assert at("custom") in custom
    assert re.findall(r"matched (\d)", listed) == ["4", "5"]
    assert "there is no break-on-nan 3" in unknown
    assert "only after --delete" in misused
    assert not STOP.search(end)
    assert "the end" in end


MUTATING = """import torch
@torch.library.custom_op("mine::scale_", mutates_args=["router_logits"])
def scale_(router_logits: torch.Tensor) -> None:
    router_logits.numpy()[:] *= 2
@torch.library.custom_op("mine::step", mutates_args=["state"])
def step(state: torch.Tensor) -> torch.Tensor:
    state.numpy()[:] = torch.nan
    return torch.ones(2)
scale_(torch.tensor([1, torch.nan]))
step(torch.ones(2))
"""


def test_custom_operators_that_change_an_argument(lab):
    _, stop = debug(lab, "gdb", "torch-2.14", MUTATING, ["break-on-nan", "run"])
    assert STOP.findall(stop) == ["mine::step made a NaN"]


HIDDEN_WRITES = """import torch
def batch(*shape):
    x = torch.randn(shape)
    x.view(-1)[0] = torch.inf
    return x
def new(): return torch.tensor([-1.0, 0.0, 1.0])
norm = torch.nn.BatchNorm1d(2)
norm(batch(3, 2))
norm(batch(3, 2))  # Its running_var has NaN by now.
norm.eval()(torch.randn(3, 2))  # This only passes that on.
torch.nn.InstanceNorm1d(2, track_running_stats=True)(batch(2, 2, 3))
torch.ops.aten._native_batch_norm_legit(batch(3, 2), None, None, torch.zeros(2), torch.ones(2), True, 0.1, 1e-5)
torch.batch_norm_update_stats(batch(3, 2), torch.zeros(2), torch.ones(2), 0.1)
x = new(); torch.log(x, out=x)
x = new(); torch.sqrt(x[:2], out=x.view(-1)[:2])
x = new(); x.div_(x)
x = [new()]; torch._foreach_div_(x, x)
x = torch.full([2], torch.nan); torch.exp(x, out=x)
print("the end")
"""


@pytest.mark.parametrize("python", ["torch-2.14", wide("torch-2.5")])
def test_inputs_that_the_operator_overwrites(lab, python):
    names = ["native_batch_norm"] * 3 + ["_native_batch_norm_legit", "batch_norm_update_stats"]
    names += ["log.out", "sqrt.out", "div_.Tensor", "_foreach_div_.List"]
    commands = ["break-on-nan", "run", *["continue"] * len(names)]
    _, *stops, end = debug(lab, "gdb", python, HIDDEN_WRITES, commands)
    text = "".join(stops)
    assert [each.split()[0] for each in STOP.findall(text)] == [f"aten::{n}" for n in names], text
    assert "the end" in end
    assert "no checked operator" not in text
    assert "could not check" not in text
    assert "An input has an infinity. `break-on-nan --inf`" in stops[0]
    assert "running_var =" not in stops[1]
    assert "The first is out[0], where self is -1." in stops[5]


INFINITIES = """import torch
mask = torch.tensor([[False, False, True], [True, True, True]])
torch.ones(2, 3).masked_fill(mask, -torch.inf).softmax(-1)
torch.tensor([torch.inf, -torch.inf, 1]).softmax(0)
"""


def test_infinite_inputs_are_explained(lab):
    commands = ["break-on-nan --inf", "run", "continue"]
    _, masked, mixed = debug(lab, "gdb", "torch-2.14", INFINITIES, commands)
    assert "(2, 3), 4 -Inf, the rest all 1" in masked
    assert "A whole row of the input is -inf, as with a fully masked row." in masked
    assert "1 +Inf, 1 -Inf" in mixed
    assert "An input has an infinity.\n" in mixed
    assert "--inf" not in masked + mixed


QUICK = "uninitialized on_purpose masked_derivatives numbers plain autocast inference checkpoints"
QUICK += " sparse_and_meta transforms errors"


@pytest.mark.parametrize(
    ("python", "workloads"),
    [
        ("torch-2.14", QUICK),
        *[wide(each, QUICK) for each in ("torch-2.5", "torch-pypi")],
        *[wide(each, "compiled distributed loader") for each in ("torch-2.14", "torch-2.5")],
        wide("torch-2.14", "inductor"),
        wide("torch-2.14", "transformers"),
    ],
    ids=lambda value: value.split()[0],
)
def test_a_healthy_program_gets_no_stop_and_the_same_results(lab, python, workloads):
    if workloads == "transformers":
        with_transformers(lab)
    lab.env.update(GLOO_SOCKET_IFNAME="lo", TORCHINDUCTOR_CACHE_DIR=str(lab.folder / "inductor"))
    # The last line shows that the checks were on all along.
    source = f"exec(open('{PROGRAMS}/healthy_steps.py').read())\ntorch.tensor(-1.0).acosh()\n"
    (lab.folder / "program.py").write_text(source)
    argv = [program(python), "program.py", *workloads.split()]
    alone = subprocess.check_output(argv, cwd=lab.folder, env=lab.env, text=True, timeout=TIMEOUT)
    _, checked = lab.debug("gdb", ["break-on-nan", "run"], argv=argv, launcher=True)
    assert len(alone.splitlines()) == len(workloads.split())
    assert re.findall(r"digest of .*", checked) == alone.splitlines(), checked
    assert STOP.findall(checked) == ["aten::acosh made a NaN"]
    assert checked.count("break-on-nan") == 1, checked


LLAMA = """import torch, transformers
config = transformers.LlamaConfig(
    vocab_size=64, hidden_size=32, intermediate_size=64, num_hidden_layers=3, num_attention_heads=2
)
llama = transformers.LlamaForCausalLM(config)
llama.model.layers[1].post_attention_layernorm.variance_epsilon = -1e3
llama(torch.randint(64, (2, 8)))
"""


@pytest.mark.wide
def test_a_fault_in_a_transformers_model(lab):
    with_transformers(lab)
    _, stop = debug(lab, "gdb", "torch-2.14", LLAMA, ["break-on-nan", "run"])
    module = "llama.model.layers.1.post_attention_layernorm (LlamaRMSNorm)"
    assert STOP.findall(stop) == [f"aten::rsqrt made a NaN in {module}"]
    assert "modeling_llama.py" in stop
    assert "program.py:7" in stop


# The thread is older than the attach, and has done its forward pass by then.
RUNNING = """import os, sys, threading, time, torch
def hooks():
    function, kernel = torch.autograd.function, torch._C._dispatch_kernel_for_dispatch_key_is_fallthrough
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    classes = function.BackwardCFunction, function.FunctionMeta, torch._ops.OpOverloadPacket
    return [
        [n for n in names if has_kernel(n, "BackendSelect") and not kernel(n, "BackendSelect")],
        [dict(vars(each)) for each in classes],
        list(sys.meta_path), sys.getprofile(), sys.gettrace(), "_pyext" in vars(sys),
        sys.getswitchinterval(),
    ]
def work():
    x = torch.zeros(2, requires_grad=True)
    loss = (x.sqrt() * 0).sum()
    print("stopped", flush=True)
    while "__init__" not in vars(torch.autograd.function.BackwardCFunction):
        time.sleep(0.01)
    loss.backward()
    while not ended:
        (x.sqrt() * 0).sum().backward()  # again
def busy():
    while not ended:
        torch.ones(64, 64).mm(torch.ones(64, 64))
        time.sleep(0.001)
names, ended = torch._C._dispatch_get_all_op_names(), []
before = hooks()
threads = [threading.Thread(target=each) for each in (busy, work)]
[each.start() for each in threads]
os.read(0, 1)
time.sleep(0.1)
torch.ones(1) + 1
ended.append(1)
[each.join() for each in threads]
print([a == b for a, b in zip(before, hooks())], flush=True)
"""


@pytest.mark.parametrize(
    ("debugger", "python", "ending"),
    [
        ("gdb", "torch-2.5", "detach"),
        wide("lldb", "torch-2.14", "detach"),
        wide("gdb", "torch-2.14", "delete"),
        wide("gdb", "torch-2.14", "kill"),
    ],
)
def test_an_attach_within_a_step_and_what_is_left_afterwards(lab, debugger, python, ending):
    (lab.folder / "program.py").write_text(RUNNING)
    last = {"detach": ["detach"], "delete": ["break-on-nan --delete", "continue"], "kill": []}
    commands = ["break-on-nan", "continue", "continue", *last[ending]]
    with lab.running([program(python), "program.py"], finishes=False) as job:
        with Attached(lab, debugger, job.pid, commands) as attached:
            attached.reach(len(commands) - (ending == "delete"))
            if ending == "kill":
                attached.send(signal.SIGKILL)
            if ending != "delete":
                attached.finish()
            output = job.communicate(timeout=TIMEOUT)[0]
        assert output == f"{[True] * 7}\n"
        assert job.returncode == 0
    assert STOP.findall(attached.text) == ["the backward node SqrtBackward0 made a NaN"] * 2
    first, second = attached.text.rsplit("@@2", 1)
    assert "did not see this node's forward call" in first
    assert f"work at program.py:{marked(RUNNING, '# again')[0]}\n" in second


@pytest.mark.parametrize(("debugger", "python"), [BOTH[0], wide(*BOTH[1])])
def test_other_stops_show_the_module(lab, debugger, python):
    source = MODEL + "model(torch.ones(2))\nmodel(torch.ones(2))\n"
    (call,), (fault,) = marked(source, "# call"), marked(source, "# fault")
    name = "at::_ops::log::call"
    native = f"breakpoint set --name {name}" if is_lldb(debugger) else f"break {name}"
    commands = [*pending_allowed(debugger), f"py-break program.py:{call}", "run", "py-native-step"]
    commands += [native, "continue"]
    *_, in_forward, in_helper, _, in_native = debug(lab, debugger, python, source, commands)
    line = rf"In the module layers\.1 \((Block\.)?forward at program\.py:{call}\)\."
    assert f"forward at program.py:{call} [layers.1]" in in_forward
    assert "In the module" not in in_forward
    assert f"helper at program.py:{fault}" in in_helper
    assert len(re.findall(line, in_helper)) == 1
    assert len(re.findall(line, in_native)) == 1
