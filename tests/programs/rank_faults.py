"""Gloo jobs of four ranks, each with one planted fault.

    rank_faults.py FAULT          forks the ranks, and waits for them
    rank_faults.py FAULT RANK...  only these ranks, for a job on several hosts
    rank_faults.py                starts a job for each line "FOLDER FAULT" of its input

The rank at fault writes down the truth: its rank, the line, and the group that is held up.
"""

import ctypes
import datetime
import json
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

WORLD = 4
FOREVER = 9999
rank = -1


def here(value=None, group=None):
    """Marks the caller's line as the faulty one, and returns `value`."""
    truth = {"rank": rank, "line": sys._getframe(1).f_lineno, "pid": os.getpid()}
    truth["group"] = (group or dist.group.WORLD).group_name
    with open("truth", "a") as file:
        print(json.dumps(truth), file=file)
    return value


def ones(size=4, dtype=torch.float32):
    return torch.ones(size, dtype=dtype)


def layers():
    return nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))


def ddp():
    return nn.parallel.DistributedDataParallel(layers())


def fsdp():
    model, mesh = layers(), init_device_mesh("cpu", (WORLD,))
    for part in [*model, model]:
        fully_shard(part, mesh=mesh)
    return model


def mesh():
    return init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))


def mesh_groups():
    both = mesh()
    return both.get_group("dp"), both.get_group("tp")


def step(model):
    model(torch.ones(4, 8)).sum().backward()


def late():
    if rank == 2:
        time.sleep(here(FOREVER))
    dist.all_reduce(ones())


def two_late():
    if rank >= 2:
        time.sleep(here(FOREVER))
    dist.all_gather_object([None] * WORLD, rank)


def late_for_async():
    if rank == 1:
        time.sleep(here(FOREVER))
    works = [dist.all_reduce(ones(), async_op=True) for _ in range(5)]
    works[-1].wait()


def late_with_listener():
    """The late rank has a thread that waits for messages all the time."""
    side = dist.new_group()
    if rank == 2:
        threading.Thread(target=dist.recv, args=[ones(), 0, side]).start()
        time.sleep(here(FOREVER))
    dist.all_reduce(ones())


def late_root():
    if rank == 0:
        time.sleep(here(FOREVER))
    dist.broadcast(ones(), 0)


def own_deadlock():
    lock = threading.Lock()
    with lock:
        if rank == 3:
            here(lock).acquire()
    dist.barrier()


def stopped():
    if rank == 1:
        os.kill(os.getpid(), here(signal.SIGSTOP))
    dist.all_reduce(ones())


def skips_new_group():
    dist.new_group([0, 1])
    if rank == 3:
        time.sleep(here(FOREVER))
    dist.new_group([2, 3])
    dist.barrier()


def other_collective():
    if rank == 1:
        dist.broadcast(here(ones()), 0)
    dist.all_reduce(ones())


def skips_equal_collective():
    if rank != 2:
        dist.all_reduce(ones())
    dist.all_reduce(ones())
    dist.barrier(here() if rank == 2 else None)


def other_dtype():
    dist.all_reduce(here(ones(dtype=torch.int32)) if rank == 3 else ones())


def other_size():
    dist.all_reduce(here(ones(4000)) if rank == 1 else ones())


def wrong_group():
    right, wrong = dist.new_group(), dist.new_group()
    dist.all_reduce(ones(), group=here(wrong, right) if rank == 3 else right)


def swapped_groups():
    first, second = dist.new_group(), dist.new_group()
    if rank == 0:
        dist.all_reduce(ones(), group=here(second, second))
    dist.all_reduce(ones(), group=first)


def ring_of_receives():
    dist.recv(here(ones()), (rank + 1) % WORLD)


def both_send():
    if rank < 2:
        dist.send(here(ones()), 1 - rank)
    dist.barrier()


def other_tag():
    if rank >= 2:
        (dist.send, dist.recv)[rank - 2](here(ones()), 5 - rank, tag=rank)
    dist.barrier()


def stalled_pipeline():
    if rank == 0:
        time.sleep(here(FOREVER))
    dist.recv(ones(), rank - 1)


def ddp_uneven_batches():
    model = ddp()
    for _ in range(3 if rank == 1 else 9):
        step(model)
    dist.barrier(here() if rank == 1 else None)


def ddp_saves_on_one_rank():
    model = ddp()
    for number in range(5):
        step(model)
        if rank == 0 and number == 2:
            dist.barrier(here())


def ddp_stuck_in_backward():
    model = ddp()
    step(model)
    if rank == 2:
        model.module[1].weight.register_hook(lambda _: time.sleep(here(FOREVER)))
    step(model)


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        if rank == 2 and index == 13:
            os.read(here(os.pipe()[0]), 1)
        return torch.ones(8)


def ddp_stuck_loader():
    model = ddp()
    for batch in torch.utils.data.DataLoader(Samples(), batch_size=4, num_workers=2):
        model(batch).sum().backward()


