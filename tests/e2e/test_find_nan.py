"""print-tensor --find-nan: where it says a NaN was born, and that each of its paths works."""

import contextlib
import json
import re
import subprocess

import pytest

from .harness import privileges
from .harness.lab import Lab, pyext, script, wait_until_settled
from .harness.matrix import NEWER_TORCH, prefix, program, wide

FIND = "print-tensor --find-nan"
# A path, and then a heading.
PRINTED = re.compile(r"(?m)^(?:(?:Thread|Suspended) .*? )?[^:\n]+: (.+?) (<[^<>]*>)(?:: |$| \()")


def run(target, *commands):
    """The output of each command, for `target` of ("dump", pid) or ("core", path)."""
    words = [word for command in commands for word in ("-x", command, "-x", "version")]
    return pyext(*target, *words).stdout.split(pyext("version").stdout)[:-1]


def items_in(report):
    spans = report["spans"]
    evidence = [each for span in spans for each in (span["first_nan"], *span["finite"])]
    lists = [span[key] for span in spans for key in ("sources", "saved_nans", "losses")]
    return [*report["values"], *evidence, *(each for items in lists for each in items)]


def assert_counts(items, outputs):
    for item, output in zip(items, outputs):
        counts = re.search(r"(?m)^ *NaN +([\d,]+).*\n *Inf +([\d,]+)", output)
        assert counts, (item, output)
        assert [int(each.replace(",", "")) for each in counts.groups()] == [
            item["nan"],
            item["inf"],
        ], (item, output)
        assert f"<{item['type']} {item['shape']} " in output


def search(target):
    """The text and the JSON, once each path in them has led back to its tensor."""
    text, report = run(target, FIND, f"{FIND} --json")
    report = json.loads(report)
    assert report["format"] == 1
    assert text.startswith(report["conclusion"])
    items = list({item["path"]: item for item in items_in(report)}.values())
    assert {path for path, _ in PRINTED.findall(text)} <= {item["path"] for item in items}
    if items:
        commands = [f"print-tensor {item['path']} --stats" for item in items]
        assert_counts(items, run(target, *commands))
    return text, report


@contextlib.contextmanager
def case(lab, name, *arguments, python="torch-2.14"):
    with lab.running(script(python, "nan_cases.py", name, *arguments)) as child:
        yield ("dump", child.pid)


def paths_of(report, role=None):
    return [item["path"] for item in report["values"] if role in (None, item["role"])]


@pytest.fixture(scope="module")
def planted(request, tmp_path_factory):
    """Gives the core and the truth of the random model with a seed."""
    folder = tmp_path_factory.mktemp("planted")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = script(request.param, "nan_models.py")
    with subprocess.Popen(argv, cwd=folder, **pipes) as server:

        def plant(seed):
            for old in folder.iterdir():
                old.unlink()
            print(seed, file=server.stdin, flush=True)
            assert server.stdout.readline() == "done\n"
            truth = json.loads((folder / "truth.json").read_text())
            cores = [path for path in folder.iterdir() if path.suffix != ".json"]
            if not cores:
                pytest.skip("this machine does not write cores to the working directory")
            return cores[0], truth

        yield plant
        server.stdin.close()
    for old in folder.iterdir():
        old.unlink()


def position_of(bound, truth):
    """Of a module among the layers: -1 for the embedding, and their count for the head."""
    name, _, rest = bound["module"].partition(".")[2].partition(".")
    return {"embed": -1, "head": truth["count"]}.get(name) or int(rest.partition(".")[0])


SEEDS = [
    *(("torch-2.14", seed) for seed in range(6)),
    *(wide("torch-2.14", seed) for seed in range(6, 120)),
    *(wide(torch, seed) for torch in ("torch-2.5", "torch-pypi") for seed in range(200, 220)),
]


