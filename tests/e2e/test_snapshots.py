"""A snapshot against the live process that it was taken of, with none of that one's files."""

import contextlib
import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import pyext, script, wait_until_settled
from .harness.matrix import PROGRAMS, PYEXT, SHARE, prefix, wide
from .harness.reports import assert_matches_truth
from .harness.snapshots import members, unpacked
from .test_rank_state import Jobs

COMMANDS = [
    "py-native-bt all --locals",
    "py-bt all",
    "py-list",
    "py-list 1,20",
    "py-locals",
    "diagnose",
    "py-tasks --locals",
    "autograd-queue",
    "collectives",
]
TENSORS = """import numpy, torch
torch.manual_seed(0)
SETTINGS = {"rate": 0.25, "stages": [{"name": "warm-up"}]}
def step(model, batch):
    small, large, table = torch.randn(4, 5), torch.randn(2000, 1000), numpy.arange(12).reshape(3, 4)
    medium = torch.randn(100, 100)
    model(batch["x"]).sum().backward()
    native.stop_here(truth(small=small.tolist(), corner=large[-1, -1].item(), middle=large[1000, 500].item()))
step(torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(3))), {"x": torch.ones(2, 64)})
"""


@pytest.fixture
def elsewhere(lab, host_of_its_own):
    """Runs `pyext core` where the interpreter, the libraries and the sources are gone."""

    def run(python, *arguments):
        hidden = [PROGRAMS, Path(lab.env["PYEXT_NATIVE"]).parent, "/usr/lib/debug", prefix(python)]
        mounts = [f"mount -t tmpfs none {shlex.quote(str(p))}" for p in hidden if Path(p).exists()]
        shell = ["sh", "-ec", "; ".join([*mounts, 'exec "$@"']), "-"]
        argv = [*host_of_its_own, *shell, PYEXT, "core", *arguments]
        result = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT, check=False)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


def save(lab, pid, *options, name="saved.pyext"):
    path = lab.folder / name
    result = pyext("dump", pid, *options, "--save", path)
    assert f"the snapshot is in {path} (" in result.stderr
    return path, result.stdout


def without_ages(text):
    return re.sub(r"\s+[\d.]+ (ms|s|min|seconds?)\b", " AGE", text)


def assert_same_as_live(lab, pid, python, elsewhere, commands=COMMANDS):
    """Returns all the text."""
    wait_until_settled(pid)
    forms = [[], ["--locals"], ["--locals", "--length", "40"], *(["-x", each] for each in commands)]
    live = [pyext("dump", pid, *form).stdout for form in forms]
    path, printed = save(lab, pid)
    assert printed == live[0]
    for form, text in zip(forms, live):
        assert without_ages(elsewhere(python, path, *form)) == without_ages(text), form
    return "".join(live)


@pytest.mark.parametrize("torch", ["torch-2.14", wide("torch-2.5"), wide("torch-pypi")])
def test_torch_in_backward(lab, elsewhere, torch):
    with lab.running(script(torch, "backward_cases.py", "plain")) as child:
        text = assert_same_as_live(lab, child.pid, torch, elsewhere)
    assert "gradient [2, 4]" in text
    assert "<Tensor [2, 4] float32 cpu" in text


@pytest.mark.parametrize("python", ["3.13", *map(wide, ("3.8", "3.10", "3.11", "3.14t", "3.15"))])
def test_tasks(lab, elsewhere, python):
    with lab.running(script(python, "tasks.py", "c")) as child:
        text = assert_same_as_live(lab, child.pid, python, elsewhere)
    assert '"future:other"' in text


def test_deadlock(lab, elsewhere, faults):
    argv = script("3.12", "deadlocks.py", "rlock_and_mutex", faults)
    with lab.running(argv, finishes=False) as child:
        assert "A deadlock" in assert_same_as_live(lab, child.pid, "3.12", elsewhere)


@pytest.mark.parametrize("scenario", ["queued", "ddp"])
def test_ranks_in_a_collective(lab, elsewhere, scenario):
    with contextlib.ExitStack() as cleanup:
        jobs = Jobs("torch-2.14", lab.folder, cleanup)
        with jobs.run(scenario, 2) as ranks:
            pids = [each["pid"] for each in ranks]
            text = assert_same_as_live(lab, pids[0], "torch-2.14", elsewhere)
            verdict = pyext("dump", *pids, "--children").stdout
            job, printed = save(lab, pids[0], pids[1], "--children", name="job.pyext")
            singles = [save(lab, pid, name=f"{pid}.pyext")[0] for pid in pids]
            shared, _ = save(lab, pids[0], "--no-values", name="shared.pyext")
    assert "all_reduce" in text
    assert "Rank 1" in printed
    assert without_ages(printed) == without_ages(verdict)
    assert pyext("core", job).stdout == printed
    assert pyext("merge", job).stdout == printed
    assert without_ages(pyext("merge", *singles).stdout) == without_ages(printed)
    one = pyext("core", job, "--pid", pids[0], "-x", "collectives").stdout
    assert "all_reduce" in one
    assert without_ages(pyext("core", shared, "-x", "collectives").stdout) == without_ages(one)
    assert f"only {pids[0]} and {pids[1]}" in pyext("core", job, "--pid", 1, status=1).stderr


