"""A C++ global owns a Python object.

Report: https://github.com/python/cpython/issues/126508
Cause: The global's destructor frees the object at exit, after Python was finalized.
Python: 3.12
Run: crash by SIGSEGV
Kind: after_finalization
Says: finaliz|shut; destructor|exit
Core: yes
"""

import settings

settings.remember(100_000)
