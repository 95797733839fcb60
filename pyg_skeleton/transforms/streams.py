import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.base import Nodes, SkeletonTransform, zero_missing
from pyg_skeleton.transforms.temporal import Length, take_frames

STREAMS = ("joint", "bone", "joint_motion", "bone_motion")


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


def _bones(x: Tensor, confidence: Tensor, parents: Tensor) -> Nodes:
    seen = confidence.minimum(confidence.index_select(-1, parents))
    return zero_missing(x - x.index_select(-2, parents), seen)


def _motion(x: Tensor, confidence: Tensor, length: Length) -> Nodes:
    following = torch.arange(1, x.size(-3) + 1).clamp(max=length - 1)
    after, seen_after = take_frames(x, confidence, following)
    return zero_missing(after - x, confidence.minimum(seen_after))
