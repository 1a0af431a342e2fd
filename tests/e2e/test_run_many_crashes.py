"""`pyext run` prints identical crashes once, and saves every crash at the cost of its own size."""

import json
import os
import re
import signal
import subprocess

from .harness.debuggers import TIMEOUT
from .harness.lab import pyext
from .harness.supervised import read_until, supervised

WORKER = """
def worker(work, *arguments):
    if (pid := os.fork()) == 0:
        work(*arguments)
    os.wait()
    return pid
"""
# It crashes one worker for each line that it reads, and prints the worker's pid.
ON_REQUEST = f"""{WORKER}
print(os.getpid(), flush=True)
for line in sys.stdin: print(worker(ctypes.string_at, 8), flush=True)
"""


def crash_one(run):
    print(file=run.stdin, flush=True)
    return int(run.stdout.readline())


def saved_pids(path):
    report = json.loads(path.read_text())
    assert report["format"] == 1
    return [process["pid"] for process in report["processes"]]


def test_identical_crashes_print_once_with_a_count(lab):
    source = f"""{WORKER}
for _ in range(7):
    worker(ctypes.string_at, 8)
    worker(os.abort)
worker(ctypes.string_at, 8)  # from another line
"""
    text, processes = lab.supervise(lab.write("3.13", source), status=0)
    assert re.findall(r"is dying of (\w+)", text) == ["SIGSEGV", "SIGABRT", "SIGSEGV"]
    pids = [process["pid"] for process in processes]
    assert len(set(pids)) == 15
    assert (
        f"6 more processes died of the same SIGABRT as process {pids[1]}: "
        f"{pids[3]}, {pids[5]}, {pids[7]} and 3 others. That makes 7 times."
    ) in text
    assert text.count("That makes 7 times") == 2
    assert sorted(path.name for path in lab.folder.glob("report*")) == ["report.json"]


def test_crashes_in_one_place_with_different_messages_all_print(lab):
    source = f"""{WORKER}
for text in b"first", b"second", b"first":
    worker(ctypes.CDLL(None)["__assert_fail"], text, b"a.c", 1, b"f")
"""
    text, _ = lab.supervise(lab.write("3.13", source), status=0)
    assert text.count("is dying of SIGABRT") == 2


def test_count_reaches_a_pipe_that_is_standard_output_too(lab):
    with supervised(lab, ON_REQUEST, stderr=subprocess.STDOUT) as (run, _):
        run.stdin.write("\n\n\n")
        run.stdin.close()
        assert "That makes 3 times" in run.stdout.read()


def test_report_is_whole_after_each_crash_and_costs_linear_writes(lab):
    path = lab.folder / "r.json"
    with supervised(lab, ON_REQUEST, "--report", path, stderr=subprocess.DEVNULL) as (run, _):
        pids = []
        for _ in range(30):
            pids.append(crash_one(run))
            assert saved_pids(path) == pids
        with open(f"/proc/{run.pid}/io") as counts:
            written = int(re.search(r"wchar: (\d+)", counts.read())[1])
        assert written < 3 * path.stat().st_size
    assert "crashed with SIGSEGV" in pyext("merge", path).stdout


def test_crashes_and_the_latest_snapshot_share_the_report(lab):
    path = lab.folder / "r.json"
    with supervised(lab, ON_REQUEST, "--report", path) as (run, job):
        pids = []
        for _ in range(3):
            run.send_signal(signal.SIGUSR1)
            read_until(run.stderr, "as SIGUSR1 asked")
            pids += [crash_one(run), crash_one(run)]
            assert saved_pids(path) == [*pids, job]


def test_report_that_the_user_moves_or_empties_is_written_again(lab):
    path, moved = lab.folder / "r.json", lab.folder / "moved.json"
    with supervised(lab, ON_REQUEST, "--report", path) as (run, _):
        pids = [crash_one(run) for _ in range(3)]
        path.rename(moved)
        pids += [crash_one(run) for _ in range(2)]
        os.truncate(path, 0)
        pids += [crash_one(run) for _ in range(2)]
        assert (saved_pids(path), saved_pids(moved)) == (pids, pids[:3])


def test_crash_that_could_not_be_saved_is_saved_later(lab):
    (folder := lab.folder / "out").mkdir()
    with supervised(lab, ON_REQUEST, "--report", folder / "r.json") as (run, _):
        folder.rmdir()
        pids = [crash_one(run), crash_one(run)]
        folder.mkdir()
        assert run.communicate(timeout=TIMEOUT)[1].count("cannot write") == 1
        assert saved_pids(folder / "r.json") == pids
