"""Runs tests/programs/steady_job.py, and asks that job about its hooks and its results."""

import select
from pathlib import Path

from .attached import status_of
from .debuggers import TIMEOUT
from .lab import eventually, script
from .matrix import PROGRAMS

SOURCE = (PROGRAMS / "steady_job.py").read_text().splitlines()
AT = {
    text.rpartition("# line: ")[2]: f"steady_job.py:{n}"
    for n, text in enumerate(SOURCE, 1)
    if "# line: " in text
}
NEVER_STOPS = {
    "conditional": f"py-break {AT['call']} if number < 0",
    "pending": "py-break nowhere.py:1",
    "unreached": f"py-break {AT['never']}",
}


def hooks(job):
    job.stdin.write("\n")
    job.stdin.flush()
    assert select.select([job.stdout], [], [], TIMEOUT)[0], status_of(job.pid, "State")
    answer = job.stdout.readline()
    print(answer, end="")
    assert answer.startswith("hooks"), (answer, job.wait(TIMEOUT))
    return answer.split(None, 1)[1].strip()


def sleeps_of(tid):
    return int(status_of(tid, "voluntary_ctxt_switches"))


def runs_undisturbed(job):
    """Whether each thread goes through several rounds of its work while the tracer sleeps."""
    tracer = status_of(job.pid, "TracerPid")
    before = sleeps_of(tracer)
    goals = {
        task.name: sleeps_of(task.name) + 20 for task in Path(f"/proc/{job.pid}/task").iterdir()
    }
    eventually(lambda: hooks(job) and all(sleeps_of(tid) >= goal for tid, goal in goals.items()))
    return sleeps_of(tracer) == before


def wait_until_hooked(job, debugger):
    """The hooks show before the last of pyext's hidden breakpoints has been handled. A debugger
    that is killed while it handles one takes the job with it, so this waits for that too."""
    debugger.expect("hooks into Python")
    eventually(lambda: hooks(job) != "[]")
    eventually(lambda: runs_undisturbed(job))


def assert_ends_unharmed(job):
    eventually(lambda: job.poll() is not None or status_of(job.pid, "TracerPid") == "0")
    eventually(lambda: hooks(job) == "[]")
    assert job.communicate(timeout=TIMEOUT)[0] == "hooks []\nwrong []\nfinally\n"
    assert job.returncode == 0


def steady_job(lab, python, threads=0, **options):
    return lab.running(script(python, "steady_job.py", str(threads)), finishes=False, **options)
