r"""A numerical library ends the process on an error.

Report: https://github.com/capytaine/capytaine/issues/418
Cause: wave_term calls exit(1), as Fortran's ERROR STOP does, so Python prints no traceback.
Python: 3.10
Run: death
Kind: exit
Says: wave_term|libgreen; \b1\b
Core: no
Frame: wave_term
"""

import ctypes

green = ctypes.CDLL("libgreen.so")
for depth in (3, 1, 0):
    green.wave_term(depth)
