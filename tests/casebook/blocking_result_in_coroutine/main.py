"""A hook that was written for other threads is called on the event loop's own thread.

Report: https://github.com/empicano/aiomqtt/issues/174
Cause: The loop's thread blocks on the future of run_coroutine_threadsafe, whose coroutine only
    that same loop can run.
Python: 3.13
Run: hang
Kind: deadlock
Says: loop|asyncio; future|result|coroutine
Core: yes
"""

import asyncio


class Client:
    def __init__(self):
        self.loop = asyncio.get_running_loop()
        self.outgoing = []

    async def enlist(self, packet):
        self.outgoing.append(packet)

    def send(self, packet):
        asyncio.run_coroutine_threadsafe(self.enlist(packet), self.loop).result()


async def main():
    client = Client()
    await asyncio.to_thread(client.send, b"hello")
    print("ready", flush=True)
    client.send(b"21.5")


asyncio.run(main())
