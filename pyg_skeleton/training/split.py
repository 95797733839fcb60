"""The clips that one stage of training takes, with the checks that come before."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyg_skeleton.data import SkeletonData, dense_batch
from pyg_skeleton.datasets import SkeletonDataset
from pyg_skeleton.datasets.dataset import Clips, Transform
from pyg_skeleton.models import SkeletonNetwork
from pyg_skeleton.transforms import Compose

CLIPS_TRIED = 16


@dataclass(frozen=True)
class Split:
    """The ``rows`` of ``clips`` that have somebody in them, with names and labels."""

    clips: Clips
    rows: np.ndarray
    names: list[str]
    y: np.ndarray
    transform: Transform | None = None

    @classmethod
    def of(cls, clips: Clips, num_classes: int) -> Self:
        """Refuses a label outside the classes; names and skips empty clips."""
        if isinstance(clips, SkeletonDataset):
            names, labels = clips.names, clips.y.tolist()
            people = clips.num_people.tolist()
        else:
            names, labels, people = [], [], []
            for index in range(len(clips)):
                clip = clips[index]
                names.append(clip.get("name", f"#{index}"))
                labels.append(None if clip.y is None else int(clip.y))
                people.append(clip.num_people)

        for name, label in zip(names, labels, strict=True):
            if label is None or not 0 <= label < num_classes:
                raise ValueError(
                    f"Clip {name} has the label {label}, and the classes are 0 to "
                    f"{num_classes - 1}"
                )
        if not any(people):
            raise ValueError("This data set has no clip with a person in it")
        if empty := [name for name, n in zip(names, people, strict=True) if not n]:
            message = f"Skipping clips with nobody: {', '.join(empty)}"
            warnings.warn(message, stacklevel=3)
        whole = cls(clips, np.arange(len(names)), names, np.array(labels))
        return whole.where(np.array(people) > 0)

    def where(self, mask: np.ndarray) -> Self:
        names = [self.names[index] for index in np.flatnonzero(mask)]
        return replace(self, rows=self.rows[mask], names=names, y=self.y[mask])

    def through(self, transform: Transform) -> Self:
        """With this transform after any that it has."""
        steps = [transform] if self.transform is None else [self.transform, transform]
        return replace(self, transform=Compose(steps))

    def sample(self, count: int) -> list[SkeletonData]:
        """Up to ``count`` clips from all over the split."""
        places = np.linspace(0, len(self) - 1, min(count, len(self))).round()
        return load_clips(self.clips, self.rows[places.astype(int)], self.transform)

    def check_fits(self, model: SkeletonNetwork) -> None:
        # A data set has one layout, and a list can mix them anywhere.
        uniform = isinstance(self.clips, SkeletonDataset) or self.transform is not None
        clips = self.sample(CLIPS_TRIED if uniform else len(self))
        for layout in {clip.layout for clip in clips} - {model.layout}:
            raise ValueError(f"The model is for {model.layout}, the clips are {layout}")
        if len({clip.num_frames for clip in clips}) > 1:
            clips.sort(key=lambda clip: clip.num_frames)
        model.check_input(dense_batch([clips[0], clips[-1]])[0])

    def check_trained_in(self, train: "Split", classes: Sequence[object]) -> None:
        for index in np.flatnonzero(~np.isin(self.y, train.y)):
            raise ValueError(
                f"Clip {self.names[index]} is of class {classes[self.y[index]]!r}, "
                "which no training clip has"
            )

    def digests(self) -> list[bytes]:
        """For each clip, a hash of its untransformed coordinates."""
        return [_digest(self.clips[int(row)]) for row in self.rows]

    def subjects(self) -> list[str | None]:
        if isinstance(self.clips, SkeletonDataset):
            return [self.clips.subject(name) for name in self.names]
        return [self.clips[int(row)].get("subject") for row in self.rows]

    def __iter__(self) -> Iterator[SkeletonData]:
        for row in self.rows:
            yield from load_clips(self.clips, [row], self.transform)

    def __len__(self) -> int:
        return len(self.rows)


def load_clips(
    clips: Clips, rows: Sequence[int] | np.ndarray, transform: Transform | None
) -> list[SkeletonData]:
    loaded = [clips[int(row)] for row in rows]
    return loaded if transform is None else list(map(transform, loaded))


def _digest(clip: SkeletonData) -> bytes:
    digest = hashlib.sha256(str(clip.dense().shape).encode())
    digest.update(clip.x.detach().cpu().contiguous().numpy().data)
    return digest.digest()
