"""A uvicorn server with 1,000 idle connections, and one request that never gets its answer."""

import asyncio
import os
import resource
import socket
import threading

import uvicorn

from support import native, truth

results = asyncio.Queue()
arrived = threading.Event()


async def wait_for_batcher(request_id):
    asyncio.get_running_loop().call_soon(arrived.set)
    return await results.get()


async def app(scope, receive, send):
    if scope["path"] == "/predict":
        await wait_for_batcher("req-42")
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


def request(path):
    connection = socket.create_connection(listener.getsockname())
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
    return connection


def clients():
    connections = []
    for _ in range(1000):
        connections.append(request("/"))
        assert connections[-1].recv(1000).startswith(b"HTTP/1.1 204")
    connections.append(request("/predict"))
    arrived.wait()
    native.stop_here(truth(connections=len(server.server_state.connections)))
    os._exit(0)


most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4096), most_files))
listener = socket.create_server(("127.0.0.1", 0))
options = {"lifespan": "off", "log_level": "warning", "timeout_keep_alive": 9999}
server = uvicorn.Server(uvicorn.Config(app, loop="uvloop", **options))
threading.Thread(target=clients, daemon=True).start()
server.run([listener])