@pytest.mark.parametrize("gigabytes", [0, wide(10)])
def test_size(lab, gigabytes):
    lab.env["PYEXT_BALLAST"] = str(gigabytes << 30)
    with lab.running(script("torch-2.14", "busy_training.py", "16")) as child:
        path, _ = save(lab, child.pid)
    assert path.stat().st_size <= 2_000_000
    (process,) = json.loads(pyext("core", path, "--json", "--locals").stdout)["processes"]
    assert_matches_truth(process, lab.truth())


def test_values_and_tensors(lab):
    commands = [
        "py-print SETTINGS['stages'][0]['name']",
        "py-print model",
        "py-print len(batch)",
        "py-print len(model)",
        "py-print large.shape",
        "print-tensor small --stats",
        "print-tensor medium --stats",
        "print-tensor large",
        "print-tensor table",
        "print-tensor batch['x']",
        "print-tensor model[2].weight.grad",
        "py-up",
        "print-tensor small",
    ]
    lines = [word for each in commands for word in ("-x", each)]
    middle = ["-x", "print-tensor large[1000, 500]"]
    with lab.running(lab.write("torch-2.14", TENSORS)) as child:
        live = pyext("dump", child.pid, *lines).stdout
        live_middle = pyext("dump", child.pid, *middle).stdout
        path, _ = save(lab, child.pid)
        larger, _ = save(lab, child.pid, "--save-up-to", "20M", name="larger")
        asked, printed = save(lab, child.pid, *middle, name="asked")
    result = pyext("core", path, *lines)
    assert (result.stdout, result.stderr) == (live, "")
    assert f"{lab.truth()['corner']:.4f}"[:-1] in live
    assert f"{lab.truth()['middle']:.4f}"[:-1] in live_middle
    assert path.stat().st_size < 2_000_000 < larger.stat().st_size
    assert printed == live_middle
    for more in (larger, asked):
        assert pyext("core", more, *middle).stdout == live_middle

    for command in ("print-tensor large[1000, 500]", "print-tensor large --stats"):
        assert "not saved" in pyext("core", path, "-x", command, status=1).stderr
    search = pyext("core", path, "-x", "print-tensor --find-nan")
    assert "was not saved" in search.stderr
    assert "too little of the heap" in pyext("core", path, "-x", "py-memory", status=1).stderr


def test_layout_of_the_users_own_is_saved(lab):
    layouts = lab.folder / "data/pyext/layouts"
    layouts.mkdir(parents=True)
    shutil.copy(SHARE / "layouts/torch-2.14-cxx11.json", layouts / "torch-0.1.0-cxx11.json")
    env = {**lab.env, "XDG_DATA_HOME": str(lab.folder / "data"), "PYEXT_TORCH_VERSION": "0.1.0"}
    with lab.running(script("torch-2.14", "backward_cases.py", "plain")) as child:
        pyext("dump", child.pid, "--save", lab.folder / "saved", env=env)
    assert "gradient [2, 4]" in pyext("core", lab.folder / "saved", "-x", "autograd-queue").stdout


def test_from_a_core(lab, elsewhere):
    source = "def fail(rows): native.stop_here(truth())\nfail([{'id': 7}])"
    core = lab.kernel_core(lab.write("3.13", source, name="caf\udce9.py"))
    forms = [[], ["--locals"], ["-x", "py-list"], ["-x", "py-print rows[0]['id']"], ["--json"]]
    expected = [pyext("core", core, *form).stdout for form in forms[:-1]]
    whole = pyext("core", core, "--json", "--save", lab.folder / "whole").stdout
    pyext("core", core, "--save", lab.folder / "saved")
    (lab.folder / "caf\udce9.py").unlink()
    assert "A null pointer" in expected[0]
    for form, text in zip(forms[1:], expected[1:]):
        assert elsewhere("3.13", lab.folder / "saved", *form) == text
    assert elsewhere("3.13", lab.folder / "whole", "--json") == whole


def supervise(lab, source, *options, status):
    folder = lab.folder / "new/snapshots"
    text, _ = lab.supervise(lab.write("3.13", source), "--save", folder, *options, status=status)
    return text, sorted(folder.iterdir())


