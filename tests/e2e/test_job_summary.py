"""How the processes of a job are grouped, and the keys of a report that describe a rank."""

import copy
import json
import os
import signal
import subprocess

import pytest

from .harness.compile import compile_library
from .harness.job_reports import native, python, rank, summary_of, two_absent_ranks, waiting
from .harness.lab import pyext

SPINNING_RANKS = """import logging.handlers, mmap, queue, time
entered = mmap.mmap(-1, 6)
for rank in range(6):
    if os.fork() == 0:
        os.nice(19)
        os.environ["RANK"] = str(rank)
        if rank == 4:
            logging.handlers.QueueListener(queue.Queue()).start()
        flag = ctypes.c_char.from_buffer(entered, rank)
        ctypes.CDLL(sys.argv[1]).synchronize(ctypes.byref(flag))
while not all(entered[:]):
    time.sleep(0.01)
print(flush=True)
os.wait()
"""


def test_ranks_that_spin_in_a_stripped_library_stay_together(lab):
    driver = compile_library("spinning_driver.cpp", lab.folder / "libdriver.so", "-O1", "-s")
    argv = [*lab.write("3.13", SPINNING_RANKS), driver]
    with subprocess.Popen(argv, env=lab.env, stdout=subprocess.PIPE, start_new_session=True) as job:
        try:
            job.stdout.readline()
            texts = [pyext("dump", "--children", job.pid).stdout for _ in range(2)]
            texts.append(
                pyext("merge", input=pyext("dump", "--children", job.pid, "--json").stdout).stdout
            )
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    for text in texts:
        assert summary_of(text)[:2] == [
            "7 processes with 2 distinct stacks",
            "  ranks 0-5 in <module> at program.py:11",
        ]


def merge(processes, *options, **more):
    return pyext("merge", *options, input=json.dumps({"format": 1, "processes": processes}), **more)


def lines_of(processes, *options):
    return summary_of(merge(processes, *options).stdout)[1:]


def test_each_process_group_has_its_line_and_each_stack_one_sample():
    text = merge(
        [
            waiting(3, "0", [0, 4, 1], 4, default=True),
            waiting(2, "2", [2, 4, 1], description="mesh_tp"),
            waiting(1, "1", [0, 2, 1]),
            waiting(0, "1", [0, 2, 1]),
        ]
    ).stdout
    heading, *lines = summary_of(text)
    assert heading == "4 processes with 1 distinct stack"
    assert sorted(lines) == [
        '  rank 2 in all_reduce #1 of group 2 "mesh_tp" [2-3] (train.py:12)',
        "  rank 3 in all_reduce #4 (train.py:12)",
        "  ranks 0-1 in all_reduce #1 of group 1 [0-1] (train.py:12)",
    ]
    (sample,) = text.split("\n== ")[1:]
    assert sample.startswith("ranks 0-3 (process 100 on node)\n")
    assert ", rank 0, in all_reduce #1 of group 1 [0-1]\n" in sample


def test_line_is_that_of_the_thread_that_waits():
    process = waiting(0, "0", [0, 1, 1], default=True)
    process["threads"].insert(0, {"tid": 99, "frames": [python("<module>", 40)]})
    assert lines_of([process]) == ["  rank 0 in all_reduce #1 (train.py:12)"]


def test_what_splits_a_group():
    feeder = [python("_feed", 231, "/usr/lib/python3.12/multiprocessing/queues.py")]
    same = [rank(0, native("poll"), python("step", 12)), rank(1, threads=[feeder]), rank(2)]
    crashed = [
        rank(number, native(name), python("step", 12), crash={"signal": "SIGSEGV", "tid": tid})
        for number, name, tid in [(5, "scale", 105), (6, "fill", 106)]
    ]
    others = [rank(3, threads=[[python("save", 70)]]), rank(4, suspension="signal")]
    assert sorted(lines_of(same + others + crashed)) == [
        "  rank 3 in step at train.py:12",
        "  rank 4 stopped by a signal in step at train.py:12",
        "  rank 5 crashed with SIGSEGV in step at train.py:12",
        "  rank 6 crashed with SIGSEGV in step at train.py:12",
        "  ranks 0-2 in step at train.py:12",
    ]


