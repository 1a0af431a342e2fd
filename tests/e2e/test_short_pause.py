"""`pyext dump` copies in the pause and decodes afterwards, and still shows one moment."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import pyext, script
from .harness.matrix import PYEXT, wide
from .harness.reports import assert_matches_truth, assert_whole, named, python_frames

PARKED = """
import threading

def descend(depth, label):
    if depth:
        native.call_back(Callback(lambda: descend(depth - 1, label)))
    else:
        native.park()

for number in range(100):
    threading.Thread(target=descend, args=(5, f"label {number}"), daemon=True).start()
native.wait_until_parked(100)
native.stop_here(truth())
"""


def traced_dump(lab, pid, *options):
    """The report, and the names of the system calls that pyext made in each pause, by strace."""
    log = lab.folder / "calls"
    command = ["strace", "-f", "-o", log, "-e", "trace=ptrace,process_vm_readv", "-s", "0"]
    command += [PYEXT, "dump", str(pid), "--json", *options]
    output = subprocess.check_output(command, timeout=TIMEOUT)
    calls = re.findall(r"PTRACE_(?:INTERRUPT|DETACH)|process_vm_readv(?=\()", log.read_text())
    pauses = re.findall(r"PTRACE_INTERRUPT.*?PTRACE_DETACH", " ".join(calls))
    return json.loads(output)["processes"][0], [pause.split() for pause in pauses]


@pytest.mark.parametrize("options", [[], ["--locals"]])
@pytest.mark.parametrize("python", [wide("3.8"), "debian", "3.13", wide("3.14t")])
def test_parked_threads_cost_no_reads_of_their_own(lab, python, options):
    with lab.running(lab.write(python, PARKED)) as child:
        report, pauses = traced_dump(lab, child.pid, *options)
    assert_whole(report)
    assert_matches_truth(report, lab.truth())
    (pause,) = pauses
    assert pause.count("PTRACE_INTERRUPT") == 101
    # Each thread has several pages. A page that is not there, such as a guard, costs one call.
    assert pause.count("process_vm_readv") < 130


def test_a_thread_in_backward_needs_no_second_pause(lab):
    with lab.running(script("torch-2.14", "busy_training.py", "4")) as child:
        report, pauses = traced_dump(lab, child.pid, "--locals")
    assert_matches_truth(report, lab.truth())
    assert "ParkedBackward" in json.dumps(report["threads"][0]["frames"])
    assert len(pauses) == 1


def counters_in(report):
    return [
        int(frame["locals"]["counter"].strip("[]"))
        for thread in report["threads"]
        for frame in python_frames(thread)
        if frame["function"] == "hold"
    ]


@pytest.mark.parametrize("how", ["stays", "grows"])
@pytest.mark.parametrize("python", ["3.13", wide("3.9")])
def test_values_that_a_running_thread_changes_are_of_one_moment(lab, python, how):
    seen = []
    with lab.running(script(python, "two_counters.py", "20", how), finishes=False) as child:
        for _ in range(15):
            report = json.loads(pyext("dump", child.pid, "--json", "--locals").stdout)
            report = report["processes"][0]
            assert report["notes"] == []
            counters = counters_in(report)
            own = python_frames(named(report, "counter"))[0]["locals"]
            assert len(counters) == 20
            assert {int(own["number"]) - each for each in counters} <= {0, 1}
            seen.append(counters[0])
    assert seen == sorted(seen)
    assert seen[0] < seen[-1]


def test_a_page_that_was_missed_costs_a_second_pause_and_no_value(lab):
    source = """
import threading

def hold(held):
    native.park()

def start():
    texts = [f"text {number} ".ljust(5000, "x") for number in range(5000)]
    shared = [texts[0]]
    # No variable of the thread that runs leads to the text that the last holder shows.
    replace.texts, replace.shared = texts, shared
    for held in None, None, shared:
        threading.Thread(target=hold, args=[held], name=str(bool(held)), daemon=True).start()

def replace():
    while True:
        for position in range(5000):
            replace.shared[0] = replace.texts[position]

