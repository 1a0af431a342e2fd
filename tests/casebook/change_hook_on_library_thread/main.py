"""A library's own thread tells Python about a change.

Report: https://github.com/sysrepo/sysrepo/issues/1506
Cause: The wrapper of the callback builds arguments and calls Python without PyGILState_Ensure.
Python: 3.12
Run: crash by SIGSEGV
Kind: no_gil
Says: GIL; module_changed|datastore
Core: yes
"""

import os

import datastore

changes, commits = os.pipe()
datastore.subscribe((changes, print))
datastore.commit(commits)
