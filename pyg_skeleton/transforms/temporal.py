"""Transforms that change a clip's frames, the same way for all its people."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.augment import uniform
from pyg_skeleton.transforms.base import Nodes, SkeletonTransform, zero_missing

MAX_LENGTH = 250_000
PHASES = 256


def take_frames(x: Tensor, confidence: Tensor, frames: Tensor) -> Nodes:
    frames = frames.to(x.device)
    return x.index_select(-3, frames), confidence.index_select(-2, frames)


@dataclass
class _ToLength(SkeletonTransform):
    """Picks frames by their position alone."""

    num_frames: int
    selects_nodes = True

    def __post_init__(self) -> None:
        if not 1 <= self.num_frames <= MAX_LENGTH:
            raise ValueError(
                f"{self} needs at least one frame, and {MAX_LENGTH} at most"
            )

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        return take_frames(x, confidence, self.frames(x.size(-3)))

    @abstractmethod
    def frames(self, length: int) -> Tensor: ...


@dataclass
class Resample(_ToLength):
    """Stretches or squeezes a clip to ``num_frames``.

    Args:
        num_frames: The new length. The clip is cut into this many equal parts,
            and one moment of each is taken.
        mode: ``"linear"`` interpolates between two frames, and a joint that is
            missing in either is missing. ``"nearest"`` takes whole frames.
        phase: Where in each part that moment is, from 0 to below 1.
    """

    mode: Literal["linear", "nearest"] = "linear"
    phase: float = 0.5
    role = "stretch"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode not in ("linear", "nearest"):
            raise ValueError(f"{self} needs the mode 'linear' or 'nearest'")
        if not 0 <= self.phase < 1:
            raise ValueError(f"{self} needs a phase from 0 to below 1")

    def frames(self, length: int) -> Tensor:
        return self._moments(length) // (PHASES * self.num_frames)

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        if self.mode == "nearest":
            return super().apply(x, confidence, layout)
        length, unit = x.size(-3), PHASES * self.num_frames
        position = (self._moments(length) - unit // 2).clamp(0, (length - 1) * unit)
        before, seen_before = take_frames(x, confidence, position // unit)
        after, seen_after = take_frames(x, confidence, (position + unit - 1) // unit)
        blend = before.lerp(after, (position % unit).to(x).view(-1, 1, 1) / unit)
        return zero_missing(blend, seen_before.minimum(seen_after))

    def _moments(self, length: int) -> Tensor:
        """In whole units of 1 / (PHASES * num_frames), so that exact hits are exact."""
        first = int(self.phase * PHASES)
        return torch.arange(first, PHASES * self.num_frames, PHASES) * length


@dataclass
class RandomResample(_ToLength):
    """Cuts a clip into ``num_frames`` equal parts and takes a random frame of each."""

    is_random = True

    def frames(self, length: int) -> Tensor:
        starts = torch.arange(self.num_frames) * length
        return (starts + torch.randint(length, starts.shape)) // self.num_frames


@dataclass
class Loop(_ToLength):
    """Repeats a shorter clip until it has ``num_frames``; a longer one stays whole.

    Take motion streams first, or they jump where the clip starts again.
    """

    role = "fill"

    def frames(self, length: int) -> Tensor:
        places = torch.arange(torch.sym_max(length, self.num_frames))
        return places % torch.full_like(places, length)


@dataclass
class FitLength(_ToLength):
    """Brings a clip to ``num_frames`` without slowing it down.

    Args:
        num_frames: The new length. Of a longer clip, whole frames are taken.
        fill: What follows a shorter clip: ``"loop"`` repeats it, and ``"zeros"`` adds
            frames with nobody.
        phase: As for :class:`Resample`; of a shorter clip, it plays no part.
    """

    fill: Literal["loop", "zeros"] = "loop"
    phase: float = 0.5
    role = "fill"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fill not in ("loop", "zeros"):
            raise ValueError(f"{self} needs the fill 'loop' or 'zeros'")

    def frames(self, length: int) -> Tensor:
        spread = Resample(self.num_frames, "nearest", self.phase).frames(length)
        # Without a branch, so that an exported graph takes both kinds of clip.
        places = torch.arange(self.num_frames)
        return spread.maximum(places) % torch.full_like(places, length)

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        length = x.size(-3)
        x, confidence = super().apply(x, confidence, layout)
        if self.fill == "loop":
            return x, confidence
        is_own = torch.arange(self.num_frames, device=x.device) < length
        return zero_missing(x, confidence * is_own.unsqueeze(-1))


@dataclass
class Crop(SkeletonTransform):
    """Keeps the middle of a clip.

    Args:
        length: A number of frames, or as a float, a fraction of the clip. A
            shorter clip stays whole.
    """

    length: int | float
    selects_nodes = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        return _crop(x, confidence, self.length, place=0.5)


@dataclass
class RandomCrop(SkeletonTransform):
    """Keeps a part of a clip, from a random start.

    Args:
        length: As for :class:`Crop`, or two fractions to draw one between.
    """

    length: int | float | tuple[float, float]
    selects_nodes = is_random = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        length = self.length
        if isinstance(length, tuple | list):
            length = uniform(*length)
        return _crop(x, confidence, length, place=uniform(0, 1))


@dataclass
class DropEmptyFrames(SkeletonTransform):
    """Removes the frames in which nobody is seen, unless that is all of them."""

    selects_nodes = True
    role = "clean"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        occupied = confidence.amax(-1).flatten(0, -2).amax(0) > 0
        keep = occupied | ~occupied.any()
        return take_frames(x, confidence, keep.nonzero().flatten())


def _crop(x: Tensor, confidence: Tensor, length: int | float, place: float) -> Nodes:
    total = x.size(-3)
    if length <= 0 or (isinstance(length, float) and length > 1):
        raise ValueError(f"Crop to a number of frames or a fraction (got {length})")
    # In whole numbers and symbolic forms, which keep an exported graph's length free.
    one = 2**40
    size = (
        (int(length * one) * total + one // 2) // one
        if isinstance(length, float)
        else length
    )
    size = torch.sym_min(torch.sym_max(1, size), total)
    start = int(place * one) * (total - size + 1) // one
    return take_frames(x, confidence, start + torch.arange(size))
