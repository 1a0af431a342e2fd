"""Stops in native code under the backward of a custom autograd Function."""

import torch

from support import native, truth


class BadScale(torch.autograd.Function):
    @staticmethod
    def forward(_context, tensor):
        return tensor * 2

    @staticmethod
    def backward(_context, gradient):
        native.stop_here(truth(torch=torch.__version__))
        return gradient * 2


def train_step(model):
    loss = BadScale.apply(model(torch.ones(2, 3))).sum()
    loss.backward()


train_step(torch.nn.Linear(3, 4))
