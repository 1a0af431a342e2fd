"""Programs that look stuck and are not. The argument names one.

Each prints "ready", runs until SIGTERM, and then finishes its work. No thread waits for standard
input, because that would give a diagnosis an easy reason to take the program for alive.
"""

# ruff: noqa: PLC0415
import concurrent.futures as futures
import contextlib
import ctypes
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

PAUSE = 0.03
FORK = multiprocessing.get_context("fork")
stop = threading.Event()


def announce():
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    print("ready", flush=True)


def idle():
    announce()
    stop.wait()


def pause(*_):
    time.sleep(PAUSE)


def repeat(*steps, until=stop):
    """Runs each step again and again, the first one on this thread, and all at least once."""

    def loop(step):
        step()
        while not until.is_set():
            step()

    with futures.ThreadPoolExecutor(len(steps)) as threads:
        others = [threads.submit(loop, step) for step in steps[1:]]
        if until is stop:
            announce()
        loop(steps[0])
        for each in others:
            each.result()


def holding(*locks):
    def step():
        with contextlib.ExitStack() as stack:
            for lock in locks:
                stack.enter_context(lock)
            pause()

    return step


@contextlib.contextmanager
def background(function, *arguments, kind=threading.Thread):
    worker = kind(target=function, args=arguments)
    worker.start()
    yield worker
    worker.join()
    assert not getattr(worker, "exitcode", 0)


def native(kind=ctypes.CDLL):
    return kind(os.environ["PYEXT_HEALTHY"])


# Idle servers


def _serve(server):
    with background(server.serve_forever):
        idle()
        server.shutdown()


def http_server():
    import http.server

    _serve(http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler))


def flask_server():
    import flask
    import werkzeug.serving

    _serve(werkzeug.serving.make_server("127.0.0.1", 0, flask.Flask("shop"), threaded=True))


def asyncio_server():
    import asyncio

    async def serve():
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, ended.set)
        await loop.run_in_executor(None, pause)
        async with await asyncio.start_server(print, "127.0.0.1", 0):
            print("ready", flush=True)
            await ended.wait()

    asyncio.run(serve())


def uvloop_in_a_forked_worker():
    """The parent's lookup starts the threads of libuv, which an idle worker does not need."""
    import asyncio

    import uvloop

    def work():
        loop = uvloop.new_event_loop()
        loop.add_reader(theirs.fileno(), loop.stop)
        loop.call_soon(theirs.send, None)
        loop.run_forever()

    async def look_up():
        await asyncio.get_running_loop().getaddrinfo("localhost", 80)

    uvloop.run(look_up())
    ours, theirs = FORK.Pipe()
    with background(work, kind=FORK.Process):
        ours.recv()
        idle()
        ours.send(None)


def uvicorn_server():
    import uvicorn

    async def application(scope, receive, send):
        await receive()
        await send({"type": "lifespan.startup.complete"})
        print("ready", flush=True)
        await receive()
        await send({"type": "lifespan.shutdown.complete"})

    signal.signal(signal.SIGTERM, pause)  # uvicorn raises the signal again when it has shut down.
    uvicorn.run(application, host="127.0.0.1", port=0, log_level="error")


def grpc_server():
    import grpc

    echo = grpc.unary_unary_rpc_method_handler(lambda request, _: request)
    handler = grpc.method_handlers_generic_handler("echo", {"echo": echo})
    server = grpc.server(futures.ThreadPoolExecutor(2), [handler])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary("/echo/echo")
        assert call(b"before") == b"before"
        idle()
        assert call(b"after") == b"after"
    server.stop(None).wait()


def only_a_signal_wakes_it():
    """Every thread is in a wait with no time limit, and the main one holds a lock meanwhile."""
    tasks, configuration = queue.Queue(), threading.Lock()
    with background(tasks.get), contextlib.ExitStack() as threads, configuration:
        threads.enter_context(background(holding(configuration)))
        idle()
        tasks.put(None)


# Pools


def _pool(method, is_busy):
    pool = multiprocessing.get_context(method).Pool(2)
    pool.map(pause, range(2))
    if is_busy:
        # The arguments fill the pipe to the workers.
        repeat(lambda: pool.map(pause, [bytes(200_000)] * 8, chunksize=1))
    else:
        idle()
    assert pool.map(abs, [-1, -2]) == [1, 2]
    pool.close()
    pool.join()


def idle_fork_pool():
    _pool("fork", is_busy=False)


def idle_spawn_pool():
    _pool("spawn", is_busy=False)


def idle_forkserver_pool():
    _pool("forkserver", is_busy=False)


def busy_fork_pool():
    _pool("fork", is_busy=True)


def busy_spawn_pool():
    _pool("spawn", is_busy=True)


def busy_forkserver_pool():
    _pool("forkserver", is_busy=True)


def idle_process_executor():
    with futures.ProcessPoolExecutor(2, FORK) as pool:
        list(pool.map(pause, range(2)))
        idle()
        assert pool.submit(abs, -1).result() == 1


