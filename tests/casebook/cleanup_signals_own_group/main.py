"""A cleanup ends a helper's process group, which is also the program's own.

Report: https://github.com/certbot/certbot/pull/2998
Cause: The program sends SIGTERM to its own process group with killpg.
Python: 3.13
Run: death
Kind: terminated
Says: SIGTERM; itself|own
Core: no
Frame: clean_up
"""

import os
import signal
import subprocess


def clean_up(helper):
    os.killpg(os.getpgid(helper.pid), signal.SIGTERM)
    signal.pause()


if os.getpgrp() != os.getpid():
    os.setpgrp()  # The signal must not reach whatever runs this program.
clean_up(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