def killed_with_worker_left():
    if rank == 2:
        if os.fork() == 0:
            time.sleep(FOREVER)
        os.kill(os.getpid(), here(signal.SIGKILL))
    dist.all_reduce(ones())


def fsdp_late():
    model = fsdp()
    step(model)
    if rank == 0:
        time.sleep(here(FOREVER))
    step(model)


def fsdp_skips_backward():
    model = fsdp()
    step(model)
    loss = model(torch.ones(4, 8)).sum()
    if rank == 3:
        dist.barrier(here())
    loss.backward()


def fsdp_gathers_on_one_rank():
    model = fsdp()
    step(model)
    if rank == 0:
        here(model[0].weight).full_tensor().sum().item()
    dist.barrier()


def mesh_late():
    dp, tp = mesh_groups()
    if rank == 3:
        time.sleep(here(FOREVER, tp))
    dist.all_reduce(ones(), group=tp)
    dist.all_reduce(ones(), group=dp)


def mesh_wrong_dimension():
    dp, tp = mesh_groups()
    dist.all_reduce(ones(), group=here(dp, tp) if rank == 3 else tp)
    dist.all_reduce(ones(), group=dp)
    dist.barrier()


def mesh_skips_dimension():
    dp, tp = mesh_groups()
    if rank != 3:
        dist.all_reduce(ones(), group=tp)
    dist.all_reduce(ones(), group=dp)
    dist.barrier(here(None, tp) if rank == 3 else None)


def mesh_extra_collective():
    dp, tp = mesh_groups()
    if rank == 1:
        dist.all_reduce(ones(), group=here(tp, tp))
    dist.all_reduce(ones(), group=dp)
    dist.barrier()


def mesh_model_late():
    """Tensor parallelism within FSDP. Rank 1's partner in "tp" waits for it, and so do the rest."""
    both = mesh()
    plan = {"0": ColwiseParallel(), "1": RowwiseParallel()}
    model = fully_shard(parallelize_module(layers(), both["tp"], plan), mesh=both["dp"])
    step(model)
    if rank == 1:
        tp = both.get_group("tp")
        model[1].register_forward_pre_hook(lambda *_: time.sleep(here(FOREVER, tp)))
    step(model)
    dist.barrier()


def dies(how):
    model = ddp()
    step(model)
    if rank == 2:
        wait_for_the_others()
        how()
    step(model)


def wait_for_the_others():
    """Until the three other ranks have slept for a while, and so wait for this one."""
    others = set(Path("pids").read_text().split()) - {str(os.getpid())}
    calm = 0
    while calm < 10:
        states = [
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] for pid in others
        ]
        calm = calm + 1 if set(states) == {"S"} else 0
        time.sleep(0.02)


def killed():
    dies(lambda: os.kill(os.getpid(), here(signal.SIGKILL)))


def crashes():
    dies(lambda: ctypes.string_at(here(8)))


def exits():
    dies(lambda: os._exit(here(3)))


def others_time_out():
    group = dist.new_group()
    dist.barrier(group)
    group._get_backend(torch.device("cpu"))._set_default_timeout(datetime.timedelta(seconds=3))
    if rank == 2:
        time.sleep(here(FOREVER, group))
    dist.all_reduce(ones(), group=group)


def healthy():
    """Ranks take turns to be slow, with DDP, a mesh, a broadcast and an exchange of messages."""
    model, (dp, tp) = ddp(), mesh_groups()
    here()
    for number in range(FOREVER * 100):
        if number % 5 == rank:
            time.sleep(0.02 if number % 40 > 4 else 1.2)
        step(model)
        dist.all_reduce(ones(1 + number % 7), group=tp)
        dist.all_gather([ones(), ones()], ones(), group=dp)
        dist.broadcast(ones(), number % WORLD)
        for turn in range(2):
            (dist.send if rank % 2 == turn else dist.recv)(ones(), rank ^ 1)


def run_rank(fault, number):
    global rank  # noqa: PLW0603
    rank = number
    with open("pids", "a") as file:
        print(os.getpid(), file=file)
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=WORLD)
    for _ in range(3):
        dist.all_reduce(ones())
    globals()[fault]()
    dist.barrier()
    time.sleep(FOREVER)


def forked(function, *arguments):
    if pid := os.fork():
        return pid
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def launch(fault, ranks=range(WORLD)):
    """Like a launcher, it ends all ranks once one has failed, but not if that left a child."""
    ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
    pids = {forked(run_rank, fault, number) for number in ranks}
    pids.discard(os.wait()[0])
    if fault == "killed_with_worker_left":
        time.sleep(FOREVER)
    for pid in pids:
        os.kill(pid, signal.SIGTERM)


def launch_in(folder, fault):
    os.setsid()
    os.chdir(folder)
    os.dup2(2, 1)  # Some releases of gloo print, and the output is for the pids.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    launch(fault)


os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
torch.set_num_threads(1)
if len(sys.argv) > 1:
    launch(sys.argv[1], [int(each) for each in sys.argv[2:]] or range(WORLD))
else:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        print(forked(launch_in, *line.split()), flush=True)
