from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.models import SkeletonNetwork
from pyg_skeleton.nn.fast.replay import Replayed, is_replayable
from pyg_skeleton.training.loading import Inputs
from pyg_skeleton.training.optimization import Optimization
from pyg_skeleton.training.processes import Processes


class TrainingStep:
    """One update of the weights, with no host synchronisation."""

    def __init__(
        self, model: SkeletonNetwork, settings: Optimization, processes: Processes
    ) -> None:
        self.settings, self.processes = settings, processes
        device = processes.device
        self.bfloat16 = settings.uses_bfloat16(device)
        self.optimizer = torch.optim.SGD(
            model.to(device).train().parameters(),
            # A tensor, so that a recorded step sees it change.
            lr=torch.tensor(settings.lr, dtype=torch.float32, device=device),
            momentum=settings.momentum,
            nesterov=settings.momentum > 0,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self.model: Callable[..., Tensor] = processes.parallel(model)
        on_gpu = device.type == "cuda"
        replays = on_gpu and processes.count == 1 and is_replayable(model)
        if settings.compile:
            mode = "reduce-overhead" if on_gpu and not replays else None
            self.model = torch.compile(self.model, mode=mode)
        self.replayed = Replayed() if replays else None

    def __call__(self, inputs: Inputs, lr: float) -> Tensor:
        """Returns the batch's summed loss, correct clips and clips, on the device."""
        self.optimizer.param_groups[0]["lr"].fill_(lr)
        if self.replayed is None:
            return self._update(*inputs)
        return self.replayed(self._update, *inputs)

    def _update(self, x: Tensor, person_batch: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.bfloat16):
            logits = self.model(x, person_batch, len(y))
        smoothing = self.settings.label_smoothing
        losses = F.cross_entropy(
            logits.float(), y, reduction="none", label_smoothing=smoothing
        )
        self.optimizer.zero_grad()  # A recording that failed can have left some.
        losses.mean().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        correct = logits.argmax(1) == y
        return torch.stack([losses.detach(), correct, torch.ones_like(y)]).sum(1)
