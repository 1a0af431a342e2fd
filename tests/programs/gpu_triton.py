"""The Triton kernel of gpu_torch.py."""

import triton
import triton.language as tl


@triton.jit
def stray(values, stride, width: tl.constexpr):
    offsets = tl.arange(0, width) + tl.program_id(0) * stride
    tl.store(values + offsets, 1.0)  # line: stray
