"""Transforms that remove where a person stands, how they face, and their size."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.base import (
    Nodes,
    SkeletonTransform,
    require_coordinates,
    zero_missing,
)

_CLIP = (-4, -3, -2)
_TINY = 1e-12


@dataclass
class Center(SkeletonTransform):
    """Moves the main person's origin joint to zero, and other people with it.

    If that joint is never seen, the mean of the seen ones takes its place.

    Args:
        frame: ``"first"`` uses the first frame in which it is seen, and keeps
            the trajectory. ``"each"`` centres every frame, on the position last
            seen.
    """

    frame: Literal["first", "each"] = "first"
    role = "place"

    def __post_init__(self) -> None:
        if self.frame not in ("first", "each"):
            raise ValueError(f"'frame' must be 'first' or 'each' (got {self.frame!r})")

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        joint = layout.center if layout.origin is None else layout.origin
        main, seen = x[..., :1, :, :, :], confidence[..., :1, :, :, None].sign()
        origin, origin_seen = main.narrow(-2, joint, 1), seen.narrow(-2, joint, 1)
        count = seen.sum(-2, keepdim=True)
        usable = origin_seen.amax(-3, keepdim=True) > 0
        origin = origin.where(usable, main.sum(-2, keepdim=True) / count.clamp(min=1))
        origin_seen = origin_seen.where(usable, count.sign())
        pick = _first_seen if self.frame == "first" else _last_seen
        return zero_missing(x - pick(origin, origin_seen), confidence)


@dataclass
class AlignAxes(SkeletonTransform):
    """Rotates a 3D clip about zero so that the main person stands along +z, with
    the right shoulder towards +x, in the first frame that shows those joints.

    A clip in which they give no direction is left as it is.
    """

    role = "place"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        up, across = map(unit, first_trunk(self, x, confidence, layout))
        forward = torch.linalg.cross(up, across)
        defined = forward.norm(dim=-1, keepdim=True).unsqueeze(-1) > 1e-4
        forward = unit(forward)
        axes = torch.stack([torch.linalg.cross(forward, up), forward, up], dim=-1)
        axes = axes.where(defined, torch.eye(3, dtype=x.dtype, device=x.device))
        return rotated(x, axes), confidence


@dataclass
class NormalizeScale(SkeletonTransform):
    """Divides by the people's size, so that pixels, metres and millimetres agree.

    The size is the root-mean-square distance of a joint from the mean of its
    person's joints in that frame.
    """

    role = "scale"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        size = body_size(x, confidence)
        return x / size.where(size > _TINY, 1), confidence


@dataclass
class NormalizeRange(SkeletonTransform):
    """Maps each axis to [-1, 1] by its range over the clip; a constant one to 0."""

    role = "scale"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        low, high = seen_range(x, confidence)
        radius = (high - low) / 2
        scaled = (x - (high + low) / 2) / radius.where(radius > _TINY, 1)
        return zero_missing(scaled, confidence)


def body_size(x: Tensor, confidence: Tensor) -> Tensor:
    seen = confidence.sign().unsqueeze(-1)
    count = seen.sum(-2, keepdim=True)
    offset = (x - x.sum(-2, keepdim=True) / count.clamp(min=1)) * seen
    total = offset.square().sum((*_CLIP, -1), keepdim=True)
    return (total / count.sum(_CLIP, keepdim=True).clamp(min=1)).sqrt()


def seen_range(x: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and the highest value on each axis, over a clip's seen joints."""
    seen, far = confidence.unsqueeze(-1) > 0, torch.finfo(x.dtype).max / 4
    low = x.where(seen, far).amin(_CLIP, keepdim=True)
    return low, x.where(seen, -far).amax(_CLIP, keepdim=True)


def first_trunk(
    transform: object, x: Tensor, confidence: Tensor, layout: Layout
) -> tuple[Tensor, Tensor]:
    """The main person's spine and shoulder line, in the first frame that has both."""
    require_coordinates(transform, x, 3)
    if layout.spine is None or layout.shoulders is None:
        raise ValueError(f"{transform} needs 'spine' and 'shoulders' in {layout}")
    joints = torch.tensor([*layout.spine, *layout.shoulders], device=x.device)
    seen = confidence[..., :1, :, :].index_select(-1, joints).amin(-1).sign()
    pose = x[..., :1, :, :, :].index_select(-2, joints)
    lower, upper, left, right = _first_seen(pose, seen[..., None, None]).unbind(-2)
    return upper - lower, right - left


def rotated(x: Tensor, matrix: Tensor) -> Tensor:
    """Each clip times its own ``[..., 1, 1, 3, 3]`` matrix."""
    return (x.flatten(-4, -2) @ matrix.flatten(-4, -2)).view(x.shape)


def unit(vector: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vector, dim=-1, eps=_TINY)


def _first_seen(values: Tensor, seen: Tensor) -> Tensor:
    """The first frame (axis -3) of ``values`` in which ``seen`` is one."""
    first = seen.argmax(-3, keepdim=True)
    return values.gather(-3, first.expand(*values.shape[:-3], 1, *values.shape[-2:]))


def _last_seen(values: Tensor, seen: Tensor) -> Tensor:
    """For each frame, the latest one seen; or before any is, the first."""
    rank = (seen.long().cumsum(-3) - 1).clamp(min=0).expand_as(values)
    in_order = torch.zeros_like(values).scatter_add(-3, rank, values * seen)
    return in_order.gather(-3, rank)
