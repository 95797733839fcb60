"""Each clip's class scores, the figures that follow from them, and their file."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from pyg_skeleton._utils.arrays import NPZ_ERRORS, open_npz
from pyg_skeleton._utils.classes import numbered
from pyg_skeleton._utils.files import PathArg, check_version, reading, write_whole

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """One row of class scores for each clip.

    Args:
        values: ``[clips, classes]``.
        y: Each clip's true class, if known.
        names: Each clip's id, if known.
        classes: Each class's name, if known.
        duplicate: Whether each clip equals a training clip or shares frames with one,
            if known.
        kind: ``"logits"`` or ``"probabilities"``.
    """

    values: np.ndarray
    y: np.ndarray | None = None
    names: Sequence[str] | None = None
    classes: Sequence[str] | None = None
    duplicate: np.ndarray | None = None
    kind: Literal["logits", "probabilities"] = "logits"

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or not self.values.size:
            raise ValueError(f"Scores must be [clips, classes] ({self.values.shape})")
        clips, classes = self.values.shape
        sizes = {"y": clips, "names": clips, "duplicate": clips, "classes": classes}
        for key, size in sizes.items():
            if (given := getattr(self, key)) is not None and len(given) != size:
                raise ValueError(
                    f"{clips} clips of {classes} classes cannot have {len(given)} "
                    f"{'labels' if key == 'y' else key}"
                )
        if len(bad := np.flatnonzero(~np.isfinite(self.values).all(1))):
            raise ValueError(f"The scores of {self._clip(int(bad[0]))} are not finite")
        y = np.zeros(0) if self.y is None else self.y
        if len(bad := np.flatnonzero((y < 0) | (y >= classes))):
            row = int(bad[0])
            raise ValueError(
                f"The label of {self._clip(row)} is {y[row]}, and the classes "
                f"are 0 to {classes - 1}"
            )

    @property
    def labels(self) -> np.ndarray:
        """``y``, which must be known."""
        if self.y is None:
            raise ValueError("These scores have no labels. Give a file of labels")
        return self.y

    @property
    def correct(self) -> np.ndarray:
        """Whether each clip's best class is its true one."""
        return self.values.argmax(1) == self.labels

    @property
    def accuracy(self) -> float:
        """Top-1, as a fraction."""
        return float(self.correct.mean())

    def top_k(self, k: int) -> float:
        """The share of clips whose class is among the ``k`` best."""
        y = self.labels[:, None]
        own = np.take_along_axis(self.values, y, 1)
        earlier = np.arange(self.values.shape[1]) < y  # These win a tie, as in argmax.
        ahead = np.where(earlier, self.values >= own, self.values > own)
        return float((ahead.sum(1) < k).mean())

    def confusion(self) -> np.ndarray:
        """Counts of clips, as ``[true class, predicted class]``."""
        size = self.values.shape[1]
        cells = self.labels * size + self.values.argmax(1)
        return np.bincount(cells, minlength=size * size).reshape(size, size)

    def softmax(self) -> Self:
        """These scores as probabilities."""
        if self.kind == "probabilities":
            return self
        odds = np.exp(self.values - self.values.max(1, keepdims=True))
        odds /= odds.sum(1, keepdims=True)
        return replace(self, values=odds, kind="probabilities")

    def take(self, rows: np.ndarray) -> Self:
        """The clips at these positions."""
        return replace(
            self,
            values=self.values[rows],
            y=None if self.y is None else self.y[rows],
            names=None if self.names is None else [self.names[row] for row in rows],
            duplicate=None if self.duplicate is None else self.duplicate[rows],
        )

    def metrics(self) -> dict[str, Any]:
        """All figures, as plain data. One that has no clips is ``None``."""
        confusion, accuracy = self.confusion(), self.accuracy
        figures: dict[str, Any] = {
            "accuracy": accuracy,
            "standard_error": math.sqrt(accuracy * (1 - accuracy) / len(self)),
            "top5": self.top_k(5),
            "clips": len(self),
        }
        if self.duplicate is not None:
            rest = self.correct[~self.duplicate]
            figures["duplicates"] = len(self) - len(rest)
            figures["accuracy_without_duplicates"] = _share(rest.sum(), len(rest))
        classes = self.classes or numbered(len(confusion))
        shares = map(_share, confusion.diagonal(), confusion.sum(1))
        figures["per_class"] = dict(zip(classes, shares, strict=True))
        figures["mean_class_accuracy"] = mean_of(figures["per_class"])
        return figures | {"confusion": confusion.tolist()}

    def save(self, path: PathArg) -> None:
        """Writes an ``.npz`` file: ``version``, and each field that is known."""
        known = {key: value for key, value in vars(self).items() if value is not None}
        np.savez(content := io.BytesIO(), version=FORMAT_VERSION, **known)
        write_whole(path, content.getvalue())

    @classmethod
    def load(cls, path: PathArg) -> Self:
        """Reads a file that :meth:`save` has written."""
        with reading(path, *NPZ_ERRORS), open_npz(path) as file:
            if "version" not in file:
                raise ValueError("this is not a pyg-skeleton score file")
            check_version(file, FORMAT_VERSION)
            arrays: dict[str, Any] = {
                key: file[key] for key in file.files if key != "version"
            }
            texts = arrays.keys() & {"names", "classes", "kind"}
            return cls(**arrays | {key: arrays[key].tolist() for key in texts})

    def _clip(self, row: int) -> str:
        return f"clip {row if self.names is None else self.names[row]}"

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        accuracy = "" if self.y is None else f", accuracy={self.accuracy:.4f}"
        return f"Scores({len(self)} clips, {self.kind}{accuracy})"


def mean_of(per_class: Mapping[str, float | None]) -> float:
    """The mean over the classes that have clips."""
    return float(np.mean([share for share in per_class.values() if share is not None]))


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
