"""A clip of skeletons as a PyG graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch_geometric.data import Data

from pyg_skeleton.layout import Layout

# A person who is at most one unit deep or high is not this far out in metres.
PIXELS = 20


class Rate(NamedTuple):
    """A file has every ``step``-th frame, of ``fps`` a second."""

    step: float = 1
    fps: float | None = None

    def over(self, other: "Rate") -> float:
        """How many of these frames last as long as one of the ``other``'s. Unless both
        have ``fps``, they are taken to number their frames alike."""
        ratio = self.fps / other.fps if self.fps and other.fps else 1
        return ratio * other.step / self.step


@dataclass(frozen=True)
class ClipShape:
    """How a clip's flat nodes fold. Collation leaves these in a list on the host."""

    layout: Layout
    num_people: int
    num_frames: int
    rate: Rate | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"{self.num_people}x{self.num_frames}x{self.layout.name}"


class SkeletonData(Data):
    """A clip, with one node for each person, frame and joint, in that order.

    It batches in PyG's ``DataLoader``, and a batch has the same methods.

    Attributes:
        x: ``[nodes, C]`` coordinates, zero where a joint is missing.
        confidence: ``[nodes]``, zero for a missing joint or an absent person.
        y: ``[1]``, the class, if it is known.
        name: The clip's id, if it has one.
    """

    @classmethod
    def from_dense(
        cls,
        array: ArrayLike | Tensor,
        layout: Layout,
        y: int | Tensor | None = None,
        confidence: ArrayLike | Tensor | None = None,
        **kwargs: Any,
    ) -> Self:
        """Builds a clip from an array, leaving out people who never appear.

        Args:
            array: ``[M, T, V, C]``, or ``[T, V, C]`` for one person. It is
                copied, in torch's default dtype. A joint with a NaN is missing.
            layout: The layout of the V joints.
            y: The class.
            confidence: The shape of ``array`` without its last axis. Without it
                all joints count as seen, except in a frame where all of a
                person's values are zero, which is taken for padding.
            **kwargs: Further attributes, such as ``name``.
        """
        x = _as_float(array)
        if x.dim() not in (3, 4) or x.size(-3) == 0:
            raise ValueError(
                "Expected an array of [people, frames, joints, channels] or [frames, "
                f"joints, channels], with at least one frame (got {list(x.shape)})"
            )
        if x.size(-2) != layout.num_joints:
            raise ValueError(
                f"The array {list(x.shape)} has {x.size(-2)} joints on its last axis "
                f"but one, and layout {layout.name!r} has {layout.num_joints}"
            )
        if confidence is None:
            if x.size(-1) == 3 and looks_like_confidence(x):
                raise ValueError(
                    "The third channel lies within 0 to 1 beside pixel coordinates. If "
                    "it is a confidence, pass 'array[..., :2]' and 'confidence=array"
                    "[..., 2]'; if it is a depth, pass a 'confidence' of ones"
                )
            present = ((x != 0).any(-1) & x.isfinite().all(-1)).any(-1, keepdim=True)
            seen = present.expand(x.shape[:-1]).to(x.dtype)
        else:
            seen = _as_float(confidence)
            if seen.shape != x.shape[:-1]:
                raise ValueError(
                    f"'confidence' must have the shape {list(x.shape[:-1])} "
                    f"(got {list(seen.shape)})"
                )
        x, seen = mask_missing(x, seen)
        if x.dim() == 3:
            x, seen = x.unsqueeze(0), seen.unsqueeze(0)

        if y is not None and int(y) != y:
            raise ValueError(f"'y' must be a class number (got {y!r})")
        label = None if y is None else torch.tensor([int(y)], device=x.device)
        people = seen.flatten(1).any(1)
        return cls(y=label, **kwargs).set_dense(x[people], seen[people], layout)

    def set_dense(
        self, x: Tensor, confidence: Tensor, layout: Layout, rate: Rate | None = None
    ) -> Self:
        """Replaces the nodes by ``[M, T, V, C]`` and ``[M, T, V]`` tensors as given.
        The frame rate stays as long as the number of frames does."""
        old = getattr(self, "clip_shape", None)
        if isinstance(old, ClipShape) and old.num_frames == x.size(1):
            rate = rate or old.rate
        self.x = x.flatten(0, 2)
        self.confidence = confidence.flatten()
        self.clip_shape = ClipShape(layout, x.size(0), x.size(1), rate)
        return self

    def dense(self) -> Tensor:
        """``x`` as a ``[P, T, V, C]`` view; P counts the people of all clips."""
        return self.x.unflatten(0, self._dense_size())

    def dense_confidence(self) -> Tensor:
        """``confidence`` as a ``[P, T, V]`` view."""
        return self.confidence.view(self._dense_size())

    def person_batch(self) -> Tensor:
        """``[P]``: the clip that each person belongs to, like PyG's ``batch``."""
        people = [shape.num_people for shape in self._shapes()]
        clips = torch.from_numpy(np.repeat(np.arange(len(people)), people))
        # Only CUDA is sure to have read a tensor before it is freed.
        return clips.to(self.x.device, non_blocking=self.x.is_cuda)

    @property
    def layout(self) -> Layout:
        """The layout of the joints."""
        first, *others = (shape.layout for shape in self._shapes())
        for other in others:
            if other is not first and other != first:
                raise ValueError(
                    f"This batch mixes the layouts {first.name!r} and {other.name!r}. "
                    "Convert them to one, or use flat nodes after 'T.SkeletonGraph()'"
                )
        return first

    @property
    def num_frames(self) -> int:
        """The number of frames, T."""
        lengths = {shape.num_frames for shape in self._shapes()}
        if len(lengths) > 1:
            raise ValueError(
                f"This batch mixes clips of {min(lengths)} to {max(lengths)} frames. "
                "Give them one length with 'T.Resample', or use flat nodes after "
                "'T.SkeletonGraph()'"
            )
        return lengths.pop()

    @property
    def num_people(self) -> int:
        """The number of people; in a batch, those of all clips."""
        return sum(shape.num_people for shape in self._shapes())

    def _shapes(self) -> list[ClipShape]:
        shape = self.clip_shape
        return shape if isinstance(shape, list) else [shape]

    def _dense_size(self) -> tuple[int, int, int]:
        return self.num_people, self.num_frames, self.layout.num_joints

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key == "person":
            return self.num_people
        if key == "frame":
            return self.num_people * self.num_frames
        return super().__inc__(key, value, *args, **kwargs)


