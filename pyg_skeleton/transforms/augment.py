"""Augmenting poses. Rotation, scaling and mirroring are about zero, so centre first.

Random transforms draw from torch's global generator, once for each clip.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.base import (
    Nodes,
    SkeletonTransform,
    require_coordinates,
    zero_missing,
)
from pyg_skeleton.transforms.spatial import body_size


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape).double()


def _times(x: Tensor, matrix: Tensor) -> Tensor:
    return (x.flatten(-4, -2) @ matrix.to(x)).view(x.shape)


@dataclass
class RandomRotate(SkeletonTransform):
    """Rotates a 3D clip about x, then y, then z, or a 2D clip in its plane.

    Args:
        degrees: The largest angle either way; for 3D, optionally one for each
            axis.
    """

    degrees: float | Sequence[float]
    is_random = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        require_coordinates(self, x, 2, 3)
        planes = [(1, 2), (2, 0), (0, 1)] if x.size(-1) == 3 else [(0, 1)]
        limits = np.ravel(self.degrees).tolist()
        if len(limits) == 1:
            limits *= len(planes)
        if len(limits) != len(planes):
            raise ValueError(f"{self} needs {len(planes)} angles in {x.size(-1)}D")

        clips = x.shape[:-4]
        matrix = eye = np.tile(np.eye(x.size(-1)), (*clips, 1, 1))
        for (i, j), limit in zip(planes, limits, strict=True):
            angle, turn = np.radians(uniform(-limit, limit, *clips).numpy()), eye.copy()
            turn[..., i, i] = turn[..., j, j] = np.cos(angle)
            turn[..., i, j], turn[..., j, i] = np.sin(angle), -np.sin(angle)
            matrix = matrix @ turn
        return _times(x, torch.from_numpy(matrix)), confidence


@dataclass
class RandomScale(SkeletonTransform):
    """Multiplies a clip by one factor, uniform between the two ``scales``."""

    scales: tuple[float, float]
    is_random = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        return x * uniform(*self.scales, *x.shape[:-4], 1, 1, 1, 1).to(x), confidence


@dataclass
class RandomShear(SkeletonTransform):
    """Stretches and shears a clip: adds up to ``amount``, either way, to each entry
    of the identity matrix."""

    amount: float
    is_random = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        require_coordinates(self, x, 2, 3)
        change = uniform(-self.amount, self.amount, *x.shape[:-4], *[x.size(-1)] * 2)
        return _times(x, torch.eye(x.size(-1)) + change), confidence


@dataclass
class RandomDrift(SkeletonTransform):
    """Moves a clip along at a steady speed, as if the people or the camera walked.

    Args:
        speed: The highest along each axis, in the sizes of :class:`NormalizeScale` a
            frame. Most draws are far slower.
    """

    speed: float = 0.1
    is_random = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        draws = uniform(-1, 1, *x.shape[:-4], 1, 1, 1, x.size(-1)) ** 3
        time = torch.arange(x.size(-3)).view(-1, 1, 1)
        way = (self.speed * draws * time).to(x) * body_size(x, confidence)
        return zero_missing(x + way, confidence)


@dataclass
class RandomDropJoints(SkeletonTransform):
    """Marks each joint as missing throughout a clip, with probability ``p``. A person
    who would have none left keeps all."""

    p: float = 0.1
    is_random = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        draws = uniform(0, 1, *x.shape[:-4], 1, 1, x.size(-2)).to(x.device)
        kept = confidence * (draws >= self.p)
        is_left = kept.sum((-2, -1), keepdim=True) > 0
        return zero_missing(x, kept.where(is_left, confidence))


@dataclass
class Flip(SkeletonTransform):
    """Mirrors a clip: negates one ``axis``, and swaps left and right joints."""

    axis: int = 0
    selects_nodes, role = True, "mirror"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        require_coordinates(self, x, 2, 3)
        mirror = layout.mirror.to(x.device)
        sign = x.new_ones(x.size(-1))
        sign[self.axis] = -1
        return x.index_select(-2, mirror) * sign, confidence.index_select(-1, mirror)


@dataclass
class RandomFlip(SkeletonTransform):
    """:class:`Flip` with probability ``p``."""

    p: float = 0.5
    axis: int = 0
    selects_nodes = is_random = True
    role = "mirror"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        flips = uniform(0, 1, *x.shape[:-4]) < self.p
        out, seen = x.clone(), confidence.clone()
        out[flips], seen[flips] = Flip(self.axis).apply(x[flips], seen[flips], layout)
        return out, seen
