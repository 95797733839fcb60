"""From each frame's probabilities to events, as the frames come."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyg_skeleton.models.causal import PHASES

# Chunks of other sizes round otherwise, but not within these digits.
DIGITS = 6


@dataclass(frozen=True)
class Event:
    """Something that happened in a recording.

    Attributes:
        label: Its class.
        first_frame: As the file numbers it, or counted from 0.
        last_frame: Likewise. It belongs to the event.
        probability: The mean over its frames of the probability of that class.
        probabilities: The same for every class, the most likely first.
    """

    label: str
    first_frame: int
    last_frame: int
    probability: float
    probabilities: dict[str, float] = field(
        default_factory=dict, repr=False, compare=False
    )


@dataclass(frozen=True)
class Thresholds:
    """How probabilities become events.

    Attributes:
        smoothing: The frames either way over which the network's output is averaged.
        start: An event starts when the probability of any event reaches this.
        end: It ends when that falls below this, or when its first phase is the most
            likely again after its last has been.
        min_frames: A shorter event is dropped.
        min_probability: So is one whose class has a lower mean probability.
    """

    smoothing: int = 2
    start: float = 0.6
    end: float = 0.3
    min_frames: int = 1
    min_probability: float = 0.3

    def __post_init__(self) -> None:
        shares = self.start, self.end, self.min_probability
        if self.smoothing not in range(1000) or not all(0 <= p <= 1 for p in shares):
            raise ValueError(
                f"The probabilities of {self} must be 0 to 1, and its smoothing below "
                "1000"
            )

    def keep(self, frames: float, probability: float) -> bool:
        return frames >= self.min_frames and probability >= self.min_probability


class Found(NamedTuple):
    """An event's frames, up to but without ``stop``, and each class's probability."""

    start: int
    stop: int
    probabilities: np.ndarray

    def named(self, classes: Sequence[str], first: int, last: int) -> Event:
        values = self.probabilities.tolist()
        order = np.argsort(-self.probabilities, kind="stable").tolist()
        ranked = {classes[at]: values[at] for at in order}
        return Event(classes[order[0]], first, last, values[order[0]], ranked)


class Decoder:
    """An event's class is decided at its end, by all of its frames."""

    def __init__(self, num_classes: int, thresholds: Thresholds) -> None:
        self.thresholds, self.frame = thresholds, 0
        self.start: int | None = None
        self.total, self.is_late = np.zeros(num_classes), False

    @property
    def label(self) -> int | None:
        """The most likely class so far of the event that is going on."""
        return None if self.start is None else int(self.total.argmax())

    def push(self, probabilities: np.ndarray) -> list[Found]:
        """Takes ``[frames, 1 + classes * phases]``, and gives the events that end."""
        events, limits = [], self.thresholds
        grid = probabilities[:, 1:].reshape(-1, len(self.total), PHASES)
        actives, phases = 1 - probabilities[:, 0], grid.sum(1).argmax(1)
        frames = zip(actives.tolist(), phases.tolist(), grid.sum(2), strict=True)
        for active, phase, classes in frames:
            if active < limits.end or (self.is_late and phase == 0):
                events += self.close()
            if self.start is None and active >= limits.start:
                self.start = self.frame
            if self.start is not None:
                self.total += classes
                self.is_late |= phase == PHASES - 1
            self.frame += 1
        return events

    def close(self) -> list[Found]:
        """Ends the event that is going on, and gives it unless it is dropped."""
        if (start := self.start) is None:
            return []
        mean = (self.total / (self.frame - start)).round(DIGITS)
        self.start, self.total, self.is_late = None, 0 * self.total, False
        is_kept = self.thresholds.keep(self.frame - start, mean.max())
        return [Found(start, self.frame, mean)] if is_kept else []