@pytest.mark.parametrize(("planted", "seed"), SEEDS, indirect=["planted"], scope="module")
def test_the_span_holds_a_planted_fault(planted, seed):
    core, truth = planted(seed)
    text, report = search(("core", core))
    assert sorted(paths_of(report, "gradient")) == sorted(truth["nan_gradients"])
    span = report["spans"][0]
    assert span["pass"] == truth["pass"], text
    operators = [[each["name"], each["sequence_nr"]] for each in span["operators"]]
    assert truth["node"] in operators, (truth, text)
    first = position_of(span["first"], truth) if span["first"] else -1
    last = position_of(span["last"], truth) if span["last"] else truth["count"]
    assert first <= truth["layer"] <= last, (truth, text)
    assert span["released"] == (truth["moment"] == "stepped")
    if not span["released"]:
        assert last - first <= 3, (truth, text)


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_a_forward_nan_is_traced_to_its_layer_and_comes_before_inf(lab, torch):
    with case(lab, "forward", python=torch) as target:
        text, report = search(target)
    lines = text.splitlines()
    assert lines[0] == "The NaN was born in the forward pass, in model.layers.7."
    assert "after model.layers.7.linear1 and before model.layers.7.linear2" in lines[1]
    assert re.fullmatch(
        r" +LogBackward0 seq \d+ at \S+nan_cases.py:\d+ \(a common cause\)", lines[2]
    )
    assert re.search(r"Last finite: 0x\w+ <Tensor \[.*> \(saved by LogBackward0 seq \d+\)", text)
    assert paths_of(report)[0] == "loss"
    assert text.rindex(" NaN, the first") < text.index("model.mask <") < text.index("best <")
    assert "more saved tensors" in text


def test_gradients_are_named_by_the_model_and_grouped(lab):
    with case(lab, "gradients") as target:
        text, report = search(target)
        (everything,) = run(target, f"{FIND} --all")
    wanted = lab.truth()["paths"]
    assert text.splitlines()[0] == (
        "In model, the gradients are NaN in layers.0 to layers.7. "
        "They are clean in layers.8 to layers.11."
    )
    assert "in or between model.layers.7 and model.layers.8." in text
    assert sorted(paths_of(report)) == sorted(wanted)
    assert sorted(path for path, _ in PRINTED.findall(everything)) == sorted(wanted)
    assert [path[:15] for path, _ in PRINTED.findall(text)] == ["model.layers.7."] * 4
    assert f"… and {len(wanted) - 4} more gradients" in text


def test_clipped_gradients_blame_no_operator(lab):
    with case(lab, "clipped") as target:
        text, report = search(target)
    assert report["spans"] == []
    assert "the gradients of all layers are NaN" in text
    assert "clipping by the total norm" in text


def test_frozen_layers_are_not_said_to_have_nan_gradients(lab):
    source = """import torch
model = torch.nn.Sequential(*[torch.nn.Linear(2, 2) for _ in range(4)])
model[:2].requires_grad_(False)
model(torch.ones(2)).backward(torch.full([2], torch.nan))
native.stop_here(truth())"""
    with lab.running(lab.write("torch-2.14", source)) as child:
        text, _ = search(("dump", child.pid))
    assert text.splitlines()[0] == "In model, the gradients are NaN in layers 2-3."
    assert "clipping" not in text


