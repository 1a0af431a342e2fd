"""Runs cells in a real kernel, and restarts it when it dies, as a notebook server does.

The argument is a JSON list of cells; the cell "restart" asks for a restart, and "restart now" for
one by SIGKILL. cells.json gets each cell's output messages, or "died". The kernel inherits standard
error, which is the server's log.
"""

import json
import queue
import sys
from pathlib import Path

from jupyter_client import KernelManager

OUTPUTS = ("stream", "display_data", "execute_result", "error")


def execute(manager, client, cell):
    request, outputs = client.execute(cell), []
    while manager.is_alive():
        try:
            message = client.get_iopub_msg(timeout=0.2)
        except queue.Empty:
            continue
        if message["parent_header"].get("msg_id") != request:
            continue
        if message["msg_type"] in OUTPUTS:
            outputs.append({"type": message["msg_type"], **message["content"]})
        elif message["content"].get("execution_state") == "idle":
            return outputs
    return "died"


def connect(manager):
    client = manager.client()
    client.start_channels()
    client.wait_for_ready()
    return client


def main():
    manager = KernelManager(transport="ipc", ip="kernel-socket")
    manager.start_kernel()
    results = []
    try:
        client = connect(manager)
        for cell in json.loads(sys.argv[1]):
            results.append(None if cell.startswith("restart") else execute(manager, client, cell))
            if results[-1] in (None, "died"):
                client.stop_channels()
                manager.restart_kernel(now=cell != "restart")
                client = connect(manager)
        client.stop_channels()
    finally:
        manager.shutdown_kernel()
    Path("cells.json").write_text(json.dumps(results))


main()
