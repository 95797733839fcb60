"""From a split to batches of tensors on the device."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pyg_skeleton._utils.registry import is_built_in
from pyg_skeleton._utils.workers import worker_options
from pyg_skeleton.data import ClipShape, SkeletonData
from pyg_skeleton.datasets import SkeletonDataset
from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.training.processes import Processes
from pyg_skeleton.transforms import Compose, SkeletonTransform
from pyg_skeleton.transforms.base import duration_of, steps_of
from pyg_skeleton.transforms.duration import with_channel
from pyg_skeleton.transforms.running import Dense, through, through_all

MAX_WORKERS = 8
MAX_KEPT_BYTES = 2**27


class Inputs(NamedTuple):
    x: Tensor
    person_batch: Tensor
    y: Tensor


class Task(NamedTuple):
    """A batch to load. It brings its own seed, so any worker makes the same of it."""

    rows: np.ndarray
    y: np.ndarray
    seed: int = 0


def shuffled_tasks(
    split: Selection, batch_size: int, processes: Processes, seed: int, epoch: int
) -> list[Task]:
    """This process's share of each of an epoch's batches."""
    rank, count = processes.index, processes.count
    if batch_size % count or len(split) < count:
        raise ValueError(
            f"{count} processes cannot share batches of {batch_size} out of "
            f"{len(split)} clips equally"
        )
    rng = np.random.default_rng([seed, epoch])
    size = min(batch_size, len(split) // count * count)
    # A last step on a few clips would be noisy, and would skew batch norm.
    order = rng.permutation(len(split))[: len(split) // size * size]
    shares = order.reshape(-1, count, size // count)[:, rank]
    seeds = rng.integers(2**31, size=(len(shares), count))[:, rank].tolist()
    return [
        Task(split.rows[share], split.y[share], seed)
        for share, seed in zip(shares, seeds, strict=True)
    ]


def ordered_tasks(
    split: Selection, batch_size: int, processes: Processes
) -> list[Task]:
    """Batches of this process's stretch of the split. No clip is in two stretches."""
    stretches = np.array_split(np.arange(len(split)), processes.count)
    own = stretches[processes.index]
    shares = (own[at : at + batch_size] for at in range(0, len(own), batch_size))
    return [Task(split.rows[share], split.y[share]) for share in shares]


def load(
    split: Selection,
    tasks: Iterable[Task],
    device: torch.device,
    num_workers: int | None,
    repeats: bool = False,
) -> Iterator[Inputs]:
    """``repeats`` says that the tasks take each clip many times."""
    if num_workers is None:
        # On a CPU the cores are better spent on the network.
        spare = min(MAX_WORKERS, torch.get_num_threads() - 1)
        num_workers = 0 if device.type == "cpu" else spare
    is_cuda = device.type == "cuda"
    loader = DataLoader(
        split.batches or _Batches(split, repeats),
        batch_size=None,
        sampler=tasks,
        pin_memory=is_cuda,
        generator=torch.Generator(),  # Or it would draw from dropout's.
        **worker_options(num_workers),
    )
    for inputs in loader:
        yield Inputs(*(tensor.to(device, non_blocking=is_cuda) for tensor in inputs))


class _Batches(Dataset):
    """The last transforms, from where all are skeleton transforms, take whole batches.
    If the data is small, the result of their fixed first part is kept for each clip."""

    def __init__(self, split: Selection, repeats: bool) -> None:
        steps = steps_of(split.transform)
        at = len(steps) - len(list(takewhile(_works_on_tensors, reversed(steps))))
        self.clips, self.first, self.last = split.clips, Compose(steps[:at]), steps[at:]
        self.duration, self.durations = (
            duration_of(split.transform),
            dict[int, Tensor](),
        )
        self.fixed: list[SkeletonTransform] = []
        self.kept: dict[int, Dense] | None = None
        if repeats and not at and isinstance(split.clips, SkeletonDataset):
            sample = replace(split, transform=None).sample(16)
            if (
                np.mean([clip.x.nbytes for clip in sample]) * len(split)
                < MAX_KEPT_BYTES
            ):
                self.fixed, self.kept = list(takewhile(_is_fixed, steps)), {}
                self.last = steps[len(self.fixed) :]

    def __getitem__(self, task: Task) -> Inputs:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(task.seed)
            clips = through_all(self.last, list(map(self._start, task.rows.tolist())))
        for row, clip in zip(task.rows.tolist(), clips, strict=True):
            if not len(clip.x):
                name = self.clips[row].get("name")
                warnings.warn(f"A transform left nobody in {name}", stacklevel=1)
        shapes = [ClipShape(clip.layout, *clip.x.shape[:2]) for clip in clips]
        x = torch.cat([clip.x.flatten(0, 2) for clip in clips])
        batch = SkeletonData(x=x, clip_shape=shapes)
        x, person_batch = batch.dense(), batch.person_batch()
        if self.duration is not None:
            durations = torch.stack([self.durations[row] for row in task.rows.tolist()])
            x = with_channel(x, durations[person_batch].view(-1, 1, 1, 1))
        return Inputs(x, person_batch, torch.from_numpy(task.y))

    def _start(self, row: int) -> Dense:
        if self.kept is None:
            return Dense.of(self.first(self._raw(row)))
        if row not in self.kept:  # By itself, so that no rounding depends on the batch.
            self.kept[row] = through(self.fixed, Dense.of(self._raw(row)))
        x, confidence, layout = self.kept[row]
        return Dense(x.clone(), confidence.clone(), layout)  # A step may write to them.

    def _raw(self, row: int) -> SkeletonData:
        clip = self.clips[row]
        if self.duration is not None:
            self.durations[row] = self.duration.of_clip(clip)
        return clip


def _works_on_tensors(step: Any) -> bool:
    """Whether it is a skeleton transform that does nothing but ``apply``."""
    names = "__call__", "forward", "forward_clip"
    return all(
        getattr(type(step), n, None) is getattr(SkeletonTransform, n) for n in names
    )


def _is_fixed(step: SkeletonTransform) -> bool:
    return is_built_in(type(step)) and not step.is_random
