"""The clips that one stage of training takes, with the checks that come before."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch.nn import Module
from torch.nn.parameter import is_lazy

from pyg_skeleton._utils.classes import canonical, numbered
from pyg_skeleton.data import SkeletonData, dense_batch
from pyg_skeleton.datasets import SkeletonDataset
from pyg_skeleton.datasets.dataset import Clips, Transform
from pyg_skeleton.datasets.hashes import Hashes
from pyg_skeleton.datasets.holdout import Holdout, hold_out
from pyg_skeleton.io.finding import some_of
from pyg_skeleton.models import SkeletonNetwork
from pyg_skeleton.transforms import Compose

CLIPS_TRIED = 16


@dataclass(frozen=True)
class Selection:
    """The ``rows`` of ``clips`` that have somebody in them, with names and labels.
    ``batches``, if given, makes training's batches in place of the clips."""

    clips: Clips
    rows: np.ndarray
    names: list[str]
    y: np.ndarray
    transform: Transform | None = None
    batches: Any = None

    @classmethod
    def of(cls, clips: Clips, classes: Sequence[str] | int) -> Self:
        """Refuses a label outside the classes, and names and skips empty clips.

        A data set's own classes are matched to ``classes`` by name, unless that
        is only a count.
        """
        count = classes if isinstance(classes, int) else len(classes)
        clips, transform = without_transform(clips)
        if isinstance(clips, SkeletonDataset):
            names = clips.names
            labels = class_numbers(clips, classes, names, clips.y.tolist())
            people = clips.num_people.tolist()
        else:
            names, labels, people = [], [], []
            for index in range(len(clips)):
                clip = clips[index]
                names.append(clip.get("name", f"#{index}"))
                labels.append(None if clip.y is None else int(clip.y))
                people.append(clip.num_people)

        for name, label in zip(names, labels, strict=True):
            if label is None or not 0 <= label < count:
                raise ValueError(
                    f"Clip {name} has the label {label}, and the classes are 0 to "
                    f"{count - 1}"
                )
        if not any(people):
            raise ValueError("This data set has no clip with a person in it")
        if empty := [name for name, n in zip(names, people, strict=True) if not n]:
            message = f"Skipping clips with nobody: {', '.join(empty)}"
            warnings.warn(message, stacklevel=3)
        if len(set(names)) < len(names):  # Scores join by name.
            names = [f"{name}#{index}" for index, name in enumerate(names)]
        whole = cls(clips, np.arange(len(names)), names, np.array(labels), transform)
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

    def check_fits(self, model: Module) -> int:
        """Tries the model on two clips, which sizes its lazy layers, and returns its
        number of classes."""
        # A data set has one layout, and a list can mix them anywhere.
        uniform = isinstance(self.clips, SkeletonDataset) or self.transform is not None
        clips = self.sample(CLIPS_TRIED if uniform else len(self))
        own = getattr(model, "layout", clips[0].layout)
        for layout in {clip.layout for clip in clips} - {own}:
            raise ValueError(f"The model is for {own}, but the clips are {layout}")
        if len({clip.num_frames for clip in clips}) > 1:
            clips.sort(key=lambda clip: clip.num_frames)
        x, person_batch = dense_batch([clips[0], clips[-1]])
        if isinstance(model, SkeletonNetwork) and not any(
            map(is_lazy, model.parameters())
        ):
            model.check_input(x)
            return model.num_classes
        like, modes = next(model.parameters()), [m.training for m in model.modules()]
        with torch.no_grad():
            logits = model.eval()(
                x.to(like.device, like.dtype), person_batch.to(like.device), 2
            )
        for module, mode in zip(model.modules(), modes, strict=True):
            module.training = mode
        if len(shape := list(getattr(logits, "shape", []))) != 2 or shape[0] != 2:
            raise ValueError(
                f"{type(model).__name__} must return logits as [clips, classes]. For 2 "
                f"clips it gave {shape or type(logits).__name__}"
            )
        return logits.size(1)

    def check_trained_in(self, train: "Selection", classes: Sequence[object]) -> None:
        known = {label for own in train.labels for label in own}
        for name, own in zip(self.names, self.labels, strict=True):
            for label in set(own) - known:
                raise ValueError(
                    f"Clip {name} is of class {classes[label]!r}, which no training "
                    "clip has"
                )

    @property
    def labels(self) -> list[list[int]]:
        """The classes that occur in each clip."""
        return self.y[:, None].tolist()

    @property
    def truth(self) -> bytes:
        """All that is labelled, for a fingerprint."""
        return self.y.tobytes()

    def hold_out(self, hashes: Hashes, share: float) -> Holdout:
        labels = self.y.tolist()
        return hold_out(labels, self.subjects(), hashes, share, 0, self.are_stills)

    def hashes(self) -> Hashes:
        """Of the clips before this split's transform."""
        return Hashes.of(self.clips[int(row)] for row in self.rows)

    @property
    def are_stills(self) -> bool:
        """Whether each clip has one frame, before this split's transform."""
        return all(self.clips[int(row)].num_frames == 1 for row in self.rows)

    def subjects(self) -> list[str | None]:
        if isinstance(self.clips, SkeletonDataset):
            return [self.clips.subject(name) for name in self.names]
        return [self.clips[int(row)].get("subject") for row in self.rows]

    def __iter__(self) -> Iterator[SkeletonData]:
        for row in self.rows:
            yield from load_clips(self.clips, [row], self.transform)

    def __len__(self) -> int:
        return len(self.rows)


