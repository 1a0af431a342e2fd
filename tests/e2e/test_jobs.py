"""Many processes: dump --children, dump --all, and merge."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from .harness.job_reports import summary_of
from .harness.lab import pyext, wait_until_settled
from .harness.launchers import mpirun
from .harness.matrix import PROGRAMS, PYEXT, program, wide


@contextlib.contextmanager
def job(lab, argv):
    """The launcher, and the number that torch gives the next collective."""
    pids = []
    with subprocess.Popen(
        argv, cwd=lab.folder, env=lab.env, stdout=subprocess.PIPE, text=True
    ) as launcher:
        try:
            lines = [launcher.stdout.readline().split() for _ in range(4)]
            pids = [int(pid) for _, pid, _ in lines]
            for pid in pids:
                wait_until_settled(pid)
            yield launcher, lines[0][2]
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
            launcher.terminate()


@pytest.mark.parametrize(
    ("torch", "mode"),
    [
        ("torch-2.14", "plain"),
        wide("torch-2.14", "ddp"),
        wide("torch-2.5", "plain"),
        wide("torch-pypi", "ddp"),
    ],
)
def test_torchrun_job_names_the_rank_that_skipped(lab, torch, mode):
    launch = [program(torch), "-m", "torch.distributed.run", "--nproc-per-node=4"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    with job(lab, [*launch, PROGRAMS / "ranks.py", mode]) as (launcher, number):
        wanted = f"  ranks 0-1,3 in all_reduce #{number} (ranks.py:"
        text = pyext("dump", "--children", launcher.pid).stdout
        report = pyext("dump", "--children", launcher.pid, "--json").stdout
        pids = [each["pid"] for each in json.loads(report)["processes"] if each["rank"] is not None]
        named = json.loads(pyext("dump", *pids, "--json", "--hang-after=0").stdout)["findings"]
        assert json.loads(pyext("dump", pids[0], "--json").stdout)["findings"] == []
    findings = json.loads(report)["findings"]
    assert [(each["ranks"], each["waiting"]) for each in findings] == [([2], [0, 1, 3])]
    assert [each["ranks"] for each in named] == [[2]]
    assert json.loads(pyext("merge", "--json", input=report).stdout)["findings"] == findings
    lines = summary_of(text)
    assert lines[0].startswith("9 processes with")
    assert lines[1].startswith("  rank 2 in <module> at ranks.py:")
    assert lines[2].startswith(wanted)
    assert "4 children of ranks 0-3 in " in text
    assert "time.sleep(9999)" in text.partition("\n== rank 2")[2].partition("\n== ")[0]
    assert summary_of(pyext("merge", input=report).stdout)[:3] == lines[:3]


def test_mpirun_job_through_merge(lab):
    with job(lab, [*mpirun(4), program("torch-2.14"), PROGRAMS / "ranks.py", "ddp"]) as (
        launcher,
        number,
    ):

        def merged(*options):
            dump = [*mpirun(6, *options), PYEXT, "dump", "--children", str(launcher.pid), "--json"]
            result = pyext("merge", input=subprocess.check_output(dump, text=True))
            assert result.stderr == ""
            return summary_of(result.stdout)

        lines = merged()
        assert merged("--tag-output")[0].startswith("8 processes with")
    assert lines[0].startswith("8 processes with")
    assert lines[1].startswith("  rank 2 in <module>")
    assert lines[2].startswith(f"  ranks 0-1,3 in all_reduce #{number} (ranks.py:")


def test_dump_all_under_mpirun(lab, host_of_its_own):
    sleeper = " ".join(lab.write("3.13", "print(flush=True)\n__import__('time').sleep(999)"))
    start = "".join(
        f"({variables} {sleeper} &) | read line; "
        for variables in [
            "SLURM_PROCID=0 SLURM_NTASKS=5",
            "PMI_RANK=1",
            "RANK=3 SLURM_PROCID=0",
            "",
        ]
    )
    dump = f"{' '.join(mpirun(3))} {PYEXT} dump --all --json | {PYEXT} merge"
    dump += f"; echo ===; {PYEXT} dump --all"
    output = subprocess.check_output(
        [*host_of_its_own, "sh", "-c", start + dump], env=lab.env, text=True
    )
    for text in output.split("===\n"):
        assert text.startswith("4 processes with")
        assert "no report of ranks 2,4\n" in text


@pytest.fixture
def report(lab):
    with lab.running(
        lab.write("3.13", "native.call_back(Callback(lambda: native.stop_here(b'')))")
    ) as child:
        return json.loads(pyext("dump", child.pid, "--json").stdout), pyext(
            "dump", child.pid
        ).stdout


def as_rank(report, rank, **more):
    process = {**report["processes"][0], "rank": rank, "host": f"node{rank}", **more}
    return json.dumps({"format": 1, "processes": [process]})


def test_merge_shows_what_dump_shows_and_skips_damage(lab, report):
    report, text = report
    lines = [
        as_rank(report, 0),
        "srun: a warning",
        as_rank(report, 1)[:900],
        as_rank(report, 2),
        as_rank(report, 3, threads=7),
    ]
    (lab.folder / "a.json").write_text("\n".join(lines))
    (lab.folder / "b.json").write_text(
        json.dumps(json.loads(as_rank(report, 4, world_size=7)), indent=1)
    )
    result = pyext("merge", "a.json", "b.json", "c.json", cwd=lab.folder)
    assert (
        "  ranks 0,2,4 in <lambda> at program.py:2\n  no report of ranks 1,3,5-6\n" in result.stdout
    )
    assert result.stdout.partition("\n#1 ")[2] == text.partition("\n#1 ")[2] != ""
    assert result.stderr.count("skipped") == 3
    merged = json.loads(pyext("merge", "--json", "a.json", "b.json", cwd=lab.folder).stdout)
    assert merged["processes"][0] == json.loads(lines[0])["processes"][0]
    assert "there is no process" in pyext("merge", input="nothing", status=1).stderr


@pytest.mark.parametrize("label", ["{}: {}\n", "[1,{}]<stdout>:{}"])
def test_merge_untangles_labelled_pieces(report, label):
    texts = [as_rank(report[0], rank) for rank in range(3)]
    pieces = [
        label.format(rank, text[at : at + 1000])
        for at in range(0, len(texts[0]), 1000)
        for rank, text in enumerate(texts)
    ]
    result = pyext("merge", input="".join(pieces))
    assert (result.stdout.splitlines()[1], result.stderr) == (
        "  ranks 0-2 in <lambda> at program.py:2",
        "",
    )


def test_merge_opens_a_report_without_the_newer_keys(report):
    (process,) = report[0]["processes"]
    for key in ("world_size", "child_of_rank", "collective"):
        del process[key]
    for thread in process["threads"]:
        del thread["caller"]
        for frame in thread["frames"]:
            del frame["glue"], frame["offset"], frame["node"]
    assert "C++ call_back at native.cpp" in pyext("merge", input=json.dumps(report[0])).stdout
