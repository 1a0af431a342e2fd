"""`pyext run` reports all ranks of the host when one of them fails."""

import json
import signal
import subprocess

import pytest

from .harness import slurm
from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, forbid_cores, pyext
from .harness.launchers import (
    SLURM_TASK,
    WORLD,
    command,
    faulty_line,
    mpirun,
    on_loopback,
    rank_pids,
    started,
)
from .harness.matrix import PYEXT, wide
from .harness.supervised import status_of
from .test_out_of_memory import cgroup, entering  # noqa: F401

PEERS_ERROR = "RuntimeError: "


def finished(lab, argv):
    on_loopback(lab)
    with started(lab, argv, stderr=subprocess.PIPE, preexec_fn=forbid_cores) as job:
        text = job.communicate(timeout=TIMEOUT)[1]
    print(text)
    return text


def run(lab, argv, *options):
    text = finished(lab, [PYEXT, "run", "--report", "report.json", *options, "--", *argv])
    return text, saved(lab)


def saved(lab, name="report.json"):
    path = lab.folder / name
    return json.loads(path.read_text()) if path.exists() else None


def ranks_of(lab, report):
    """The entry of each rank, of which there must be just one."""
    ranks = sorted(
        (e for e in report["processes"] if e["rank"] is not None), key=lambda e: e["rank"]
    )
    assert [each["pid"] for each in ranks] == rank_pids(lab)
    return ranks


def assert_blames_rank_1(lab, text, report, how):
    first, failed, last = ranks_of(lab, report)
    finding = report["findings"][0]
    assert (finding["kind"], finding["ranks"], finding["pids"]) == (
        "rank_died",
        [1],
        [failed["pid"]],
    )
    assert f"Rank 1 {how}" in finding["message"]
    assert text.count(f"Rank 1 {how}") == 1
    for peer in (first, last):
        assert (peer["collective"]["name"], peer["death"]) == ("all_reduce", None)
    return finding


@pytest.mark.parametrize(
    ("launcher", "fault", "how"),
    [
        ("fork", "killed", "was killed by SIGKILL"),
        wide("torchrun", "killed", "was killed by SIGKILL"),
        wide("mpirun", "killed", "was killed by SIGKILL"),
        wide("mp-fork", "killed", "was killed by SIGKILL"),
        wide("self", "raises_with_atexit", "exited with status 1"),
        wide("fork", "crashes", "crashed with SIGSEGV"),
        wide("fork", "os_exit", "exited with status 3"),
        wide("fork", "raises_with_finally", "exited with status 1"),
        wide("fork", "raises_with_atexit", "exited with status 1"),
    ],
)
def test_failure_with_its_line_comes_before_the_errors_of_the_peers(lab, launcher, fault, how):
    text, report = run(lab, command(launcher, fault))
    finding = assert_blames_rank_1(lab, text, report, how)
    assert f"launched.py:{faulty_line(lab)}" in finding["message"]
    assert f"Rank 1 {how}" in text.partition(PEERS_ERROR)[0]
    assert text.count("processes with") == 1
    assert pyext("merge", lab.folder / "report.json").stdout.startswith(f"Rank 1 {how}")


@pytest.mark.wide
@pytest.mark.parametrize(
    ("launcher", "fault", "torch", "status"),
    [
        ("fork", "raises", "torch-2.14", 1),
        ("fork", "exits", "torch-2.14", 3),
        ("mp-spawn", "raises", "torch-2.14", 1),
        ("mp-fork", "raises", "torch-2.14", 1),
        ("self", "raises", "torch-2.14", 1),
        ("fork", "raises", "torch-2.5", 1),
        ("fork", "raises_with_finally", "torch-2.5", 1),
        ("fork", "raises", "torch-2.8", 1),
        ("mp-spawn", "raises", "torch-2.8", 1),
        ("fork", "raises", "torch-pypi", 1),
    ],
)
def test_rank_that_ends_in_pythons_own_way(lab, launcher, fault, torch, status):
    lab.env.update(SLURM_TASK)
    text, report = run(lab, command(launcher, fault, torch))
    assert_blames_rank_1(lab, text, report, f"exited with status {status}")
    assert "Rank 1 exited" in text.partition(PEERS_ERROR)[0]
    assert ("--locals would" in text) == (fault == "raises" and not launcher.startswith("mp-"))


@pytest.mark.wide
def test_ranks_that_exit_together_are_not_sought_on_other_hosts(lab):
    text, report = run(lab, command("mp-spawn", "raises_in_two"))
    assert sorted(each["pid"] for each in report["processes"]) == sorted(rank_pids(lab))
    assert "on each host" not in text


@pytest.mark.wide
@pytest.mark.parametrize("faults", ["shot,shot,shot", "raises,exits,killed"])
def test_each_attempt_of_a_restarted_job_starts_afresh(lab, faults):
    text, report = run(lab, command("restart", faults))
    failed = [int((lab.folder / str(attempt) / "rank-1").read_text()) for attempt in range(3)]
    assert [each["pid"] for each in report["processes"] if each["death"]] == failed
    assert text.count("processes with") == 3
    assert "It follows the death" not in text
    assert text.splitlines()[-1].startswith(
        f"pyext: in the latest series of failures, process {failed[2]} (rank 1) died first"
    )