def without_transform(clips: Clips) -> tuple[Clips, Transform | None]:
    """A data set's raw clips, and the transform that it has."""
    if not isinstance(clips, SkeletonDataset) or clips.transform is None:
        return clips, None
    raw = copy.copy(clips)
    raw.transform = None
    return raw, clips.transform


def load_clips(
    clips: Clips, rows: Sequence[int] | np.ndarray, transform: Transform | None
) -> list[SkeletonData]:
    loaded = [clips[int(row)] for row in rows]
    return loaded if transform is None else list(map(transform, loaded))


def class_numbers(
    clips: SkeletonDataset, classes: Sequence[str] | int, names: list[str], y: list[int]
) -> list[Any]:
    """The data set's labels ``y`` of the clips ``names``, as numbers of ``classes``."""
    if isinstance(classes, int):
        return y
    # Letter case counts only where classes differ in nothing else.
    numbers = {canonical(name).casefold(): n for n, name in enumerate(classes)}
    exact = {canonical(name): n for n, name in enumerate(classes)}
    spelt = map(canonical, clips.classes)
    own = [exact.get(name, numbers.get(name.casefold())) for name in spelt]
    # A public or prepared set's numbers are the field's. A user's could be any.
    has_numbers = any(list(c) == numbered(len(c)) for c in (clips.classes, classes))
    if clips.is_numbered and has_numbers and set(own) == {None}:
        return y
    for name, label in zip(names, y, strict=True):
        if own[label] is None:
            raise ValueError(
                f"The names of the classes do not match: clip {name} is of class "
                f"{clips.classes[label]!r}, which the model does not have. It has "
                f"{some_of(list(classes))}"
            )
    return [own[label] for label in y]


def classes_of(clips: Clips, count: int) -> list[str] | int:
    """A data set's classes if it has this many, and otherwise only the count."""
    own = clips.classes if isinstance(clips, SkeletonDataset) else []
    return own if len(own) == count else count


def classes_for(model: Module, clips: Clips) -> list[str] | int:
    """As :func:`classes_of`, for a model that need not say how many it has."""
    if not isinstance(count := getattr(model, "num_classes", None), int):
        raw, transform = without_transform(clips)
        rows = np.arange(len(clips))
        with torch.random.fork_rng([]):
            count = Selection(raw, rows, [], rows, transform).check_fits(model)
    return classes_of(clips, count)
