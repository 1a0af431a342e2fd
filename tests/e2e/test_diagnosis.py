"""Each finding, from a real crash or deadlock, and none from a healthy program."""

import json
import re
import signal

import pytest

from .harness.lab import pyext, script, wait_until_settled
from .harness.matrix import GENERATIONS, NEWER_TORCH, PYTHONS, mostly_wide
from .harness.reports import functions, named

SEGV, ABRT = signal.SIGSEGV, signal.SIGABRT
SHRUNK = """
import mmap
with open("data.bin", "wb+") as file:
    file.truncate(20000)
    memory = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
memory[9000]
"""
IN_A_THREAD = "__import__('threading').Thread(target=faults.overflow, args=[0]).start()"
CRASHES = {
    "null": ("faults.write_to(pointer(16))", SEGV, "null_pointer", "write_to at faults.cpp"),
    "null call": ("native.call_null()", SEGV, "null_pointer", "called through one"),
    "wild": ("faults.write_to(pointer(0x1234000))", SEGV, "wild_pointer", "address 0x1234000"),
    "impossible": ("faults.write_to(pointer(0xdead << 48))", SEGV, "wild_pointer", "cannot exist"),
    "read-only": ("faults.write_to(faults.trap)", SEGV, "wild_pointer", "a part of faults.so"),
    "overflow": ("faults.overflow(0)", SEGV, "stack_overflow", "endless recursion"),
    "thread's overflow": (IN_A_THREAD, SEGV, "stack_overflow", "endless recursion"),
    "in libc": ("faults.measure(None)", SEGV, "null_pointer", "called by measure at faults.cpp"),
    "pure": ("faults.call_pure()", ABRT, "terminate", "pure virtual"),
    "illegal": ("faults.trap()", signal.SIGILL, "illegal_instruction", "a trap"),
    "division": ("faults.divide(1, 0)", signal.SIGFPE, "division_by_zero", "divide"),
    "bus": (SHRUNK, signal.SIGBUS, "bus_error", "data.bin has nothing at byte 9,000"),
    "assert": ("faults.check_positive(0)", ABRT, "failed_assert", "Assertion `count > 0' failed"),
    "heap": ("faults.free_twice()", ABRT, "abort", "double free"),
    "standard": (
        "faults.throw_one(0)",
        ABRT,
        "uncaught_exception",
        "std::out_of_range: row 7 of 3",
    ),
    "own type": ("faults.throw_one(1)", ABRT, "uncaught_exception", "OutOfCheese: no cheese left"),
    "text": ("faults.throw_one(2)", ABRT, "uncaught_exception", "char const*: plain words"),
    "rethrown": ("faults.throw_one(3)", ABRT, "uncaught_exception", "std::runtime_error: again"),
    "unjoined": ("faults.throw_one(4)", ABRT, "terminate", "not joined"),
}


def with_faults(lab, faults, source, python="3.13"):
    return lab.write(
        python, f"faults, pointer = ctypes.CDLL('{faults}'), ctypes.c_void_p\n{source}"
    )


def messages(process):
    return {finding["kind"]: finding["message"] for finding in process["findings"]}


@pytest.mark.parametrize(
    "handler", ["", "__import__('faulthandler').enable()\n"], ids=["plain", "faulthandler"]
)
@pytest.mark.parametrize("case", CRASHES)
def test_crash(lab, faults, case, handler):
    source, number, kind, words = CRASHES[case]
    argv = with_faults(lab, faults, handler + source)
    text, (process,) = lab.supervise(argv, status=-number)
    assert list(messages(process)) == [kind]
    assert words in messages(process)[kind]
    assert process["crash"]["signal"] == number.name
    assert words in text.partition("is dying of")[2].partition("\nThread ")[0]
    assert words in pyext("core", lab.kernel_core(argv, number)).stdout.partition("\nThread ")[0]


@pytest.mark.parametrize(
    ("case", "facts"),
    [
        ("null", {"address": "0x10", "function": "write_to"}),
        ("standard", {"type": "std::out_of_range", "what": "row 7 of 3"}),
    ],
)
def test_a_finding_has_its_facts_as_data(lab, faults, case, facts):
    source, number, *_ = CRASHES[case]
    _, (process,) = lab.supervise(with_faults(lab, faults, source), status=-number)
    assert process["findings"][0]["facts"] == facts


def test_a_finding_has_its_remedy_apart(lab, faults):
    _, (process,) = lab.supervise(with_faults(lab, faults, "faults.overflow(0)"), status=-SEGV)
    (finding,) = process["findings"]
    assert finding["remedy"].startswith("Look for endless recursion")
    assert finding["message"].endswith(finding["remedy"])
    assert finding["facts"]["frames"] > 100


