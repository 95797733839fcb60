from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.transforms import BaseTransform, Compose

from pyg_skeleton._utils.registry import is_built_in
from pyg_skeleton.data import ClipShape, SkeletonData
from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.duration import Duration, with_channel
from pyg_skeleton.transforms.running import Dense, through, through_all

Nodes = tuple[Tensor, Tensor]
Role = Literal["clean", "place", "scale", "stretch", "fill", "stream", "mirror"]
_GRAPH = {"edge_index", "edge_type", "edge_weight", "joint", "frame", "person"}
_GRAPH |= {"degree", "degree_centrality"}


class ClipTransform(BaseTransform):
    """A transform of one clip. Given a batch, it transforms each of its clips."""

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
    values, so that it also runs on any device and can be exported.
    """

    selects_nodes: ClassVar[bool] = False
    """Whether it picks or reorders people, frames or joints."""

    role: ClassVar[Role | None] = None
    """What it is for: to drop joints, people or frames by their values; to remove the
    body's place or its size; to set the length, by stretching or by filling up; to
    replace the coordinates by other features; or to swap left and right."""

    is_random: ClassVar[bool] = False
    """Whether it augments, and so is left out at test time."""

    takes_batches: ClassVar[bool] = False
    """Whether :meth:`apply_batch` is right for it. A subclass has to say so anew."""

    def __init_subclass__(cls) -> None:
        cls.takes_batches = vars(cls).get("takes_batches", is_built_in(cls))

    @abstractmethod
    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        """Maps ``[..., M, T, V, C]`` and ``[..., M, T, V]`` to two such tensors.

        A missing joint is zero in both, before and after. Person 0 is the main
        one. Leading axes are clips, each of which gets a random draw of its own.
        """

    def apply_batch(
        self, x: Tensor, confidence: Tensor, lengths: Tensor, layout: Layout
    ) -> tuple[Tensor, Tensor, Tensor]:
        """:meth:`apply` for ``[N, M, T, V, C]``, where clips are padded with missing
        joints. A transform that depends on a clip's length overrides it, and returns
        the new ``lengths``, which are on the CPU."""
        out, seen = self.apply(x, confidence, layout)
        if out.size(-3) != x.size(-3):
            raise ValueError(f"{self} changes the length, so it needs an 'apply_batch'")
        return out, seen, lengths

    def output_layout(self, layout: Layout) -> Layout:
        """The layout that a clip has after this transform."""
        return layout

    def forward(self, data: SkeletonData) -> SkeletonData:
        if not (isinstance(data, Batch) and self.takes_batches) or _node_keys(data):
            return super().forward(data)
        return _with_clips(data, through_all([self], Dense.each_of(data)))

    def forward_clip(self, clip: SkeletonData) -> SkeletonData:
        out = through([self], before := Dense.of(clip))
        is_moved = self.selects_nodes or out.confidence.shape != before.confidence.shape
        keys = _node_keys(clip) if is_moved else []
        # A mirror leaves each node's place in the graph as it is.
        if set(keys) - (_GRAPH if self.role == "mirror" else set()):
            raise ValueError(
                f"{self} changes the nodes, which {keys} would no longer match. Put it "
                "before 'SkeletonGraph' or whatever else adds them"
            )
        return clip.set_dense(*out)


class Chain(ClipTransform):
    """``Compose`` for a network's input: it unpacks and packs a clip only once, and
    leaves all but its coordinates and confidence as they are. With a ``duration``, the
    result gets a last channel that says how long the clip was."""

    def __init__(
        self, steps: Sequence[SkeletonTransform], duration: Duration | None = None
    ) -> None:
        self.steps, self.duration = steps, duration

    def forward_clip(self, clip: SkeletonData) -> SkeletonData:
        x, confidence, layout = through(self.steps, Dense.of(clip))
        if self.duration is not None:
            x = with_channel(x, self.duration.of_clip(clip))
        return clip.set_dense(x, confidence, layout)


def duration_of(transform: Callable | None) -> Duration | None:
    """That of the ``Chain`` which a transform ends with."""
    if isinstance(transform, Compose) and transform.transforms:
        return duration_of(transform.transforms[-1])
    return transform.duration if isinstance(transform, Chain) else None


def steps_of(transform: Callable | None) -> list:
    """The single transforms in a ``Compose`` or a ``Chain``, at any depth."""
    if isinstance(transform, Chain | Compose):
        inner = (
            transform.steps if isinstance(transform, Chain) else transform.transforms
        )
        return [step for own in inner for step in steps_of(own)]
    return [] if transform is None else [transform]


def _node_keys(data: SkeletonData) -> list[str]:
    """Those of the attributes that a user has added for each node or edge."""
    own, nodes = ("x", "confidence", "y", "batch", "ptr"), len(data.x)
    return [
        key
        for key, value in data.items()
        if key not in own
        and (key == "edge_index" or getattr(value, "shape", ())[:1] == (nodes,))
    ]


def _with_clips(batch: Any, clips: list[Dense]) -> SkeletonData:
    sizes = torch.tensor([clip.confidence.numel() for clip in clips])
    batch.x = torch.cat([clip.x.flatten(0, 2) for clip in clips])
    batch.confidence = torch.cat([clip.confidence.flatten() for clip in clips])
    batch.clip_shape = [ClipShape(clip.layout, *clip.x.shape[:2]) for clip in clips]
    ptr = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
    batch.batch = torch.repeat_interleave(sizes).to(batch.x.device)
    batch.ptr = ptr.to(batch.x.device)
    batch._slice_dict = {**batch._slice_dict, "x": ptr, "confidence": ptr}
    return batch


def zero_missing(x: Tensor, confidence: Tensor) -> Nodes:
    """``x`` with zeros wherever the confidence is zero, and that confidence. It is what
    a transform returns if it may have moved a missing joint."""
    return x * confidence.sign().unsqueeze(-1), confidence


def require_coordinates(transform: object, x: Tensor, *counts: int) -> None:
    if x.size(-1) not in counts:
        raise ValueError(
            f"{transform} needs {' or '.join(map(str, counts))} coordinates (got "
            f"{x.size(-1)} channels). If streams are stacked, put 'Streams' after it"
        )
