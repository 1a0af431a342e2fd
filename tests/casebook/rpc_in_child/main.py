"""A forked child makes a gRPC call after its parent has made one.

Report: https://github.com/grpc/grpc/issues/12455
Cause: The child's call waits for gRPC's background threads, which only the parent has.
Python: incidents
Run: hang
Kind: deadlock
Says: fork; grpc
Core: no
"""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

# The releases of the report had no fork handlers.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
import grpc

context = multiprocessing.get_context("fork")
port_in, port_out = context.Pipe()


def serve():
    echo = grpc.unary_unary_rpc_method_handler(lambda request, _: request)
    handler = grpc.method_handlers_generic_handler("store", {"get": echo})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    port_out.send(port)
    server.wait_for_termination()


def fetch():
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    channel.unary_unary("/store/get")(b"key")
    return channel


context.Process(target=serve, daemon=True).start()
address = f"127.0.0.1:{port_in.recv()}"
client = fetch()
child = context.Process(target=fetch)
child.start()
print("ready", flush=True)
child.join()
