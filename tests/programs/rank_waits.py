"""Imports torch once, and forks the ranks of a gloo job for each scenario named on standard input.

Each process of a job prints one line of JSON, with the truth about the wait that it then enters.
An empty line ends the job.
"""

import datetime
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback

import torch
import torch.distributed as dist
import torch.multiprocessing

SCENARIOS = {}
DATA = torch.ones(2, 3)


def scenario(ranks=2, joins=True, **variables):
    def register(function):
        SCENARIOS[function.__name__] = (function, ranks, joins, variables)
        return function

    return register


def tell(**truth):
    """`line` is the one after the call."""
    frame = sys._getframe(1)
    positions = list(frame.f_code.co_positions())[frame.f_lasti // 2]
    truth = {"pid": os.getpid(), "line": positions[1] + 1, "time": time.time(), **truth}
    os.write(1, json.dumps(truth).encode() + b"\n")


def rest(**truth):
    tell(**truth)
    time.sleep(9999)


def upcoming(group=None):
    """The number of the next collective, in a group that has had no send or receive."""
    backend = (group or dist.group.WORLD)._get_backend(torch.device("cpu"))
    return backend._get_sequence_number_for_group() + 1


def exchange(rank):
    """gloo counts these among the numbers of its works, and not among those of its collectives."""
    for _ in range(3):
        dist.send(DATA, 1) if rank == 0 else dist.recv(DATA, 0)


def four_groups(rank):
    dist.new_group([0, 1], group_desc="first")
    odd = dist.new_group([1, 3], group_desc="odd")
    dist.barrier()
    dist.barrier()
    if rank % 2:
        dist.barrier(odd)
    return odd


@scenario(4, RANK="7", WORLD_SIZE="9")
def groups(rank):
    odd = four_groups(rank)
    if rank == 3:
        tell(rank=rank)
        dist.broadcast(DATA, 1, odd)
    rest(rank=rank)


def issue_all(rank):
    stack = [torch.ones(2, 3), torch.ones(2, 3)]
    options = {"async_op": True}
    return [
        dist.all_reduce(DATA, **options),
        dist.all_reduce(DATA.to_sparse(), **options),
        dist.broadcast(DATA, 1, **options),
        dist.reduce(DATA, 1, **options),
        dist.all_gather(stack, DATA, **options),
        dist.group.WORLD.allgather_into_tensor_coalesced([torch.ones(4, 3)], [DATA]),
        dist.gather(DATA, stack, rank, **options),
        dist.scatter(DATA, None, 1, **options),
        dist.all_to_all_single(torch.ones(6, dtype=torch.int64), torch.arange(6), **options),
        dist.barrier(**options),
        *([dist.all_to_all(stack, stack, **options)] if torch.__version__ >= "2.14" else []),
    ]


@scenario()
def queued(rank):
    exchange(rank)
    works = issue_all(rank) if rank == 0 else []
    rest(rank=rank, count=len(works))


def blocking(function, name=None, **variables):
    """Declares a scenario in which rank 0 waits in one line, and rank 1 never comes."""

    def run(rank):
        exchange(rank)
        dist.barrier()
        if rank == 1:
            rest(rank=rank)
        line = function.__code__.co_firstlineno
        tell(rank=rank, collective=name, sequence=2, line=line)
        function()

    return (run, 2, True, variables)


def later(work):
    return work.get_future().then(lambda _: 1).then(lambda _: 2)


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


DETAIL = {"TORCH_DISTRIBUTED_DEBUG": "DETAIL"}
SCENARIOS |= {
    "call": blocking(lambda: dist.all_reduce(DATA), "all_reduce"),
    "detail": blocking(lambda: dist.all_reduce(DATA), "all_reduce", **DETAIL),
    "objects": blocking(lambda: dist.all_gather_object([0, 0], "x"), "all_gather_object"),
    "wait": blocking(lambda: dist.broadcast(DATA, 1, async_op=True).wait(), "broadcast"),
    "future": blocking(lambda: dist.barrier(async_op=True).get_future().wait(), "barrier"),
    "chain": blocking(lambda: later(dist.barrier(async_op=True)).wait(), "barrier"),
    "collection": blocking(
        lambda: torch.futures.wait_all([later(dist.barrier(async_op=True))]), "barrier"
    ),
    "thread": blocking(lambda: in_thread(lambda: dist.barrier()), "barrier"),  # noqa: PLW0108
}


@scenario()
def second_of_three(rank):
    if rank == 0:
        works = [dist.all_reduce(DATA, async_op=True) for _ in range(3)]
        tell(rank=rank)
        works[1].wait()
    rest(rank=rank)


@scenario()
def other_future(rank):
    if rank == 0:
        _future = later(dist.all_reduce(DATA, async_op=True))
        tell(rank=rank)
        torch.futures.Future().wait()
    rest(rank=rank)


@scenario()
def background(rank):
    if rank == 0:
        threading.Thread(target=dist.barrier, args=[dist.new_group()]).start()
        tell(rank=rank)
        dist.all_reduce(DATA)
    dist.new_group()
    rest(rank=rank)


@scenario(3)
def monitored(rank):
    dist.monitored_barrier()
    dist.barrier()
    if rank < 2:
        tell(rank=rank)
        dist.monitored_barrier()
    rest(rank=rank)


@scenario(4)
def transfers(rank):
    odd = four_groups(rank)
    if rank == 0:
        _sent = dist.isend(DATA, 2, tag=3)
        operations = [dist.P2POp(dist.irecv, torch.ones(5), peer, tag=4) for peer in (3, 1)]
        works = dist.batch_isend_irecv(operations)
        tell(rank=rank)
        works[0].wait()
    if rank == 1:
        tell(rank=rank)
        dist.send(DATA, 3, odd, tag=7)
    if rank == 2:
        tell(rank=rank)
        dist.recv(DATA, tag=8)
    work = dist.irecv(DATA, 1, odd, tag=9)
    tell(rank=rank)
    work.wait(datetime.timedelta(seconds=600))


def layers():
    return torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))


