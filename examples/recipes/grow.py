import pathlib
import time

import torch


def evaluate(model: torch.nn.Module) -> None:
    losses = []
    for _ in range(50):
        losses.append(model(torch.randn(2048, 256)).mean())
    pathlib.Path("grown").touch()
    time.sleep(600)


evaluate(torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU()))
