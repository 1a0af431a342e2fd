"""pyext run explains the deaths that are not faults, and says nothing of routine ends."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from .harness.compile import compile_library
from .harness.debuggers import TIMEOUT
from .harness.lab import eventually, pyext
from .harness.matrix import PYEXT, mostly_wide, program
from .harness.reports import python_frames
from .harness.supervised import WAITING, has_ended, read_until, status_of, supervised
from .test_containers import under_gvisor

IMPORTS = "import multiprocessing as mp, signal, subprocess, threading, time\n"
VERSIONS = [
    "debian",
    "3.8",
    "3.14t",
    *(
        pytest.param(each, marks=pytest.mark.wide)
        for each in ("3.7", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
    ),
]


def run(lab, source, *options, status, python="3.13"):
    return lab.supervise(lab.write(python, IMPORTS + source), *options, status=status)


def kinds(process):
    return [finding["kind"] for finding in process["findings"]]


def innermost(process):
    return python_frames(process["threads"][0])[0]["function"]


def ended(job, lab):
    """What pyext has printed by its end, and the processes of its report."""
    text = job.stderr.read()
    job.wait(TIMEOUT)
    path = lab.folder / "report.json"
    return text, json.loads(path.read_text())["processes"] if path.exists() else []


def reporting(lab, source):
    return supervised(lab, IMPORTS + source, "--report", lab.folder / "report.json")


@pytest.fixture(scope="module")
def solver(tmp_path_factory):
    return compile_library("exits.cpp", tmp_path_factory.mktemp("exits") / "solver.so", "-g", "-O0")


@pytest.mark.parametrize("python", VERSIONS)
def test_library_that_exits_in_mid_call(lab, solver, python):
    source = f"def fit(): ctypes.CDLL('{solver}').solve(0)\nfit()"
    text, (process,) = run(lab, source, status=0, python=python)
    assert "Native code ended the process: give_up at exits.cpp:" in text
    assert "(solver.so) called exit(0).\n  fit at program.py:3 was in a call of solve at" in text
    assert "The status says success" in text
    assert (process["crash"], process["death"]["status"], kinds(process)) == (None, 0, ["exit"])
    assert process["findings"][0]["facts"]["library"] == str(solver)


def test_exit_from_a_thread_of_a_library(lab, solver):
    text, (process,) = run(lab, f"ctypes.CDLL('{solver}').solve_in_thread(4)", status=4)
    assert "called _exit(4)." in text
    tid = process["death"]["tid"]
    assert process["threads"][0]["tid"] == tid != process["pid"]
    assert f"Thread {tid}: exit status 4" in text
    assert "<module> at program.py:3" in text


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_worker_that_exits_is_named_before_and_after_its_parents_error(lab, method):
    source = f"""
import concurrent.futures
def task(): os._exit(3)
if __name__ == "__main__":
    concurrent.futures.ProcessPoolExecutor(2, mp.get_context("{method}")).submit(task).result()
"""
    text, (process,) = run(lab, source, status=1)
    cause = "task at program.py:5 called os._exit(3)."
    assert text.index(cause) < text.index("BrokenProcessPool")
    assert text.endswith(f"process {process['pid']} died first, and its report is above. {cause}\n")
    assert "for ever" not in text


@pytest.mark.parametrize("python", mostly_wide(VERSIONS, "debian"))
@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "os._exit(0)"])
def test_task_of_a_pool_is_lost(lab, python, end):
    source = f"""
def task(): {end}
with mp.get_context("fork").Pool(1) as pool:
    (worker,) = mp.active_children()
    pool.apply_async(task)
    while os.path.exists(f"/proc/{{worker.pid}}"): time.sleep(0.01)
"""
    text, (process,) = run(lab, source, status=0, python=python)
    assert "The task is lost, and the pool will wait for its result for ever." in text
    assert innermost(process) == "task"
    assert process["death"]["sender"] == (process["pid"] if "kill" in end else None)


@pytest.mark.parametrize("whom", ["job", "pyext", "group"])
def test_sender_of_sigterm(lab, whom):
    source = "pool = mp.get_context('fork').Pool(2)\n" + WAITING
    with reporting(lab, source) as (job, pid):
        os.kill({"job": pid, "pyext": job.pid, "group": -job.pid}[whom], signal.SIGTERM)
        assert job.wait(TIMEOUT) == -signal.SIGTERM
        text = read_until(job.stderr, "the report is in")
        (process,) = json.loads((lab.folder / "report.json").read_text())["processes"]
    assert f"It got SIGTERM from process {os.getpid()} (python" in text
    assert (process["pid"], kinds(process)) == (pid, ["terminated"])
    assert (process["death"]["signal"], process["death"]["sender"]) == ("SIGTERM", os.getpid())
    merged = pyext("merge", lab.folder / "report.json").stdout
    assert f'Thread {pid} "MainThread": SIGTERM' in merged


def test_sender_is_kept_when_a_handler_raises_the_signal_again(lab):
    source = """