def train(rank, model, first="backward", **truth):
    """Rank 1 does not come to the second step's `first` collective."""
    model(torch.ones(2, 4)).sum().backward()
    if first == "forward" and rank == 0:
        tell(rank=rank, name="all_gather", sequence=upcoming())
        model(torch.ones(2, 4))
    if first == "backward":
        loss = model(torch.ones(2, 4)).sum()
        if rank == 0:
            tell(rank=rank, name="all_reduce", sequence=upcoming(), **truth)
            loss.backward()
    rest(rank=rank)


@scenario()
def ddp(rank):
    train(rank, torch.nn.parallel.DistributedDataParallel(layers()))


@scenario()
def hook(rank):
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks  # noqa: PLC0415

    model = torch.nn.parallel.DistributedDataParallel(layers())
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    train(rank, model)


@scenario()
def own_future(rank):
    def reduce(_state, bucket):
        future = torch.futures.Future()
        work = dist.all_reduce(bucket.buffer(), async_op=True)
        work.get_future().add_done_callback(lambda done: future.set_result(done.value()[0]))
        return future

    model = torch.nn.parallel.DistributedDataParallel(layers())
    model.register_comm_hook(None, reduce)
    train(rank, model, line_of_hook=reduce.__code__.co_firstlineno + 2)


@scenario()
def fsdp1(rank):
    from torch.distributed.fsdp import FullyShardedDataParallel  # noqa: PLC0415

    train(rank, FullyShardedDataParallel(layers(), device_id=torch.device("cpu")), "forward")


@scenario()
def fsdp2(rank):
    from torch.distributed.fsdp import fully_shard  # noqa: PLC0415

    model = layers()
    mesh = dist.init_device_mesh("cpu", (2,))
    fully_shard(model, mesh=mesh, reshard_after_forward=True)
    train(rank, model, "forward")


@scenario(4)
def mesh(rank):
    from torch.distributed import tensor  # noqa: PLC0415

    whole = dist.init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    group = whole.get_group("dp")
    part = tensor.DTensor.from_local(DATA, whole["dp"], [tensor.Shard(0)])
    facts = {"rank": rank, "group": group.group_name, "description": group.group_desc}
    if rank == 1:
        tell(**facts, sequence=upcoming(group))
        part.full_tensor().sum().item()
    rest(**facts)


