"""Python calls C++, which calls Python, which calls C++, which crashes."""

from __future__ import annotations

import kernels


class Trainer:
    def __init__(self, rate: float) -> None:
        self.rate = rate

    def step(self, batch: int) -> None:
        gradients = [0.5, -1.0, float(batch)]
        kernels.scale(gradients, self.rate)

    def fit(self) -> None:
        kernels.for_each_batch(self.step, 10)


Trainer(rate=0.01).fit()
