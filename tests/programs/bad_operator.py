"""Crashes inside one of torch's own kernels, by handing it memory that is gone."""

import ctypes
import mmap
import sys

import torch

torch.set_num_threads(1)
memory = mmap.mmap(-1, 1 << 16)
broken = torch.frombuffer(memory, dtype=torch.float32).view(128, 128)
weights = torch.ones(128, 128, dtype=torch.int32)
ctypes.CDLL(None).mprotect(ctypes.c_void_p(broken.data_ptr()), len(memory), 0)

if sys.argv[1] == "addmm":
    # Floats would go to MKL, some of whose kernels for some CPUs have no unwind information.
    torch.addmm(weights, broken.view(torch.int32), weights)
elif sys.argv[1] == "sum":
    broken.sum(dim=0)
else:
    torch.log_softmax(broken, 0)