@pytest.mark.parametrize("viewer", ["gdb", "lldb", "cuda-gdb-13:core"])
def test_diagnose_in_a_debugger(lab, faults, viewer):
    argv = with_faults(lab, faults, "faults.write_to(pointer(16))")
    assert (
        lab.view(viewer, argv, ["pyext diagnose"]).outputs[0].startswith("A null pointer: write_to")
    )


@pytest.mark.parametrize("source", ["os.abort()", "os.kill(os.getpid(), 11)"])
def test_no_finding_without_evidence(lab, faults, source):
    argv = with_faults(lab, faults, f"faults.fault_and_survive()\n{source}")
    _, (process,) = lab.supervise(argv, status=-ABRT if "abort" in source else -SEGV)
    assert (process["findings"], process["crash"]["address"]) == ([], None)


def test_an_old_fault_is_not_blamed_for_a_later_signal(lab, faults):
    source = """
import faulthandler, subprocess
faults.fault_and_survive()
faulthandler.enable()
subprocess.Popen(["sh", "-c", f"until [ -e spinning ]; do :; done; kill -ABRT {os.getpid()}"])
open("spinning", "w").close()
while True: pass
"""
    _, (process,) = lab.supervise(with_faults(lab, faults, source), status=-ABRT)
    assert (process["findings"], process["crash"]["signal"]) == ([], "SIGABRT")


def test_mutex_that_was_locked_at_a_fork(lab, faults):
    source = """
faults.lock(0)
child = os.fork()
if child == 0: faults.lock(0)
native.stop_here(b"")
os.kill(child, 9)
"""
    with lab.running(with_faults(lab, faults, source)) as child:
        wait_until_settled(child.pid)
        assert "whose owner is gone" in pyext("dump", "--children", child.pid).stdout
        assert dump(child)["findings"] == []


@pytest.mark.parametrize("python", ["3.8", "3.14"])
def test_crash_while_importing(lab, faults, python):
    argv = lab.write(python, f"sys.path.append('{faults.parent}')\nimport faults")
    wanted = f"It was importing 'faults' from '{faults}'."
    assert messages(lab.supervise(argv, status=-SEGV)[1][0])["import"] == wanted
    lab.env["FAULT_AT_LOAD"] = "1"
    found = messages(lab.supervise(argv, status=-SEGV)[1][0])["import"]
    assert found == f"{wanted} It was in a static initializer of {faults}."


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_segfault_in_a_dataloader_worker(lab, faults, torch):
    source = """
import torch
class Pictures:
    def __len__(self): return 40
    def __getitem__(self, index):
        if index == 14: faults.write_to(pointer(24))
        return index
for batch in torch.utils.data.DataLoader(Pictures(), batch_size=4, num_workers=2): pass
"""
    text, (process,) = lab.supervise(with_faults(lab, faults, source, torch), status=1)
    assert text.count("is dying of") == 1
    assert "SIGSEGV at address 0x18" in text
    assert "Py  Pictures.__getitem__ at program.py:8" in text
    wanted = "It was DataLoader worker 1, loading sample 14 of the batch [12, 13, 14, 15]."
    assert messages(process)["dataloader"] == wanted
    assert process["findings"][-1]["facts"] == {"worker": 1}


def test_crash_in_backward_names_the_node(lab):
    _, (process,) = lab.supervise(script("torch-2.14", "bad_backward.py"), status=-SEGV)
    assert "in the node BadScaleBackward" in messages(process)["autograd_node"]


def dump(child):
    return json.loads(pyext("dump", child.pid, "--json").stdout)["processes"][0]


DEADLOCKS = {
    "mutexes": "waits for the mutex at",
    "rlocks": "waits for the RLock at",
    "rlock_and_mutex": "waits for the RLock at",
    "join": '"B" to end',
    "native_join": '" to end',
    "gil": "waits for the GIL, which",
    "module_lock": "the import lock of 'held'",
    "import_lock": "waits for the import lock, which",
}


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.8", "debian", "3.14"))
def test_deadlocks(lab, faults, python):
    for case, words in DEADLOCKS.items():
        if case == "gil" and python.endswith("t"):
            continue
        with lab.running(script(python, "deadlocks.py", case, faults), finishes=False) as child:
            wait_until_settled(child.pid)
            process = dump(child)
        (finding,) = process["findings"]
        assert (finding["kind"], words in finding["message"]) == ("deadlock", True), (case, finding)
        second = "native-worker" if case == "native_join" else "B"
        assert set(finding["tids"]) == {named(process, name)["tid"] for name in ("A", second)}, case


