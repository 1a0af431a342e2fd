"""Hangs in the way that the first argument names. The second is the library of hangs.cpp."""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import faulthandler
import fcntl
import gc
import logging
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import threading
import time

native, native_with_gil = ctypes.CDLL(sys.argv[2]), ctypes.PyDLL(sys.argv[2])
Callback = ctypes.CFUNCTYPE(None)
nothing = Callback(lambda: None)
forking = multiprocessing.get_context("fork")


def ready():
    print("stopped", flush=True)


def start(work, name):
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


def heartbeat():
    """A thread that can run, so that only a true cycle is a deadlock."""
    start(lambda: time.sleep(9999), "heartbeat")


def native_heartbeat():
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, libc.sleep, ctypes.c_void_p(9999))


def crosswise(first, second):
    """A and B each enter one context manager, and then the other's."""
    both = threading.Barrier(2)

    def take(one, other):
        with one():
            both.wait()
            with other():
                pass

    heartbeat()
    threads = [start(lambda: take(first, second), "A"), start(lambda: take(second, first), "B")]
    ready()
    threads[0].join()


def locks():
    first, second = threading.Lock(), threading.Lock()
    crosswise(lambda: first, lambda: second)


def condition_and_generator():
    condition, lock = threading.Condition(threading.Lock()), threading.Lock()

    @contextlib.contextmanager
    def guarded():
        with lock:
            yield

    crosswise(lambda: condition, guarded)


class Cache:
    def __init__(self):
        self.guard = threading.Lock()

    def get(self):
        with self.guard:
            for _ in range(1):
                try:
                    self.fill()
                finally:
                    pass

    def fill(self):
        ready()
        with self.guard:
            pass


def own_lock():
    heartbeat()
    Cache().get()


def finalizer():
    events = queue.Queue()

    class Request:
        def __del__(self):
            ready()
            events.put("dropped")

    heartbeat()
    gc.disable()
    request = Request()
    request.me = request
    del request
    with events.mutex:
        gc.collect()


def leaked_lock():
    guard = threading.Lock()
    start(guard.acquire, "A").join()
    ready()
    guard.acquire()


def ended_owner():
    guard = threading.RLock()
    heartbeat()
    start(guard.acquire, "A").join()
    ready()
    guard.acquire()


def native_handler_only():
    """A handler that is not Python's cannot end a wait of Python's."""
    faulthandler.register(signal.SIGUSR1)
    results = queue.Queue()
    ready()
    results.get()


def lock_around_logging():
    """logging calls release(), but cannot reach this lock."""
    guard = threading.Lock()
    inside = threading.Event()

    class Record:
        def __str__(self):
            inside.set()
            with guard:
                return ""

    heartbeat()
    with guard:
        start(lambda: logging.warning("%s", Record()), "A")
        inside.wait()
        ready()
        logging.warning("")


def blocked_event_loop():
    async def main():
        ready()
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), asyncio.get_running_loop()).result()

    asyncio.run(main())


def dead_producer():
    results, tasks = queue.Queue(), queue.SimpleQueue()
    start(lambda: print(tasks.get()), "A")
    ready()
    results.get()


def missing_task_done():
    tasks = queue.Queue()
    tasks.put(1)
    tasks.get()
    ready()
    tasks.join()


def own_pool():
    pool, both = concurrent.futures.ThreadPoolExecutor(2), threading.Barrier(2)

    def outer():
        both.wait()
        return pool.submit(int).result()

    heartbeat()
    futures = [pool.submit(outer), pool.submit(outer)]
    ready()
    futures[0].result()


def future_needs_lock():
    guard = threading.RLock()
    heartbeat()
    with guard:
        future = concurrent.futures.ThreadPoolExecutor(1).submit(guard.acquire)
        ready()
        future.result()


def against_gil(function):
    """A is in a callback of the function and needs the GIL, while B holds that and calls it too."""
    entered = threading.Event()
    callback = Callback(lambda: (entered.set(), exec("while True: pass")))
    native_heartbeat()
    start(lambda: getattr(native, function)(callback), "A")
    entered.wait()
    ready()
    getattr(native_with_gil, function)(nothing)


def static_variable():
    against_gil("table_size")


def call_once():
    against_gil("initialize_once")


def stream():
    against_gil("with_stream")


def loader():
    against_gil("with_loader")


def gil_and_pool():
    heartbeat()
    ready()
    native_with_gil.run_in_pool(nothing)


def gil_and_pool_beside_native_thread():
    native_heartbeat()
    gil_and_pool()


def signal_handler():
    os.mkfifo("zone")
    os.environ["TZ"] = os.path.abspath("zone")
    thread = start(native.read_time_zone, "A")
    writer = os.open("zone", os.O_WRONLY)  # This returns once A has opened the file.
    signal.pthread_kill(thread.ident, signal.SIGUSR1)
    ready()
    time.sleep(9999 + writer)


def in_child(work):
    child = forking.Process(target=lambda: (ready(), work()))
    child.start()
    child.join()


def held_at_fork(hold):
    entered = threading.Event()
    start(lambda: hold(lambda: (entered.set(), time.sleep(9999))), "A")
    entered.wait()


def fork_rlock():
    guard = threading.RLock()
    held_at_fork(lambda then: (guard.acquire(), then()))
    threading.stack_size(32 << 20)  # On A's old stack, a new thread would count as the owner.
    in_child(lambda: (heartbeat(), guard.acquire()))


def fork_lock():
    guard = threading.Lock()
    held_at_fork(lambda then: (guard.acquire(), then()))
    in_child(lambda: guard.acquire(blocking=True))