def idle_joblib_workers():
    from joblib import Parallel, delayed

    with Parallel(2) as parallel:
        parallel(delayed(abs)(number) for number in range(4))
        idle()
        assert parallel([delayed(abs)(-1)]) == [1]


def subtasks_with_a_free_worker():
    with futures.ThreadPoolExecutor(3) as pool:

        def task(_):
            return [each.result() for each in [pool.submit(pause) for _ in range(4)]]

        repeat(lambda: list(pool.map(task, range(2))))


def subtasks_of_another_pool():
    with futures.ThreadPoolExecutor(2) as outer, futures.ThreadPoolExecutor(1) as inner:
        repeat(lambda: list(outer.map(lambda _: inner.submit(pause).result(), range(6))))


def workers_await_a_plain_future():
    answer = futures.Future()
    with futures.ThreadPoolExecutor(2) as pool:
        tasks = [pool.submit(answer.result) for _ in range(4)]
        idle()
        answer.set_result(42)
    assert [each.result() for each in tasks] == [42] * 4


# DataLoaders


class SlowSamples:
    def __len__(self):
        return 16

    def __getitem__(self, index):
        pause()
        return index


def _loader(**options):
    from torch.utils.data import DataLoader

    return DataLoader(SlowSamples(), num_workers=2, multiprocessing_context="fork", **options)


def persistent_loader():
    loader = _loader(persistent_workers=True)
    list(loader)
    idle()
    assert len(list(loader)) == 16


def loader_with_slow_consumer():
    batches = iter(_loader())
    next(batches)
    idle()
    assert len(list(batches)) == 15


def loader_with_slow_samples():
    loader = _loader(persistent_workers=True, batch_size=4)
    list(loader)
    repeat(lambda: list(loader))


# Locks


def nested_locks():
    outer, inner, again = threading.Lock(), threading.Lock(), threading.RLock()

    def both():
        with outer, inner, again, again:
            pause()

    def one_after_the_other():
        with inner:
            pause()
        with outer:
            pause()

    repeat(both, both, one_after_the_other, holding(again))


def opposite_orders_with_a_time_limit():
    first, second = threading.Lock(), threading.RLock()

    def forwards():
        with first:
            pause()
            with second:
                pause()

    def backwards():
        with second:
            pause()
            if first.acquire(timeout=10 * PAUSE):
                first.release()
        pause()

    repeat(forwards, backwards)


def conditions():
    """A waiter is inside the `with` block of a lock that it does not hold."""
    changed, other = threading.Condition(threading.Lock()), threading.Lock()

    def notify():
        with changed:
            pause()
        with other:
            pause()

    def wait():
        with changed:
            changed.wait_for(stop.is_set)

    with background(wait), background(wait):
        repeat(notify, holding(other, changed))
        with changed:
            changed.notify_all()


def full_and_empty_queues():
    full, empty = queue.Queue(1), queue.Queue(1)

    def move():
        for item in iter(full.get, None):
            pause()
            empty.put(item)
            full.task_done()
        empty.put(None)

    def produce():
        for item in range(5):
            full.put(item)
        full.join()

    with background(move), background(lambda: list(iter(empty.get, None))):
        repeat(produce, produce)
        full.put(None)


def slow_log_handler():
    class SlowText:
        def __str__(self):
            pause()
            return "text"

    logging.basicConfig(filename=os.devnull)
    repeat(*[lambda: logging.error("%s", SlowText())] * 3)


def shared_buffered_file():
    """One writer holds the buffer's lock at a full pipe, which the same process reads."""
    source, sink = os.pipe()

    def read_slowly():
        while os.read(source, 1 << 16):
            pause()

    with background(read_slowly), open(sink, "wb") as file:
        repeat(*[lambda: file.write(bytes(200_000))] * 3)


def lock_released_inside_its_block():
    """The `with` blocks alone suggest a cycle."""
    first, second = threading.Lock(), threading.Lock()
    released, borrowed, has_second = threading.Event(), threading.Event(), threading.Event()

    def stand_aside():
        with first:
            first.release()
            released.set()
            with second:
                pass
            first.acquire()

    def borrow():
        released.wait()
        first.acquire()
        borrowed.set()
        stop.wait()
        first.release()

    def cross():
        with second:
            has_second.set()
            borrowed.wait()
            with first:
                pass

    with background(cross), background(borrow):
        has_second.wait()
        with background(stand_aside):
            borrowed.wait()
            idle()


def lock_handed_over():
    """A thread waits for a lock that it took itself, and another thread releases it."""
    baton, requests = threading.Lock(), queue.SimpleQueue()

    def release():
        while requests.get():
            time.sleep(5 * PAUSE)
            baton.release()

    def step():
        with baton:
            requests.put(True)
            baton.acquire()

    with background(release):
        repeat(step)
        requests.put(False)


def lock_of_a_finished_thread():
    gate = threading.Lock()
    with background(gate.acquire):
        pass
    with background(holding(gate)):
        idle()
        gate.release()


