"""The verdict on real gloo jobs, each with a fault that the job itself has written down."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, forbid_cores, pyext, script, wait_until_settled
from .harness.matrix import PYEXT, wide

ENV = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def faults(torch, *arguments):
    return script(torch, "rank_faults.py", *arguments)


def truths(folder, count):
    def read():
        path = folder / "truth"
        lines = path.read_text().splitlines() if path.exists() else []
        return len(lines) >= count and [json.loads(line) for line in lines]

    return eventually(read)


def end_group(pid):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def servers():
    """For each torch, a process that has imported it, and forks the jobs."""
    started = {}
    yield started
    for server in started.values():
        server.kill()
        server.communicate()


@pytest.fixture
def start(servers, tmp_path):
    launchers = []

    def start_job(fault, suspects=1, torch="torch-2.14", *, settles=True):
        if torch not in servers:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            servers[torch] = subprocess.Popen(faults(torch), env=ENV, text=True, **pipes)
        folder = tmp_path / str(len(launchers))
        folder.mkdir()
        print(folder, fault, file=servers[torch].stdin, flush=True)
        launchers.append(int(servers[torch].stdout.readline()))
        truth = truths(folder, suspects)
        if settles:
            wait_until_settled(launchers[-1])
        return launchers[-1], truth

    yield start_job
    for pid in launchers:
        end_group(pid)


def verdict(launcher, *options):
    return json.loads(pyext("dump", "--children", launcher, "--json", *options).stdout)["findings"]


def check(findings, truth, kind, line_fact="line"):
    """The first finding has the right ranks, group and line, and no other blames anyone else."""
    ranks = sorted(each["rank"] for each in truth)
    first = findings[0]
    assert (first["kind"], first["ranks"]) == (kind, ranks), findings
    assert first["facts"]["group"] == truth[0]["group"], first
    assert first["facts"][line_fact] == truth[0]["line"], first
    assert f"rank_faults.py:{truth[0]['line']}" in first["message"]
    assert all(set(each["ranks"]) <= set(ranks) for each in findings), findings
    return first


# The fault, the kind of its finding, the number of suspects, and whether it is certain to hang.
STANDING = [
    ("late", "rank_late", 1, False),
    ("two_late", "rank_late", 2, False),
    ("late_for_async", "rank_late", 1, False),
    ("late_with_listener", "rank_late", 1, False),
    ("late_root", "rank_late", 1, False),
    ("own_deadlock", "rank_late", 1, True),
    ("stopped", "rank_stopped", 1, False),
    ("other_collective", "collective_mismatch", 1, True),
    ("skips_equal_collective", "collective_mismatch", 1, True),
    ("other_dtype", "collective_mismatch", 1, False),
    ("wrong_group", "collective_mismatch", 1, True),
    ("swapped_groups", "rank_cycle", 1, True),
    ("stalled_pipeline", "rank_late", 1, False),
    ("ddp_uneven_batches", "collective_mismatch", 1, True),
    ("ddp_saves_on_one_rank", "collective_mismatch", 1, True),
    ("ddp_stuck_in_backward", "rank_late", 1, False),
    ("fsdp_late", "rank_late", 1, False),
    ("fsdp_skips_backward", "collective_mismatch", 1, True),
    ("fsdp_gathers_on_one_rank", "collective_mismatch", 1, True),
    ("mesh_late", "rank_late", 1, False),
    ("mesh_wrong_dimension", "collective_mismatch", 1, True),
    ("mesh_skips_dimension", "rank_cycle", 1, True),
    ("mesh_extra_collective", "rank_cycle", 1, True),
    ("mesh_model_late", "rank_late", 1, False),
]
ALWAYS = {"late", "stopped", "wrong_group", "ddp_uneven_batches", "mesh_skips_dimension"}


@pytest.mark.parametrize(
    ("torch", "fault", "kind", "suspects", "hangs"),
    [
        *(("torch-2.14", *e) if e[0] in ALWAYS else wide("torch-2.14", *e) for e in STANDING),
        *(wide("torch-pypi", *each) for each in STANDING),
        # The recorder is off in these, so nothing is known of a collective that has finished.
        *(
            wide("torch-2.8", *each)
            for each in STANDING
            if each[0] in ("late", "other_collective", "wrong_group", "ddp_uneven_batches")
        ),
    ],
)
def test_fault_in_a_standing_job(start, torch, fault, kind, suspects, hangs):
    launcher, truth = start(fault, suspects, torch)
    report = pyext("dump", "--children", launcher, "--json").stdout
    finding = check(json.loads(report)["findings"], truth, kind)
    assert finding["hang"] == hangs
    assert sorted(finding["pids"]) == sorted(each["pid"] for each in truth)
    if fault != "other_dtype":
        assert sorted(finding["ranks"] + finding["waiting"]) == [0, 1, 2, 3]
    cause = finding["message"].splitlines()[0]
    assert pyext("merge", input=report).stdout.startswith(cause)
    assert pyext("dump", "--children", launcher).stdout.startswith(cause)


@pytest.mark.parametrize(
    ("fault", "suspects"), [("ring_of_receives", 4), wide("both_send", 2), wide("other_tag", 2)]
)
def test_cycle_of_sends_and_receives(start, fault, suspects):
    launcher, truth = start(fault, suspects)
    time.sleep(1.5)  # It is certain once the waits have lasted for a second together.
    assert check(verdict(launcher), truth, "rank_cycle")["hang"]


def test_rank_that_waits_for_its_loader(start):
    launcher, truth = start("ddp_stuck_loader")
    finding = check(verdict(launcher), truth, "rank_waits_for_worker", "worker_line")
    assert finding["facts"]["worker_pid"] == truth[0]["pid"]
    assert "sample 13" in finding["message"]


@pytest.mark.wide
def test_rank_that_never_makes_the_group(start):
    launcher, truth = start("skips_new_group", settles=False)
    time.sleep(1)  # A rank that waits on a file store polls it, and so never settles.
    finding = verdict(launcher)[0]
    assert (finding["kind"], finding["ranks"]) == ("rank_late", [3])
    assert finding["facts"]["line"] == truth[0]["line"]
    assert "new_group [2-3]" in finding["message"]


@pytest.mark.wide
def test_dead_rank_whose_child_keeps_the_others_waiting(start):
    launcher, _ = start("killed_with_worker_left")
    finding = verdict(launcher)[0]
    assert (finding["kind"], finding["ranks"], finding["waiting"]) == ("rank_died", [2], [0, 1, 3])


@pytest.mark.wide
def test_skipped_collective_is_traced_to_where_the_lines_part(start):
    launcher, _ = start("skips_equal_collective")
    facts = verdict(launcher)[0]["facts"]
    assert (facts["differs_since"], facts["sequence"]) == (4, 5)


def test_late_rank_is_a_hang_only_past_the_limit(start):
    launcher, _ = start("late")
    text = pyext("dump", "--children", launcher).stdout
    assert "may only be slow" in text
    assert not re.search(r"\bh[au]ngs?\b", text)
    time.sleep(1)
    (finding,) = verdict(launcher, "--hang-after", "1")
    assert finding["hang"]
    assert finding["facts"]["waited_seconds"] >= 1


@pytest.mark.wide
def test_two_jobs_on_one_host_get_a_verdict_each(start):
    (first, _), (second, _) = start("late"), start("other_collective")
    findings = verdict(first, second)
    assert sorted((each["kind"], each["ranks"]) for each in findings) == [
        ("collective_mismatch", [1]),
        ("rank_late", [2]),
    ]


@pytest.mark.parametrize("looks", [10, wide(300)])
def test_slow_but_healthy_job_is_never_called_hung(start, looks):
    launcher, _ = start("healthy", 4, settles=False)
    numbers = set()
    for _ in range(looks):
        report = json.loads(pyext("dump", "--children", launcher, "--json").stdout)
        for finding in report["findings"]:
            assert not finding["hang"], finding
            assert finding["kind"] in ("rank_late", "all_arrived"), finding
        numbers |= {g["last_issued"] for p in report["processes"] for g in p.get("groups") or []}
    assert len(numbers) > 3, "the job did not move on"


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        wide("killed", "rank_died"),
        wide("crashes", "rank_died"),
        wide("exits", "rank_died"),
        wide("other_size", "collective_mismatch"),
        wide("others_time_out", "rank_late"),
    ],
)
def test_fault_that_ends_a_rank(tmp_path, fault, kind):
    result = subprocess.run(
        [
            PYEXT,
            "run",
            "--report",
            "report.json",
            "--hang-after=2",
            "--",
            *faults("torch-2.14", fault),
        ],
        cwd=tmp_path,
        env=ENV,
        preexec_fn=forbid_cores,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    finding = check(findings, truths(tmp_path, 1), kind)
    assert finding["message"].splitlines()[0] in result.stderr
    assert finding["hang"] == (fault == "others_time_out")


@pytest.mark.wide
@pytest.mark.parametrize(
    ("torch", "words"),
    [
        ("torch-2.14", ""),
        ("torch-2.14", "destroy"),
        ("torch-2.14", "spawn"),
        ("torch-2.8", ""),
        ("torch-2.8", "recorded"),
        ("torch-pypi", ""),
    ],
)
def test_ranks_that_exit_after_a_timeout_are_not_blamed(tmp_path, torch, words):
    python, path, *words = script(torch, "rank_timeout.py", *words.split())
    torchrun = "-m torch.distributed.run --nproc-per-node=3 --rdzv-backend=c10d"
    torchrun += " --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"
    command = [python, *([] if "spawn" in words else torchrun.split()), path, *words]
    env = {**ENV, "TORCH_FR_BUFFER_SIZE": "2000"} if "recorded" in words else ENV
    pyext("run", "--report", "report.json", "--", *command, cwd=tmp_path, env=env, status=1)
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    if torch == "torch-2.8" and not words and findings[0]["kind"] == "rank_died":
        # It has destroyed its groups before its exit, and its recorder is off.
        assert findings[0]["guess"]
        assert "it was waiting for rank 1, which is in train" in findings[0]["message"]
        return
    assert (findings[0]["kind"], findings[0]["ranks"]) == ("rank_late", [1]), findings
    assert Path(path).read_text().splitlines()[findings[0]["facts"]["line"] - 1].endswith("# late")


@contextlib.contextmanager
def two_hosts():
    """The commands that run a program on each of two hosts, which a virtual cable joins."""
    ip = shutil.which("ip") or pytest.skip("there is no `ip` to make network namespaces with")
    names = [f"pyext-{uuid.uuid4().hex[:8]}" for _ in range(2)]

    def run(*words):
        return subprocess.run([ip, *words], capture_output=True, check=True)

    try:
        for name in names:
            run("netns", "add", name)
        run("-n", names[0], *f"link add eth type veth peer name eth netns {names[1]}".split())
        for number, name in enumerate(names):
            run("-n", name, "address", "add", f"10.0.0.{number + 1}/24", "dev", "eth")
            run("-n", name, "link", "set", "eth", "up")
            run("-n", name, "link", "set", "lo", "up")
        rename = 'hostname "$0" && exec "$@"'
        yield [
            [ip, "netns", "exec", name, "unshare", "--uts", "sh", "-c", rename, f"node{number}"]
            for number, name in enumerate(names)
        ]
    finally:
        for name in names:
            subprocess.run([ip, "netns", "delete", name], check=False)


@pytest.mark.wide
@pytest.mark.privileged
@pytest.mark.parametrize(
    ("fault", "kind", "suspects"),
    [("two_late", "rank_late", 2), ("mesh_wrong_dimension", "collective_mismatch", 1)],
)
def test_job_on_two_hosts(tmp_path, fault, kind, suspects):
    with two_hosts() as hosts, contextlib.ExitStack() as stack:
        launchers = []
        for host, ranks in zip(hosts, ("01", "23")):
            launcher = subprocess.Popen(
                [*host, *faults("torch-2.14", fault, *ranks)],
                cwd=tmp_path,
                env={**ENV, "GLOO_SOCKET_IFNAME": "eth"},
                start_new_session=True,
            )
            stack.enter_context(launcher)
            stack.callback(end_group, launcher.pid)
            launchers.append(launcher.pid)
        truth = truths(tmp_path, suspects)
        for pid in launchers:
            wait_until_settled(pid)
        reports = [
            subprocess.check_output(
                [*host, PYEXT, "dump", "--children", str(pid), "--json"], text=True
            )
            for host, pid in zip(hosts, launchers)
        ]
    merged = json.loads(pyext("merge", "--json", input="".join(reports)).stdout)
    finding = check(merged["findings"], truth, kind)
    assert finding["facts"]["host"] == "node1"
    assert ("share the host node1" in finding["message"]) == (suspects == 2)
    (alone,) = json.loads(reports[0])["findings"]
    assert (alone["kind"], alone["ranks"], alone["hang"]) == ("rank_unreported", [2, 3], False)
