"""`pyext dump` copies in the pause and decodes afterwards, and still shows one moment."""

import json
import re
import subprocess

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