def mask_missing(x: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """Zeroes both for a joint that has no confidence, or is not finite."""
    seen = x.isfinite().all(-1) & (confidence > 0)
    return x.where(seen.unsqueeze(-1), 0), confidence.where(seen, 0)


def dense_batch(clips: Sequence[SkeletonData]) -> tuple[Tensor, Tensor]:
    """A network's ``x`` and ``person_batch``, which is far less than PyG builds."""
    x, shapes = torch.cat([clip.x for clip in clips]), [c.clip_shape for c in clips]
    batch = SkeletonData(x=x, clip_shape=shapes)
    return batch.dense(), batch.person_batch()


def looks_like_confidence(values: Any) -> bool:
    """Whether the third of three channels plainly is no coordinate. Some tools' scores
    pass 1 at times, and -1 can mark a missing joint."""
    third = values[..., 2]
    is_low = 2 * (third > 1.1).sum() < (third > 0).sum() and not (third > 3).any()
    within = is_low and not ((third < 0) & (third != -1)).any()
    return bool(within and (abs(values[..., :2]) > PIXELS).any())


def _as_float(array: ArrayLike | Tensor) -> Tensor:
    if not isinstance(array, Tensor):
        # The copy admits reversed, read-only and big-endian arrays.
        array = torch.from_numpy(np.array(array, dtype=float, order="C"))
    return array.to(torch.get_default_dtype())
