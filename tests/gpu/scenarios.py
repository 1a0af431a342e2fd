"""The steps of the tests that can also run with no GPU, on the CPU or with a stand-in for the driver.

tests/e2e/test_gpu_scenarios.py runs them so, to keep them ready for a GPU.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import time

from tests.e2e.harness.cuda import marked_lines
from tests.e2e.harness.lab import forbid_cores
from tests.e2e.harness.matrix import PROGRAMS, PYEXT

TORCH_SCRIPT, TRITON_SCRIPT = PROGRAMS / "gpu_torch.py", PROGRAMS / "gpu_triton.py"
TORCH_LINE = {**marked_lines(TORCH_SCRIPT), **marked_lines(TRITON_SCRIPT)}


def first_finding(report):
    return json.loads(report.read_text())["processes"][0]["findings"][0]


def advice_after(job, argv):
    """The finding that a plain `pyext run` gives when the program's exception has ended it."""
    run = job.run(PYEXT, "run", "--report", "plain.json", "--", *argv, preexec_fn=forbid_cores)
    assert run.returncode != 0
    finding = first_finding(job.folder / "plain.json")
    assert finding["kind"] == "cuda_error"
    assert finding["facts"]["command"] in run.stdout
    return finding


def follow(job, command, keep):
    """Runs the advised command as a user would. Returns the facts of the fault that it reports."""
    job.env["PATH"] = f"{os.path.dirname(PYEXT)}:{job.env['PATH']}"
    run = job.run("bash", "-c", command, preexec_fn=forbid_cores)
    dumps = list(job.folder.glob("*.nvcudmp"))
    assert len(dumps) == 1, "The driver wrote no dump."
    report = dumps[0].with_name(f"{dumps[0].name}.json")
    keep(dumps[0])
    keep(report)
    finding = first_finding(report)
    assert finding["kind"] == "gpu_fault"
    assert finding["message"] in run.stdout
    assert job.run(PYEXT, "core", dumps[0]).stdout.startswith(finding["message"].splitlines()[0])
    return finding["facts"]


@contextlib.contextmanager
def waiting(job, argv, lines=1):
    """The program, once it has printed so many lines of one word to say that it waits."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options = {"cwd": job.folder, "env": job.env, "preexec_fn": forbid_cores, **pipes}
    with subprocess.Popen(argv, **options) as child:
        while lines:
            line = child.stdout.readline()
            assert line, "The program ended before it came to wait."
            print(line, end="")
            lines -= line in ("waiting\n", "stopped\n")
        yield child


def json_of(job, *arguments):
    result = job.run(PYEXT, *map(str, arguments))
    assert result.returncode == 0
    return json.loads(re.search(r"(?m)^\{(?s:.*)\}$", result.stdout)[0])


def check_running_kernel(job, argv, kernel):
    with waiting(job, [PYEXT, "run", "--cuda-core=small", "--", *argv]) as run:
        try:
            time.sleep(0.5)  # until the kernel has started
            report = json_of(job, "dump", "--children", run.pid, "--cuda-core", "--json")
            assert run.wait() == -signal.SIGABRT
        finally:
            run.kill()
    found = report["processes"][0]["findings"][0]
    assert (found["kind"], found["facts"]["kernel"]) == ("gpu_kernel", kernel)


def check_memory(job, python, device):
    with waiting(job, [python, TORCH_SCRIPT, device, "memory"]) as child:
        report = json_of(job, "dump", child.pid, "-x", "py-memory --json")
    place = "cuda:0" if device == "cuda" else None
    sizes = {each["path"]: each["bytes"] for each in report["holders"] if each["device"] == place}
    keys = max(size for path, size in sizes.items() if path and path.startswith("cache"))
    assert [round(sizes["weights"], -5), round(keys, -5)] == [50_000_000, 20_000_000]
    assert child.returncode == 0


def check_late_rank(job, python, device, keep):
    with waiting(job, [python, TORCH_SCRIPT, device, "ranks"], lines=2) as launcher:
        time.sleep(0.5)  # until rank 0 has gone from its line into the wait
        live = json_of(job, "dump", "--children", launcher.pid, "--json", "--save", "job.pyext")
    keep(job.folder / "job.pyext")
    for report in (live, json_of(job, "core", "job.pyext", "--json")):
        verdict = report["findings"][0]
        assert (verdict["kind"], verdict["ranks"], verdict["waiting"]) == ("rank_late", [1], [0])
        assert f"rank at gpu_torch.py:{TORCH_LINE['late']}" in verdict["message"]
        assert "all_reduce" in verdict["message"]
    (first,) = [each["pid"] for each in live["processes"] if each["rank"] == 0]
    listed = job.run(PYEXT, "core", "job.pyext", "--pid", str(first), "-x", "collectives").stdout
    assert f"gpu_torch.py:{TORCH_LINE['collective']}" in listed
