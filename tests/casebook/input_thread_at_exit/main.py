"""A daemon thread reads standard input while the program exits.

Report: https://github.com/clustershell/clustershell/issues/461
Cause: The thread holds the lock of stdin's buffer, which the shutdown needs in order to close it.
Python: 3.9
Run: crash by SIGABRT
Kind: daemon_thread|fatal_error
Says: daemon; stdin
Core: yes
"""

import os
import select
import sys
import threading
import time

keyboard, typist = os.pipe()
os.dup2(keyboard, 0)
os.write(typist, b"y")
threading.Thread(target=sys.stdin.buffer.read, daemon=True).start()
while select.select([0], [], [], 0)[0]:  # Once the byte is gone, the thread is inside read().
    time.sleep(0.01)
