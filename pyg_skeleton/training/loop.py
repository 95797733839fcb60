import math
import time
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor
from torch.nn import BatchNorm1d
from torch.utils.data import DataLoader

from pyg_skeleton.models import SkeletonNetwork
from pyg_skeleton.progress import progress_bar
from pyg_skeleton.training.evaluation import Evaluation, score
from pyg_skeleton.training.loading import (
    Clips,
    Inputs,
    Split,
    checked_split,
    make_accelerator,
    make_loader,
)
from pyg_skeleton.training.recipe import Recipe


@dataclass(frozen=True)
class Epoch:
    """The mean loss and the accuracy over an epoch's training batches."""

    loss: float
    accuracy: float
    seconds: float


@dataclass(frozen=True)
class Result:
    history: list[Epoch]
    test: Evaluation | None


def fit(
    model: SkeletonNetwork,
    train_set: Clips,
    test_set: Clips | None = None,
    recipe: Recipe | None = None,
    num_workers: int | None = None,
    log: bool = True,
) -> Result:
    """Trains ``model`` in place, on a GPU if there is one, and leaves it there in
    evaluation mode.

    Args:
        model: The network.
        train_set: A data set or a list of labelled clips, all of one length.
        test_set: Scored once, after the last epoch, so it cannot steer training.
        recipe: The settings. (default: ``Recipe()``)
        num_workers: Loader processes. (default: none on a CPU, up to 8 for a GPU)
        log: Whether to show progress, and a line for each epoch.
    """
    recipe = recipe or Recipe()
    accelerator = make_accelerator()
    log = log and accelerator.is_main_process
    history, size = [], recipe.batch_size
    with torch.random.fork_rng(devices=[]):
        train = checked_split(model, train_set, size)
        test = None if test_set is None else checked_split(model, test_set, size)
        if test is not None:
            _check_classes(train, test)

        step = TrainingStep(model, recipe, accelerator)
        loader = make_loader(train, size, accelerator, num_workers, shuffle=True)
        _start_statistics(model, loader)
        for number in range(1, recipe.epochs + 1):
            history.append(epoch := _run_epoch(step, loader, number, log))
            if log:
                print(
                    f"Epoch {number}/{recipe.epochs}: loss {epoch.loss:.3f}, training "
                    f"accuracy {epoch.accuracy:.1%}, {epoch.seconds:.1f} s",
                    flush=True,
                )
    model.eval()
    if test is None:
        return Result(history, None)
    return Result(history, score(model, test, accelerator, size, num_workers, log))


class TrainingStep:
    """One update of the weights, with no host synchronisation."""

    def __init__(
        self, model: SkeletonNetwork, recipe: Recipe, accelerator: Accelerator
    ) -> None:
        self.recipe = recipe
        self.accelerator = accelerator
        self.bfloat16 = recipe.uses_bfloat16(accelerator.device)
        optimizer = torch.optim.SGD(
            model.to(accelerator.device).train().parameters(),
            lr=recipe.lr,
            momentum=recipe.momentum,
            nesterov=recipe.momentum > 0,
            weight_decay=recipe.weight_decay,
            fused=True,
        )
        self.model, self.optimizer = accelerator.prepare(model, optimizer)
        if recipe.compile:
            mode = "reduce-overhead" if accelerator.device.type == "cuda" else None
            self.model = torch.compile(self.model, mode=mode)

    def __call__(self, inputs: Inputs, progress: float) -> Tensor:
        """Returns the batch's summed loss, correct clips and clips, on the device."""
        x, person_batch, y = inputs
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.bfloat16):
            logits = self.model(x, person_batch, len(y))
        smoothing = self.recipe.label_smoothing
        losses = F.cross_entropy(
            logits.float(), y, reduction="none", label_smoothing=smoothing
        )
        self.accelerator.backward(losses.mean())
        self.optimizer.param_groups[0]["lr"] = self.recipe.lr_at(progress)
        self.optimizer.step()
        self.optimizer.zero_grad()
        correct = logits.argmax(1) == y
        return torch.stack([losses.detach(), correct, torch.ones_like(y)]).sum(1)


def _run_epoch(step: TrainingStep, loader: DataLoader, number: int, log: bool) -> Epoch:
    recipe, accelerator, start = step.recipe, step.accelerator, time.perf_counter()
    seeds = np.random.SeedSequence([recipe.seed, number, accelerator.process_index])
    torch.manual_seed(int(seeds.generate_state(1)[0]))

    totals = torch.zeros(3, device=accelerator.device)
    with progress_bar(log) as bar:
        batches = bar.track(loader, description=f"Epoch {number}/{recipe.epochs}")
        for index, inputs in enumerate(batches):
            done = number - 1 + (index + 0.5) / len(loader)
            totals += step(inputs, progress=done / recipe.epochs)
    loss, correct, clips = accelerator.reduce(totals).tolist()
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"The loss became {loss} in epoch {number}. Lower the learning rate, or "
            "normalise the clips"
        )
    return Epoch(loss / clips, correct / clips, time.perf_counter() - start)


@torch.no_grad()
def _start_statistics(model: SkeletonNetwork, loader: DataLoader) -> None:
    """Sets new batch norms from one batch. Their initial variance of one fades
    slowly, and would spoil the evaluation of a short run."""
    norms = [module for module in model.modules() if isinstance(module, BatchNorm1d)]
    if any(norm.num_batches_tracked for norm in norms):
        return
    momenta = [norm.momentum for norm in norms]
    x = next(iter(loader)).x
    for norm in norms:
        norm.momentum = 1.0
    model.forward_features(x)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum


def _check_classes(train: Split, test: Split) -> None:
    trained = set(train.y.tolist())
    for name, label in zip(test.names, test.y.tolist(), strict=True):
        if label not in trained:
            raise ValueError(
                f"Test clip {name} is of class {label}, which no training clip has"
            )