def clean_up(number, frame): signal.signal(number, signal.SIG_DFL), signal.raise_signal(number)
signal.signal(signal.SIGHUP, clean_up)
print(os.getpid(), flush=True)
while True: time.sleep(0.01)
"""
    with reporting(lab, source) as (job, pid):
        os.kill(pid, signal.SIGHUP)
        text, _ = ended(job, lab)
    assert f"It got SIGHUP from process {os.getpid()} " in text


def test_sigkill_after_an_unheeded_sigterm(lab):
    source = """
signal.signal(signal.SIGTERM, lambda *_: os.write(1, b"heard\\n"))
print(os.getpid(), flush=True)
while True: time.sleep(0.01)
"""
    with reporting(lab, source) as (job, pid):
        os.kill(pid, signal.SIGTERM)
        read_until(job.stdout, "heard")
        os.kill(pid, signal.SIGKILL)
        text, (process,) = ended(job, lab)
    assert f"seconds earlier it had got SIGTERM from process {os.getpid()} " in text
    assert (kinds(process), process["death"]["out_of_memory"]) == (["killed"], False)


def test_sigkill_of_a_child_whose_parent_sleeps(lab):
    source = f"subprocess.run([sys.executable, '-c', {'import os;' + WAITING!r}])"
    with reporting(lab, source) as (job, pid):
        parent = status_of(pid, "PPid")
        eventually(lambda: status_of(parent, "State") == "S")
        # pyext has to see the parent asleep at two samples, and it sleeps between them.
        tracer = status_of(pid, "TracerPid")
        for _ in range(4):
            before = status_of(tracer, "voluntary_ctxt_switches")
            eventually(lambda seen=before: status_of(tracer, "voluntary_ctxt_switches") != seen)
            time.sleep(0.25)
        os.kill(pid, signal.SIGKILL)
        text, (process,) = ended(job, lab)
    assert "Another process killed it with SIGKILL." in text
    assert (process["pid"], process["death"]["sender"]) == (pid, None)


def test_rank_that_is_killed_comes_before_its_peer(lab, solver):
    source = f"""
if "RANK" not in os.environ:
    ends = os.pipe()
    start = lambda rank: subprocess.Popen([sys.executable, __file__, str(ends[0])],
        env={{**os.environ, "RANK": str(rank)}}, pass_fds=[ends[rank]])
    ranks = [start(0), start(1)]
    os.close(ends[1])
    while any([each.poll() is None for each in ranks]): time.sleep(0.01)
elif os.environ["RANK"] == "1":
    print(os.getpid(), flush=True), input()
else:
    os.read(int(sys.argv[1]), 1)
    print("the peer has gone", file=sys.stderr, flush=True)
    ctypes.CDLL('{solver}').solve(5)
"""
    with reporting(lab, source) as (job, pid):
        os.kill(pid, signal.SIGKILL)
        text, (first, second) = ended(job, lab)
    assert (first["pid"], first["rank"], second["death"]["status"]) == (pid, 1, 5)
    report, _, rest = text.partition("the peer has gone\n")
    assert f'Thread {pid} "MainThread": SIGKILL' in report
    follower, reminder = rest.splitlines()
    assert follower.startswith(f"pyext: process {second['pid']} (rank 0) is exiting with status 5.")
    assert f"It follows the death of process {pid} (rank 1) by" in follower
    assert reminder.startswith(f"pyext: process {pid} (rank 1) died first")


def test_limits_that_the_kernel_enforces(lab):
    text, _ = run(lab, "signal.setitimer(signal.ITIMER_REAL, 0.01)\ntime.sleep(99)", status=-14)
    assert "Its own timer ran out, and it has no handler for SIGALRM." in text
    source = "import resource\nresource.setrlimit(resource.RLIMIT_CPU, (1, 1))\nwhile True: pass"
    text, _ = run(lab, source, status=-9)
    assert "it had used up its 1 second of processor time" in text


@pytest.mark.parametrize("descriptor", [1, 9], ids=["standard output", "another pipe"])
def test_sigpipe_is_routine_only_on_a_standard_stream(lab, descriptor):
    source = f"""
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
reader, writer = os.pipe()
os.close(reader)
os.write(os.dup2(writer, {descriptor}), b"x")
"""
    text, processes = run(lab, source, status=-signal.SIGPIPE)
    assert [kinds(each) for each in processes] == [["terminated"]] * (descriptor == 9)
    assert ("whose other end was closed" in text) == (descriptor == 9)


def test_closing_the_terminal_of_a_child_is_routine(lab):
    source = """
