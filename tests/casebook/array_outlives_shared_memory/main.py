"""A function returns an array over a SharedMemory that it does not keep.

Report: https://github.com/numpy/numpy/issues/18294
Cause: The SharedMemory is closed when the function returns, which unmaps the array's buffer.
Python: incidents
Run: crash by SIGSEGV
Kind: unmapped_buffer
Says: scores; unmapped|closed|no longer|freed
Core: yes
"""

from multiprocessing.shared_memory import SharedMemory

import numpy as np


def shared_array(size):
    memory = SharedMemory(create=True, size=4 * size)
    memory.unlink()
    return np.ndarray(size, np.int32, memory.buf)


def reset():
    scores = shared_array(1000)
    scores[:] = 0


reset()
