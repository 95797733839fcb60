from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch.optim import SGD, AdamW, Optimizer

from pyg_skeleton.nn.fast.replay import Replayed, is_replayable
from pyg_skeleton.training.custom import Custom
from pyg_skeleton.training.distillation import Teacher
from pyg_skeleton.training.loading import Inputs
from pyg_skeleton.training.optimization import Optimization
from pyg_skeleton.training.processes import Processes

# glibc hands the free top of its heap back to the system after each step, and faulting
# it in again takes a tenth of the next. A block that is allocated above the activations
# prevents that. It is never written to, and is just too small for glibc to map.
PIN_BYTES = 31 * 2**20


class TrainingStep:
    """One update of the weights, with no host synchronisation.

    ``class_weights`` has a factor for each class's loss. A ``teacher`` adds its loss.
    """

    def __init__(
        self,
        model: Module,
        settings: Optimization,
        processes: Processes,
        custom: Custom | None = None,
        class_weights: Tensor | None = None,
        teacher: Teacher | None = None,
    ) -> None:
        self.settings, self.custom = settings, custom or Custom()
        self.teacher = teacher
        device, loss, own = processes.device, self.custom.loss, self.custom.optimizer
        self.bfloat16 = settings.uses_bfloat16(device)
        self.class_weights = None if class_weights is None else class_weights.to(device)
        if loss is not None and class_weights is not None:
            raise ValueError(
                "'class_weights' cannot be combined with your own loss. Weigh the "
                "classes in that loss"
            )
        if isinstance(loss, Module):
            loss.to(device)
        parameters = list(model.to(device).train().parameters())
        if isinstance(own, Optimizer):
            self.optimizer = own
        else:
            self.optimizer = (
                own(parameters) if own else _usual(parameters, settings, device)
            )
        groups = self.optimizer.param_groups
        rates = [group.setdefault("initial_lr", float(group["lr"])) for group in groups]
        self.peaks = rates if own else [settings.lr]

        self.model: Callable[..., Tensor] = processes.parallel(model)
        on_gpu = device.type == "cuda"
        is_ours = is_replayable(model) and not self.custom.names
        replays = on_gpu and processes.count == 1 and is_ours
        if settings.compile:
            mode = "reduce-overhead" if on_gpu and not replays else None
            self.model = torch.compile(self.model, mode=mode)
        self.replayed = Replayed() if replays else None

    def __call__(self, inputs: Inputs, share: float, *rows: Tensor) -> Tensor:
        """Steps at this share of the highest learning rate. Returns the batch's summed
        loss, correct labels and labels, on the device. A teacher needs ``rows``."""
        for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(share * peak)
            else:
                group["lr"] = share * peak
        if self.replayed is None:
            return self._update(*inputs, *rows)
        return self.replayed(self._update, *inputs, *rows)

    def _update(
        self, x: Tensor, person_batch: Tensor, y: Tensor, *rows: Tensor
    ) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.bfloat16):
            logits = self.model(x, person_batch, len(y))
        if x.is_cpu:
            self._heap_top = torch.empty(PIN_BYTES, dtype=torch.uint8)
        logits, y = logits.flatten(0, -2), y.flatten()  # A detector labels frames.
        loss = (self.custom.loss or self._cross_entropy)(logits.float(), y).mean()
        self.optimizer.zero_grad()  # A recording that failed can have left some.
        total = loss
        if self.teacher and rows:
            total = loss + self.teacher.loss(logits.float(), *rows)
        total.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        losses, correct = loss.detach().expand(len(y)), logits.argmax(1) == y
        return torch.stack([losses, correct, torch.ones_like(y)]).sum(1)

    def _cross_entropy(self, logits: Tensor, y: Tensor) -> Tensor:
        smoothing = self.settings.label_smoothing
        losses = F.cross_entropy(logits, y, reduction="none", label_smoothing=smoothing)
        return losses if self.class_weights is None else losses * self.class_weights[y]


def _usual(parameters: list, settings: Optimization, device: torch.device) -> Optimizer:
    # The rate is a tensor, so that a recorded step sees it change.
    lr = torch.tensor(settings.lr, dtype=torch.float32, device=device)
    options: dict[str, Any] = {"weight_decay": settings.weight_decay, "fused": True}
    if settings.optimizer == "adamw":
        betas, records = (settings.momentum, 0.999), device.type == "cuda"
        return AdamW(parameters, lr, betas, capturable=records, **options)
    return SGD(
        parameters, lr, settings.momentum, nesterov=settings.momentum > 0, **options
    )
