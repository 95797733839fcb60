"""Running transforms on one clip, or on many at once, padded to one shape."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.layout import Layout

if TYPE_CHECKING:
    from pyg_skeleton.transforms.base import SkeletonTransform

# Clips are taken in several stacks where one would have over this many padded nodes,
# and would be mostly padding.
MAX_PADDING = 500_000


class Dense(NamedTuple):
    """A clip as ``[M, T, V, C]`` and ``[M, T, V]``."""

    x: Tensor
    confidence: Tensor
    layout: Layout

    @classmethod
    def of(cls, clip: SkeletonData) -> Self:
        return cls(clip.dense(), clip.dense_confidence(), clip.layout)

    @classmethod
    def each_of(cls, batch: Any) -> list[Self]:
        shapes = [
            (s.num_people, s.num_frames, s.layout.num_joints) for s in batch.clip_shape
        ]
        sizes = [people * frames * joints for people, frames, joints in shapes]
        parts = batch.x.split(sizes), batch.confidence.split(sizes), batch.clip_shape
        return [
            cls(x.unflatten(0, shape), confidence.view(shape), own.layout)
            for shape, x, confidence, own in zip(shapes, *parts, strict=True)
        ]


def through(steps: Sequence["SkeletonTransform"], clip: Dense) -> Dense:
    x, confidence, layout = (
        clip.x.contiguous(),
        clip.confidence.contiguous(),
        clip.layout,
    )
    for step in steps:
        if nobody := len(x) == 0:
            # An absent stand-in spares every transform the case of no people.
            x, confidence = x.sum(0, keepdim=True), confidence.sum(0, keepdim=True)
        x, confidence = step.apply(x, confidence, layout)
        if step.selects_nodes or nobody:
            present = confidence.flatten(1).any(1)
            if not present.all():
                x, confidence = x[present], confidence[present]
        layout = step.output_layout(layout)
    return Dense(x, confidence, layout)


def through_all(
    steps: Sequence["SkeletonTransform"], clips: list[Dense]
) -> list[Dense]:
    """Gives what :func:`through` gives for each clip."""
    for takes_batches, run in groupby(steps, lambda step: step.takes_batches):
        own = list(run)
        clips = (
            _stacked(own, clips) if takes_batches else [through(own, c) for c in clips]
        )
    return clips


def _stacked(steps: list["SkeletonTransform"], clips: list[Dense]) -> list[Dense]:
    (first, _, layout), shapes = clips[0], [clip.x.shape for clip in clips]
    is_mixed = any(c.layout is not layout and c.layout != layout for c in clips)
    if is_mixed or len({shape[3] for shape in shapes}) > 1:
        return [through(steps, clip) for clip in clips]
    people, lengths = torch.tensor([shape[:2] for shape in shapes]).t()
    size = len(clips), max(1, int(people.max())), int(lengths.max()), layout.num_joints
    nodes, padded = int(people @ lengths) * size[3], torch.Size(size).numel()
    if len(clips) > 1 and padded > max(MAX_PADDING, 4 * nodes):
        order = (people * lengths).argsort(stable=True)
        halves = (half.tolist() for half in order.tensor_split(2))
        done = [c for half in halves for c in _stacked(steps, [clips[n] for n in half])]
        return [done[at] for at in order.argsort().tolist()]

    x, confidence = first.new_zeros(*size, first.size(3)), first.new_zeros(size)
    for at, (clip, (count, length, *_)) in enumerate(zip(clips, shapes, strict=True)):
        x[at, :count, :length], confidence[at, :count, :length] = clip[:2]
    for step in steps:
        x, confidence, lengths = step.apply_batch(x, confidence, lengths, layout)
        if step.selects_nodes:
            x, confidence, people = _present_first(x, confidence)
        layout = step.output_layout(layout)
    sizes = enumerate(zip(people.tolist(), lengths.tolist(), strict=True))
    return [Dense(x[n, :m, :t], confidence[n, :m, :t], layout) for n, (m, t) in sizes]


def _present_first(x: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Without the people who are gone, and with how many each clip has left."""
    present = (confidence.flatten(2).amax(2) > 0).cpu()
    if (present[:, 1:] > present[:, :-1]).any():
        order = torch.arange(len(x))[:, None], (~present).argsort(dim=1, stable=True)
        x, confidence = x[order], confidence[order]
    most = max(1, int((people := present.sum(1)).max()))
    return x[:, :most], confidence[:, :most], people
