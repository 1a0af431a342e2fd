"""py-memory on tensors and autograd's graphs. torch itself gives the sums."""

import json

import pytest

from .harness.lab import script
from .harness.matrix import NEWER_TORCH, TORCHES, prefix, wide

REPORT = "py-memory --json"


def look(lab, python, case, commands=(REPORT,), viewer="dump"):
    view = lab.view(viewer, script(python, "tensor_leaks.py", case), commands)
    print(*view.outputs, sep="\n")
    return view.truth, [json.loads(each) if each[0] == "{" else each for each in view.outputs]


def storage(report):
    return {e["device"]: e["bytes"] for e in report["blocks"] if e["category"] == "tensor storage"}


# The scope, the start of the path, and what the line says of the tensors.
LEAKS = {
    "evaluate": ("evaluate", "losses", 30, "which keep their graphs"),
    "running_sum": ("running_sum", "total", 1, "which keeps its graph"),
    "hook": ("hook", "model", 100, None),
    "views": ("views", "trainer.history['first_row']", 100, "which are views of larger ones"),
    "cache": ("__main__", "causal_mask", 80, None),
    "language_model": ("language_model", "metrics['validation']", 20, "which keep their graphs"),
}


@pytest.mark.parametrize(
    ("case", "python", "viewer"),
    [
        ("evaluate", "torch-2.14", "core"),
        *((case, "torch-2.14", "dump") for case in ("running_sum", "hook", "views", "cache")),
        wide("language_model", "torch-2.14", "dump"),
        wide("language_model", "torch-2.14", "core"),
        *(wide(case, "torch-2.5", "dump") for case in ("evaluate", "hook", "views")),
        wide("evaluate", "torch-pypi", "dump"),
        wide("evaluate", "torch-2.14", "gdb"),
        wide("evaluate", "torch-2.14", "lldb"),
    ],
)
def test_a_planted_leak_comes_first(lab, case, python, viewer):
    if case == "language_model":
        lab.env["PYTHONPATH"] += f":{next(prefix('transformers').glob('lib/*.??/site-packages'))}"
    truth, (report,) = look(lab, python, case, viewer=viewer)
    scope, path, count, remark = LEAKS[case]
    first = report["holders"][0]
    assert first["scope"] == scope
    assert first["path"].startswith(path)
    assert first["contents"] == {"count": count, "noun": "tensor", "remark": remark}
    assert first["closure_variable"] == ("outputs" if case == "hook" else None)
    assert first["bytes"] > 0.9 * truth["tensor_bytes"]
    assert storage(report) == {None: pytest.approx(truth["tensor_bytes"], rel=0.01)}


@pytest.mark.parametrize("python", [*TORCHES, wide("torch-2.8")])
def test_what_each_kind_of_node_has_saved_is_counted(lab, python):
    truth, (report,) = look(lab, python, "kinds_of_node")
    assert storage(report) == {None: truth["tensor_bytes"]}


@pytest.mark.parametrize("python", NEWER_TORCH)
def test_wrapped_nodes_and_packed_tensors_are_followed(lab, python):
    commands = [f"py-memory --json {name}" for name in ("in_view", "packed")]
    truth, reports = look(lab, python, "hidden_from_python", commands)
    for report in reports:
        assert report["holds"][0]["alone_bytes"] == pytest.approx(2 * truth["block"], rel=0.01)


ALONE = """saved loaded copied asked_for_storage view view_of_view from_numpy from_buffer nested
hooked hooked_after_accumulation hooked_within_graph hooked_node asked_for_node""".split()  # noqa: SIM905


@pytest.mark.parametrize("python", TORCHES)
def test_a_tensor_holds_alone_what_deleting_it_frees(lab, python):
    lab.env["MALLOC_MMAP_THRESHOLD_"] = "1000000"  # so that what is freed leaves the process
    commands = [f"{REPORT} --top 30", *(f"{REPORT} values['{name}']" for name in ALONE)]
    view = lab.view("dump", script(python, "tensors_held_alone.py"), commands)
    report, *values = map(json.loads, view.outputs)
    alone = {
        name: each["holds"][0]["alone_bytes"] for name, each in zip(ALONE, values, strict=True)
    }
    assert alone == pytest.approx(view.truth["freed"], rel=0.1)
    assert min(alone.values()) > 7_000_000
    assert [note for each in values for note in each["notes"]] == []
    (garbage,) = [each for each in report["holders"] if each["kind"] == "garbage"]
    assert garbage["bytes"] == pytest.approx(24_000_000, rel=0.05)


@pytest.mark.parametrize("python", NEWER_TORCH)
def test_storage_on_gpus_counts_by_device(lab, python):
    truth, (report, text) = look(lab, python, "on_devices", [REPORT, "py-memory"])
    found = storage(report)
    assert [found["cuda:0"], found["cuda:1"]] == truth["sizes"]
    holders = {each["device"]: each["path"] for each in report["holders"] if each["device"]}
    assert holders == {"cuda:0": "first", "cuda:1": "second"}
    assert "3.0 GB on cuda:0: `first` in on_devices" in text


@pytest.mark.wide
def test_local_shards_of_a_sharded_model_are_counted(lab):
    truth, (report,) = look(lab, "torch-2.14", "sharded")
    first = report["holders"][0]
    assert first["path"].startswith("model")
    assert storage(report) == {None: pytest.approx(truth["tensor_bytes"], rel=0.01)}
