"""A ctypes pointer is taken from a temporary array.

Report: https://github.com/numpy/numpy/issues/9647
Cause: The pointer `pixels` does not keep its array, whose large buffer is freed and unmapped before
    the read.
Python: incidents
Run: crash by SIGSEGV
Kind: unmapped_buffer|freed_object
Says: pixels; freed|unmapped|no longer|not mapped|released
Core: yes
"""

import ctypes

import numpy as np

FLOATS = ctypes.POINTER(ctypes.c_float)


def first_value(image):
    # The report uses data_as, which keeps its array in later versions of NumPy.
    pixels = ctypes.cast(image.astype(np.float32).ctypes.data, FLOATS)
    return pixels[0]


first_value(np.ones((3000, 4000), np.uint8))
