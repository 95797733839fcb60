"""From a split to batches of tensors on the device."""

import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pyg_skeleton.data import dense_batch
from pyg_skeleton.datasets.selection import Selection, load_clips
from pyg_skeleton.training.processes import Processes

MAX_WORKERS = 8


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
) -> Iterator[Inputs]:
    if num_workers is None:
        # On a CPU the cores are better spent on the network.
        spare = min(MAX_WORKERS, torch.get_num_threads() - 1)
        num_workers = 0 if device.type == "cpu" else spare
    is_cuda = device.type == "cuda"
    loader = DataLoader(
        _Batches(split),
        batch_size=None,
        sampler=tasks,
        num_workers=num_workers,
        pin_memory=is_cuda,
        generator=torch.Generator(),  # Or it would draw from dropout's.
    )
    for inputs in loader:
        yield Inputs(*(tensor.to(device, non_blocking=is_cuda) for tensor in inputs))


class _Batches(Dataset):
    def __init__(self, split: Selection) -> None:
        self.clips, self.transform = split.clips, split.transform

    def __getitem__(self, task: Task) -> Inputs:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(task.seed)
            clips = load_clips(self.clips, task.rows, self.transform)
        for clip in clips:
            if not len(clip.x):
                name = clip.get("name")
                warnings.warn(f"A transform left nobody in {name}", stacklevel=1)
        return Inputs(*dense_batch(clips), torch.from_numpy(task.y))
