"""So many tasks, each three coroutines deep. The second argument is a file for pause_timer."""

import asyncio
import os
import sys

from pause_timer import time_pauses
from support import native, truth


async def fetch(event):
    await event.wait()


async def handle(event):
    await fetch(event)


async def main():
    tasks = [asyncio.create_task(handle(asyncio.Event())) for _ in range(int(sys.argv[1]))]
    await asyncio.sleep(0)
    time_pauses(sys.argv[2])
    await asyncio.to_thread(native.stop_here, truth(tasks=len(tasks) + 1))
    os._exit(0)


asyncio.run(main())
