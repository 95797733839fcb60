"""Transforms that decide who and what in a raw clip counts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.base import Nodes, SkeletonTransform, zero_missing

# Movement multiplies a person's weight by up to 1 + GAIN. Half of that is reached
# when their joints stray by this share of their size, which is well above jitter.
GAIN, STRAY = 1.5, 0.07
_TINY = 1e-30


@dataclass
class DropUnsureJoints(SkeletonTransform):
    """Marks a joint as missing if its confidence is below ``threshold``."""

    threshold: float
    selects_nodes = True
    role = "clean"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        return zero_missing(x, confidence * (confidence >= self.threshold))


@dataclass
class MainPeople(SkeletonTransform):
    """Keeps the ``count`` people who matter most, and puts the main one first.

    A person's weight is their size, summed over the frames that they are in. Movement
    raises it up to 2.5 times, so the actor outranks a still person who is somewhat
    larger, but a distant passer-by does not outrank a still actor.
    """

    count: int
    selects_nodes = True
    role = "clean"

    def __post_init__(self) -> None:
        if self.count < 1:
            raise ValueError(f"{self} needs to keep at least one person")

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        if not torch.compiler.is_exporting() and x.size(-4) == 1:
            return x, confidence
        weight = _weights(x, confidence.sign().unsqueeze(-1))
        # By comparing pairs, since a stable sort does not export.
        slots = torch.arange(x.size(-4), device=x.device)
        own, other = weight.unsqueeze(-1), weight.unsqueeze(-2)
        rank = ((other > own) | ((other == own) & (slots < slots[:, None]))).sum(-1)
        order = (rank.unsqueeze(-2) == slots[:, None]).to(x.dtype).argmax(-1)
        order = order[..., None, None].expand_as(confidence)
        kept = confidence.gather(-3, order) * (slots < self.count)[:, None, None]
        return zero_missing(x.gather(-4, order.unsqueeze(-1).expand_as(x)), kept)


def _weights(x: Tensor, seen: Tensor) -> Tensor:
    def variance(axis: int) -> Tensor:
        mean = x.sum(axis, keepdim=True) / seen.sum(axis, keepdim=True).clamp(min=1)
        return ((x - mean) * seen).square().sum((-3, -2, -1)) / count.clamp(min=1)

    count = seen.sum((-3, -2, -1))
    size, movement = variance(-2), variance(-3)
    gain = GAIN * movement / (movement + STRAY**2 * size + _TINY)
    return count * (size.sqrt() + _TINY) * (1 + gain)