@pytest.mark.wide
def test_process_with_threads_that_kills_itself(lab):
    """Which thread comes to its exit first is a matter of chance."""
    script = """
import threading
for _ in range(30):
    if os.fork() == 0:
        for _ in range(8):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        os.kill(os.getpid(), 9)
    os.wait()
"""
    _, report = run(lab, lab.write("3.13", script))
    assert [each["death"]["sender"] == each["pid"] for each in report["processes"]] == [True] * 30


@pytest.mark.wide
def test_uncaught_exception_with_locals(lab):
    text, report = run(lab, command("fork", "raises"), "--locals")
    finding = assert_blames_rank_1(lab, text, report, "exited with status 1")
    assert f"launched.py:{faulty_line(lab)}" in finding["message"]
    assert "--locals would" not in text


@pytest.mark.wide
@pytest.mark.parametrize("fault", ["finishes", "finishes_with_finally"])
def test_rank_that_finishes_while_others_wait(lab, fault):
    text, report = run(lab, command("fork", fault))
    first, left, last = ranks_of(lab, report)
    assert f"after process {left['pid']} (rank 1) left the job" in text
    assert report["findings"][0]["ranks"] == [1]
    assert first["collective"]["name"] == last["collective"]["name"] == "all_reduce"
    assert f"process {left['pid']} (rank 1) ended first" in text.splitlines()[-1]


@pytest.mark.wide
def test_mismatch_that_aborts_another_rank(lab):
    _, report = run(lab, command("fork", "shape"))
    ranks_of(lab, report)
    assert report["findings"][0]["ranks"] == [1]
    assert "4000" in report["findings"][0]["message"].replace(",", "")


@pytest.mark.wide
@pytest.mark.parametrize("fault", ["none", "recovers"])
def test_job_that_ends_well_gets_no_report(lab, fault):
    text, report = run(lab, command("fork", fault))
    assert ("pyext" in text, "Traceback" in text, report) == (False, False, None)


@pytest.mark.wide
@pytest.mark.privileged
def test_rank_that_runs_out_of_memory(lab, cgroup):  # noqa: F811
    (cgroup.parent / "memory.limit_in_bytes").write_text(str(1 << 30))
    text, report = run(lab, [*entering(cgroup), *command("fork", "hoards")])
    assert_blames_rank_1(lab, text, report, "was killed by the kernel for lack of memory")


@pytest.mark.wide
def test_snapshot_has_the_verdict(lab):
    on_loopback(lab)
    argv = [PYEXT, "run", "--report", "report.json", "--", *command("fork", "stopped")]
    with started(lab, argv, stderr=subprocess.PIPE) as job:
        faulty_line(lab)
        pids = rank_pids(lab)
        eventually(lambda: status_of(pids[1], "State") == "t")
        job.send_signal(signal.SIGUSR1)
        _, heading, verdict = (job.stderr.readline() for _ in range(3))
        report = eventually(lambda: saved(lab))
    assert (heading, verdict[:7]) == ("pyext: the stacks, as SIGUSR1 asked.\n", "Rank 1 ")
    assert [each["suspension"] for each in ranks_of(lab, report)] == [None, "signal", None]
    assert report["findings"][0]["ranks"] == [1]


@pytest.mark.wide
def test_signal_to_the_whole_job_blames_the_late_rank(lab):
    on_loopback(lab)
    argv = [PYEXT, "run", "--report", "report.json", "--", *command("fork", "late")]
    with started(lab, argv, stderr=subprocess.PIPE, start_new_session=True) as job:
        faulty_line(lab)
        subprocess.run(["kill", "-TERM", "--", f"-{job.pid}"], check=True)
        text = job.communicate(timeout=TIMEOUT)[1]
    print(text)
    assert "was killed by SIGTERM" not in text
    assert text.count("processes with") == 1
    assert saved(lab)["findings"][0]["ranks"] == [1]


def each_under_pyext(fault):
    own = f"exec {PYEXT} run --pass-signals --report report-$OMPI_COMM_WORLD_RANK$SLURM_PROCID.json"
    return ["sh", "-c", f"{own} -- {' '.join(command('task', fault))}"]


@pytest.mark.wide
@pytest.mark.parametrize(
    ("fault", "how"),
    [("killed", "was killed by SIGKILL"), ("raises_with_finally", "exited with status 1")],
)
def test_one_pyext_for_each_task_of_mpirun(lab, fault, how):
    text = finished(lab, [*mpirun(WORLD), *each_under_pyext(fault)])
    assert_blames_rank_1(lab, text, saved(lab, "report-1.json"), how)
    assert text.count("processes with") == 1


@pytest.mark.wide
def test_ranks_that_pyext_cannot_see_are_mentioned(lab):
    lab.env.update(RANK="1", WORLD_SIZE="2")
    text, _ = run(lab, lab.write("3.13", "os.abort()"))
    assert "the other ranks do not run under this `pyext run`" in text


@pytest.mark.wide
@pytest.mark.privileged
def test_one_pyext_for_each_task_of_srun(lab):
    on_loopback(lab)
    with slurm.cluster(lab) as shell:
        job = " ".join(command("task", "killed"))
        text = shell(f"srun -N1 -n{WORLD} pyext run --pass-signals -- {job}").stderr
    print(text)
    assert text.count("processes with") == 1
    assert "Rank 1 was killed by SIGKILL" in text.partition(PEERS_ERROR)[0]
    assert "ranks 0,2 in all_reduce" in text
