"""Self-distillation, in which the teacher costs no pass of its own."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.training.processes import Processes

TEMPERATURE = 2.0
MEMORY = 0.8
START, LEAST_EPOCHS = 0.3, 10


class Teacher:
    """A running mean of each clip's logits in earlier epochs. Those saw it under other
    augmentations, so to agree with them is to ignore what augmentation changes.

    Its tensors change in place, so that a recorded step can use them.
    """

    def __init__(self, clips: int, classes: int, device: torch.device) -> None:
        self.logits, self.latest = torch.zeros(2, clips, classes, device=device)
        self.weight = torch.zeros((), device=device)

    def start_epoch(self, done: int, epochs: int, weight: float) -> None:
        """It teaches only once it has learned something."""
        self.weight.fill_(weight if done >= max(START * epochs, LEAST_EPOCHS) else 0)
        self.latest.zero_()

    def loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        self.latest.index_copy_(0, rows, logits.detach().to(self.latest))
        soft = (self.logits[rows] / TEMPERATURE).softmax(1)
        return self.weight * TEMPERATURE * F.cross_entropy(logits / TEMPERATURE, soft)

    def end_epoch(self, processes: Processes) -> None:
        was_seen = processes.sum(self.latest).any(1, keepdim=True)
        is_known = self.logits.any(1, keepdim=True)
        self.logits.lerp_(self.latest, was_seen * (1 - MEMORY * is_known))
