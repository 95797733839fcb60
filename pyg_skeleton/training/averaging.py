"""The mean of the weights late in training, and batch-norm statistics to suit it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.nn import Module

from pyg_skeleton.training.loading import Inputs

EVERY = 4


class Average:
    """Of the parameters, at every fourth of the last ``share`` of all ``steps``."""

    def __init__(self, model: Module, share: float, steps: int) -> None:
        self.parameters = [
            own.detach() for own in model.parameters() if own.requires_grad
        ]
        self.steps = range(steps, steps - round(share * steps), -EVERY)[::-1]
        self.means = [own.clone() for own in self.parameters] if self.steps else []

    def after(self, step: int) -> None:
        if step in self.steps:
            share = 1 / (self.steps.index(step) + 1)
            torch._foreach_lerp_(self.means, self.parameters, share)

    def install(self) -> None:
        torch._foreach_copy_(self.parameters, self.means)


def norms_of(model: Module) -> list[Any]:
    return [
        module
        for module in model.modules()
        if hasattr(module, "momentum")
        and getattr(module, "running_var", None) is not None
    ]


@torch.no_grad()
def measure_statistics(model: Module, batches: Iterable[Inputs]) -> None:
    """Sets the norms' running statistics to their mean over these batches."""
    momenta = {norm: norm.momentum for norm in norms_of(model)}
    for count, (x, person_batch, y) in enumerate(batches if momenta else [], 1):
        for norm in momenta:
            norm.momentum = 1 / count
        model(x, person_batch, len(y))
    for norm, momentum in momenta.items():
        norm.momentum = momentum
