"""Holds a DLPack tensor in device memory, and does what NVIDIA's manual says that the driver does.

gpu_fault.py CUBIN [DRIVER [WAY…]]

It writes a dump where the environment says, and a thread that has no Python then aborts. DRIVER is
gpu_driver.cpp, in whose functions the program then waits. With that driver and dumps turned off, a
fault ends as an exception. The ways are:

assert: a failed assertion.  sm, sm-pc, both: see gpu_dump.py.  worker: another thread launches.
twice: two threads do.  hang, idle: nothing faults, and a request through the pipe brings the dump.
"""

import ctypes
import os
import struct
import subprocess
import sys
import threading
import time

import gpu_dump

VALUES = [1.5, -2.0, 3.25, 4.0, 5.0, 6.0]
shape = (ctypes.c_int64 * 2)(2, 3)
facts = struct.pack(
    "Q3i2BHQQQQQ", gpu_dump.ARRAY, 2, 0, 2, 2, 32, 1, ctypes.addressof(shape), 0, 0, 0, 0
)
managed = ctypes.create_string_buffer(facts)
new_capsule = ctypes.pythonapi.PyCapsule_New
new_capsule.restype = ctypes.py_object
libc = ctypes.CDLL(None)
driver = ctypes.CDLL(sys.argv[2]) if sys.argv[2:] else None
ways = set(sys.argv[3:])
hangs = bool(ways & {"hang", "idle"})
flags = os.environ.get("CUDA_COREDUMP_GENERATION_FLAGS", "").split(",")


def expanded(name):
    for mark, value in (("%p", os.getpid()), ("%h", os.uname()[1]), ("%t", int(time.time()))):
        name = name.replace(mark, str(value))
    return name


def write_dump():
    places = [each for each in ("sm", "sm-pc", "both") if each in ways]
    with open(sys.argv[1], "rb") as cubin:
        dump = gpu_dump.dump_of(
            cubin.read(),
            b"" if "skip_global_memory" in flags else struct.pack("6f", *VALUES),
            exception=None if hangs else "assert" if "assert" in ways else "address",
            recorded_by="sm" if "idle" in ways else (*places, "warp")[0],
        )
    name = os.environ["CUDA_COREDUMP_FILE"]
    if name.startswith("|"):
        subprocess.run(name[1:], shell=True, input=dump, check=True)
    else:
        with open(expanded(name), "wb") as file:
            file.write(dump)


def abort_without_python():
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.abort, None)


def serve_request(pipe):
    os.read(pipe, 1)
    write_dump()
    if "skip_abort" not in flags:
        abort_without_python()


def open_pipe():
    if os.environ.get("CUDA_ENABLE_USER_TRIGGERED_COREDUMP") == "1":
        path = expanded(os.environ.get("CUDA_COREDUMP_PIPE", "corepipe.cuda.%h.%p"))
        os.mkfifo(path)
        pipe = os.open(path, os.O_RDWR)
        threading.Thread(target=serve_request, args=[pipe], daemon=True).start()
    print("stopped", flush=True)


def other_launch():
    driver.cuLaunchKernel(False)  # line: other


def train_step(weights):
    if not driver:
        abort_without_python()
        time.sleep(999)
    driver.cuLaunchKernel(not hangs)  # line: launch
    driver.cuCtxSynchronize()  # line: synchronise


if driver and not hangs and os.environ.get("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") != "1":
    raise RuntimeError("CUDA error: an illegal memory access was encountered")
open_pipe() if hangs else write_dump()
if "twice" in ways:
    other = threading.Thread(target=other_launch, name="other", daemon=True)
    other.start()
    while not driver.waiting_threads():
        time.sleep(0.01)
if "worker" in ways:
    arguments = [new_capsule(managed, b"dltensor", None)]
    threading.Thread(target=train_step, args=arguments, name="worker").start()
    time.sleep(999)
train_step(new_capsule(managed, b"dltensor", None))
