"""Rank 3 of 8, whose NCCL recorder holds what NCCL's backend would have put there.

The groups are torch's fake ones under NCCL's name. The entries are made by torch's own code.
"""

import ctypes
import pickle
import re
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.testing._internal.distributed import fake_pg

from support import native, truth

calls = ctypes.CDLL(sys.argv[1])
calls.recorder_of.restype = ctypes.c_void_p
hooked = sys.argv[2] == "hook"
backend = "nccl2" if hooked else "nccl"
library = Path(torch.__file__).parent / f"lib/libtorch_{'cpu' if hooked else 'cuda'}.so"
symbols = subprocess.check_output(f"nm {library} | grep FlightRecorder", shell=True, text=True)
maps = Path("/proc/self/maps").read_text()
base = int(re.search(rf"(?m)^(\w+)-.*/{library.name}$", maps)[1], 16)


def function(pattern):
    return ctypes.c_void_p(base + int(re.search(rf"(?m)^(\w+) [tT] {pattern}$", symbols)[1], 16))


def method(pattern):
    return function(rf"_ZN4c10d14FlightRecorderI\w+EventEE{pattern}")


if hooked:
    address = calls.recorder_of(function(r"_ZN4c10d17getFlightRecorderE\w+"), backend.encode())
else:
    address = ctypes.CFUNCTYPE(ctypes.c_void_p)(method("3getEv").value)()
recorder = ctypes.c_void_p(address)


def issue(group, name, sequence, given=None, taken=None, *, event=True, retired=False):
    tensors = [ctypes.c_void_p(None if each is None else each._cdata) for each in (given, taken)]
    title = f"{backend}:{name}".encode()
    is_p2p = name.startswith(("send", "recv", "coalesced"))
    facts = (group.encode(), title, ctypes.c_size_t(sequence), is_p2p, event and not hooked)
    number = calls.record(method(r"6recordE\w+"), recorder, *facts, *tensors)
    if retired:
        calls.retire(method("9retire_idESt8optionalImEb"), recorder, ctypes.c_size_t(number))


dist.Backend.register_backend("nccl", fake_pg._create_fake_pg, extended_api=True, devices=["cpu"])
dist.init_process_group("nccl", store=fake_pg.FakeStore(), rank=3, world_size=8)
odd = dist.new_group([1, 3, 5, 7]).group_name
members = (ctypes.c_uint64 * 4)(1, 3, 5, 7)
calls.record_members(
    method(r"15record_pg_ranksE\w+"), recorder, odd.encode(), members, ctypes.c_size_t(4)
)

part, whole = torch.ones(2, 3, dtype=torch.bfloat16), torch.ones(16, 3, dtype=torch.bfloat16)
issue("0", "all_reduce", 1, part, part, retired=True)
issue("0", "_all_gather_base", 2, part, whole, retired=True)
issue("0", "all_reduce_barrier", 3, part, part, retired=True)
issue("0", "_reduce_scatter_base", 4, whole, part)
issue(odd, "send 1->2", 0, part, retired=True)
issue(odd, "recv 1<-0", 0, None, whole)
plain = pickle.loads(
    torch._C._distributed_c10d._dump_fr_trace(backend=backend)
    if hooked
    else torch._C._distributed_c10d._dump_nccl_trace()
).get("entries", [])
if not hooked:
    for retired in (True, False):  # batch_isend_irecv
        issue(odd, "send 1->3", 0, part, event=False)
        issue(odd, "recv 1<-3", 0, None, part, event=False)
        issue(odd, "coalesced", 0, retired=retired)
    issue(odd, "broadcast", 1, part, part)  # as captured by a CUDA graph
    issue(odd, "broadcast", 2, part, part, retired=True)
    issue(odd, "broadcast", 3, part, part, event=False, retired=True)  # as after a timeout
native.stop_here(truth(entries=plain))
