from dataclasses import dataclass

import torch
from accelerate import Accelerator
from torch import Tensor

from pyg_skeleton.models import SkeletonNetwork
from pyg_skeleton.progress import progress_bar
from pyg_skeleton.training.loading import (
    Clips,
    Split,
    checked_split,
    make_accelerator,
    make_loader,
)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Each clip's name, ``logits`` and true class ``y``, on the CPU."""

    names: list[str]
    logits: Tensor
    y: Tensor

    @property
    def accuracy(self) -> float:
        """Top-1, as a fraction."""
        return int((self.logits.argmax(1) == self.y).sum()) / len(self.y)

    def __repr__(self) -> str:
        return f"Evaluation({len(self.y)} clips, accuracy={self.accuracy:.4f})"


def evaluate(
    model: SkeletonNetwork,
    clips: Clips,
    batch_size: int = 64,
    num_workers: int | None = None,
    log: bool = True,
) -> Evaluation:
    """Scores every clip once, in float32, on a GPU if there is one.

    The model is left on that device, in evaluation mode.
    """
    split = checked_split(model, clips, batch_size)
    return score(model, split, make_accelerator(), batch_size, num_workers, log)


def score(
    model: SkeletonNetwork,
    split: Split,
    accelerator: Accelerator,
    batch_size: int,
    num_workers: int | None,
    log: bool,
) -> Evaluation:
    model.to(accelerator.device).eval()
    loader = make_loader(split, batch_size, accelerator, num_workers)
    logits = []
    with torch.no_grad(), progress_bar(log and accelerator.is_main_process) as bar:
        for x, person_batch, y in bar.track(loader, description="Scoring"):
            out = model(x, person_batch, len(y))
            logits.append(accelerator.gather_for_metrics(out))
    return Evaluation(split.names, torch.cat(logits).cpu(), split.y)
