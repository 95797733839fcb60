"""The clips that one stage of training takes, with the checks that come before."""

import hashlib
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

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
    def of(cls, clips: Clips, classes: Sequence[str]) -> Self:
        """Refuses a label outside the classes, and names and skips empty clips.

        A data set's own classes are matched to ``classes`` by name.
        """
        if isinstance(clips, SkeletonDataset):
            names, labels = clips.names, _labels(clips, classes)
            people = clips.num_people.tolist()
        else:
            names, labels, people = [], [], []
            for index in range(len(clips)):
                clip = clips[index]
                names.append(clip.get("name", f"#{index}"))
                labels.append(None if clip.y is None else int(clip.y))
                people.append(clip.num_people)

        for name, label in zip(names, labels, strict=True):
            if label is None or not 0 <= label < len(classes):
                raise ValueError(
                    f"Clip {name} has the label {label}, and the classes are 0 to "
                    f"{len(classes) - 1}"
                )
        if not any(people):
            raise ValueError("This data set has no clip with a person in it")
        if empty := [name for name, n in zip(names, people, strict=True) if not n]:
            message = f"Skipping clips with nobody: {', '.join(empty)}"
            warnings.warn(message, stacklevel=3)
        if len(set(names)) < len(names):  # Scores join by name.
            names = [f"{name}#{index}" for index, name in enumerate(names)]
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

    def digests(self) -> np.ndarray:
        """Of the clips before this split's transform."""
        return digests(self.clips[int(row)] for row in self.rows)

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


def digests(clips: Iterable[SkeletonData]) -> np.ndarray:
    """A 64-bit hash of each clip's coordinates. Model files hold these."""
    found = []
    for clip in clips:
        digest = hashlib.sha256(str(list(clip.dense().shape)).encode())
        digest.update(clip.x.detach().cpu().float().contiguous().numpy().data)
        found.append(int.from_bytes(digest.digest()[:8], "little", signed=True))
    return np.array(found, np.int64)


def numbered(count: int) -> list[str]:
    return list(map(str, range(count)))


def _labels(clips: SkeletonDataset, classes: Sequence[str]) -> list[Any]:
    numbers = {name.casefold(): number for number, name in enumerate(classes)}
    numbers |= {name: number for number, name in enumerate(classes)}
    own = [numbers.get(name, numbers.get(name.casefold())) for name in clips.classes]
    y = clips.y.tolist()
    # Where one side only has numbers, and no name is shared, the numbers match.
    is_numbered = any(list(c) == numbered(len(c)) for c in (clips.classes, classes))
    if is_numbered and set(own) == {None}:
        return y
    for name, label in zip(clips.names, y, strict=True):
        if own[label] is None:
            raise ValueError(
                f"Clip {name} is of class {clips.classes[label]!r}, which the model "
                "does not have"
            )
    return [own[label] for label in y]


def classes_of(clips: Clips, count: int) -> list[str]:
    """A data set's classes if it has this many, and otherwise numbers."""
    own = clips.classes if isinstance(clips, SkeletonDataset) else []
    return own if len(own) == count else numbered(count)
