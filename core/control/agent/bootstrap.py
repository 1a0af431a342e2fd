# What the stub runs: see control/stub.h. If the agent is not loaded yet, this asks for its source.
#
# It must fit into a library's padding, so pyext sends it without its comments. The flag of
# `compile` stands for `from __future__ import annotations`, a statement that would import a module
# (see modules.py). The flag's value changed in Python 3.8.3.

import posix
import sys

protocol = "2"
agent = vars(sys).get("_pyext")
if agent and getattr(agent, "protocol", 0) == protocol:
    agent.check_in()
else:
    kind = "load"
    mailbox = bytearray(1 << 18)
    posix.ctermid()
    flag = 1 << (20 if sys.hexversion < 0x3080300 else 24)
    exec(compile(mailbox[: mailbox.index(0)], "<pyext>", "exec", flag))
