"""A run's clips, checked, and divided so that the test split steers nothing."""

import hashlib
import statistics
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from pyg_skeleton.checkpoint import Member
from pyg_skeleton.datasets import Splits
from pyg_skeleton.datasets.holdout import hold_out
from pyg_skeleton.recognizer import Recognizer
from pyg_skeleton.training.split import Split, classes_of

CLIPS_MEASURED = 256


@dataclass(frozen=True)
class RunData:
    """The splits of a run, with what is known of their clips.

    Attributes:
        splits: By name.
        digests: Those of each split's clips.
        seen: The digests of all clips that the model learns from or is validated on.
        classes: The name of each class.
        record: What a run's settings say of the data.
    """

    splits: dict[str, Split]
    digests: dict[str, np.ndarray]
    seen: np.ndarray
    classes: list[str]
    record: dict[str, Any]

    @classmethod
    def of(cls, data: Splits, share: float, init: Recognizer | None) -> Self:
        """``share`` of the training clips validate, if the data has no such split."""
        classes = classes_of(data.train, len(data.classes))
        if len(classes) < 2:
            raise ValueError(f"Training needs two classes or more (got {data.classes})")
        splits = {key: Split.of(clips, classes) for key, clips in data.present.items()}
        record: dict[str, Any] = {"description": data.description, **data.source}
        if share and "validation" not in splits:
            whole = splits["train"]
            held, method = hold_out(whole.y.tolist(), whole.subjects(), share)
            splits |= {"train": whole.where(~held), "validation": whole.where(held)}
            record["held_out"] = method

        digests = {name: split.digests() for name, split in splits.items()}
        seen = [own for name, own in digests.items() if name != "test"]
        if "validation" in splits:
            # A copy of a test clip must not pick a learning rate or a fusion weight.
            clean = ~np.isin(digests["validation"], digests.get("test", []))
            validation = splits["validation"].where(clean)
            splits["validation"] = _named_apart(validation, splits.get("test"))
            digests["validation"] = digests["validation"][clean]

        fingerprint = hashlib.sha256(ascii(data.classes).encode())
        for name, split in splits.items():
            split.check_trained_in(splits["train"], data.classes)
            fingerprint.update(digests[name].tobytes() + split.y.tobytes())
        record["clips"] = {name: len(split) for name, split in splits.items()}
        record["sha256"] = fingerprint.hexdigest()
        if init is not None:
            seen.append(init.trained_on.numpy())
            splits = {name: split.through(init.admit) for name, split in splits.items()}
        return cls(splits, digests, np.unique(np.hstack(seen)), data.classes, record)

    def duplicate(self, split: str) -> np.ndarray:
        """Whether each clip of ``"test"`` or ``"validation"`` was seen before."""
        before = self.seen if split == "test" else self.digests["train"]
        return np.isin(self.digests[split], before)

    def recognizer(self, member: Member) -> Recognizer:
        clips = self.splits["train"].sample(CLIPS_MEASURED)
        window = statistics.median_high(clip.num_frames for clip in clips)
        dimensions, seen = clips[0].x.size(-1), torch.from_numpy(self.seen)
        return Recognizer([member], self.classes, dimensions, window, seen)

    def __str__(self) -> str:
        counts = ", ".join(f"{len(own):,} {name}" for name, own in self.splits.items())
        text = f"{self.record['description']}: {len(self.classes)} classes; {counts}"
        if method := self.record.get("held_out"):
            text += f". Validation clips are held out of training, {method}"
        return text


def _named_apart(validation: Split, test: Split | None) -> Split:
    """With names that no test clip has, since fusion tells them apart by name."""
    if not validation:
        raise ValueError("There are too few training clips to hold any out")
    if test is None or set(test.names).isdisjoint(validation.names):
        return validation
    return replace(validation, names=[f"validation/{n}" for n in validation.names])
