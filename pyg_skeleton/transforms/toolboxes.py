"""Other tools' preprocessing where it differs from ours, for their weights' sake."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.base import (
    Nodes,
    SkeletonTransform,
    require_coordinates,
    zero_missing,
)
from pyg_skeleton.transforms.spatial import (
    NormalizeRange,
    first_trunk,
    rotated,
    seen_range,
    unit,
)
from pyg_skeleton.transforms.streams import Streams
from pyg_skeleton.transforms.temporal import take_frames


@dataclass
class TiltAxes(SkeletonTransform):
    """2s-AGCN's and pyskl's :class:`AlignAxes`: the shortest rotation of the spine onto
    z, and then that of the shoulders onto x, which can tilt the spine again."""

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        spine, shoulders = first_trunk(self, x, confidence, layout)
        upright = _shortest_rotation(spine, axis=2)
        shoulders = (shoulders.unsqueeze(-2) @ upright).squeeze(-2)
        return rotated(x, upright @ _shortest_rotation(shoulders, axis=0)), confidence


def _shortest_rotation(vector: Tensor, axis: int) -> Tensor:
    """As two reflections. A vector that is zero, or opposite to the axis, gets none."""
    eye = torch.eye(3, dtype=vector.dtype, device=vector.device)
    halfway = unit(vector) + eye[axis]
    normal = unit(halfway).unsqueeze(-1)
    rotation = (eye - 2 * normal * normal.mT) * (1 - 2 * eye[axis])
    return rotation.where(halfway.norm(dim=-1)[..., None, None] > 1e-6, eye)


@dataclass
class NormalizeImage(SkeletonTransform):
    """Moves the middle of the image to zero, and its edges to ``±radius``.

    With ``or_fractions``, a clip that lies within 0 to 1 is taken as fractions of it.
    """

    width: float
    height: float
    radius: float = 1.0
    or_fractions: bool = False

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        require_coordinates(self, x, 2)
        half = x.new_tensor([self.width / 2, self.height / 2])
        if self.or_fractions:
            half = half.where(x.abs().amax((-4, -3, -2, -1), keepdim=True) > 2, 0.5)
        return zero_missing((x / half - 1) * self.radius, confidence)


@dataclass
class NormalizePixels(SkeletonTransform):
    """pyskl's :class:`NormalizeRange` for hands, which leaves a clip as it is unless
    each axis spans more than ten, as only pixels do."""

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        low, high = seen_range(x, confidence)
        is_pixels = (high - low).amin(-1, keepdim=True) > 10
        scaled, _ = NormalizeRange().apply(x, confidence, layout)
        return scaled.where(is_pixels, x), confidence


@dataclass
class TrimEnds(SkeletonTransform):
    """Cuts a fortieth of the frames, rounded down, from each end, as CTR-GCN does."""

    selects_nodes, takes_batches = True, False

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        cut = x.size(-3) // 40
        return take_frames(x, confidence, cut + torch.arange(x.size(-3) - 2 * cut))


@dataclass
class ToolboxStream(SkeletonTransform):
    """One of :class:`Streams`, as the toolboxes make it: a missing joint counts as a
    joint at zero, and their bones of COCO and OpenPose-18 hang from the nose.

    Args:
        name: The stream.
        score: Whether the confidence becomes a last channel. That of a difference is
            the mean of the two.
    """

    name: str
    score: bool = False
    role, takes_batches = "stream", False

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        if layout.name == "coco17":
            bones = [
                bone for bone in layout.bones if sorted(bone) not in ([5, 11], [6, 12])
            ]
            layout = replace(layout, bones=[*bones, (0, 11), (0, 12)])
        elif layout.name == "openpose18":
            layout = replace(layout, root=0)
        out, _ = Streams(self.name).apply(x, torch.ones_like(confidence), layout)
        score = confidence
        if self.name.startswith("bone"):
            score = (score + score.index_select(-1, layout.parents.to(x.device))) / 2
        if self.name.endswith("motion"):
            means = (score[..., :-1, :] + score[..., 1:, :]) / 2
            score = torch.nn.functional.pad(means, (0, 0, 0, 1))
        out = torch.cat([out, score.unsqueeze(-1)], -1) if self.score else out
        return out, confidence.maximum(out.abs().amax(-1).sign())
