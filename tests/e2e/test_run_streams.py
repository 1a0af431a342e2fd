"""`pyext run` holds none of the job's descriptors, and survives any state of standard error."""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess

import pytest

from .harness.debuggers import TIMEOUT
from .harness.lab import forbid_cores, pyext
from .harness.matrix import PYEXT
from .harness.supervised import WAITING, read_until, supervised

CRASH_CHILD = "if os.fork() == 0: ctypes.string_at(8)\nos.wait()\n"


@pytest.fixture
def pipe():
    ends = os.pipe()
    with open(ends[0], "rb", buffering=0) as reader, open(ends[1], "wb", buffering=0) as writer:
        yield reader, writer


def fill(writer):
    size = fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)
    assert writer.write(b"x" * size) == size


def read_to_end(stream):
    data = b""
    while True:
        assert select.select([stream], [], [], TIMEOUT)[0], "the pipe is still open"
        if not (more := os.read(stream.fileno(), 1 << 16)):
            return data.decode()
        data += more


@pytest.mark.parametrize("options", [[], ["--debug=gdb"]])
def test_reader_sees_the_job_close_an_inherited_pipe(lab, pipe, options):
    reader, writer = pipe
    source = f"os.close({writer.fileno()})\n{WAITING}"
    with supervised(lab, source, *options, pass_fds=[writer.fileno()]):
        writer.close()
        assert read_to_end(reader) == ""


def test_writer_sees_the_job_close_its_input(lab):
    source = "os.close(0)\nprint(os.getpid(), flush=True)\nsignal.pause()"
    with supervised(lab, source) as (run, _), pytest.raises(BrokenPipeError):
        os.write(run.stdin.fileno(), b"x")


def test_lock_is_released_when_the_job_closes_its_file(lab):
    path = lab.folder / "lock"
    with path.open("w") as held, path.open() as other:
        fcntl.flock(held, fcntl.LOCK_EX)
        with supervised(lab, f"os.close({held.fileno()})\n{WAITING}", pass_fds=[held.fileno()]):
            held.close()
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_record_lock_of_the_caller_lasts(lab):
    with (lab.folder / "lock").open("w") as file:
        locking = {
            "pass_fds": [file.fileno()],
            "preexec_fn": lambda: fcntl.lockf(file, fcntl.LOCK_EX),
        }
        with supervised(lab, WAITING, **locking), pytest.raises(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_one_pipe_for_both_streams_gets_reports_and_then_closes(lab):
    source = f"print(os.getpid(), flush=True)\n{CRASH_CHILD}os.close(1), os.close(2), input()"
    with supervised(lab, source, stderr=subprocess.STDOUT) as (run, _):
        read_until(run.stdout, "is dying of SIGSEGV")
        read_to_end(run.stdout)
        assert run.poll() is None


def test_report_goes_to_pyexts_stream_after_the_job_redirects_its_own(lab):
    argv = lab.write("3.13", "os.dup2(os.open(os.devnull, os.O_WRONLY), 2)\nctypes.string_at(8)")
    assert "is dying of SIGSEGV" in lab.supervise(argv, status=-11)[0]


@pytest.mark.parametrize("closed", [[2], [0, 1, 2], [0], [1]])
def test_closed_streams(lab, closed):
    source = f"""
assert not any(os.path.exists(f"/proc/self/fd/{{fd}}") for fd in {closed})
{CRASH_CHILD}ctypes.string_at(8)"""

    def close():
        forbid_cores()
        for fd in closed:
            os.close(fd)

    path = lab.folder / "r.json"
    argv = lab.write("3.13", source)
    pyext("run", "--report", path, "--", *argv, env=lab.env, preexec_fn=close, status=-11)
    assert len(json.loads(path.read_text())["processes"]) == 2


@pytest.mark.parametrize("state", ["full", "full and non-blocking", "broken", "full disk"])
def test_signals_are_passed_on_whatever_standard_error_is(lab, pipe, state):
    reader, stderr = pipe
    with contextlib.ExitStack() as files:
        if state == "broken":
            reader.close()
        elif state == "full disk":
            stderr = files.enter_context(open("/dev/full", "wb"))
        else:
            fill(stderr)
            os.set_blocking(stderr.fileno(), state == "full")
        with supervised(lab, CRASH_CHILD * 2 + WAITING, stderr=stderr) as (run, _):
            run.send_signal(signal.SIGUSR1)
            run.terminate()
            assert run.wait(TIMEOUT) == -signal.SIGTERM


def test_late_reader_gets_the_whole_report_after_pyext_has_ended(lab, pipe):
    reader, writer = pipe
    fill(writer)
    argv = [PYEXT, "run", "--full", "--", *lab.write("3.13", "ctypes.string_at(8)")]
    options = {"env": lab.env, "preexec_fn": forbid_cores, "timeout": TIMEOUT}
    assert subprocess.call(argv, stderr=writer, **options) == -signal.SIGSEGV
    writer.close()
    text = read_to_end(reader)
    assert text.count("is dying of SIGSEGV") == 1
    assert " _start " in text
