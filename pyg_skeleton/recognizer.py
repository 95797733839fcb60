"""A trained model as users hold it: raw clips in, class probabilities out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from pyg_skeleton.checkpoint import (
    LOAD_ERRORS,
    Member,
    load_tensors,
    prefixed,
    restore,
    save_tensors,
    under,
)
from pyg_skeleton.data import SkeletonData, dense_batch
from pyg_skeleton.files import PathArg, reading
from pyg_skeleton.layout import Layout
from pyg_skeleton.run import MODEL
from pyg_skeleton.transforms import Compose, ConvertLayout

FORMAT = "pyg-skeleton model"
FORMAT_VERSION = 1


class NoPersonError(ValueError):
    """A clip with nobody in it, which has no class."""


class Recognizer:
    """One network or several fused ones, with their preprocessing and class names.

    Args:
        members: The networks, all of one layout. Their logits are averaged, by
            weight.
        classes: The name of each class.
        dimensions: The number of coordinates of a joint in a raw clip.
    """

    def __init__(
        self, members: Sequence[Member], classes: Sequence[str], dimensions: int
    ) -> None:
        self.members, self.classes = list(members), list(classes)
        self.dimensions = dimensions
        if not sum(member.weight for member in members) > 0:
            raise ValueError("A recognizer needs a network of positive weight")
        for member in members:
            network = member.network.eval()
            if network.layout != self.layout or network.num_classes != len(classes):
                raise ValueError(
                    f"A network for {network.layout} and {network.num_classes} classes "
                    f"cannot join one for {self.layout} and {len(classes)} classes"
                )

    @classmethod
    def load(cls, path: PathArg, device: torch.device | str = "cpu") -> Self:
        """Reads a model file, or the one in a run folder. It runs no code."""
        path = Path(path, MODEL) if Path(path).is_dir() else path
        with reading(path, *LOAD_ERRORS):
            tensors, content = load_tensors(path, FORMAT, FORMAT_VERSION)
            layout = Layout(**content["layout"])
            members = [
                restore(description, layout, under(index, tensors))
                for index, description in enumerate(content["members"])
            ]
            recognizer = cls(members, content["classes"], content["dimensions"])
        return recognizer.to(device)

    def save(self, path: PathArg) -> None:
        tensors: dict[str, Tensor] = {}
        for index, member in enumerate(self.members):
            tensors |= prefixed(index, member.network.state_dict())
        content = {
            "classes": self.classes,
            "layout": self.layout.to_dict(),
            "dimensions": self.dimensions,
            "members": [member.describe() for member in self.members],
        }
        save_tensors(path, FORMAT, FORMAT_VERSION, tensors, content)

    @classmethod
    def fused(cls, parts: Sequence["Recognizer"], weights: Sequence[float]) -> Self:
        """One recognizer whose logits are the weighted mean of the parts'."""
        first, members = parts[0], []
        for part, weight in zip(parts, weights, strict=True):
            if (part.classes, part.dimensions) != (first.classes, first.dimensions):
                raise ValueError(f"{part} and {first} differ in classes or dimensions")
            scale = weight / sum(member.weight for member in part.members)
            members += [replace(m, weight=m.weight * scale) for m in part.members]
        return cls(members, first.classes, first.dimensions)

    @property
    def layout(self) -> Layout:
        return self.members[0].network.layout

    def to(self, device: torch.device | str) -> Self:
        for member in self.members:
            member.network.to(device)
        return self

    @torch.no_grad()
    def predict(
        self, clips: SkeletonData | Iterable[SkeletonData], batch_size: int = 64
    ) -> Tensor:
        """Probabilities of shape ``[clips, classes]``, on the CPU.

        Raises:
            NoPersonError: If a clip has nobody in it.
        """
        if isinstance(clips, SkeletonData):
            clips = clips.to_data_list() if hasattr(clips, "num_graphs") else [clips]
        admitted, logits = map(self.admit, clips), [torch.zeros(0, len(self.classes))]
        while batch := list(islice(admitted, batch_size)):
            logits.append(self.mean([_logits(one, batch) for one in self.members]))
        return torch.cat(logits).softmax(1)

    def mean(self, logits: Sequence[Tensor]) -> Tensor:
        """The weighted mean of each member's logits."""
        weights = [member.weight for member in self.members]
        parts = [weight * part for weight, part in zip(weights, logits, strict=True)]
        return torch.stack(parts).sum(0) / sum(weights)

    def admit(self, clip: SkeletonData) -> SkeletonData:
        """The clip in this model's layout, or an error if it cannot be had."""
        if clip.layout.joints != self.layout.joints:
            clip = ConvertLayout(self.layout)(clip)
        elif clip.layout is not self.layout:  # The model's bones and centre apply.
            clip = clip.__copy__().set_dense(
                clip.dense(), clip.dense_confidence(), self.layout
            )
        if clip.x.size(-1) != self.dimensions:
            raise ValueError(
                f"The model is for {self.dimensions}D keypoints, and these are "
                f"{clip.x.size(-1)}D"
            )
        if not clip.num_people:
            raise NoPersonError(f"There is no person in {clip.get('name', 'a clip')}")
        return clip

    def __repr__(self) -> str:
        networks = " + ".join(type(member.network).__name__ for member in self.members)
        return (
            f"Recognizer({networks}, {self.layout.name} in {self.dimensions}D, "
            f"{len(self.classes)} classes)"
        )


def _logits(member: Member, clips: list[SkeletonData]) -> Tensor:
    prepared = list(map(Compose(member.steps), clips))
    for clip in prepared:
        if not clip.num_people:
            name = clip.get("name", "a clip")
            raise NoPersonError(f"There is no person in the frames taken from {name}")
    x, person_batch = dense_batch(prepared)
    weight = member.network.head.weight
    return member.network(
        x.to(weight), person_batch.to(weight.device), len(clips)
    ).cpu()
