"""A run's clips, checked, and divided so that the test split steers nothing."""

import hashlib
import statistics
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from pyg_skeleton._utils.classes import numbered
from pyg_skeleton.data import SkeletonData
from pyg_skeleton.datasets import Splits
from pyg_skeleton.datasets.events import Recordings
from pyg_skeleton.datasets.hashes import Hashes
from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.prediction.model import TrainedModel
from pyg_skeleton.prediction.recognizer import Recognizer
from pyg_skeleton.runs.folder import Names
from pyg_skeleton.runs.member import Member
from pyg_skeleton.runs.profile import Profile
from pyg_skeleton.transforms.base import SkeletonTransform, steps_of
from pyg_skeleton.transforms.duration import Duration

CLIPS_MEASURED = 256
CLIPS_OF_A_CLASS = 48
BRIEF = 0.25
"""Somebody who is seen for under this share of the longest time is no partner."""


@dataclass(frozen=True)
class RunData:
    """The splits of a run, with what is known of their clips.

    Attributes:
        splits: By name.
        hashes: Those of each split's clips.
        seen: Hashes of all that the model learns from or is validated on.
        classes: The name of each class.
        record: What a run's settings say of the data.
        names: The split, as the run stores it.
        notes: What the run's first lines say.
        augmentation: The random transforms that the training set came with.
    """

    splits: dict[str, Selection]
    hashes: dict[str, Hashes]
    seen: np.ndarray
    classes: list[str]
    record: dict[str, Any]
    names: Names
    notes: list[str]
    augmentation: list[SkeletonTransform]

    @classmethod
    def of(
        cls, data: Splits, share: float, init: TrainedModel | None, stored: Names | None
    ) -> Self:
        """If the data has no validation split, ``share`` of the training clips become
        one; or those that a ``stored`` split names."""
        if len(data.classes) < 2 and not data.has_events:
            raise ValueError(f"Training needs two classes or more (got {data.classes})")
        own = getattr(data.train, "classes", [])
        # Names that the user gives for as many classes stand for the data set's own.
        matched: list[str] | int = (
            own if len(own) == len(data.classes) else data.classes
        )
        if not own and data.classes == numbered(len(data.classes)):
            matched = len(data.classes)
        kind = Recordings if data.has_events else Selection
        splits = {key: kind.of(clips, matched) for key, clips in data.present.items()}
        augmentation = _augmentation(splits)
        splits = {name: replace(own, transform=None) for name, own in splits.items()}
        hashes = {name: split.hashes() for name, split in splits.items()}
        record: dict[str, Any] = {"description": data.description, **data.source}
        notes, unused = (
            list(data.notes),
            list(stored["unused"] if stored else data.unused),
        )

        if share and "validation" not in splits:
            whole, theirs = splits["train"], hashes["train"]
            if stored is None:
                out = whole.hold_out(theirs, share)
                held, gap = out.held, out.gap
                record["held_out"] = out.method(getattr(data.train, "group", "subject"))
                notes.append(
                    f"Validation clips are held out of training, {record['held_out']}"
                )
                notes += out.notes(data.classes, "validation")
                unused += whole.where(gap).names
            else:
                held, gap = (
                    np.isin(whole.names, n) for n in (stored["validation"], unused)
                )
            for name, mask in ("train", ~(held | gap)), ("validation", held):
                splits[name], hashes[name] = whole.where(mask), theirs.where(mask)
        names = {
            key: splits[key].names if key in splits else []
            for key in ("train", "validation", "test")
        }

        seen = [own.to_remember() for name, own in hashes.items() if name != "test"]
        if "validation" in splits:
            notes += _part_from_test(splits, hashes)
        fingerprint = hashlib.sha256(ascii(data.classes).encode())
        for name, split in splits.items():
            split.check_trained_in(splits["train"], data.classes)
            fingerprint.update(hashes[name].clips.tobytes() + split.truth)
        record["clips"] = {name: len(split) for name, split in splits.items()}
        record["sha256"] = fingerprint.hexdigest()
        if init is not None:
            seen.append(init.trained_on.numpy())
            splits = {name: split.through(init.admit) for name, split in splits.items()}
        known, names["unused"] = np.unique(np.hstack(seen)), unused
        return cls(
            splits, hashes, known, data.classes, record, names, notes, augmentation
        )

    def duplicate(self, split: str) -> np.ndarray:
        """Whether each clip of ``"test"`` or ``"validation"`` was seen before, whole
        or in part."""
        before = self.seen if split == "test" else self.hashes["train"].to_remember()
        return self.hashes[split].among(before)

    def recognizer(self, member: Member) -> Recognizer:
        clips = self.splits["train"].sample(CLIPS_MEASURED)
        window = statistics.median_high(clip.num_frames for clip in clips)
        seen = torch.from_numpy(self.seen)
        profile = (
            replace(self.profile, sizes=None) if member.ignores_unit else self.profile
        )
        return Recognizer(
            [member], self.classes, self.dimensions, window, seen, profile
        )

    @cached_property
    def dimensions(self) -> int:
        return self.splits["train"].sample(1)[0].x.size(-1)

    def duration(self, min_confidence: float) -> Duration:
        return Duration.of(self.splits["train"].sample(CLIPS_MEASURED), min_confidence)

    @cached_property
    def profile(self) -> Profile:
        sample = self._sample_of_each_class
        formats = getattr(sample.clips, "formats", {})
        return Profile.of(sample, formats)

    @cached_property
    def people(self) -> int:
        """The most people that a class's usual clip has."""
        sample = self._sample_of_each_class
        counts = np.array([_count_people(clip) for clip in sample])
        own = (counts[sample.y == label].tolist() for label in np.unique(sample.y))
        return max(map(statistics.median_high, own))

    @cached_property
    def _sample_of_each_class(self) -> Selection:
        train = self.splits["train"]
        order, mask = train.y.argsort(kind="stable"), np.zeros(len(train), bool)
        for rows in np.split(order, np.flatnonzero(np.diff(train.y[order])) + 1):
            mask[rows[np.linspace(0, len(rows) - 1, CLIPS_OF_A_CLASS).astype(int)]] = (
                True
            )
        return train.where(mask)

    def __str__(self) -> str:
        counts = ", ".join(f"{len(own):,} {name}" for name, own in self.splits.items())
        title = f"{self.record['description']}: {len(self.classes)} classes; {counts}"
        return "\n  ".join([title, *self.notes])


