"""Tasks that wait for each other. Only those named stuck-* have no way out."""

import asyncio
import os
import sys

from support import native, truth

tasks = {}


def start(name, coroutine):
    tasks[name] = asyncio.get_running_loop().create_task(coroutine, name=name)
    return tasks[name]


async def direct(name):
    await tasks[name]


async def gathering(*names):
    await asyncio.gather(*[tasks[name] for name in names])


async def waiting(*names, **options):
    await asyncio.wait([tasks[name] for name in names], **options)


async def limited(name):
    await asyncio.wait_for(tasks[name], 9999)


async def in_timeout(name, delay):
    async with asyncio.timeout(delay):
        await direct(name)


async def in_group(name):
    async with asyncio.TaskGroup() as group:
        group.create_task(direct(name), name=name + "-member")


async def locking(first, second):
    async with first:
        await asyncio.sleep(0)
        async with second:
            pass


async def giving_up(first, second, taken):
    async with first:
        first.release()
        await asyncio.sleep(0)
        await taken.wait()
        async with second:
            pass


async def taking(lock, taken):
    await lock.acquire()
    taken.set()
    await asyncio.sleep(9999)


async def after_it_is_taken(first, second, taken):
    async with first:
        await taken.wait()
        async with second:
            pass


def pair(name, first):
    start(name + "-a", first(name + "-b"))
    start(name + "-b", direct(name + "-a"))


async def main():
    start("sleeper", asyncio.sleep(9999))
    pair("stuck-direct", direct)
    start("bystander", direct("stuck-direct-a"))
    start("watcher", waiting("stuck-direct-a", timeout=9999))
    pair("stuck-gather", gathering)
    pair("stuck-wait", waiting)
    one, two, three = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
    start("stuck-locks-a", locking(one, two))
    start("stuck-locks-b", locking(two, one))
    start("stuck-relock", locking(three, three))
    condition, four = asyncio.Condition(), asyncio.Lock()
    start("stuck-condition-a", locking(condition, four))
    start("stuck-condition-b", locking(four, condition))

    five, six, taken = asyncio.Lock(), asyncio.Lock(), asyncio.Event()
    start("released-a", giving_up(five, six, taken))
    start("released-b", after_it_is_taken(six, five, taken))
    start("released-c", taking(five, taken))
    seven, eight = asyncio.Lock(), asyncio.Lock()
    both = asyncio.gather(locking(seven, eight), locking(eight, seven))
    start("limited-gather", asyncio.wait_for(both, 9999))
    pair("wait_for", limited)
    pair("wait", lambda name: waiting(name, timeout=9999))
    pair("first", lambda name: waiting(name, "sleeper", return_when=asyncio.FIRST_COMPLETED))
    pair("outer", waiting)
    start("limiter", limited("outer-a"))
    pair("timer", waiting)
    asyncio.get_running_loop().call_later(9999, tasks["timer-a"].cancel)
    if sys.version_info >= (3, 11):
        start("stuck-group", in_group("stuck-group"))
        pair("stuck-unlimited", lambda name: in_timeout(name, None))
        pair("timeout", lambda name: in_timeout(name, 9999))
    for _ in range(5):
        await asyncio.sleep(0)
    names = [task.get_name() for task in asyncio.all_tasks()]
    native.stop_here(truth(stuck=[name for name in names if name.startswith("stuck")]))
    os._exit(0)


asyncio.run(main())
