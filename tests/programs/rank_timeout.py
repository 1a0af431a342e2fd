"""Three ranks, of which the second is so late that the others' collective times out."""

import datetime
import os
import sys
import time

import torch
import torch.distributed as dist


def train(rank):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=3)
    dist.barrier()
    group = dist.new_group(timeout=datetime.timedelta(seconds=5))
    try:
        if rank == 1:
            time.sleep(9999)  # late
        dist.all_reduce(torch.ones(4), group=group)
    finally:
        if "destroy" in sys.argv:
            dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if "spawn" in sys.argv:
        torch.multiprocessing.spawn(train, nprocs=3)
    else:
        train(int(os.environ["RANK"]))
