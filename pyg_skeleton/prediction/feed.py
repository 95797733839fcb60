"""From a recording's frames to each frame's probabilities, a few frames at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module

from pyg_skeleton.io.tracking import Seats
from pyg_skeleton.models.causal import ABSENT, of_anybody
from pyg_skeleton.nn.recent_frames import Memory, with_past
from pyg_skeleton.transforms import SkeletonTransform
from pyg_skeleton.transforms.base import Nodes
from pyg_skeleton.transforms.temporal import between


class FrameScorer(Module):
    """Raw ``[M, T, V, C]`` frames to ``[T, labels]`` probabilities, each of which is
    about the frame ``look_ahead`` before it. It starts on a frame with nobody.

    Log-odds are averaged over ``smoothing`` frames either way. A person counts only if
    they are seen within ``look_ahead`` frames.
    """

    def __init__(
        self, network: Any, steps: Sequence[SkeletonTransform], smoothing: int
    ) -> None:
        super().__init__()
        self.network, self.steps, self.layout = network, steps, network.layout
        self.smoothing, self.look_ahead = smoothing, network.delay + smoothing

    def forward(
        self, x: Tensor, confidence: Tensor, memory: Memory | None = None
    ) -> Tensor:
        x = with_past(x, 1, memory, "x")  # Motion needs the frame before.
        confidence = with_past(confidence, 1, memory, "confidence")
        for step in self.steps:
            x, confidence = step.apply(x, confidence, self.layout)
        odds = self.network.forward_people(x[:, 1:], memory)
        odds = _around(odds, self.smoothing, memory, "odds").mean(-1)
        seen = _around(confidence[:, 1:].amax(2, True), self.look_ahead, memory, "seen")
        return of_anybody(odds.where(seen.amax(-1) > 0, ABSENT)).softmax(1)


def _around(x: Tensor, reach: int, memory: Memory | None, key: str) -> Tensor:
    return with_past(x, 2 * reach, memory, key).unfold(1, 2 * reach + 1, 1)


class Feed:
    """One recording on its way through a scorer. How it is cut into parts changes the
    result by rounding alone. ``pace`` of its frames make one of the scorer's."""

    @torch.inference_mode()
    def __init__(self, scorer: FrameScorer, dimensions: int, pace: float) -> None:
        self.scorer, self.pace, self.seats = scorer, pace, Seats()
        self.like = next(scorer.parameters())
        self.joints = scorer.layout.num_joints, dimensions
        self.received = self.scored = 0
        self.idle: Memory = {}
        scorer(*self._nobody(1, 1), self.idle)
        self.idle |= {
            "raw x": self.idle["x"],
            "raw confidence": self.idle["confidence"],
        }
        self.memory = dict(self.idle)

    @torch.inference_mode()
    def push(self, x: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """The probabilities of those frames whose look-ahead is now complete."""
        seated = self.seats.arrange(x, confidence)
        nodes, seen = (torch.from_numpy(own).to(self.like) for own in seated)
        if new := len(nodes) - len(self.memory["x"]):  # Their past had nobody in it.
            for key, past in self.memory.items():
                self.memory[key] = torch.cat([past, *[self.idle[key]] * new])
        self.received += nodes.size(1)
        return self._score(
            *(self._at_pace(nodes, seen) if self.pace != 1 else (nodes, seen))
        )

    @torch.inference_mode()
    def finish(self) -> np.ndarray:
        """Those of the last frames."""
        return self._score(*self._nobody(len(self.memory["x"]), self.scorer.look_ahead))

    def _score(self, x: Tensor, confidence: Tensor) -> np.ndarray:
        if not x.size(1):
            return np.zeros((0, 1))
        early = max(0, self.scorer.look_ahead - self.scored)
        self.scored += x.size(1)
        return self.scorer(x, confidence, self.memory).cpu().numpy()[early:]

    def _at_pace(self, x: Tensor, confidence: Tensor) -> Nodes:
        first = self.received - x.size(1) - 1
        x = with_past(x, 1, self.memory, "raw x")
        confidence = with_past(confidence, 1, self.memory, "raw confidence")
        numbers = torch.arange(self.scored, math.ceil(self.received / self.pace) + 1)
        at = numbers.double() * self.pace
        at = at[at <= self.received - 1] - first
        return between(x, confidence, at.long(), at.ceil().long(), at.frac())

    def _nobody(self, slots: int, frames: int) -> Nodes:
        x = self.like.new_zeros(slots, frames, *self.joints)
        return x, x[..., 0]