def test_run_saves_a_crash(lab):
    source = "def fail(rows): native.stop_here(truth())\nfail([{'id': 7}])"
    text, (path,) = supervise(lab, source, status=-signal.SIGSEGV)
    assert f"the snapshot is in {path} (" in text
    assert pyext("core", path).stdout in text
    assert pyext("core", path, "-x", "py-print rows[0]['id']").stdout.endswith("= 7\n")
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_run_saves_a_death_and_a_timeout(lab):
    source = "import time\ndef rest(kept): time.sleep(2), os._exit(3)\nrest({'id': 7})"
    text, paths = supervise(lab, source, "--timeout", "1", status=3)
    assert len(paths) == 2
    for path in paths:
        assert pyext("core", path).stdout in text
        assert "kept = {'id': 7}" in pyext("core", path, "--locals").stdout
    assert "os._exit(3)" in "".join(pyext("core", p, "-x", "diagnose").stdout for p in paths)


def test_run_saves_an_exception(lab):
    source = "def fail(rows): raise KeyError(rows[0]['id'])\nfail([{'id': 7}])"
    text, (path,) = supervise(lab, source, "--locals", status=1)
    assert pyext("core", path, "--locals").stdout in text
    assert pyext("core", path, "-x", "py-print rows[0]['id']").stdout.endswith("= 7\n")


def test_run_saves_a_crash_after_an_exception(lab):
    source = """class Last:
    def __del__(self, stop=native.stop_here): stop(b"")
last = Last()
raise KeyError(1)"""
    _, (path,) = supervise(lab, source, "--locals", status=-signal.SIGSEGV)
    assert "__del__" in pyext("core", path, "-x", "py-bt").stdout


def test_unsaved_memory_gives_no_false_answer(lab):
    source = """import threading
table, thread = {f"key{n}": n for n in range(3000)}, [[[[threading.current_thread()]]]]
native.stop_here(b"")"""
    with lab.running(lab.write("3.13", source)) as child:
        failed = pyext(
            "dump", child.pid, "--save", lab.folder / "saved", "-x", "py-print typo", status=1
        )
    assert "'typo' not found" in failed.stderr
    answers = set()
    for n in range(0, 3000, 25):
        argv = [PYEXT, "core", lab.folder / "saved", "-x", f"py-print table['key{n}']"]
        result = subprocess.run(argv, capture_output=True, text=True, check=False)
        answers.add(result.stdout.endswith(f" = {n}\n"))
        assert result.stdout.endswith(f" = {n}\n") or "not saved>" in result.stdout + result.stderr
    assert answers == {True, False}


def test_run_saves_nothing_for_a_healthy_job(lab):
    assert supervise(lab, "pass", status=0) == ("", [])


SECRETS = """import threading
secret = os.environ["TOKEN"]
class Holder: pass
def work(text=secret, data=secret.encode(), holder=Holder()):
    holder.table = {text: [data]}
    if sys.argv[1] == "exception": raise ValueError(text)
    if sys.argv[1] == "fatal": ctypes.pythonapi.Py_FatalError(data)
    if sys.argv[1] == "signal": print(os.getpid(), flush=True), threading.Event().wait()
    native.stop_here(b"")
work()
"""
SECRET = "hunter2-9f8e7d6c"


@pytest.mark.parametrize(
    "way", ["dump", "core", "snapshot", "crash", "exception", "fatal", "signal"]
)
def test_no_values(lab, way):
    lab.env["TOKEN"] = SECRET
    argv = [*lab.write("3.13", SECRETS), way, f"--token={SECRET}"]

    def take(folder, *options):
        folder.mkdir()
        options = ["--locals", "--save", folder, *options]
        if way in ("dump", "snapshot"):
            with lab.running(argv) as child:
                first = options if way == "dump" else ["--save", lab.folder / "first"]
                pyext("dump", child.pid, *first)
            if way == "snapshot":
                pyext("core", lab.folder / "first", *options)
        elif way == "signal":
            run = [PYEXT, "run", *options, "--", *argv]
            with subprocess.Popen(run, env=lab.env, stdout=subprocess.PIPE, text=True) as job:
                sender = f"kill {int(job.stdout.readline())}; read line; : {SECRET}"
                with subprocess.Popen(["sh", "-c", sender], stdin=subprocess.PIPE):
                    assert job.wait(TIMEOUT) == -signal.SIGTERM
        elif way == "core":
            pyext("core", lab.kernel_core(argv), *options)
        else:
            statuses = {"crash": -signal.SIGSEGV, "exception": 1, "fatal": -signal.SIGABRT}
            lab.supervise(argv, *options, status=statuses[way])
        (path,) = folder.iterdir()
        return path

    assert SECRET.encode() in unpacked(take(lab.folder / "whole"))
    path = take(lab.folder / "shared", "--no-values")
    assert SECRET[:6].encode() not in unpacked(path)
    assert members(path)["data.bin"] == b"pyext snapshot data\n"
    for form in ([], ["--locals"], ["-x", "py-native-bt all"], ["-x", "py-bt"]):
        assert "work" in pyext("core", path, *form).stdout
    for command in ("diagnose", "py-tasks", "collectives"):
        pyext("core", path, "-x", command)
    for command in ("py-locals", "py-list", "print-tensor x", "autograd-queue"):
        assert "--no-values" in pyext("core", path, "-x", command, status=1).stderr
