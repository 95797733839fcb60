"""How long a clip lasts, which resampling erases, as one more input channel."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pyg_skeleton.data import Rate, SkeletonData

# Clips that differ by less than a tenth are of one length.
MIN_SPREAD = 0.1
LIMIT = 2.0


@dataclass(frozen=True)
class Duration:
    """The logarithm of the time in which somebody is seen, standardised on the training
    clips. It is cut off at two deviations, which bounds what an odd clip can do.

    Attributes:
        frames: The number of frames with a person in the usual training clip.
        step: The step between that clip's frame numbers.
        fps: Its frame rate, if known.
        spread: The standard deviation of the logarithm.
        min_confidence: Joints below it do not make a person.
    """

    frames: float
    step: float = 1
    fps: float | None = None
    spread: float = 1.0
    min_confidence: float = 0.0

    def __post_init__(self) -> None:
        if not all(
            0 < n < 1e9 for n in (self.frames, self.step, self.fps or 1, self.spread)
        ):
            raise ValueError(f"{self} is out of range")

    @classmethod
    def of(cls, clips: Sequence[SkeletonData], min_confidence: float) -> Self:
        rate = statistics.mode(clip.clip_shape.rate or Rate() for clip in clips)
        unit = cls(1, *rate, min_confidence=min_confidence)
        logs = torch.stack(
            [unit._log(c.dense_confidence(), c.clip_shape.rate) for c in clips]
        )
        usual = statistics.median_high(logs.tolist())
        spread = max(float(logs.std(correction=0)), MIN_SPREAD)
        return replace(unit, frames=round(math.exp(usual), 2), spread=spread)

    def measure(self, confidence: Tensor, rate: Rate | None = None) -> Tensor:
        """For a raw clip's ``[M, T, V]``; by default at the training clips' rate."""
        return (self._log(confidence, rate) / self.spread).clamp(-LIMIT, LIMIT)

    def of_clip(self, clip: SkeletonData) -> Tensor:
        return self.measure(clip.dense_confidence(), clip.clip_shape.rate)

    def _log(self, confidence: Tensor, rate: Rate | None) -> Tensor:
        pace = Rate(self.step, self.fps).over(rate) if rate else 1
        seen = (confidence * (confidence >= self.min_confidence)).sum((0, 2)).sign()
        return (seen.sum().clamp(min=1) * (pace / self.frames)).log()


def with_channel(x: Tensor, value: Tensor) -> Tensor:
    """``x`` with a last channel that is ``value``, which broadcasts to it."""
    return torch.cat([x, value.to(x).expand(*x.shape[:-1], 1)], -1)
