"""Rank 0 of a gloo job of three, which stops with torch's own dump of its Flight Recorder.

Importing torch is slow, so the other ranks are forked. They live as long as rank 0 does.
"""

import ctypes
import os
import pickle
import sys
import time
import warnings

import torch
import torch.distributed as dist

from support import native, truth

PENDING = 20
warnings.simplefilter("ignore")
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)


def join(rank, name):
    store = f"file://{os.getcwd()}/{name}-{leader}.store"
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=3)


class Trainer:
    def step(self, count):
        dist.all_reduce(torch.ones(count))


def communicate(rank):
    for count in range(1, 100):
        Trainer().step(count)
    pair = dist.new_group([0, 2], group_desc="pair")
    dist.new_group([0, 1])
    if rank != 1:
        dist.broadcast(torch.zeros(2, 3, dtype=torch.int64), 2, group=pair)
        (dist.recv if rank else dist.send)(torch.ones(5), 2 - rank, group=pair)
    many = torch.ones([1, 2, 1, 2, 1, 2], dtype=torch.float64)
    dist.all_gather([many.clone() for _ in range(3)], many)
    dist.all_to_all_single(torch.empty(6, dtype=torch.uint8), torch.ones(6, dtype=torch.uint8))
    dist.monitored_barrier()
    dist.reduce(torch.tensor(1.0, dtype=torch.float16), 1)
    for count in range(1, 12):
        Trainer().step(count)
    dist.barrier()


def entries():
    dump = getattr(torch._C._distributed_c10d, "_dump_fr_trace", None)
    return pickle.loads(dump()).get("entries", []) if dump else []


output = os.dup(1)
os.dup2(2, 1)  # Some releases of gloo greet on standard output.
leader = os.getpid()
alive, held = os.pipe()
rank = next((number for number in (1, 2) if os.fork() == 0), 0)
if "again" in sys.argv:
    join(rank, "first")
    pair = dist.new_group([0, 1, 2])
    dist.barrier(pair)
    dist.destroy_process_group()
join(rank, "store")
if "again" in sys.argv:
    dist.new_group([0, 1, 2])
    dist.barrier()
else:
    communicate(rank)
if "reset" in sys.argv:
    torch._C._distributed_c10d._reset_fr_trace()
if rank:
    os.close(held)
    os.read(alive, 1)
    os._exit(0)

while not all(entry["retired"] for entry in entries()):
    time.sleep(0.01)
if "exit" in sys.argv:
    libc = ctypes.CDLL(None)
    libc.strdup.restype = ctypes.c_void_p
    facts = ctypes.c_void_p(libc.strdup(truth(entries=entries())))
    libc["__cxa_atexit"](native.stop_here, facts, None)
    os.dup2(output, 1)
    sys.exit()
works = [dist.all_reduce(torch.ones(7, n + 1), async_op=True) for n in range(PENDING)]
os.dup2(output, 1)
native.stop_here(truth(entries=entries()))
os._exit(0)
