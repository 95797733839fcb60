"""Found events beside the true ones, and the measures of action segmentation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

OVERLAPS = 10, 25, 50


class Timeline(NamedTuple):
    """A recording's events, in order of time. Each is a row with its class, its first
    frame's index and the next one's after its last."""

    name: str
    frames: range
    true: np.ndarray
    found: np.ndarray
    probabilities: Sequence[float] = ()
    fps: float | None = None
    start: float = 0.0

    def labels(self, events: np.ndarray) -> np.ndarray:
        """Each frame's class, or -1."""
        labels = np.full(len(self.frames), -1)
        for label, start, stop in events.tolist():
            labels[start:stop] = label
        return labels

    def hits(self, overlap: float) -> list[int]:
        """The class of each found event whose best match overlaps it by this share of
        their union, and was not taken by an earlier one."""
        taken: dict[int, int] = {}
        labels, starts, stops = self.true.T
        for label, start, stop in self.found.tolist() if len(labels) else []:
            both = np.minimum(stops, stop) - np.maximum(starts, start)
            either = np.maximum(stops, stop) - np.minimum(starts, start)
            shares = both / either * (labels == label)
            if shares.max() >= overlap:
                taken[int(shares.argmax())] = label
        return list(taken.values())

    @property
    def edit_score(self) -> float:
        """One minus the Levenshtein distance of the classes, over the longer length."""
        true, places = self.true[:, 0], np.arange(len(self.true) + 1)
        row = places
        for count, label in enumerate(self.found[:, 0], 1):
            row = np.r_[count, np.minimum(row[1:] + 1, row[:-1] + (true != label))]
            row = np.minimum.accumulate(row - places) + places
        return float(1 - row[-1] / max(len(true), len(self.found), 1))


@dataclass(frozen=True, repr=False, eq=False)
class EventScores:
    """A detector's results on labelled recordings. All figures are fractions.

    Args:
        timelines: One for each recording.
        classes: The name of each class.
        duplicate: Whether each recording shares frames with a training one, if known.
    """

    timelines: Sequence[Timeline]
    classes: Sequence[str]
    duplicate: np.ndarray | None = None

    @property
    def accuracy(self) -> float:
        """The share of all frames that have the right class, or rightly none."""
        right = [t.labels(t.true) == t.labels(t.found) for t in self.timelines]
        return float(np.concatenate(right).mean())

    def f1(self, percent: float = 50) -> float:
        """F1 over all events, of which a hit needs this much overlap."""
        hits = sum(len(own.hits(percent / 100)) for own in self.timelines)
        events = sum(len(own.true) + len(own.found) for own in self.timelines)
        return 2 * hits / events if events else 1.0

    def metrics(self) -> dict[str, Any]:
        """All figures, as plain data. Each class's counts are at 50% overlap."""
        hits, true, found = Counter[int](), Counter[int](), Counter[int]()
        for own in self.timelines:
            hits.update(own.hits(0.5))
            true.update(own.true[:, 0].tolist())
            found.update(own.found[:, 0].tolist())
        counts = {
            name: {
                "found": hits[n],
                "missed": true[n] - hits[n],
                "false": found[n] - hits[n],
            }
            for n, name in enumerate(self.classes)
        }
        return {
            "accuracy": self.accuracy,
            "edit": float(np.mean([own.edit_score for own in self.timelines])),
            **{f"f1@{percent}": self.f1(percent) for percent in OVERLAPS},
            "recordings": len(self.timelines),
            "events": true.total(),
            "duplicates": None if self.duplicate is None else int(self.duplicate.sum()),
            "per_class": counts,
        }

    def __repr__(self) -> str:
        return f"EventScores({len(self.timelines)} recordings, f1@50={self.f1():.4f})"
