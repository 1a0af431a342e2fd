"""Root's capabilities hide faults that other users meet, so the tests' programs get none.

pytest itself keeps them. The kernel's flag SECBIT_NOROOT only stops a program from gaining them as
it starts, and pytest can clear that flag again for a test that is marked `privileged`.
"""

import contextlib
import ctypes

GET_SECUREBITS, SET_SECUREBITS, NOROOT = 27, 28, 1


@contextlib.contextmanager
def _with_noroot(wanted):
    """Does nothing for an ordinary user, who may not set the flag and has no need to."""
    prctl = ctypes.CDLL(None).prctl
    before = prctl(GET_SECUREBITS, 0, 0, 0, 0)
    prctl(SET_SECUREBITS, before & ~NOROOT | (NOROOT if wanted else 0), 0, 0, 0)
    try:
        yield
    finally:
        prctl(SET_SECUREBITS, before, 0, 0, 0)


def withheld():
    return _with_noroot(True)


def granted():
    return _with_noroot(False)
