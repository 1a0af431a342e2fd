"""A worker vanishes when it answers a client that has left.

Report: https://github.com/jgehrcke/gipc/issues/12
Cause: The process library resets SIGPIPE to its default in the child, so a write to a closed socket
    ends the child with no exception.
Python: 3.13
Run: death
Kind: terminated|killed
Says: SIGPIPE
Core: no
Frame: answer
"""

import multiprocessing
import signal
import socket
import sys


def answer(connection):
    try:
        connection.sendall(b"done\n")
    except OSError:
        print("the client has left")


def bootstrap(target, *arguments):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    target(*arguments)


connection, client = socket.socketpair()
client.close()
worker = multiprocessing.get_context("fork").Process(target=bootstrap, args=(answer, connection))
worker.start()
worker.join()
sys.exit("the worker failed" if worker.exitcode else 0)
