"""A worker is forked while another thread prints.

Report: https://github.com/ansible/ansible/pull/79539
Cause: The child inherits the buffered stream's lock, which a thread that only the parent has was
    holding.
Python: 3.9
Run: hang
Kind: deadlock
Says: fork; buffer|file|stream|stdout
Core: yes
"""

import os
import sys
import threading

print("ready", flush=True)
screen, stream = os.pipe()
os.dup2(stream, sys.stdout.fileno())
display = threading.Thread(target=sys.stdout.buffer.write, args=(bytes(1 << 20),))
display.start()
left = (1 << 20) - len(os.read(screen, 1))
if (worker := os.fork()) == 0:
    print("task started", flush=True)
    os._exit(0)
while left:
    left -= len(os.read(screen, left))
display.join()
os.waitpid(worker, 0)
