"""A parent waits for a command whose output it does not read.

Report: https://github.com/localstack/localstack/pull/1101
Cause: The child has filled the pipe of its standard output, and the parent waits for it to exit.
Python: debian
Run: hang
Kind: deadlock
Says: pipe; seq
Core: no
Across: yes
"""

import subprocess

command = subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
print("ready", flush=True)
command.wait()
