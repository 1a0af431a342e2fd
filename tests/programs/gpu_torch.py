"""The torch program that the GPU tests debug: gpu_torch.py DEVICE ACTION.

assert: looks up an embedding that is out of range.  triton: a Triton kernel writes far astray.
memory: holds two tensors, and waits for its input.  ranks: starts two ranks, of which one is late.
"""

import ctypes
import os
import subprocess
import sys
import time

import torch

PR_SET_PTRACER = 0x59616D61


def let_the_test_look():
    """Under Yama, this lets the test's other children read the process."""
    test = int(os.environ["TEST_PID"])
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(test), 0, 0, 0)


def look_up(device):
    table = torch.ones(10, 4, device=device)
    tokens = torch.tensor([1, 10], device=device)
    rows = torch.nn.functional.embedding(tokens, table)  # line: assert
    time.sleep(0.1)
    print(rows.cpu())


def scatter(device):
    from gpu_triton import stray  # noqa: PLC0415

    values = torch.zeros(64, device=device)
    stray[(2,)](values, 1 << 40, width=32)  # line: triton
    time.sleep(0.1)
    print(values.cpu())


def hold(device):
    weights = torch.zeros(50_000_000, dtype=torch.uint8, device=device)  # noqa: F841
    cache = {"keys": torch.zeros(5_000_000, device=device)}  # noqa: F841
    let_the_test_look()
    print("waiting", flush=True)
    sys.stdin.read()


def start_ranks(device):
    let_the_test_look()
    env = {**os.environ, "WORLD_SIZE": "2", "NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo"}
    if torch.cuda.device_count() < 2:
        # NCCL refuses two ranks on one GPU, unless it takes them to be on two hosts.
        env.update(NCCL_IB_DISABLE="1", NCCL_P2P_DISABLE="1", NCCL_SHM_DISABLE="1")
    ranks = []
    for number in range(2):
        env["RANK"] = str(number)
        if "NCCL_SHM_DISABLE" in env:
            env["NCCL_HOSTID"] = f"host{number}"
        ranks.append(subprocess.Popen([sys.executable, __file__, device, "rank"], env=env))
    try:
        sys.stdin.read()
    finally:
        for each in ranks:
            each.kill()
            each.wait()


def rank(device):
    let_the_test_look()
    number, on_gpu = int(os.environ["RANK"]), device == "cuda"
    if on_gpu:
        torch.cuda.set_device(number % torch.cuda.device_count())
    store = f"file://{os.path.abspath('store')}"
    backend = "nccl" if on_gpu else "gloo"
    torch.distributed.init_process_group(backend, store, rank=number, world_size=2)
    values = torch.ones(4, device=device)
    torch.distributed.all_reduce(values)
    assert values.tolist() == [2] * 4
    time.sleep(1)  # NCCL's watchdog must see that the first collective has ended.
    if number == 1:
        os.write(1, b"waiting\n"), time.sleep(999)  # line: late
    work = torch.distributed.all_reduce(values, async_op=True)  # line: collective
    os.write(1, b"waiting\n"), work.wait(), values.tolist()


ACTIONS = {"assert": look_up, "triton": scatter, "memory": hold, "ranks": start_ranks, "rank": rank}
ACTIONS[sys.argv[2]](sys.argv[1])
