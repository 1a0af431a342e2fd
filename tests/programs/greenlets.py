"""Suspended greenlets in two threads, and a running one. The argument is gevent or plain."""

import gc
import os
import sys
import threading

import greenlet

from support import describe, native, truth

kept = []


def nested(depth, pause):
    # Each call through C starts the interpreter anew, on the native stack.
    return list(map(nested, [depth - 1], [pause])) if depth else pause()


def handler(request, pause):
    nested(2, pause)


def start_plain(request):
    kept.append(greenlet.greenlet(handler))
    kept[-1].switch(request, greenlet.getcurrent().switch)
    tids[kept[-1]] = threading.get_native_id()


def in_thread():
    start_plain("other")
    ready.set()
    threading.Event().wait()


def running():
    described = {
        hex(id(each)): {"tid": tids.get(each, os.getpid()), "frames": describe(each.gr_frame)}
        for each in [*kept, *gc.get_objects()]
        if isinstance(each, greenlet.greenlet) and each.gr_frame
    }
    # Reading gr_frame has relinked the frames. This one is as greenlet leaves it.
    start_plain("untouched")
    native.stop_here(truth(greenlets=described, untouched=hex(id(kept[-1]))))
    os._exit(0)


tids, ready = {}, threading.Event()
start_plain("early")
kept.append(greenlet.getcurrent())
gc.freeze()
threading.Thread(target=in_thread, daemon=True).start()
ready.wait()
kept += [greenlet.greenlet(handler), greenlet.greenlet(int)]  # One never starts, and one ends.
kept[-1].switch()
if sys.argv[1] == "gevent":
    import gevent.event

    waiting = [gevent.spawn(handler, "req-42", gevent.event.Event().wait) for _ in range(3)]
    runner = gevent.spawn(running)
    runner.name = "runner"
    gevent.joinall([*waiting, runner])
else:
    start_plain("req-42")
    nested(1, greenlet.greenlet(running).switch)