import pty
child, terminal = pty.fork()
if child == 0:
    print(flush=True)
    signal.pause()
os.read(terminal, 1)
os.close(terminal)
assert os.waitpid(child, 0)[1] == signal.SIGHUP
"""
    assert run(lab, source, status=0) == ("", [])


def test_repeats_are_counted(lab):
    source = """
for _ in range(5):
    worker = mp.get_context("fork").Process(target=lambda: os._exit(2))
    worker.start(), worker.join()
"""
    text, processes = run(lab, source, status=0)
    assert (text.count("\nProcess "), len(processes)) == (1, 5)
    assert f"4 more processes died of the same exit as process {processes[0]['pid']}" in text


def test_job_that_is_killed_while_pyext_is_stopped_with_it(lab):
    with supervised(lab, WAITING, process_group=0) as (job, pid):
        os.killpg(job.pid, signal.SIGTSTP)
        eventually(lambda: status_of(job.pid, "State") == "T")
        os.kill(pid, signal.SIGKILL)
        assert job.wait(TIMEOUT) == -signal.SIGKILL


ROUTINE = """
import concurrent.futures, contextlib
def python(source, **options):
    child = subprocess.Popen([sys.executable, "-uc", source], stdout=subprocess.PIPE, **options)
    child.stdout.readline()
    return child
def started(context, target):
    ready = context.Event()
    worker = context.Process(target=target, args=[ready])
    worker.start(), ready.wait()
    return worker
def sleep(ready): ready.set(), time.sleep(99)
def fail(ready): ready.set(), sys.exit(3)
def fork_and_fail(ready):
    if os.fork() == 0: os._exit(1)
    os.wait()
    with contextlib.suppress(OSError): subprocess.run(["/missing"], preexec_fn=lambda: None)
    ready.set()
SLEEP = "import time; print(); time.sleep(99)"
if __name__ == "__main__":
    os.environ["RANK"] = "0"
    for context in map(mp.get_context, ["fork", "forkserver"]):
        with context.Pool(2) as pool:
            pool.apply_async(time.sleep, [99]), pool.apply(os.getpid)
        for end in ("terminate", "kill"):
            worker = started(context, sleep)
            getattr(worker, end)(), worker.join()
        started(context, fail).join(), started(context, fork_and_fail).join()
    with concurrent.futures.ProcessPoolExecutor(1) as pool: pool.submit(int).result()
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        child = python(SLEEP, stderr=subprocess.DEVNULL)
        child.send_signal(number), child.wait()
    child = python(SLEEP)
    os.system(f"env kill {child.pid}"), child.wait()
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run([sys.executable, "-c", SLEEP], timeout=0.7)
    child = python("import signal as s; s.signal(13, s.SIG_DFL)\\nwhile True: print()")
    child.stdout.close(), child.wait()
    python("import os; print(); os.killpg(0, 9)", start_new_session=True).wait()
    python("print(); 1 / 0", stderr=subprocess.DEVNULL).wait()
    with contextlib.suppress(OSError): subprocess.run(["/missing"])
    os.system("false; grep -q x /dev/null; yes 2>&- | head -0; /missing 2>&-; exit 9")
    for status in (0, 1):
        if os.fork() == 0: os._exit(status)
        os.wait()
    threading.Thread(target=time.sleep, args=[99], daemon=True).start()
    sys.exit(7)
