"""Stacks through code whose unwind information is missing or wrong. No frame may be invented."""

import json
import random
import subprocess
import time
from pathlib import Path

import pytest

from .harness.compile import compile_library
from .harness.lab import pyext, script, wait_until_settled
from .harness.matrix import prefix, wide
from .harness.reports import assert_whole, functions, shown
from .harness.returns import freeze, return_through

GAP = "… a gap: native frames may be missing here\n"


@pytest.fixture(scope="module")
def bare_code(tmp_path_factory):
    return compile_library("bare_code.cpp", tmp_path_factory.mktemp("bare") / "bare.so")


def in_kernel(lab, bare_code, kernel, python="3.12"):
    source = f"""
def inner(): native.stop_here(b"")
def outer(): ctypes.CDLL({str(bare_code)!r}).run_kernel(b"{kernel}", Callback(inner))
outer()
"""
    return lab.write(python, source)


def marked(thread, key):
    return [frame["function"] for frame in thread["frames"] if frame[key]]


@pytest.mark.parametrize(
    ("kernel", "viewer"),
    [
        *[(kernel, "core") for kernel in ("fixed", "misdescribed", "half_described", "endless")],
        *[("aligned", viewer) for viewer in ("dump", "core", "gdb")],
        wide("aligned", "lldb"),
    ],
)
def test_the_code_leads_past_old_return_addresses(lab, bare_code, kernel, viewer):
    report = lab.view(viewer, in_kernel(lab, bare_code, kernel)).report
    assert_whole(report)
    (thread,) = report["threads"]
    callers = ["run_kernel"] if kernel == "endless" else ["dispatch", "run_kernel"]
    assert shown(thread)[-len(callers) - 4 :] == ["inner", kernel, *callers, "outer", "<module>"]
    assert marked(thread, "recovered") == callers[:1]
    assert marked(thread, "guessed") == marked(thread, "after_gap") == []


def test_a_caller_that_cannot_be_proved_leaves_a_gap(lab, bare_code):
    core = lab.kernel_core(in_kernel(lab, bare_code, "opaque"))
    saved = lab.folder / "report.json"
    saved.write_text(pyext("core", core, "--json").stdout)
    (thread,) = json.loads(saved.read_text())["processes"][0]["threads"]
    assert shown(thread) == ["stop_here", "inner", "opaque", "outer", "<module>"]
    assert "decoy" not in functions(thread)
    assert marked(thread, "after_gap") == ["outer"]
    for command in (["core", core], ["core", core, "--full"], ["merge", saved]):
        before, after = pyext(*command).stdout.split(GAP)
        assert "opaque" in before.splitlines()[-2]
        assert "outer" in after.splitlines()[0]
        assert "The native stack has a gap: bare.so has no unwind information" in after


def test_without_markers_the_stack_ends_there(lab, bare_code):
    (thread,) = lab.view("core", in_kernel(lab, bare_code, "opaque", "3.8")).report["threads"]
    assert [f["function"] for f in thread["frames"] if f["kind"] == "native"][-1] == "opaque"


@pytest.mark.parametrize(
    ("function", "callers", "after_gap"),
    [("wait_in_fixed_frame", ["dispatch"], []), ("wait_in_growing_frame", [], ["<module>"])],
)
def test_unpaused_thread_with_no_frame_pointer(lab, bare_code, function, callers, after_gap):
    source = f"bare = ctypes.CDLL({str(bare_code)!r})\nbare.dispatch(bare.{function}, None)"
    with lab.running(lab.write("3.12", source)) as child:
        wait_until_settled(child.pid)
        report = json.loads(pyext("dump", child.pid, "--no-pause", "--json").stdout)
    (thread,) = report["processes"][0]["threads"]
    assert shown(thread)[1:] == [function, *callers, "<module>"]
    assert (marked(thread, "after_gap"), thread["unplaced"]) == (after_gap, 0)


def callers_that_will_return(thread):
    """Those up to the frame that runs the program's endless loop."""
    natives = [f for f in thread["frames"] if f["kind"] == "native" and not f["inlined"]]
    ends = [n for n, frame in enumerate(natives) if frame["function"] == "PyEval_EvalCode"]
    return natives[1 : ends[-1] if ends else None]


@pytest.mark.wide
@pytest.mark.parametrize(
    ("library", "python"),
    [
        *[(library, "torch-2.14") for library in ("transformers", "onednn")],
        *[(library, "kernels") for library in ("onnxruntime", "numba", "jax", "polars")],
    ],
)
def test_hot_loops(lab, library, python):
    # Without the interpreter's DWARF, a dump takes a fraction of the time.
    real, *arguments = script(python, "hot_loops.py", library)
    real, stripped = Path(real).resolve(), lab.folder / "python3"
    subprocess.run(["strip", "-g", "-o", stripped, real], check=True)
    packages = prefix("transformers" if library == "transformers" else python)
    lab.env["PYTHONPATH"] = str(next(packages.glob("lib/python3.??/site-packages")))
    lab.env.update(PYTHONHOME=str(real.parents[1]), LD_LIBRARY_PATH=str(real.parents[1] / "lib"))
    lab.env.update(HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1", JAX_PLATFORMS="cpu")
    broken, recovered, proved = [], 0, 0
    with lab.running([stripped, *arguments], finishes=False) as child:
        for _ in range(100):
            time.sleep(random.uniform(0.002, 0.15 if library == "transformers" else 0.05))
            freeze(child.pid)
            report = json.loads(pyext("dump", child.pid, "--json").stdout)["processes"][0]
            (thread,) = [each for each in report["threads"] if each["tid"] == child.pid]
            if thread["notes"] or thread["unplaced"] or marked(thread, "guessed"):
                broken.append((thread["notes"], thread["frames"][0]))
                assert len(broken) <= 1, broken
            recovered += bool(marked(thread, "recovered"))
            callers = callers_that_will_return(thread)
            return_through(child.pid, callers)
            proved += len(callers)
    print(f"{library}: {100 - len(broken)} whole, {recovered} recovered, {proved} frames proved")
