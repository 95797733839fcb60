"""From a data set to batches of tensors, with the checks that come before."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from torch import Tensor
from torch.utils.data import DataLoader, Subset

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.datasets import SkeletonDataset
from pyg_skeleton.models import SkeletonNetwork

Clips = SkeletonDataset | Sequence[SkeletonData]

MAX_WORKERS = 8


class Inputs(NamedTuple):
    x: Tensor
    person_batch: Tensor
    y: Tensor


class Split(NamedTuple):
    """The clips that have somebody in them, with their names and labels."""

    clips: Subset
    names: list[str]
    y: Tensor


def checked_split(model: SkeletonNetwork, clips: Clips, batch_size: int) -> Split:
    """Refuses clips that the model cannot take; names and skips empty ones."""
    if isinstance(clips, SkeletonDataset):
        names, labels = clips.names, clips.y.tolist()
        people = clips.num_people.tolist()
        layouts = {clips[0].layout} if names else set()
    else:
        names, labels, people, layouts = [], [], [], set()
        for index in range(len(clips)):
            clip = clips[index]
            names.append(clip.get("name", f"#{index}"))
            labels.append(None if clip.y is None else int(clip.y))
            people.append(clip.num_people)
            layouts.add(clip.layout)

    for layout in layouts - {model.layout}:
        raise ValueError(f"The model is for {model.layout}, and the clips are {layout}")
    for name, label in zip(names, labels, strict=True):
        if label is None or not 0 <= label < model.num_classes:
            raise ValueError(
                f"Clip {name} has the label {label}, and the model's classes are 0 to "
                f"{model.num_classes - 1}"
            )
    rows = [row for row, count in enumerate(people) if count > 0]
    if not rows:
        raise ValueError("This data set has no clip with a person in it")
    if empty := [name for name, count in zip(names, people, strict=True) if not count]:
        warnings.warn(f"Skipping clips with nobody: {', '.join(empty)}", stacklevel=3)
    model.check_input(collate([clips[row] for row in rows[:batch_size]]).x)
    y = torch.tensor([labels[row] for row in rows])
    return Split(Subset(clips, rows), [names[row] for row in rows], y)  # type: ignore[arg-type]


def make_accelerator() -> Accelerator:
    # Told so, accelerate also joins CPU processes that a launcher started.
    return Accelerator(
        cpu=not torch.accelerator.is_available(),
        dataloader_config=DataLoaderConfiguration(
            non_blocking=torch.cuda.is_available()
        ),
    )


def make_loader(
    split: Split,
    batch_size: int,
    accelerator: Accelerator,
    num_workers: int | None,
    shuffle: bool = False,
) -> DataLoader:
    if num_workers is None:
        # On a CPU the cores are better spent on the network.
        on_cpu = accelerator.device.type == "cpu"
        num_workers = 0 if on_cpu else min(MAX_WORKERS, torch.get_num_threads() - 1)
    loader = DataLoader(
        split.clips,
        batch_size,
        shuffle=shuffle,
        # A last step on a few clips would be noisy, and would skew batch norm.
        drop_last=shuffle and len(split.y) >= batch_size * accelerator.num_processes,
        collate_fn=collate,
        num_workers=num_workers,
        pin_memory=accelerator.device.type == "cuda",
    )
    return accelerator.prepare(loader)


def collate(clips: list[SkeletonData]) -> Inputs:
    """Only what a network needs of a batch, which is far less than PyG builds."""
    for clip in clips:
        if not len(clip.x):
            warnings.warn(
                f"A transform left nobody in {clip.get('name')}", stacklevel=1
            )
    x, y = (torch.cat([clip[key] for clip in clips]) for key in ("x", "y"))
    batch = SkeletonData(x=x, clip_shape=[clip.clip_shape for clip in clips])
    return Inputs(batch.dense(), batch.person_batch(), y)