def test_many_groups_and_numbers_are_summed_up():
    mesh = [waiting(n, str(n // 2), [n - n % 2, n - n % 2 + 2, 1], 5 + n // 2) for n in range(200)]
    *first, rest = lines_of(mesh)
    assert first[0] == "  ranks 0-1 in all_reduce #5 of group 0 [0-1] (train.py:12)"
    assert len(first) == 4
    assert rest == "  ranks 8-199 in all_reduce #9 to #104 of 96 groups (train.py:12)"


def test_many_stacks_are_counted():
    processes = [rank(n, python("step", 1200 - n)) for n in reversed(range(1100))]
    text = merge(processes).stdout
    assert summary_of(text)[101:] == [
        "  … 1,000 processes with 1,000 other stacks. --full shows more"
    ]
    assert text.count("too many distinct stacks to keep") == text.count("\n== ") == 100
    assert merge(processes, "--full").stdout.count("\n#0 ") == 900


def test_number_that_is_too_large_for_a_rank():
    processes = [rank(0), rank(2_000_000_000, python("other", 3), world_size=2_000_000_001)]
    assert "  process 2000000100 on node in other at train.py:3" in lines_of(processes)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("parent", "init"),
        ("time", "noon"),
        ("suspension", "asleep"),
        ("job", 7),
        ("rank", -1),
        ("rank", 2**40),
        ("child_of_rank", -1),
        ("collective.group", 0),
        ("collective.sequence", -1),
        ("rendezvous", "new_group"),
        ("awaited_worker", [5]),
        ("groups", {}),
        ("groups", [3]),
        ("groups.0.members", [0, 1]),
        ("groups.0.members", [[0, 2]]),
        ("groups.0.members", [[0, 2**40, 1]]),
        ("groups.0.last_issued", 1.5),
        ("groups.0.operations.0.kind", "gossip"),
        ("groups.0.operations.0.state", None),
        ("groups.0.operations.0.peer", -2),
        ("groups.0.operations.0.place", "train.py:12"),
        ("groups.0.operations.0.inputs.0.sizes", ["4"]),
    ],
)
def test_damaged_key_is_named(path, value):
    whole = waiting(0, "0", [0, 2, 1])
    damaged = owner = copy.deepcopy(whole)
    *steps, key = path.split(".")
    for step in steps:
        owner = owner[int(step) if step.isdigit() else step]
    owner[key] = value
    result = merge([damaged, whole], "--json")
    assert f'a process in it is damaged: "{key}" ' in result.stderr
    assert json.loads(result.stdout)["processes"] == [whole]


@pytest.mark.parametrize("members", [[0, 2, 0], [-1, 2, 1], [2, 0, 1], [0, 2**31 - 1, 1]])
def test_members_that_are_no_range(members):
    assert "is not a rising range" in merge([waiting(0, "0", members)], status=1).stderr


def test_merged_report_keeps_each_value():
    values = [-0.5, 4.0, 1e300, -(2**63), 2**64 - 1, "é\x7f\n\U0001f40d", {"": []}, False]
    process = rank(0, later=values)
    assert json.dumps(json.loads(merge([process], "--json").stdout)["processes"]) == json.dumps(
        [process]
    )


def test_verdict_comes_first_and_then_its_suspects():
    text = merge(two_absent_ranks()).stdout
    (finding,) = json.loads(merge(two_absent_ranks(), "--json").stdout)["findings"]
    assert (finding["ranks"], finding["pids"], finding["waiting"]) == ([2, 3], [102, 103], [0, 1])
    assert text.startswith(finding["message"] + "\n")
    assert summary_of(text)[1] == "  ranks 2-3 in save at train.py:30"


@pytest.mark.parametrize(("options", "hang"), [([], False), (["--hang-after", "9"], True)])
def test_hang_after(options, hang):
    (finding,) = json.loads(merge(two_absent_ranks(), "--json", *options).stdout)["findings"]
    assert finding["hang"] is hang
    assert merge(two_absent_ranks(), *options).stdout.startswith(finding["message"])


@pytest.mark.parametrize("seconds", ["-1", "nan", "soon"])
def test_hang_after_takes_seconds(seconds):
    assert "0 or more seconds" in merge([], f"--hang-after={seconds}", status=2).stderr


def test_one_process_has_no_verdict():
    alone = two_absent_ranks()[0]
    reports = [alone, {**alone, "time": 2000.0}]
    assert json.loads(merge(reports, "--json").stdout)["findings"] == []
    assert merge(reports).stdout.startswith("1 process with")