@scenario()
def pipeline(rank):
    from torch.distributed import pipelining  # noqa: PLC0415

    example = torch.ones(1, 4)
    stage = pipelining.PipelineStage(layers(), rank, 2, torch.device("cpu"), example)
    schedule = pipelining.ScheduleGPipe(stage, 2)
    schedule.step(torch.ones(2, 4)) if rank == 0 else schedule.step()
    if rank == 1:
        tell(rank=rank)
        schedule.step()
    rest(rank=rank)


@scenario(3)
def new_group(rank):
    dist.new_group([0, 1])
    if rank == 0:
        tell(rank=rank)
        dist.new_group([0, 2])
    rest(rank=rank)


def join_late(rank, port):
    if rank < 2:
        tell(rank=rank, port=port)
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=3)
    rest(rank=rank, port=port, parent=os.getppid())


@scenario(3, joins=False)
def init(rank):
    if rank == 0:
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        torch.multiprocessing.start_processes(join_late, [port], 3, start_method="fork")


@scenario(1, joins=False)
def two_backends(rank):
    def make(store, rank, size, timeout):
        return dist.ProcessGroupGloo(store, rank, size, timeout)

    dist.Backend.register_backend("other", make, devices=["cuda"])
    store = dist.TCPStore("127.0.0.1", 0, 1, is_master=True)
    dist.init_process_group("cpu:gloo,cuda:other", store=store, rank=rank, world_size=1)
    dist.all_reduce(DATA)
    rest(rank=rank, port=store.port)


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        if index == 13:
            rest(worker=torch.utils.data.get_worker_info().id)
        return index


@scenario()
def loader(rank, **options):
    if rank == 1:
        options |= {"batch_size": 4, "num_workers": 2, "persistent_workers": True}
        for batch in torch.utils.data.DataLoader(Samples(), **options):
            if batch[0] == 8:
                tell(rank=rank, threads=[thread.name for thread in threading.enumerate()])


@scenario()
def pinned_loader(rank):
    """Without an accelerator torch would not start its thread that pins memory."""
    torch.accelerator.is_available = lambda: True
    torch.accelerator.current_accelerator = lambda **_: torch.device("cpu")
    torch.accelerator.current_device_index = lambda: 0
    torch.accelerator.set_device_index = lambda _: None
    torch.Tensor.pin_memory = lambda tensor, *_: tensor
    loader(rank, pin_memory=True)


@scenario()
def orphan(rank):
    if rank == 1 and os.fork() == 0:
        if os.fork() != 0:
            os._exit(0)
        threading.Thread(target=time.sleep, args=[9999]).start()
        rest(child=rank)
    if rank == 1:
        rest(rank=rank)


@scenario()
def busy(rank):
    """Its collectives are an all_reduce of 40 numbers, and then a broadcast of 7, for ever."""
    model = torch.nn.parallel.DistributedDataParallel(layers())
    for step in range(sys.maxsize):
        if step == 3:
            tell(rank=rank, sequence=upcoming())
        model(torch.ones(2, 4)).sum().backward()
        dist.broadcast(torch.ones(7), 0)


def run_rank(name, rank, path, settings):
    function, ranks, joins, variables = SCENARIOS[name]
    os.environ.update(variables, **settings)
    dist.set_debug_level_from_env()
    if joins:
        dist.init_process_group("gloo", f"file://{path}", rank=rank, world_size=ranks)
    function(rank)
    time.sleep(9999)


def run_job(name, *settings):
    if name in ("ddp", "hook", "own_future", "fsdp1", "fsdp2", "mesh", "pipeline", "busy"):
        # These take seconds, which each rank would spend again.
        for module in ("_dynamo", "distributed.fsdp", "distributed.pipelining"):
            importlib.import_module(f"torch.{module}")
    with tempfile.TemporaryDirectory() as folder:
        pids = []
        for rank in range(SCENARIOS[name][1]):
            pids.append(os.fork())
            if pids[-1] == 0:
                os.setpgid(0, 0)
                try:
                    run_rank(name, rank, f"{folder}/store", dict(s.split("=") for s in settings))
                except BaseException:
                    tell(error=traceback.format_exc())
                os._exit(1)
            os.setpgid(pids[-1], pids[-1])
        sys.stdin.readline()
        # No rank may see another end, or it would tell of an error.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                os.killpg(pid, number)
        for pid in pids:
            os.waitpid(pid, 0)
    print("ended", flush=True)


if __name__ == "__main__":
    while request := sys.stdin.readline().split():
        run_job(*request)
