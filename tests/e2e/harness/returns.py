"""Proves that frames are really on a stack, by making the thread return through each of them.

The return address that a frame stands for is replaced by an address with no memory. If the frame is
real, the thread faults there with the frame's stack pointer, and is sent on to the true address.
An old return address is never used again, so for that the fault never comes.
"""

import ctypes
import os
import signal
import struct
import time

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
CONT, GETREGS, SETREGS, DETACH, SEIZE = 7, 12, 13, 17, 0x4206
RIP, RSP = 16, 19  # in user_regs_struct
NOWHERE = 0x1234
PATIENCE = 20


def _ptrace(request, pid, data=0):
    assert _libc.ptrace(request, pid, 0, data) == 0, os.strerror(ctypes.get_errno())


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1])


def _run_to_fault(pid):
    deadline = time.monotonic() + PATIENCE
    _ptrace(CONT, pid)
    while time.monotonic() < deadline:
        found, status = os.waitpid(pid, os.WNOHANG)
        if not found:
            time.sleep(0.0002)
            continue
        assert os.WIFSTOPPED(status), "the program has ended"
        if os.WSTOPSIG(status) == signal.SIGSEGV:
            return True
        _ptrace(CONT, pid)
    return False


def return_through(pid, frames):
    """Lets a frozen child go on. `frames` are callers on its main thread, innermost first."""
    _ptrace(SEIZE, pid)
    os.waitpid(pid, 0)
    os.kill(pid, signal.SIGCONT)
    registers = (ctypes.c_ulong * 27)()
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for frame in frames:
            pc, sp = int(frame["pc"], 16), int(frame["sp"], 16)
            assert os.pread(memory.fileno(), 8, sp - 8) == struct.pack("Q", pc), frame
            os.pwrite(memory.fileno(), struct.pack("Q", NOWHERE), sp - 8)
            assert _run_to_fault(pid), f"the thread never returned to {frame}"
            _ptrace(GETREGS, pid, ctypes.addressof(registers))
            assert (registers[RIP], registers[RSP]) == (NOWHERE, sp), frame
            registers[RIP] = pc
            _ptrace(SETREGS, pid, ctypes.addressof(registers))
    _ptrace(DETACH, pid)
