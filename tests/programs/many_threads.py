"""Parks a thread in each kind of Python frame. The main one goes Python, C, Python, C."""

import asyncio
import functools
import threading

from support import Callback, native, truth


class Model:
    def __init__(self):
        native.park()

    @classmethod
    def build(cls):
        return cls.make()

    @staticmethod
    def make():
        return Model()


class Lazy:
    @property
    def value(self):
        native.park()


def numbers():
    yield 1
    native.park()
    yield 2


def delegate():
    yield from numbers()


def consume():
    return sum(number for number in delegate())


async def leaf():
    await asyncio.sleep(0)
    native.park()


async def serve():
    await leaf()


def logged(function):
    @functools.wraps(function)
    def wrapper():
        return function()

    return wrapper


@logged
def decorated():
    def nested():
        return Lazy().value

    return nested()


def 计算_é(count):
    if count:
        return 计算_é(count - 1)
    return native.park()


def in_handler():
    try:
        raise ValueError
    except ValueError:
        sorted(
            [1],
            key=lambda _: native.park(),
        )


def warm(count):
    """Runs long enough to be specialised, and then parks in the specialised code."""
    for index in range(count):
        if index == count - 1:
            native.park()


def inner():
    native.stop_here(truth())


def middle():
    native.call_back_again(Callback(inner))


def outer():
    native.call_back(Callback(middle))


WORK = {
    "class": Model.build,
    "generator": consume,
    "coroutine": lambda: asyncio.run(serve()),
    "decorated": decorated,
    "名前 é": lambda: 计算_é(2),
    "handler": in_handler,
    "warm": lambda: warm(20000),
}
for name, work in WORK.items():
    threading.Thread(target=work, name=name, daemon=True).start()
from_native_thread = Callback(decorated)
native.start_thread(from_native_thread)
native.start_thread(native.park)
native.wait_until_parked(len(WORK) + 2)
outer()