def fork_file():
    reader, writer = os.pipe()
    log = os.fdopen(writer, "wb")
    start(lambda: log.write(bytes(1 << 20)), "A")
    os.read(reader, 1)
    heartbeat()
    in_child(lambda: log.write(b"started"))


def fork_static():
    held_at_fork(lambda then: native.table_size(Callback(then)))
    in_child(lambda: native.table_size(nothing))


def fork_openmp():
    native.parallel_sum(1000)
    in_child(lambda: (heartbeat(), native.parallel_sum(1000)))


def fork_pool():
    native.run_in_pool(nothing)
    in_child(lambda: native.run_in_pool(nothing))


def fork_pool_beside_heartbeat():
    native.run_in_pool(nothing)
    in_child(lambda: (heartbeat(), native.run_in_pool(nothing)))


def full_stderr():
    child = subprocess.Popen(["sh", "-c", "head -c 300000 /dev/zero >&2; true"], stderr=-1)
    ready()
    child.wait()


def unclosed_stdin():
    child = subprocess.Popen(["cat"], stdin=-1, stdout=-1)
    ready()
    child.stdout.read()


def join_before_get():
    results = forking.Queue()
    in_child(lambda: results.put(bytes(1 << 20)))


def take_from_queue(_):
    return forking.SimpleQueue().get()


def task_waits_in_pool():
    with forking.Pool(2) as pool:
        ready()
        pool.map(take_from_queue, [0])


def input_of_pool_waits():
    with forking.Pool(2) as pool:
        ready()
        list(pool.imap(abs, iter(queue.Queue().get, None)))


def shared_task_done():
    tasks = forking.JoinableQueue()
    forking.Process(target=lambda: [tasks.get(), tasks.get()], daemon=True).start()
    tasks.put(1)
    ready()
    tasks.join()


def filter_with_handlers():
    with subprocess.Popen(["sort"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sort:
        ready()
        sort.stdout.read()


class UnpicklableError(Exception):
    def __init__(self, first, _second):
        super().__init__(first)


def fail(_):
    raise UnpicklableError(1, 2)


def pool_without_its_thread():
    threading.excepthook = lambda _: ready()
    with forking.Pool(1) as pool:
        pool.map(fail, [0])


def own_pool_through_wait():
    heartbeat()
    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(lambda: concurrent.futures.wait([pool.submit(int)]))
    ready()
    future.result()


def both_receive():
    here, there = forking.Pipe()
    forking.Process(target=there.recv).start()
    ready()
    here.recv()


def file_lock():
    with open("data.lock", "w") as mine, open("data.lock", "w") as other:
        fcntl.lockf(mine, fcntl.LOCK_EX)
        in_child(lambda: fcntl.lockf(other, fcntl.LOCK_EX))


def own_flock():
    with open("data.lock", "w") as mine, open("data.lock", "w") as other:
        fcntl.flock(mine, fcntl.LOCK_EX)
        ready()
        fcntl.flock(other, fcntl.LOCK_EX)


def shared_lock():
    guard = forking.Lock()
    with guard:
        in_child(guard.acquire)


def lost_task():
    pool = forking.Pool(2)
    first = set(multiprocessing.active_children())
    result = pool.apply_async(os._exit, [1])
    while len(set(multiprocessing.active_children()) - first) == 0:
        time.sleep(0.01)
    ready()
    result.get()


def gil_and_pipe():
    reader, writer = os.pipe()
    start(lambda: [os.read(reader, 4096) for _ in iter(int, 1)], "A")
    ready()
    while True:
        ctypes.PyDLL(None).write(writer, bytes(1 << 20), 1 << 20)


# The rest only look stuck.


def signal_driven():
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    ready()
    stop.wait()


def woken_by_its_own_ctrl_c_handler():
    stop = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    ready()
    stop.wait()


def waits_for_ctrl_c():
    stop = threading.Event()
    worker = start(lambda: stop.wait() and None, "A")
    ready()
    try:
        worker.join()
    except KeyboardInterrupt:
        stop.set()


def handler_releases_lock():
    gate = threading.Lock()
    gate.acquire()
    signal.signal(signal.SIGTERM, lambda *_: gate.release())
    ready()
    gate.acquire()


def shared_lock_beside_an_outsiders():
    """The other holder of the file's lock is no part of the job, and can run."""
    with open("data.lock", "w+") as file:
        command = "import fcntl, time; f = open('data.lock', 'r+'); fcntl.lockf(f, 2, 1, 5); print(flush=True); time.sleep(9999)"
        with subprocess.Popen(
            ["sh", "-c", '"$0" -c "$1" &', sys.executable, command], stdout=-1
        ) as shell:
            shell.stdout.readline()
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 0)
        ready()
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 5)


def sleeps_for_ever():
    ready()
    threading.Event().wait()


def lock_given_up_inside_its_block():
    guard = threading.Lock()
    with guard:
        guard.release()
        held_at_fork(lambda then: (guard.acquire(), then()))
        ready()
        guard.acquire()


def block_that_has_ended():
    guard = threading.Lock()
    with guard:
        pass
    held_at_fork(lambda then: (guard.acquire(), then()))
    ready()
    with guard:
        pass


def slow_reader():
    heartbeat()
    full_stderr()


def future_of_another_pool():
    inner, outer = (concurrent.futures.ThreadPoolExecutor(1) for _ in range(2))
    inner.submit(time.sleep, 9999)
    future = outer.submit(lambda: inner.submit(int).result())
    ready()
    future.result()


def long_wait_under_the_gil():
    heartbeat()
    start(lambda: exec("while True: pass"), "A")
    ready()
    native_with_gil.run_in_pool(ctypes.CDLL(None).pause)


globals()[sys.argv[1]]()