@pytest.fixture(scope="module", params=["torch-2.14", wide("torch-2.5")])
def graph(request):
    """Gives the report on a graph of nan_graphs.py."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with privileges.withheld():  # as they are from each test, which must be able to trace it
        server = subprocess.Popen(script(request.param, "nan_graphs.py"), **pipes)
    with server:

        def report_on(name):
            print(name, file=server.stdin, flush=True)
            assert server.stdout.readline() == "ready\n"
            wait_until_settled(server.pid)
            return search(("dump", server.pid))

        yield report_on
        server.stdin.close()


def names_in(span):
    return [each["name"] for each in span["operators"]]


@pytest.mark.parametrize("name", ["custom_intermediate", "compiled"])
def test_a_saved_intermediate_is_no_input(graph, name):
    text, report = graph(name)
    assert text.startswith("The NaN was born in the forward pass"), text
    assert report["spans"][0]["sources"] == []
    assert re.search(r"Saved with NaN: .* \(saved by (Fused|CompiledFunction)Backward", text)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("custom_input", "scale"),
        ("batch_norm", "model.1.running_var"),
        ("batch_norm_of_bad_data", "batch"),
        ("training_batch_norm", None),
    ],
)
def test_what_a_nan_may_have_come_with(graph, name, source):
    text, report = graph(name)
    assert [each["path"] for each in report["spans"][0]["sources"]] == [source] * bool(source), text
    assert (f"may have come with {source}." in text) == bool(source)
    if name == "batch_norm":
        assert "In model, the buffers are NaN in layer 1." in text


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("nan_metric", "The NaN"),
        ("nan_metric_of_a_freed_output", "If the gradients came only from loss, the NaN"),
    ],
)
def test_a_nan_metric_does_not_hide_the_backward_span(graph, name, start):
    text, report = graph(name)
    backward, forward = report["spans"]
    assert text.startswith(f"{start} was born in the backward pass, in or between model.1 and")
    assert "SqrtBackward0" in names_in(backward)
    assert ("This assumes that the gradients came only from loss." in text) != backward[
        "conditional"
    ]
    assert forward["message"].startswith("A NaN that does not reach loss was born in the forward")
    assert forward["first_nan"]["path"] == "rare"


@pytest.mark.parametrize("name", ["finite_metric", "finite_metric_and_retained_graph"])
def test_a_finite_metric_does_not_hide_a_nan_loss(graph, name):
    text, report = graph(name)
    assert [(span["pass"], span["masked"]) for span in report["spans"]] == [("forward", False)], (
        text
    )


def test_two_losses_give_alternatives(graph):
    text, report = graph("two_losses")
    first, second = report["spans"]
    assert first["message"].startswith("If the gradients came only from maker_loss, the NaN"), text
    assert second["message"].startswith("If instead the gradients came only from critic_loss, ")
    assert "SqrtBackward0" in names_in(first)


@pytest.mark.parametrize(
    ("name", "loss", "why"),
    [("lost_term", "main", "had other terms"), ("earlier_step", "loss", "of an earlier step")],
)
def test_a_loss_that_may_not_have_made_the_gradients(graph, name, loss, why):
    text, _ = graph(name)
    assert text.startswith(f"If the gradients came only from {loss}, the NaN was born"), text
    assert why in text


@pytest.mark.parametrize("name", ["checkpoints", "many_common_causes"])
def test_the_inputs_of_checkpoints_narrow_a_span(graph, name):
    text, report = graph(name)
    (span,) = report["spans"]
    assert span["message"].endswith("in or between model.5 and model.6."), text
    assert "LogBackward0" in names_in(span)
    assert span["finite"][0]["saved_by"].startswith("the checkpoint around ")
    assert "Checkpointing or offloading hides" in text
    assert text.count("(a common cause)") == (name == "checkpoints")


@pytest.mark.parametrize("name", ["reentrant", "reentrant_method", "reentrant_partial"])
def test_a_reentrant_checkpoint_is_named_by_its_module(graph, name):
    text, _ = graph(name)
    assert text.startswith("The NaN was born in the forward pass, in model.5.\n"), text


def test_other_reentrant_checkpoints_are_counted(graph):
    text, report = graph("reentrant_closure")
    assert [each["checkpoint"] for each in report["spans"][0]["operators"]] == [6]
    assert "(checkpoint 6, counted from the input)" in text


def test_an_infinite_loss_is_the_conclusion(graph):
    text, _ = graph("infinite_loss")
    assert text.startswith("No NaN was found, but loss is Inf.\n  `break-on-nan --inf` stops"), text


HIDING = """import array, threading
def new(): return memoryview(array.array("d", [float("nan")]))
local = threading.local()
def work():
    local.loss = new()
    stored.set(), threading.Event().wait()