@pytest.mark.parametrize("python", mostly_wide(PYTHONS, "3.8", "3.14"))
@pytest.mark.parametrize("daemon", [False, True])
def test_exit_waits_for_a_thread_that_needs_its_lock(lab, python, daemon):
    source = f"""
import threading
lock = threading.RLock()
lock.acquire()
threading.Thread(target=lock.acquire, name="B", daemon={daemon}).start()
threading.Thread(target=threading.Event().wait, name="bystander").start()
print("stopped", flush=True)
"""
    with lab.running(lab.write(python, source), finishes=False) as child:
        wait_until_settled(child.pid)
        process = dump(child)
    assert "_shutdown" in functions(named(process, "MainThread"))
    cycle = {named(process, name)["tid"] for name in ("MainThread", "B")}
    assert [set(each["tids"]) for each in process["findings"]] == ([] if daemon else [cycle])


def test_deadlock_in_a_core_and_a_debugger(lab, faults):
    with lab.running(
        script("3.12", "deadlocks.py", "rlock_and_mutex", faults), finishes=False
    ) as child:
        wait_until_settled(child.pid)
        (finding,) = dump(child)["findings"]
        core = lab.folder / "hang.core"
        diagnosis, _ = lab.debug("gdb", ["pyext diagnose", f"gcore {core}"], pid=child.pid)
    assert diagnosis == finding["message"] + "\n"
    assert finding["message"] in pyext("core", core).stdout.partition("\nThread ")[0]


@pytest.mark.parametrize("python", mostly_wide(GENERATIONS, "3.10", "3.14t"))
@pytest.mark.parametrize("case", ["slow", "timed_rlocks"])
def test_waiting_is_no_deadlock(lab, faults, python, case):
    with lab.running(script(python, "deadlocks.py", case, faults), finishes=False) as child:
        wait_until_settled(child.pid)
        process = dump(child)
        assert (len(process["threads"]), process["findings"]) == (4, [])
        assert "finds no crash and no deadlock" in pyext("dump", child.pid, "-x", "diagnose").stdout


def test_locks_that_change_hands_are_no_deadlock(lab, faults):
    source = """
import threading
outer = threading.RLock()
def work():
    while True:
        with outer: faults.lock(0), faults.lock(1), faults.unlock(0), faults.unlock(1)
        faults.lock(0), faults.unlock(0), faults.lock(1), faults.unlock(1)
for _ in range(6): threading.Thread(target=work, daemon=True).start()
native.stop_here(b"")
"""
    with lab.running(with_faults(lab, faults, source), finishes=False) as child:
        for _ in range(40):
            assert "deadlock" not in pyext("dump", child.pid).stdout


@pytest.mark.parametrize("debugger", ["gdb", "lldb", "cuda-gdb-13"])
def test_break_on_throw(lab, faults, debugger):
    argv = with_faults(lab, faults, "for kind in 0, 1, 2, 0, 1: faults.throw_and_catch(kind)")
    commands = [
        "break-on-throw cheese",
        "run",
        "break-on-throw std::logic_error",
        "continue",
        "break-on-throw --list",
    ]
    _, first, _, second, listed, _, end = lab.debug(
        debugger, [*commands, "break-on-throw --delete", "continue"], argv=argv
    )
    assert "break-on-throw 1: (anonymous namespace)::OutOfCheese: no cheese left\n" in first
    assert "Py  <module> at program.py:3" in first
    assert "break-on-throw 2: std::out_of_range: row 7 of 3\n" in second
    assert listed == "1   cheese: matched 1 time\n2   std::logic_error: matched 1 time\n"
    assert "exited" in end


@pytest.mark.parametrize("torch", NEWER_TORCH)
def test_break_on_throw_skips_what_torch_throws_in_passing(lab, torch):
    source = """
import torch
list(torch._C.parse_ir("graph(%a : Tensor):\\n  return (%a)").inputs())
torch.ones(2, 3) @ torch.ones(2, 3)
"""
    commands = ["break-on-throw", "run", "break-on-throw stop_iteration", "run"]
    _, error, _, harmless = lab.debug("gdb", commands, argv=lab.write(torch, source), launcher=True)
    wanted = "break-on-throw 1: c10::Error: (mm: )?mat1 and mat2 shapes cannot be multiplied"
    assert re.search(wanted, error)
    assert "at program.py:5" in error
    assert "break-on-throw 2: pybind11::stop_iteration" in harmless