start()
native.wait_until_parked(3)
threading.Thread(target=replace, name="runner", daemon=True).start()
native.stop_here(b"{}")
"""
    counts = []
    with lab.running(lab.write("3.13", source), finishes=False) as child:
        for _ in range(5):
            report, pauses = traced_dump(lab, child.pid, "--locals")
            runner, holder = (python_frames(named(report, n))[0] for n in ("runner", "True"))
            position = int(runner["locals"]["position"])
            number = int(re.match(r"\['text (\d+) xxx", holder["locals"]["held"])[1])
            assert (position - number) % 5000 in (0, 1)
            counts.append(len(pauses))
    assert max(counts) == 2


def test_a_library_that_makes_way_for_another_is_named_as_it_was(lab):
    """Generated code makes pyext list the libraries again, which must not see a later moment."""
    for name in "ab":
        source = lab.folder / f"{name}.c"
        source.write_text(f"void in_{name}(long n) {{ for (volatile long i = 0; i < n; i++); }}")
        subprocess.run(
            ["gcc", "-shared", source, "-o", f"lib{name}.so"], cwd=lab.folder, check=True
        )
    source = """
import _ctypes, mmap, threading, time

def call(name):
    library = ctypes.CDLL(f"./lib{name}.so")
    library[f"in_{name}"](1_500_000)
    _ctypes.dlclose(library._handle)

code = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE, prot=7)
code.write(bytes.fromhex("554889e5b8220000000f05ebf7"))  # It calls pause() for ever.
threading.Thread(target=Callback(ctypes.addressof(ctypes.c_char.from_buffer(code)))).start()
for _ in range(30):
    threading.Thread(target=time.sleep, args=[999]).start()
print("stopped", flush=True)
while True:
    call("a")
    call("b")
"""
    seen = set()
    with lab.running(lab.write("3.13", source), finishes=False) as child:
        for _ in range(40):
            text = pyext("dump", child.pid, "--locals").stdout
            seen.update(re.findall(r"in_(\w) \(lib(\w)\.so\).*?name = '(\w)'", text, re.DOTALL))
    assert seen
    assert seen <= {tuple("aaa"), tuple("bbb")}


@pytest.mark.parametrize("caller", ["main", "last"])
def test_a_process_that_calls_exec_as_it_is_seized_runs_on(lab, caller):
    source = f"""
import threading, time

def replace_when_traced():
    status = os.open("/proc/self/status", os.O_RDONLY)
    print("stopped", flush=True)
    while b"TracerPid:\\t0" in os.pread(status, 400, 0):
        pass
    os.execv("/bin/cat", ["cat"])

for _ in range(300):
    threading.Thread(target=time.sleep, args=[999], daemon=True).start()
if {caller == "last"}:
    threading.Thread(target=replace_when_traced).start()
    time.sleep(999)
replace_when_traced()
"""
    for _ in range(5):
        with lab.running(lab.write("3.13", source), finishes=False) as child:
            command = [PYEXT, "dump", str(child.pid)]
            result = subprocess.run(command, capture_output=True, timeout=TIMEOUT, check=False)
            assert result.returncode in (0, 1)
            status = Path(f"/proc/{child.pid}/status").read_text()
            assert "TracerPid:\t0" in status
            assert re.search(r"State:\t(\w)", status)[1] not in "tT"


def test_a_busy_data_loader_is_never_said_to_load_garbage(lab):
    source = """
import torch

class Numbers:
    def __len__(self):
        return 10**7

    def __getitem__(self, index):
        return sum(range(3000))

print("stopped", flush=True)
for _ in torch.utils.data.DataLoader(Numbers(), batch_size=4):
    pass
"""
    with lab.running(lab.write("torch-2.14", source), finishes=False) as child:
        text = "".join(pyext("dump", child.pid).stdout for _ in range(25))
    notes = re.findall(r"loading sample (.*) of the batch (.*)\.", text)
    assert notes
    for sample, batch in notes:
        assert int(sample) in json.loads(batch)
