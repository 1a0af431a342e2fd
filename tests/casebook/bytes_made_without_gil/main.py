"""A wrapper makes a bytes object after it has released the GIL.

Report: https://github.com/esrf-bliss/Lima/issues/144
Cause: image_buffer calls PyBytes_FromStringAndSize between Py_BEGIN_ALLOW_THREADS and
    Py_END_ALLOW_THREADS.
Python: 3.12
Run: crash by SIGSEGV
Kind: no_gil
Says: GIL; image_buffer
Core: yes
"""

import camera

camera.image_buffer(0)
