"""A native worker is shown with the Python thread that it works for, and --thread chooses one."""

import json
import signal

import pytest

from .harness.compile import compile_library
from .harness.lab import pyext
from .harness.matrix import wide
from .harness.reports import named


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    return compile_library("teams.cpp", tmp_path_factory.mktemp("teams") / "teams.so", "-fopenmp")


def callers_of(lab, teams, function, names, before=""):
    source = f"""
import threading, time
lib, data = ctypes.CDLL("{teams}"), ctypes.c_int()
def hand_over(name):
    lib.{function}(b"for " + name.encode(), ctypes.byref(data))
{before}
base = lib.workers_at_work()
for name in {names!r}:
    threading.Thread(target=hand_over, args=[name], name=name, daemon=True).start()
while lib.workers_at_work() < base + {len(names)}: time.sleep(0.01)
native.stop_here(truth())
"""
    lab.env["OMP_WAIT_POLICY"] = "passive"
    with lab.running(lab.write("debian", source), finishes=False) as child:
        (process,) = json.loads(pyext("dump", child.pid, "--json").stdout)["processes"]
    return {each["name"]: each["caller"]["name"] for each in process["threads"] if each["caller"]}


@pytest.mark.parametrize("function", ["in_team", "in_own_thread"])
@pytest.mark.parametrize("names", ["A", "AB"])
def test_each_worker_has_its_own_caller(lab, teams, function, names):
    found = callers_of(lab, teams, function, names, before="lib.finished_team()")
    assert found == {f"for {name}": name for name in names}


def test_only_a_team_is_certain(lab, teams):
    source = CRASH.replace("in_team", "in_own_thread").replace(
        "None)", "ctypes.byref(ctypes.c_int()))"
    )
    source = source.replace(
        "step([4, 2])", "threading.Thread(target=step, args=[1], daemon=True).start()"
    )
    source += f"while not ctypes.CDLL('{teams}').workers_at_work(): pass\nnative.stop_here(truth())"
    with lab.running(lab.write("debian", source % teams), finishes=False) as child:
        assert "[a guess]:" in pyext("dump", child.pid).stdout


def test_a_background_thread_works_for_nobody(lab, teams):
    assert callers_of(lab, teams, "in_background", "A") == {}


CRASH = """
import threading
threading.Thread(target=lambda spare=5: threading.Event().wait(), name="idle", daemon=True).start()
def step(batch):
    ctypes.CDLL("%s").in_team(b"worker", None)
step([4, 2])
"""


@pytest.mark.parametrize("viewer", ["core", "gdb", wide("lldb")])
def test_a_crashed_workers_variables_are_its_callers(lab, teams, viewer):
    view = lab.view(
        viewer,
        lab.write("debian", CRASH % teams),
        ["py-print batch", "py-locals", "py-native-bt", "py-up", "py-frame"],
    )
    assert "[4, 2]" in view.outputs[0]
    assert "batch = [4, 2]" in view.outputs[1]
    assert "It works for a parallel region in thread" in view.outputs[2]
    assert "<module> at" in view.outputs[3]
    assert "Py  " in view.outputs[4]


def test_thread_chooses_where_commands_run(lab, teams):
    core = lab.kernel_core(lab.write("debian", CRASH % teams), signal.SIGSEGV)
    tid = named(json.loads(pyext("core", core, "--json").stdout)["processes"][0], "idle")["tid"]
    for thread in ("idle", tid):
        assert (
            f'Thread {tid} "idle"' in pyext("core", core, "--thread", thread, "-x", "py-bt").stdout
        )
    error = pyext("core", core, "--thread", "busy", "-x", "py-bt", status=1).stderr
    assert 'there is no thread "busy"' in error
    assert f'{tid} "idle"' in error
    assert "--execute" in pyext("core", core, "--thread", "idle", status=2).stderr


def test_a_name_that_several_threads_have_is_refused(lab):
    source = "import threading\nfor _ in 1, 2: threading.Thread(target=threading.Event().wait, name='w', daemon=True).start()\n"
    with lab.running(lab.write("debian", source + "native.stop_here(truth())")) as child:
        error = pyext("dump", child.pid, "--thread", "w", "-x", "py-bt", status=1).stderr
    assert "2 threads have that name" in error


@pytest.mark.wide
def test_an_intra_op_worker_of_torch(lab):
    source = """
import torch
torch.set_num_threads(2)
def normalize(x):
    print("stopped", flush=True)
    while True: x.lgamma_().abs_()
normalize(torch.rand(50_000_000))
"""
    with lab.running(lab.write("torch-2.14", source), finishes=False) as child:
        reports = [json.loads(pyext("dump", child.pid, "--json").stdout) for _ in range(10)]
    callers = [
        each["caller"]
        for report in reports
        for each in report["processes"][0]["threads"]
        if each["caller"]
    ]
    assert {each["frames"][0]["function"] for each in callers} == {"normalize"}
