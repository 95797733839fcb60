from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal

from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.transforms import BaseTransform

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.layout import Layout

Nodes = tuple[Tensor, Tensor]
Role = Literal["clean", "place", "scale", "stretch", "fill", "stream"]


class ClipTransform(BaseTransform):
    """A transform of one clip. Given a batch, it transforms each clip apart."""

    def forward(self, data: SkeletonData) -> SkeletonData:
        if not isinstance(data, Batch):
            return self.forward_clip(data)
        out = Batch.from_data_list([self(clip) for clip in data.to_data_list()])
        for key in set(data.keys()) - set(out.keys()):  # Set after collation.
            out[key] = data[key]
        return out

    @abstractmethod
    def forward_clip(self, clip: SkeletonData) -> SkeletonData: ...


class SkeletonTransform(ClipTransform):
    """A transform of a clip's coordinates and confidence.

    A subclass implements :meth:`apply` on tensors, without branching on their
    values, so that it also runs on stacked clips and on any device.
    """

    selects_nodes: ClassVar[bool] = False
    """Whether it picks frames or joints, which can leave a person with none."""

    role: ClassVar[Role | None] = None
    """What it is for: to drop joints, people or frames by their values; to remove the
    body's place or its size; to set the length, by stretching or by filling up; or to
    replace the coordinates by other features."""

    is_random: ClassVar[bool] = False
    """Whether it augments, and so is left out at test time."""

    @abstractmethod
    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        """Maps ``[..., M, T, V, C]`` and ``[..., M, T, V]`` to two such tensors.

        A missing joint is zero in both, before and after. Person 0 is the main
        one.
        """

    def output_layout(self, layout: Layout) -> Layout:
        return layout

    def forward_clip(self, clip: SkeletonData) -> SkeletonData:
        return _apply_all([self], clip)


class Chain(ClipTransform):
    """``Compose`` for skeleton transforms, which unpacks and packs a clip only once."""

    def __init__(self, steps: Sequence[SkeletonTransform]) -> None:
        self.steps = steps

    def forward_clip(self, clip: SkeletonData) -> SkeletonData:
        return _apply_all(self.steps, clip)


def _apply_all(steps: Sequence[SkeletonTransform], clip: SkeletonData) -> SkeletonData:
    x, confidence, layout = clip.dense(), clip.dense_confidence(), clip.layout
    for step in steps:
        if step.selects_nodes and "edge_index" in clip:
            raise ValueError(f"{step} changes the nodes: put it before 'SkeletonGraph'")
        if nobody := len(x) == 0:
            # An absent stand-in spares every transform the case of no people.
            x, confidence = x.sum(0, keepdim=True), confidence.sum(0, keepdim=True)
        x, confidence = step.apply(x, confidence, layout)
        if step.selects_nodes or nobody:
            present = confidence.flatten(1).any(1)
            if not present.all():
                x, confidence = x[present], confidence[present]
        layout = step.output_layout(layout)
    return clip.set_dense(x, confidence, layout)


def zero_missing(x: Tensor, confidence: Tensor) -> Nodes:
    return x * confidence.sign().unsqueeze(-1), confidence


def require_coordinates(transform: object, x: Tensor, *counts: int) -> None:
    if x.size(-1) not in counts:
        raise ValueError(
            f"{transform} needs {' or '.join(map(str, counts))} coordinates (got "
            f"{x.size(-1)} channels). If streams are stacked, put 'Streams' after it"
        )
