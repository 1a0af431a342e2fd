"""The program that the GPU tests debug: gpu_job.py LIBRARY MEMORY ACTION.

It puts the numbers 0 to 1023 into memory, writes their address to truth.json, and launches a kernel.

MEMORY  cudart: from cudaMalloc, with no torch.  cuda, cpu: a torch tensor on that device.
ACTION  fill: overwrites the first 448 numbers with 2.  wait: the same, after it has read its input.
        fault: writes to an illegal address.  assert: fails an assertion in a kernel.
        hang: launches a kernel that never ends.
"""

import ctypes
import json
import os
import sys

COUNT, BLOCKS, ILLEGAL_ADDRESS = 1024, 7, 8
PR_SET_PTRACER = 0x59616D61

library = ctypes.CDLL(sys.argv[1])
library.upload.restype = ctypes.c_void_p
numbers = (ctypes.c_float * COUNT)(*range(COUNT))
size = ctypes.c_size_t(ctypes.sizeof(numbers))


def let_the_test_look():
    """Under Yama, this lets the test's other children read the process."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(int(os.environ["TEST_PID"])), 0, 0, 0)


def allocate(memory):
    if memory == "cudart":
        return library.upload(numbers, size), None
    import torch  # noqa: PLC0415

    tensor = torch.arange(COUNT, dtype=torch.float32, device=memory)  # line: arange
    assert tensor[-1].item() == COUNT - 1  # which waits for the kernel
    return tensor.data_ptr(), tensor


def launch(address, action):
    if action == "assert":
        library.check_values(ctypes.c_void_p(address))  # line: check
    elif action == "hang":
        library.spin_on(ctypes.c_void_p(address))
        let_the_test_look()
        print("waiting", flush=True)
    else:
        target = ILLEGAL_ADDRESS if action == "fault" else address
        library.by_chevrons(ctypes.c_void_p(target), BLOCKS)  # line: launch


def main(memory, action):
    address, tensor = allocate(memory)
    columns = None if tensor is None else tensor.view(32, 32).t()  # noqa: F841
    assert address, "cudaMalloc failed"
    with open("truth.json", "w") as truth:
        json.dump({"pid": os.getpid(), "address": address, "numbers": COUNT}, truth)
    if action == "wait":
        let_the_test_look()
        print("waiting", flush=True)
        sys.stdin.read()  # line: wait
    launch(address, action)  # line: call
    error = library.synchronise()  # line: synchronise
    assert not error, f"CUDA error {error}"
    library.download(numbers, ctypes.c_void_p(address), size)
    print("numbers 446 to 449:", numbers[446:450])


main(*sys.argv[2:])
