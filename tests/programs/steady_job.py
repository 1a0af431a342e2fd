"""A job that checks its own results until its input ends, and then says what hooks are left.

A line of input makes it print its hooks at once. It runs no new code meanwhile, so a hook that
waits for an event gets none.
"""

import ctypes
import os
import select
import signal
import sys
import threading
import time

libc = ctypes.CDLL(None)
labs, getpgrp = libc.labs, libc.getpgrp
ended = False
wrong = []


def square(number):
    size = labs(-number)  # line: call
    return size * size  # line: return


def work(rounds):
    total = 0.0
    for number in range(20):
        total += square(number) * 0.5  # line: add
    if total != 1235:
        wrong.append(total)
    if rounds % 50 == 0:
        getpgrp()  # For a native breakpoint, so that every `continue` ends.


def worker():
    rounds = 1
    try:
        while not ended:
            work(rounds)
            time.sleep(0.002)
    except BaseException as error:
        wrong.append(error)
    wrong.extend(hooks())


def hooks():
    frame = sys._getframe(1)
    found = [sys.getprofile(), sys.gettrace(), threading._profile_hook, frame.f_trace]
    if hasattr(sys, "monitoring"):
        found += map(sys.monitoring.get_tool, range(6))
    return list(filter(None, [*found, vars(sys).get("_pyext")]))


def never_called():
    return 0  # line: never


def on_signal(*_):
    raise SystemExit("the handler's exception")


def main():
    global ended  # noqa: PLW0603
    signal.signal(signal.SIGUSR1, on_signal)
    threads = [threading.Thread(target=worker, daemon=True) for _ in range(int(sys.argv[1]))]
    for thread in threads:
        thread.start()
    print("stopped", flush=True)
    rounds = 0
    while not ended:
        rounds += 1
        work(rounds)
        left = hooks()
        if select.select([0], [], [], 0.002)[0]:
            ended = not os.read(0, 1)
            print("hooks", left, flush=True)
    for thread in threads:
        thread.join()
    print("wrong", wrong)


try:
    main()
finally:
    print("finally")
