"""Values that each hold about 8 MB alone. It writes down what deleting such a value frees."""

import copy
import gc
import io
import os

import numpy as np
import torch

from support import native, truth


def block():
    return torch.ones(2_000_000)


def saved():
    tensor = block()
    torch.save(tensor, os.devnull)
    return tensor


def loaded():
    file = io.BytesIO()
    torch.save(block(), file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def copied():
    return copy.deepcopy(block())


def asked_for_storage():
    tensor = block()
    tensor.untyped_storage()
    return tensor


def view():
    return asked_for_storage()[:4]


def view_of_view():
    return block().view(1000, -1)[3][:4]


def from_numpy():
    return torch.from_numpy(np.ones(1_000_000)[:5])


def from_buffer():
    return torch.frombuffer(bytearray(b"x" * 8_000_000), dtype=torch.uint8, count=4)


def nested():
    return torch.nested.nested_tensor([block()[:1_000_000]] * 2, layout=torch.jagged)


def hook_with_block():
    kept = [block()]
    return lambda *_: kept.clear()


def leaf():
    return torch.ones(1, requires_grad=True)


def hooked():
    tensor = leaf()
    tensor.register_hook(hook_with_block())
    return tensor


def hooked_after_accumulation():
    tensor = leaf()
    tensor.register_post_accumulate_grad_hook(hook_with_block())
    return tensor


def hooked_within_graph():
    inner = leaf() + 1
    inner.register_hook(hook_with_block())
    return inner + 1


def hooked_node():
    tensor = leaf() + 1
    tensor.grad_fn.register_hook(hook_with_block())
    return tensor + 1


def asked_for_node():
    tensor = (leaf() * block()).sum()
    assert tensor.grad_fn.next_functions
    return tensor


def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def freed_with(make):
    value = make()
    gc.collect()
    before = resident()
    del value
    gc.collect()
    return before - resident()


def make_garbage():
    cycle = [copied(), hooked(), saved()]
    cycle.append(cycle)


MAKERS = [saved, loaded, copied, asked_for_storage, view, view_of_view, from_numpy, from_buffer]
MAKERS += [nested, hooked, hooked_after_accumulation, hooked_within_graph, hooked_node]
MAKERS += [asked_for_node]
torch.set_num_threads(1)
freed = {make.__name__: freed_with(make) for make in MAKERS}
values = {make.__name__: make() for make in MAKERS}
gc.collect()
gc.disable()
make_garbage()
native.stop_here(truth(freed=freed))
