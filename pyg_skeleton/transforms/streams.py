from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.base import Nodes, SkeletonTransform, zero_missing
from pyg_skeleton.transforms.temporal import Length, take_frames

STREAMS = ("joint", "bone", "joint_motion", "bone_motion")
"""The names of the streams."""
MAX_BONES = 20.0
"""A longer distance, in bones, is a glitch of tracking, and is cut off."""


class Streams(SkeletonTransform):
    """Replaces the coordinates by one input stream, or several stacked as channels.

    A bone is a joint minus its parent, and zero at the root. Motion is the next
    frame minus this one, and zero in the last. A difference with a missing joint
    is zero, and its confidence is the lower of the two. Stacked streams keep the
    highest of their confidences.

    Args:
        *names: Any of ``"joint"``, ``"bone"``, ``"joint_motion"`` and
            ``"bone_motion"``.
    """

    role = "stream"

    def __init__(self, *names: str) -> None:
        self.names = [name.replace("-", "_") for name in names]
        if not names or not set(self.names) <= set(STREAMS):
            raise ValueError(f"Expected one or more of {STREAMS} (got {names})")

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        return self._streams(x, confidence, x.size(-3), layout)

    def apply_batch(
        self, x: Tensor, confidence: Tensor, lengths: Tensor, layout: Layout
    ) -> tuple[Tensor, Tensor, Tensor]:
        return *self._streams(x, confidence, lengths.unsqueeze(1), layout), lengths

    def _streams(
        self, x: Tensor, confidence: Tensor, length: Length, layout: Layout
    ) -> Nodes:
        joints = bones = x, confidence
        if any(name.startswith("bone") for name in self.names):
            bones = _bones(x, confidence, layout.parents.to(x.device))
        streams = []
        for name in self.names:
            nodes = bones if name.startswith("bone") else joints
            streams.append(
                _motion(*nodes, length) if name.endswith("motion") else nodes
            )
        if len(streams) == 1:
            return streams[0]
        channels, confidences = zip(*streams, strict=True)
        return torch.cat(channels, dim=-1), torch.stack(confidences).amax(0)

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({', '.join(map(repr, self.names))})"


@dataclass
class CausalStreams(SkeletonTransform):
    """All four streams, each frame's from that frame and the one before it alone.

    Joints count from the mean of their pose, and the unit is the pose's mean bone. So
    it does not matter where a person is, or how far from the camera. Motion is this
    frame minus the one before. A pose that has no size is missing.
    """

    role = "scale"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        seen, parents = confidence.sign().unsqueeze(-1), layout.parents.to(x.device)
        mean = x.sum(-2, keepdim=True) / seen.sum(-2, keepdim=True).clamp(min=1)
        joints, both = (x - mean) * seen, seen * seen.index_select(-2, parents)
        bones = (x - x.index_select(-2, parents)) * both
        lengths = (bones if layout.bones else joints).norm(dim=-1, keepdim=True)
        total = lengths.sum(-2, keepdim=True)
        scale = lengths.sign().sum(-2, keepdim=True) / total.clamp(min=1e-20)

        now = torch.cat([x, bones], -1)
        known = torch.cat([seen.expand_as(x), both.expand_as(x)], -1)
        motion = (now - _previous(now)) * known * _previous(known)
        streams = torch.cat([joints, bones, motion], -1) * scale
        return streams.clamp(-MAX_BONES, MAX_BONES), confidence * scale[..., 0].sign()


def _previous(x: Tensor) -> Tensor:
    return F.pad(x, (0, 0, 0, 0, 1, 0))[..., :-1, :, :]


def _bones(x: Tensor, confidence: Tensor, parents: Tensor) -> Nodes:
    seen = confidence.minimum(confidence.index_select(-1, parents))
    return zero_missing(x - x.index_select(-2, parents), seen)


def _motion(x: Tensor, confidence: Tensor, length: Length) -> Nodes:
    following = torch.arange(1, x.size(-3) + 1).clamp(max=length - 1)
    after, seen_after = take_frames(x, confidence, following)
    return zero_missing(after - x, confidence.minimum(seen_after))