def _augmentation(splits: dict[str, Selection]) -> list[SkeletonTransform]:
    """A model file would lack any other transform that a data set has."""
    for name, split in splits.items():
        for step in steps_of(split.transform):
            if name != "train" or not getattr(step, "is_random", False):
                raise ValueError(
                    f"The {name} set has the transform {step}, which the model file "
                    "would lack. Give raw clips, and put it in the recipe's 'steps'"
                )
    return steps_of(splits["train"].transform)


def _count_people(clip: SkeletonData) -> int:
    frames = clip.dense_confidence().any(-1).sum(1)
    return int((frames >= BRIEF * frames.max()).sum())


def _part_from_test(
    splits: dict[str, Selection], hashes: dict[str, Hashes]
) -> list[str]:
    """A copy of a test clip must not pick a learning rate or a fusion weight, and
    fusion tells the two splits apart by their clips' names. Returns notes."""
    validation, test = splits["validation"], splits.get("test")
    is_copy = np.isin(hashes["validation"].clips, hashes["test"].clips if test else [])
    if not (validation := validation.where(~is_copy)):
        raise ValueError("There are too few training clips to hold any out")
    if test and not set(test.names).isdisjoint(validation.names):
        validation = replace(
            validation, names=[f"validation/{n}" for n in validation.names]
        )
    splits["validation"], hashes["validation"] = (
        validation,
        hashes["validation"].where(~is_copy),
    )
    note = f"Not used: {is_copy.sum():,} validation clips that equal a test clip"
    return [note] if is_copy.any() else []