def finalizers_take_locks():
    registry = threading.Lock()

    class Resource:
        def __del__(self):
            with registry:
                pause()

    def collect():
        cycle = Resource()
        cycle.itself = cycle
        del cycle
        gc.collect(0)
        Resource()

    gc.disable()  # A collection under the lock would be a true deadlock.
    repeat(collect, holding(registry), holding(registry))


def slow_import():
    with open("slow_module.py", "w") as file:
        file.write("import __main__\n__main__.stop.wait()\n")
    sys.path.append(os.getcwd())
    with background(__import__, "slow_module"), background(__import__, "slow_module"):
        idle()


# Native code


def native_mutexes():
    repeat(native(ctypes.PyDLL).hold_mutexes, native().hold_mutexes, native().hold_mutexes)


def slow_static_initializers():
    free, with_gil = native(), native(ctypes.PyDLL)
    repeat(with_gil.initialize_static, free.initialize_static, free.initialize_once)


def join_under_the_gil():
    repeat(native(ctypes.PyDLL).join_sleeper, pause, pause)


def condition_under_the_gil():
    library = native(ctypes.PyDLL)
    repeat(library.await_notification, library.await_future, pause)


def read_under_the_gil():
    ticks = ["sh", "-c", "while sleep 0.3; do echo; done"]
    with subprocess.Popen(ticks, stdout=subprocess.PIPE) as clock:
        byte = ctypes.create_string_buffer(1)
        repeat(lambda: ctypes.PyDLL(None).read(clock.stdout.fileno(), byte, 1), pause)


def two_openmp_runtimes():
    assert ctypes.CDLL(os.environ["PYEXT_LIBOMP"]).omp_get_max_threads() > 0
    repeat(native().uneven_region)


# Between processes


def openmp_only_in_the_child():
    library, ended = native(), FORK.Event()
    with background(lambda: repeat(library.uneven_region, until=ended), kind=FORK.Process):
        idle()
        ended.set()


def openmp_only_in_the_parent():
    ended = FORK.Event()
    assert native().uneven_region() == 3
    with background(ended.wait, kind=FORK.Process):
        idle()
        ended.set()


def child_of_a_threaded_parent():
    """The child inherits a held lock that it never takes, and waits for threads of its own."""
    unused, ended = threading.Lock(), FORK.Event()

    def child():
        lock = threading.Lock()
        repeat(holding(lock), holding(lock), until=ended)

    with contextlib.ExitStack() as workers, unused:
        workers.enter_context(background(holding(unused)))
        workers.enter_context(background(child, kind=FORK.Process))
        idle()
        ended.set()


def child_waits_for_a_signal():
    """The parent waits for the child, whose only thread waits for an Event."""
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    if (child := os.fork()) == 0:
        idle()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def lock_shared_with_children():
    lock, ended = FORK.Lock(), FORK.Event()
    with background(lambda: repeat(holding(lock), holding(lock), until=ended), kind=FORK.Process):
        repeat(holding(lock))
        ended.set()


def join_while_a_thread_takes_results():
    results = FORK.Queue()

    def produce():
        for _ in range(20):
            results.put(bytes(100_000))

    def take():
        stop.wait()
        for _ in range(20):
            results.get()

    with background(produce, kind=FORK.Process) as child, background(take):
        announce()
        child.join()


def pipeline_with_back_pressure():
    """The parent waits for the first command, whose pipe is full."""
    source = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
    middle = subprocess.Popen(["cat"], stdin=source.stdout, stdout=subprocess.PIPE)
    source.stdout.close()

    def consume():
        while not stop.wait(PAUSE):
            middle.stdout.read(4096)
        middle.stdout.close()

    with background(consume):
        announce()
        assert source.wait() == middle.wait() == -signal.SIGPIPE


def sibling_reads_slowly():
    """The parent keeps the read end of the full pipe too, and waits for the writer."""
    source = subprocess.Popen(["yes"], stdout=subprocess.PIPE)
    slowly = "while sleep 0.2 && [ $(head -c 8192 | wc -c) != 0 ]; do :; done"
    reader = subprocess.Popen(["sh", "-c", slowly], stdin=source.stdout)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(source.pid, signal.SIGTERM))
    print("ready", flush=True)
    assert (source.wait(), reader.wait()) == (-signal.SIGTERM, 0)


def idle_coprocess():
    echo = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with background(echo.stdout.read), background(echo.wait):
        idle()
        echo.stdin.close()


def file_locks_in_contention():
    def with_lock(function, name):
        def step():
            with open(name, "w") as file:
                function(file, fcntl.LOCK_EX)
                pause()

        return step

    whole, record = with_lock(fcntl.flock, "whole.lock"), with_lock(fcntl.lockf, "record.lock")
    ended = FORK.Event()
    with background(lambda: repeat(whole, record, until=ended), kind=FORK.Process):
        repeat(whole, whole, record)
        ended.set()


def child_waits_for_the_parents_file_lock():
    """The main thread waits for the child, and another thread will release the lock."""
    with open("job.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with background(lambda: stop.wait() and fcntl.flock(file, fcntl.LOCK_UN)):
            child = subprocess.Popen(["flock", "job.lock", "true"])
            announce()
            assert child.wait() == 0


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("finished", flush=True)
