"""Deadlocks in the way that the first argument names. The threads in the cycle are A and B."""

import ctypes
import importlib
import os
import queue
import sys
import threading

faults, faults_with_gil = ctypes.CDLL(sys.argv[2]), ctypes.PyDLL(sys.argv[2])
both = threading.Barrier(2)
threads = {}


def crosswise(first, second):
    def take(one, other):
        one()
        both.wait()
        other()

    return lambda: take(first, second), lambda: take(second, first)


def mutexes():
    return crosswise(lambda: faults.lock(0), lambda: faults.lock(1))


def rlocks():
    return crosswise(threading.RLock().acquire, threading.RLock().acquire)


def rlock_and_mutex():
    return crosswise(threading.RLock().acquire, lambda: faults.lock(1))


def timed_rlocks():
    first, second = threading.RLock(), threading.RLock()
    return crosswise(lambda: first.acquire(timeout=9999), lambda: second.acquire(timeout=9999))


def joining(join):
    lock = threading.RLock()
    return (
        lambda: (lock.acquire(), both.wait(), join(threads["B"])),
        lambda: (both.wait(), lock.acquire()),
    )


def join():
    return joining(threading.Thread.join)


def native_join():
    started = queue.Queue()
    lock = threading.RLock()
    work = ctypes.CFUNCTYPE(None)(lambda: (started.put(threading.get_ident()), lock.acquire()))

    def first():
        lock.acquire()
        ctypes.CDLL(os.environ["PYEXT_NATIVE"]).start_thread(work)
        faults.join(ctypes.c_ulong(started.get()))

    return first, threading.Event().wait


def gil():
    def first():
        faults.lock(0)
        both.wait()
        while True:
            pass

    def second():
        both.wait()
        sys.setswitchinterval(float(os.environ.get("SWITCH_INTERVAL", sys.getswitchinterval())))
        faults_with_gil.lock(0)

    return first, second


def importing(module):
    """While A imports it, it waits for B, which imports too."""
    sys.hold = lambda: (both.wait(), threads["B"].join())
    return lambda: importlib.import_module("held"), lambda: (
        both.wait(),
        importlib.import_module(module),
    )


def module_lock():
    with open("held.py", "w") as module:
        module.write("import sys\nsys.hold()\n")
    sys.path.insert(0, os.getcwd())
    return importing("held")


def import_lock():
    class Finder:
        @staticmethod
        def find_spec(name, *_):
            if name == "held":
                sys.hold()

    sys.meta_path.insert(0, Finder)
    return importing("colorsys")


def slow():
    lock = threading.RLock()
    return (
        lambda: (lock.acquire(), faults.lock(0), both.wait(), threading.Event().wait()),
        lambda: (both.wait(), lock.acquire()),
    )


def bystander():
    threads["A"].join()


for name, work in [*zip("AB", globals()[sys.argv[1]]()), ("bystander", bystander)]:
    threads[name] = threading.Thread(target=work, name=name, daemon=True)
print("stopped", flush=True)
for thread in threads.values():
    thread.start()
sys.stdin.read()