stored = threading.Event()
threading.Thread(target=work, daemon=True).start(), stored.wait()
def fail(batch): raise ValueError
try: fail(new())
except ValueError as error: kept = error
def with_default(mask=new()): pass
with_default.cache = new()
def produce(rows): yield
unstarted = produce(new())
native.stop_here(truth())"""


@pytest.mark.parametrize("python", ["debian", "3.13", *map(wide, ["3.8", "3.12", "3.14t", "3.15"])])
def test_values_that_no_attribute_shows(lab, python):
    with lab.running(lab.write(python, HIDING)) as child:
        text, report = search(("dump", child.pid))
    assert len(paths_of(report)) == 5, text
    assert {"with_default.cache", "with_default.__defaults__[0]"} <= set(paths_of(report))


def test_an_optimizers_state_is_named_by_its_parameter(lab):
    with case(lab, "stepped") as target:
        text, report = search(target)
    assert "the parameters are NaN in ['a-b']. They are clean in c." in text
    assert "optimizer.state[model['a-b'].weight]['exp_avg']" in paths_of(report)


def test_a_nan_in_the_input_is_not_blamed_on_an_operator(lab):
    with case(lab, "bad_input") as target:
        text, _ = search(target)
    assert re.match(
        r"The NaN first shows .* model.0\b.*, and may have come with batch\['x'\]", text
    )


@pytest.mark.wide
def test_scratch_memory_is_no_nan(lab):
    with case(lab, "scratch") as target:
        text, _ = search(target)
    assert lab.truth()["unwritten"]
    assert text.startswith("No NaN was found.\n")


def test_what_was_not_checked_is_said(lab):
    with case(lab, "unseen") as target:
        text, _ = search(target)
    assert text.startswith("No NaN was found, but not all could be checked")
    for part in ("1 not checked, as it is sparse.", "Backward has freed", "Hooks have packed"):
        assert part in text


@pytest.mark.parametrize("torch", ["torch-2.14", wide("torch-2.8"), wide("torch-pypi")])
def test_local_shards(lab, torch):
    with case(lab, "sharded", python=torch) as target:
        text, report = search(target)
        (inner,) = run(target, "print-tensor weight.grad._local_tensor[0]")
    assert {item["path"]: item["nan"] for item in report["values"]} == lab.truth()["counts"]
    assert "model.0.weight.grad <local shard of DTensor [4, 4] float32" in text
    assert "__torch_dispatch__" not in text
    assert inner.endswith("[nan, nan, nan, nan]\n")


@pytest.mark.wide
def test_a_sharded_models_graph_is_tied_to_its_layers(lab):
    with case(lab, "sharded_forward") as target:
        text, _ = search(target)
    assert text.startswith("The NaN was born in the forward pass, in model.layers.7.\n")


@pytest.mark.wide
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_language_model(lab, direction):
    packages = next(prefix("transformers").glob("lib/python3.??/site-packages"))
    lab.env.update(PYTHONPATH=f"{lab.env['PYTHONPATH']}:{packages}", HF_HUB_OFFLINE="1")
    with case(lab, "language_model", direction) as target:
        text, _ = search(target)
    assert text.startswith(f"The NaN was born in the {direction} pass, in model.model.layers.4.")
    assert ("LogBackward0" if direction == "forward" else "SqrtBackward0") in text


@pytest.fixture(scope="module")
def threads(tmp_path_factory, native_library):
    lab = Lab(tmp_path_factory.mktemp("threads"), native_library)
    lab.argv = script("torch-2.14", "nan_cases.py", "threads")
    lab.core = lab.kernel_core(lab.argv)
    yield lab
    lab.core.unlink()


def test_every_thread_is_searched(threads):
    text, report = search(("core", threads.core))
    found = {(item["path"], item["nan"]) for item in report["values"]}
    alike = {(path, count) for path, count in found if re.fullmatch(r"\d+#\d+:logits", path)}
    assert sorted(count for _, count in alike) == [1, 2]
    assert found - alike == {("scores", 1), ("mean", 1), ("half_masked", 1)}
    assert re.search(r'(?m)^Thread \d+ "scorer" #\d+ threads.<locals>.score: scores <', text)
    assert "Searched the variables of 4 threads" in text


def test_a_name_of_other_frames_must_be_unique(threads):
    def ask(expression, status):
        result = pyext("core", threads.core, "-x", f"print-tensor {expression}", status=status)
        return result.stdout + result.stderr

    assert re.match(r'From Thread \d+ "scorer" #\d+ .*:\n<ndarray', ask("scores[:2]", 0))
    assert re.search(r"several others do, such as \d+#\d+:logits .* and \d+#", ask("logits", 1))
    assert "#999 is no Python frame" in ask("#999:logits", 1)
    assert "has no variable 'nothing'" in ask("nothing", 1)
    assert "only with --find-nan" in ask("scores --json", 1)
    assert "takes only --all and --json" in ask("--find-nan --stats", 1)


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_the_paths_work_in_a_debugger(threads, debugger):
    def debug(commands):
        return threads.debug(debugger, commands, argv=threads.argv, core=threads.core)

    items = json.loads(debug([f"{FIND} --json"])[0])["values"]
    assert len(items) == 5
    assert_counts(items, debug([f"print-tensor {item['path']} --stats" for item in items]))


@pytest.mark.parametrize("python", ["debian", wide("3.8"), wide("3.14"), wide("3.14t")])
def test_floats_wherever_they_are(lab, python):
    with case(lab, "plain", python=python) as target:
        text, report = search(target)
    paths = paths_of(report)
    assert text.splitlines()[0].endswith("other values have NaN.")
    assert paths[-1] == "best"
    named = {"ratio", "latency", "keyed['a b']", 'keyed["it\'s"]', "keyed[(1, 2)]"}
    assert named | {"add.__closure__[0].cell_contents"} <= set(paths)
    assert [path for path in paths if re.fullmatch(r"#\d+:loss", path)]
    # Three more keys, the attribute, the set's member and the generator's list.
    assert len(paths) == len(named) + 3 + 6
    assert "\x1b" not in text


@pytest.mark.parametrize("pandas", ["pandas-3", wide("pandas-2")])
def test_the_columns_of_a_data_frame(lab, pandas):
    with case(lab, "frames", python=pandas) as target:
        text, report = search(target)
    found = {item["path"]: item["nan"] for item in report["values"]}
    assert found == {"table['age']": 1, "twice.iloc[:, 1]": 1, "column": 2}
    assert "1 not checked, as its dtype is object." in text


def test_globals_that_no_frame_leads_to(lab):
    (lab.folder / "metrics.py").write_text("history = [float('nan')]\nloss = float('nan')\n")
    prompt = "__import__('metrics') and None\nloss = float('nan')\nprint('ready', flush=True)\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program("debian"), "-qi"], cwd=lab.folder, **pipes) as child:
        try:
            print(prompt, end="", file=child.stdin, flush=True)
            assert child.stdout.readline() == "ready\n"
            wait_until_settled(child.pid)
            text, report = search(("dump", child.pid))
        finally:
            child.kill()
    assert len(report["values"]) == 3
    assert "Module metrics: history[0] <float" in text
    assert re.search(r"Module __main__: 0x\w+\.loss <float", text)


def test_long_lists_are_grouped_and_limits_are_named(lab):
    with case(lab, "many", python="debian") as target:
        text, report = search(target)
    assert paths_of(report) == [f"history[{i}]" for i in range(5, 55)]
    assert "… and 46 more like these" in text
    assert "1 object lay more than 32 steps from a variable." in text
