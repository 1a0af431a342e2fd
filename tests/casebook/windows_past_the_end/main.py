"""as_strided makes windows that reach past their array.

Report: https://github.com/numpy/numpy/issues/8582
Cause: The view's shape and strides claim memory beyond the end of the buffer.
Python: incidents
Run: crash by SIGSEGV
Kind: buffer_overrun
Says: windows|samples; past|beyond|after|outside|overr
Core: yes
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided


def last_average(size, width):
    # Each array has a mapping of its own, and the earlier one leaves a gap after the later one.
    earlier = np.empty(size)
    samples = np.zeros(size)
    del earlier
    windows = as_strided(samples, (size, width), (8, 8))
    return windows[-1].mean()


last_average(8 << 20, 4096)
