r"""An image is saved to the file from which it is mapped.

Report: https://github.com/brainiak/rt-cloud/pull/17
Cause: Opening scan.nii for writing truncates it, so the mapped array has no pages behind it.
Python: incidents
Run: crash by SIGBUS
Kind: bus_error
Says: scan\.nii; truncat|shr[ui]nk|short|(past|beyond) (the|its) end
Core: no
"""

import numpy as np

HEADER = bytes(352)
SHAPE = (64, 64, 27)


def save(path, voxels):
    with open(path, "wb") as file:
        file.write(HEADER)
        file.write(voxels.tobytes())


def load(path):
    return np.memmap(path, np.int16, "c", offset=len(HEADER), shape=SHAPE)


save("scan.nii", np.ones(SHAPE, np.int16))
save("scan.nii", load("scan.nii"))
