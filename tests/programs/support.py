"""What the test programs share. It runs on every supported Python, and imports little."""

import ctypes
import json
import os
import sys
import traceback

native = ctypes.CDLL(os.environ["PYEXT_NATIVE"])
native_with_gil = ctypes.PyDLL(os.environ["PYEXT_NATIVE"])
Callback = ctypes.CFUNCTYPE(None)


def describe(frame):
    """The stack from `frame` outward, by the interpreter's own traceback."""
    summaries = traceback.extract_stack(frame)[::-1]
    frames = [inner for inner, _ in traceback.walk_stack(frame)]
    return [
        {
            "name": summary.name,
            "qualified": getattr(inner.f_code, "co_qualname", None),
            "file": summary.filename,
            "line": summary.lineno,
            "source": summary.line,
        }
        for summary, inner in zip(summaries, frames)
    ]


def truth(**more):
    """The stacks of the caller and of all other threads, which must be parked."""
    threading = sys.modules.get("threading")
    names = {thread.ident: thread.name for thread in threading.enumerate()} if threading else {}
    frames = sys._current_frames()
    frames[__import__("_thread").get_ident()] = sys._getframe(1)
    threads = [
        {"name": names.get(ident), "frames": describe(frame)} for ident, frame in frames.items()
    ]
    facts = {"pid": os.getpid(), "version": sys.version.split()[0], "threads": threads, **more}
    return json.dumps(facts).encode()
