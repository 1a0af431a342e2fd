"""A write through ctypes runs past an array, and a later free aborts.

Report: https://github.com/numpy/numpy/issues/28238
Cause: The write past the end of `labels` damages the header of the next heap block.
Python: incidents
Run: crash by SIGABRT
Kind: heap_damage
Says: labels
Core: yes
"""

import ctypes

import numpy as np

SIZE = 20_000


def neighbours():
    """Two arrays of which the second follows the first on the heap."""
    arrays = [np.empty(SIZE, np.uint8) for _ in range(64)]
    return next(
        (first, second)
        for first, second in zip(arrays, arrays[1:])
        if 0 < second.ctypes.data - first.ctypes.data <= SIZE + 16
    )


def classify():
    labels, scratch = neighbours()
    ctypes.memset(labels.ctypes.data, 0x41, SIZE + 16)
    del scratch
    return labels


classify()
