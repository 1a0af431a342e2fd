"""Lets `pyext run` read an uncaught exception, with its variables.

pyext puts this folder on the job's PYTHONPATH. By the time that a process exits, Python has freed
the exception's frames. So an exit handler sends the thread a signal, at which pyext reads them. If
pyext is gone, the signal is ignored.

A job may also run Python 2, which must be able to import this file. So its types are in comments.
"""
# ruff: noqa: ANN201

import atexit
import os
import sys


def show_exception_to_pyext():
    # type: () -> None
    # core/apps/run/uncaught_exception.cpp reads `exception` and `frames`.
    exception = getattr(sys, "last_value", None)
    entry = getattr(sys, "last_traceback", None)
    # A test runner or a prompt also sets these, for an exception that it has caught.
    if not isinstance(exception, Exception) or entry is None or entry.tb_frame.f_back:
        return
    frames = []
    while entry:
        frames.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    if not hasattr(sys, "ps1") and not callable(_signal.getsignal(_signal.SIGWINCH)):
        _signal.pthread_kill(_thread.get_ident(), _signal.SIGWINCH)


def import_hidden_module():
    # type: () -> None
    """Takes this folder off the path, and runs the sitecustomize that it has hidden."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [each for each in sys.path if each != folder]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if sys.version_info.major >= 3:  # noqa: UP036
    import _signal  # type: ignore[import-not-found]
    import _thread

    atexit.register(show_exception_to_pyext)
import_hidden_module()
