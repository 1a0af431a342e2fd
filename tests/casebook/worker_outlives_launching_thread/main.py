"""A worker dies when the thread that launched it returns.

Report: https://github.com/Tencent-Hunyuan/UniRL/pull/276
Cause: The worker asks for SIGKILL at its parent's death with PR_SET_PDEATHSIG, and the kernel sends
    it when the launching thread ends.
Python: 3.11
Run: death
Kind: killed
Says: SIGKILL; PDEATHSIG|parent.death|thread that (started|created|forked|launched)
Core: no
Frame: serve
Miss: The kernel does not show that request, and a parent that kills its child looks the same.
"""

import ctypes
import multiprocessing
import signal
import threading

PR_SET_PDEATHSIG = 1


def serve(requests):
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    requests.send("started")
    signal.pause()


def launch():
    worker.start()
    theirs.close()
    ours.recv()


ours, theirs = multiprocessing.Pipe()
worker = multiprocessing.get_context("fork").Process(target=serve, args=(theirs,))
launcher = threading.Thread(target=launch)
launcher.start()
launcher.join()
ours.recv()