"""


@pytest.mark.parametrize("python", mostly_wide(VERSIONS, "debian"))
def test_routine_ends_are_silent(lab, python):
    lab.env["PYTHONWARNINGS"] = "ignore"
    assert run(lab, ROUTINE, status=7, python=python) == ("", [])


@pytest.mark.wide
@pytest.mark.privileged
def test_gvisor(lab, solver):
    def under_pyext(source):
        job = shlex.join(lab.write("3.13", IMPORTS + source))
        return under_gvisor(lab, f"PYTHONWARNINGS=ignore {PYEXT} run -- {job}; echo $?")

    assert under_pyext(ROUTINE) == "7\n"
    assert "called exit(3)." in under_pyext(f"ctypes.CDLL('{solver}').solve(3)")


def test_ctrl_c_is_silent(lab):
    with reporting(lab, WAITING) as (job, pid):
        os.killpg(job.pid, signal.SIGINT)
        text, processes = ended(job, lab)
    assert has_ended(pid)
    assert (text.splitlines()[-1], processes) == ("KeyboardInterrupt", [])


RAISING = """
def pick(batch):
    try:
        return batch[7]
    finally:
        done = True
pick([1, 2, 3])
"""


@pytest.mark.parametrize("python", mostly_wide(VERSIONS, "debian"))
def test_exception_is_repeated_only_for_its_variables(lab, python):
    text, processes = run(lab, RAISING, status=1, python=python)
    assert ("pyext" in text.replace(str(lab.folder), ""), processes) == (False, [])
    text, (process,) = run(lab, RAISING, "--locals", status=1, python=python)
    assert "pick at program.py:6 raised IndexError('list index out of range')." in text
    assert "batch = [1, 2, 3]" in text
    assert (kinds(process), process["death"]["status"]) == (["python_exception"], 1)
    assert [frame["line"] for frame in python_frames(process["threads"][0])] == [6, 9]


def test_exception_that_was_caught_is_not_reported(lab):
    (lab.folder / "test_it.py").write_text("def test_it(): assert False")
    argv = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "test_it.py"]
    assert lab.supervise(argv, "--locals", status=1) == ("", [])


def test_hook_for_exceptions_leaves_the_job_as_it_was(lab):
    (lab.folder / "site").mkdir()
    (lab.folder / "site/sitecustomize.py").write_text("mark = 'mine'")
    env = {**lab.env, "PYTHONPATH": str(lab.folder / "site")}
    source = "import sys; print(sys.path, sys.modules['sitecustomize'].mark, sys.excepthook)"
    argv = [program("3.13"), "-c", source]
    wanted = subprocess.check_output(argv, env=env, text=True)
    assert pyext("run", "--locals", "--", *argv, env=env).stdout == wanted

    source = WAITING + "\n1 / 0"
    argv = ["sh", "-c", '"$@"; echo status $?', "-", *lab.write("3.13", source)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [PYEXT, "run", "--locals", "--", *argv]
    with subprocess.Popen(command, env=lab.env, text=True, **pipes) as job:
        job.stdout.readline()
        job.kill(), job.wait()
        assert job.communicate("on\n", timeout=TIMEOUT)[0] == "got on\nstatus 1\n"


LOADER = """
import torch
class Pictures(torch.utils.data.Dataset):
    def __len__(self): return 16
    def __getitem__(self, i):
        if i == self.bad: print(os.getpid(), flush=True), os.read(os.pipe()[0], 1)
        return i
def loader(bad):
    Pictures.bad = bad
    return torch.utils.data.DataLoader(Pictures(), batch_size=4, num_workers=2)
list(loader(None)), next(iter(loader(None)))
kept = iter(loader(None))
list(loader(13))
"""


def test_dataloader_worker_gets_its_sample_alive_and_dead(lab):
    report = lab.folder / "report.json"
    argv = [PYEXT, "run", "--report", report, "--", *lab.write("torch-2.14", LOADER)]
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    sample = "DataLoader worker 1, loading sample 13 of the batch [12, 13, 14, 15]."
    with subprocess.Popen(argv, env=lab.env, text=True, start_new_session=True, **pipes) as job:
        try:
            pid = int(job.stdout.readline())
            (alive,) = json.loads(pyext("dump", "--json", pid).stdout)["processes"]
            os.kill(pid, signal.SIGKILL)
            text, (dead,) = ended(job, lab)
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)
    assert "It is " + sample in alive["notes"]
    assert "dataloader" not in kinds(alive)
    assert kinds(dead) == ["killed", "dataloader"]
    assert text.index("It was " + sample) < text.index("RuntimeError: DataLoader worker")
