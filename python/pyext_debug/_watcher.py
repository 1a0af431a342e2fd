"""Starts and ends the watcher. core/apps/run/watcher.h describes it and its handshake."""

from __future__ import annotations

import _socket
import _thread
import os
import sys
import time

from ._program import Error, find_program, permit_tracer, program_environment
from ._tracer import Tracer, find_tracer, find_watcher, tracer_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import IO, Any
else:
    import _signal as signal  # `signal` imports `enum`.

_RELEASE_SECONDS = 10
_lock = _thread.RLock()


def _replace_lock() -> None:
    global _lock  # noqa: PLW0603
    _lock = _thread.RLock()


os.register_at_fork(after_in_child=_replace_lock)


def enable(
    report: str | os.PathLike[str] | None = None,
    locals: bool = False,
    *,
    full: bool = False,
    timeout: float | None = None,
    file: IO[Any] | int | None = None,
) -> bool:
    """Reports crashes and deaths of this process and its future children, as `pyext run` does.

    report: also write the report to this file, as JSON.
    locals: show the variables of each Python frame.
    full: show every frame, with addresses.
    timeout: report the stacks after so many seconds, and run on.
    file: an open file or a descriptor for the text, in place of standard error.

    Returns True once the process is watched. If it cannot be traced, says why on standard error
    and returns False. Raises Error if the report could not be written.
    """
    if timeout is not None and not 0.001 <= timeout <= 1e9:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    options = [] if report is None else [f"--report={os.path.abspath(os.fsdecode(report))}"]
    options += ["--locals"] if locals else []
    options += ["--full"] if full else []
    options += [] if timeout is None else [f"--timeout={float(timeout)}"]
    stream = 2 if file is None else file if isinstance(file, int) else file.fileno()
    with _lock:
        if locals:
            _load_exception_hook()
        tracer = find_tracer()
        if tracer and tracer.is_pyext("run"):
            if any(each != "--locals" or each not in tracer.arguments for each in options):
                say(stream, "`pyext run` watches this process, so its own options apply.")
            return True
        if tracer and tracer.is_pyext("watch"):
            will_do = file is None and all(each in tracer.arguments for each in options)
            if will_do and tracer.ask("join") is not None:
                return True
            if _is_ours(tracer):
                options = _merged(tracer.arguments[2:], options)
            if not _leave(tracer):
                say(stream, "the watcher of an ancestor keeps this process, so its options apply.")
                return True
        elif tracer:
            holder = f"{tracer.name or 'a debugger'} (pid {tracer.pid})"
            say(stream, f"no crash will be reported: {holder} traces this process already.")
            return False
        refusal = _start(options, stream)
    if refusal:
        say(stream, f"no crash will be reported: {refusal}")
    return not refusal


def disable() -> None:
    """Ends the watcher that this process has started. A child only leaves its parent's watcher."""
    with _lock:
        watcher = find_watcher()
        if watcher:
            _leave(watcher)
            permit_tracer(0)


def is_enabled() -> bool:
    """Whether a watcher or `pyext run` watches this process."""
    tracer = find_tracer()
    return tracer is not None and tracer.is_pyext("watch", "run")


def say(stream: int, message: str) -> None:
    try:  # noqa: SIM105
        os.write(stream, os.fsencode(f"pyext: {message}\n"))
    except OSError:
        pass  # A closed standard error is no reason to stop the program.


def _load_exception_hook() -> None:
    """Loads the module with which `pyext run --locals` sees the frames of an uncaught exception."""
    name = f"{__package__}._exception_hook"
    folder = os.path.normpath(f"{os.path.realpath(find_program())}/../../share/pyext/startup")
    if name in sys.modules or folder in os.environ.get("PYTHONPATH", "").split(":"):
        return
    module = sys.modules[name] = type(sys)(name)
    path = module.__file__ = f"{folder}/sitecustomize.py"
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec"), vars(module))


def _is_ours(watcher: Tracer) -> bool:
    return watcher.arguments[1] == str(os.getpid())


def _merged(earlier: list[str], later: list[str]) -> list[str]:
    return list({each.partition("=")[0]: each for each in earlier + later if each}.values())


def _leave(watcher: Tracer) -> bool:
    """Returns whether this process is free of it."""
    will_let_go = watcher.ask("leave") is not None
    # Under gVisor the watcher takes no requests, as a socket does not tell who its peer is.
    if not will_let_go and _is_ours(watcher) and tracer_thread() == watcher.tid:
        os.kill(watcher.pid, signal.SIGUSR2)
        will_let_go = True
    # It first completes its report. One that has not answered may be ending as well.
    deadline = time.monotonic() + (_RELEASE_SECONDS if will_let_go else 0.1)
    while _holds_any_thread(watcher) and time.monotonic() < deadline:
        time.sleep(0.001)
    return not _holds_any_thread(watcher)


def _holds_any_thread(watcher: Tracer) -> bool:
    return any(tracer_thread(int(tid)) == watcher.tid for tid in os.listdir("/proc/self/task"))


def _start(options: list[str], stream: int) -> str:
    """Returns why this process cannot be traced, or nothing if it is watched now."""
    command = [find_program(), "watch", str(os.getpid()), *options]
    # The stream may be closed, and one of the sockets would then get its number.
    output: tuple[Any, ...] = (os.POSIX_SPAWN_DUP2, stream, 2)
    if not os.path.lexists(f"/proc/self/fd/{stream}"):
        output = (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)
    ours, theirs = _socket.socketpair()
    try:
        ours.settimeout(None)  # The program may have set a default.
        theirs.settimeout(None)
        actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), output, (os.POSIX_SPAWN_DUP2, 2, 1)]
        _run_unnoticed(command, actions)
        theirs.close()
        outcome, _, detail = ours.recv(1 << 16).partition(b" ")
        if outcome == b"pid":
            permit_tracer(int(detail))
            ours.send(b"\n", _socket.MSG_NOSIGNAL)
            outcome, _, detail = ours.recv(1 << 16).partition(b" ")
    except OSError as error:
        raise Error(f"cannot start {command[0]}: {error.strerror}") from error
    finally:
        ours.close()
        theirs.close()
    if outcome == b"error":
        raise Error(os.fsdecode(detail))
    if outcome == b"ok":
        return ""
    return os.fsdecode(detail) or f"{command[0]} ended as it started."


def _run_unnoticed(command: list[str], actions: list[tuple[Any, ...]]) -> None:
    """Runs a command to its end, and keeps its SIGCHLD from the program's handler."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    try:
        environment = program_environment()
        child = os.posix_spawn(command[0], command, environment, file_actions=actions, setpgroup=0)
        try:  # noqa: SIM105
            os.waitpid(child, 0)
        except ChildProcessError:
            pass  # The program ignores SIGCHLD, or another thread has waited.
        taken = signal.sigtimedwait([signal.SIGCHLD], 0)
        # The signals of two children merge into one.
        if taken and (taken.si_pid != child or _has_child_event()):
            os.kill(os.getpid(), signal.SIGCHLD)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _has_child_event() -> bool:
    try:
        return bool(os.waitid(os.P_ALL, 0, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
    except ChildProcessError:
        return False
