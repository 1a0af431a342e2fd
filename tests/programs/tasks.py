"""Tasks in every kind of wait, and none in a deadlock. The argument is c, python or uvloop.

A task's name starts with the kind of its wait.
"""

import sys

if sys.argv[1] == "python":
    sys.modules["_asyncio"] = None

import asyncio
import gc
import os
import threading
import types

from support import native, truth

kept = []
numbered = []
WRAPPERS = (
    "async_generator_asend",
    "async_generator_athrow",
    "coroutine_wrapper",
    "anext_awaitable",
)


def chain_of(awaitable):
    """Innermost first, by the interpreter's own attributes."""
    frames = []
    while awaitable is not None:
        if type(awaitable).__name__ in WRAPPERS:
            awaitable = gc.get_referents(awaitable)[0]
            continue
        inner = None
        for prefix, link in (("cr", "await"), ("gi", "yieldfrom"), ("ag", "await")):
            if frame := getattr(awaitable, f"{prefix}_frame", None):
                frames.insert(0, [frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
                inner = getattr(awaitable, f"{prefix}_{link}")
        awaitable = inner
    return frames


def start(name, coroutine):
    kept.append(asyncio.get_running_loop().create_task(coroutine, name=name))
    return kept[-1]


async def for_ever(request="none"):
    await asyncio.get_running_loop().create_future()


async def wait_on(awaitable):
    await awaitable


@types.coroutine
def delegating():
    yield from for_ever().__await__()


class Forwarding:
    """It has an iterator on its stack, and yet delegates to nothing."""

    def __await__(self):
        for each in for_ever().__await__():  # noqa: UP028
            yield each


async def stream():
    try:
        yield 1
        await wait_on(delegating())
    finally:
        await asyncio.sleep(9999)


async def consume():
    async for _ in stream():
        pass


async def close_early():
    items = stream()
    await items.asend(None)
    await items.aclose()


async def next_or_default():
    items = stream()
    await anext(items)  # noqa: F821
    await anext(items, None)  # noqa: F821


async def hold(manager, then):
    async with manager:
        await then()


async def in_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(for_ever(), name="future:member")


async def start_all():
    class Subclass(asyncio.Task):
        pass

    start("future:request", for_ever("req-42"))
    for number in range(20):
        start(f"sleep:{number}", asyncio.sleep(1000 + number))
    start("future:generators", consume())
    start("sleep:closing", close_early())
    start("future:forwarding", wait_on(Forwarding()))
    child = start("event:child", asyncio.Event().wait())
    start("task:parent", wait_on(child))
    start("gather:", wait_on(asyncio.gather(child, start("done:", asyncio.sleep(0)))))
    start("wait:", asyncio.wait([child]))
    start("task:limited", asyncio.wait_for(child, 9999))
    lock, full, condition = asyncio.Lock(), asyncio.Queue(1), asyncio.Condition()
    start("future:holder", hold(lock, for_ever))
    start("lock:", hold(lock, for_ever))
    start("condition:", hold(condition, condition.wait))
    start("semaphore:", asyncio.Semaphore(0).acquire())
    start("queue_get:", asyncio.Queue().get())
    full.put_nowait(0)
    start("queue_put:", full.put(1))
    start("queue_join:", full.join())
    start("read:", asyncio.StreamReader().readline())
    kept.append(Subclass(for_ever(), name="future:subclass"))
    numbered.append(asyncio.ensure_future(for_ever()))
    if sys.version_info >= (3, 10):
        start("future:anext", next_or_default())
    if sys.version_info >= (3, 11):
        start("task_group:", in_group())
    if sys.version_info >= (3, 12):
        kept.append(asyncio.Task(for_ever(), name="future:eager", **eagerly()))
    for _ in range(5):
        await asyncio.sleep(0)


def eagerly():
    return {"loop": asyncio.get_running_loop(), "eager_start": True}


def new_loop():
    return (
        __import__("uvloop").new_event_loop()
        if sys.argv[1] == "uvloop"
        else asyncio.new_event_loop()
    )


def serve(loop, ready):
    async def begin():
        start("future:other", for_ever())

    loop.run_until_complete(begin())
    if ready:
        loop.call_soon(ready.set)
        loop.run_forever()


async def stop(running):
    tasks = {
        hex(id(task)): {
            # Asking would make a task store its name in place of its number.
            "name": None if task in numbered else task.get_name(),
            "tid": tid,
            "chain": chain_of(task.get_coro()),
        }
        for loop, tid in loops.items()
        for task in asyncio.all_tasks(loop)
        if task not in running and task is not asyncio.current_task()
    }
    native.stop_here(truth(tasks=tasks))
    os._exit(0)


async def main():
    asyncio.current_task().set_name("main")
    await start_all()
    start("ready:new", for_ever())
    if sys.version_info >= (3, 12):
        asyncio.Task(stop([asyncio.current_task()]), name="eager", **eagerly())
    await stop([])


other, stopped, own = new_loop(), new_loop(), new_loop()
ready = threading.Event()
thread = threading.Thread(target=serve, args=(other, ready), daemon=True)
thread.start()
ready.wait()
ended = threading.Thread(target=serve, args=(stopped, None))
ended.start()
ended.join()
loops = {own: os.getpid(), other: thread.native_id, stopped: None}
own.run_until_complete(main())
