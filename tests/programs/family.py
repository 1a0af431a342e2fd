"""Starts children in the way that its argument names. Each writes its pid down, and calls C."""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import threading
import time


def task(number):
    with open(f"child{number}", "w") as note:
        note.write(str(os.getpid()))
    library = ctypes.CDLL("./twice.so")  # which the parent never loads
    more = number + 100  # line: task
    result = library.twice(more)  # line: call
    with open(f"result{number}", "w") as note:
        note.write(str(result))


def tick():
    while True:
        time.sleep(0.01)
        with open("ticks", "a") as note:  # line: tick
            note.write(".")


def fork():
    if os.fork() == 0:
        task(1)
        os._exit(0)
    assert os.wait()[1] == 0


def processes(method):
    context = multiprocessing.get_context(method)
    workers = [context.Process(target=task, args=[number]) for number in (1, 2)]
    for each in workers:
        each.start()
    for each in workers:
        each.join()
        assert each.exitcode == 0


def pool():
    with multiprocessing.get_context("fork").Pool(2) as workers:  # which ends them with SIGTERM
        workers.map(task, [1, 2])


def no_python():
    untraced = "grep -q '^TracerPid:.0$' /proc/self/status"
    subprocess.run(untraced, shell=True, check=True)
    assert os.system(untraced) == 0
    if os.fork() == 0:
        os.execlp("sh", "sh", "-c", untraced)
    assert os.wait()[1] == 0


def killed():
    child = os.fork()
    if child == 0:
        time.sleep(600)
    subprocess.run(["sh", "-c", f"kill -9 {child}"], check=True)
    assert os.waitpid(child, 0)[1] == 9


def doomed(how):
    """The test kills the first child. The second shows that breakpoints still hit."""
    child = os.fork()
    if child == 0 and how == "exec":
        os.execv(sys.executable, [sys.executable, __file__, "linger"])
    if child == 0:
        linger()
    assert os.waitpid(child, 0)[1] == 9
    fork()


def linger():
    ctypes.CDLL("./twice.so")
    threading.Thread(target=time.sleep, args=[600]).start()
    time.sleep(600)  # line: linger


def from_threads():
    def start(number):
        if number % 3 == 0:
            return os.system(sys.executable + " -c pass")
        return subprocess.run(
            [sys.executable if number % 3 == 1 else "true", "-c", "pass"], check=False
        ).returncode

    from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415

    with ThreadPoolExecutor(4) as threads:
        assert not any(threads.map(start, range(9)))


def with_ticker():
    context = multiprocessing.get_context("fork")
    context.Process(target=tick, daemon=True).start()
    processes("fork")
    while not os.path.exists("enough"):
        time.sleep(0.01)


def data_loader(method):
    import torch.utils.data  # noqa: PLC0415

    loader = torch.utils.data.DataLoader(Numbers(), num_workers=2, multiprocessing_context=method)
    assert [int(batch) for batch in loader] == [1, 2]


class Numbers:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        task(index + 1)
        return index + 1


CHILD = [sys.executable, __file__, "child"]
WAYS = {
    "os.fork": fork,
    "fork": lambda: processes("fork"),
    "spawn": lambda: processes("spawn"),
    "forkserver": lambda: processes("forkserver"),
    "pool": pool,
    "subprocess": lambda: subprocess.run(CHILD, check=True),
    "posix_spawn": lambda: os.waitpid(os.posix_spawn(CHILD[0], CHILD, os.environ), 0),
    "shell": lambda: os.system(" ".join(CHILD) + "; true"),
    "no python": no_python,
    "from threads": from_threads,
    "killed": killed,
    "doomed fork": lambda: doomed("fork"),
    "doomed exec": lambda: doomed("exec"),
    "linger": linger,
    "ticker": with_ticker,
    "loader fork": lambda: data_loader("fork"),
    "loader spawn": lambda: data_loader("spawn"),
}

if __name__ == "__main__":
    if sys.argv[1] == "child":
        task(1)
        sys.exit()
    if "wait" in sys.argv:
        print("stopped", flush=True)
        sys.stdin.readline()
    done = threading.Event()
    bystander = threading.Thread(target=done.wait)  # which gdb must not leave stopped
    bystander.start()
    try:
        WAYS[sys.argv[1]]()
    finally:
        done.set()
    bystander.join()
    print("the parent is done", flush=True)  # line: end
