"""Starts PyTorch's debug server for one rank, and prints a page of it for each query in argv."""

import os
import socket
import sys
import time
import urllib.request

import torch.distributed as dist
from torch.distributed.debug import start_debug_server, stop_debug_server

PORT = 25999


def wait_for_server():
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("localhost", PORT)) == 0:
                return
        time.sleep(0.1)


def fetch_stacks(query):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return direct.open(f"http://localhost:{PORT}/pyspy_dump?{query}").read().decode()


os.environ.update(RANK="0", WORLD_SIZE="1", MASTER_ADDR="localhost", MASTER_PORT="29500")
store = dist.TCPStore("localhost", 29500, is_master=True)
start_debug_server(port=PORT, start_method="fork")
wait_for_server()
for each in sys.argv[1:]:
    print(fetch_stacks(each), end="\f", flush=True)
stop_debug_server()
