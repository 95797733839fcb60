"""Transforms that change a clip's frames, the same way for all its people."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.augment import uniform
from pyg_skeleton.transforms.base import Nodes, SkeletonTransform, zero_missing

MAX_LENGTH = 250_000
PHASES = 256


Picked = tuple[Tensor, Tensor, Any]
Length = Any
"""A clip's number of frames, or a ``[..., 1]`` tensor with that of each clip."""


def take_frames(x: Tensor, confidence: Tensor, frames: Tensor) -> Nodes:
    """``frames`` is ``[T']``, or ``[..., T']`` with a row for each clip."""
    frames = frames.to(x.device)
    if frames.dim() == 1:
        return x.index_select(-3, frames), confidence.index_select(-2, frames)
    people = torch.arange(x.shape[:-3].numel(), device=x.device).view(x.shape[:-3])
    rows = people.unsqueeze(-1) * x.size(-3) + frames.unsqueeze(-2)
    return (
        x.flatten(0, -3).index_select(0, rows.flatten()).unflatten(0, rows.shape),
        confidence.flatten(0, -2)
        .index_select(0, rows.flatten())
        .unflatten(0, rows.shape),
    )


def _only_first(x: Tensor, confidence: Tensor, count: Length) -> Nodes:
    """With the frames from ``count`` on marked as missing."""
    is_own = (torch.arange(x.size(-3)) < count).to(x.device)
    return zero_missing(x, confidence * is_own[..., None, :, None])


def between(
    x: Tensor, confidence: Tensor, before: Tensor, after: Tensor, share: Tensor
) -> Nodes:
    """Interpolates between frames. A joint that is missing in either is missing."""
    first, first_seen = take_frames(x, confidence, before)
    second, second_seen = take_frames(x, confidence, after)
    blend = first.lerp(second, share.to(x)[..., None, :, None, None])
    return zero_missing(blend, first_seen.minimum(second_seen))


class _ByPosition(SkeletonTransform):
    """Picks frames by their position alone."""

    selects_nodes = True

    @abstractmethod
    def pick(self, x: Tensor, confidence: Tensor, length: Length) -> Picked:
        """The new clips, and their length."""

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        length: Length = x.size(-3)
        if self.is_random:
            length = torch.full((*x.shape[:-4], 1), length)
        return self.pick(x, confidence, length)[:2]

    def apply_batch(
        self, x: Tensor, confidence: Tensor, lengths: Tensor, layout: Layout
    ) -> tuple[Tensor, Tensor, Tensor]:
        x, confidence, length = self.pick(x, confidence, lengths.unsqueeze(1))
        if isinstance(length, Tensor):
            return *_only_first(x, confidence, length), length.squeeze(1)
        return x, confidence, torch.full_like(lengths, length)


@dataclass
class _ToLength(_ByPosition):
    num_frames: int

    def __post_init__(self) -> None:
        if not 1 <= self.num_frames <= MAX_LENGTH:
            raise ValueError(
                f"{self} needs at least one frame, and {MAX_LENGTH} at most"
            )

    def pick(self, x: Tensor, confidence: Tensor, length: Length) -> Picked:
        return *take_frames(x, confidence, self.frames(length)), self.num_frames

    @abstractmethod
    def frames(self, length: Length) -> Tensor: ...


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

    def frames(self, length: Length) -> Tensor:
        return self._moments(length) // (PHASES * self.num_frames)

    def pick(self, x: Tensor, confidence: Tensor, length: Length) -> Picked:
        if self.mode == "nearest":
            return super().pick(x, confidence, length)
        unit = PHASES * self.num_frames
        position = (self._moments(length) - unit // 2).clamp(min=0)
        position = position.clamp(max=(length - 1) * unit)
        nearest = position // unit, (position + unit - 1) // unit
        return *between(
            x, confidence, *nearest, (position % unit).to(x) / unit
        ), self.num_frames

    def _moments(self, length: Length) -> Tensor:
        """In whole units of 1 / (PHASES * num_frames), so that exact hits are exact."""
        first = int(self.phase * PHASES)
        return torch.arange(first, PHASES * self.num_frames, PHASES) * length


@dataclass
class RandomResample(_ToLength):
    """Cuts a clip into ``num_frames`` equal parts and takes a random frame of each."""

    is_random = True

    def frames(self, length: Length) -> Tensor:
        starts = torch.arange(self.num_frames) * length
        draws = [torch.randint(n, [self.num_frames]) for n in length.flatten().tolist()]
        return (starts + torch.stack(draws).view_as(starts)) // self.num_frames


@dataclass
class RandomWarp(_ByPosition):
    """Plays parts of a clip faster and others slower. Its ends and its length stay.

    Args:
        amount: Each of two slow waves changes the speed by up to this share. Up to 0.5,
            time never runs backwards.
    """

    amount: float = 0.5
    is_random = True

    def pick(self, x: Tensor, confidence: Tensor, length: Length) -> Picked:
        last, waves = length - 1, torch.pi * torch.tensor([1.0, 2.0])
        time = (torch.arange(x.size(-3)) / last.clamp(min=1)).clamp(max=1)
        sizes = uniform(-self.amount, self.amount, *length.shape, 2) / waves
        time = time + (sizes * (time.unsqueeze(-1) * waves).sin()).sum(-1)
        at = time.clamp(0, 1) * last
        return *between(x, confidence, at.long(), at.ceil().long(), at.frac()), length


@dataclass
class Loop(_ToLength):
    """Repeats a shorter clip until it has ``num_frames``; a longer one stays whole.

    Take motion streams first, or they jump where the clip starts again.
    """

    role = "fill"

    def frames(self, length: Length) -> Tensor:
        places = torch.arange(torch.sym_max(_longest(length), self.num_frames))
        return places % (torch.zeros_like(places) + length)

    def pick(self, x: Tensor, confidence: Tensor, length: Length) -> Picked:
        nodes = take_frames(x, confidence, self.frames(length))
        return *nodes, _within(length, self.num_frames, length + self.num_frames)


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

    def frames(self, length: Length) -> Tensor:
        spread = Resample(self.num_frames, "nearest", self.phase).frames(length)
        # Without a branch, so that an exported graph takes both kinds of clip.
        places = torch.arange(self.num_frames)
        return spread.maximum(places) % (torch.zeros_like(places) + length)

    def pick(self, x: Tensor, confidence: Tensor, length: Length) -> Picked:
        x, confidence, frames = super().pick(x, confidence, length)
        if self.fill == "zeros":
            x, confidence = _only_first(x, confidence, length)
        return x, confidence, frames


@dataclass
class Crop(_ByPosition):
    """Keeps the middle of a clip.

    Args:
        length: A number of frames, or as a float, a fraction of the clip. A
            shorter clip stays whole.
    """

    length: int | float

    def pick(self, x: Tensor, confidence: Tensor, length: Length) -> Picked:
        return _crop(x, confidence, length, _kept(self.length, length), _ONE // 2)


@dataclass
class RandomCrop(_ByPosition):
    """Keeps a part of a clip, from a random start.

    Args:
        length: As for :class:`Crop`, or two fractions to draw one between. Stacked
            clips in :meth:`apply` share that one, since they must stay of one length.
    """

    length: int | float | tuple[float, float]
    is_random = True

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        if isinstance(self.length, tuple | list):
            return RandomCrop(float(uniform(*self.length))).apply(x, confidence, layout)
        return super().apply(x, confidence, layout)

    def pick(self, x: Tensor, confidence: Tensor, length: Length) -> Picked:
        if isinstance(self.length, tuple | list):
            _kept(
                float(min(self.length)), _kept(float(max(self.length)), 1)
            )  # Checks both.
            kept = (uniform(*self.length, *length.shape) * length).round().long()
        else:
            kept = _kept(self.length, length)
        return _crop(
            x, confidence, length, kept, uniform(0, _ONE, *length.shape).long()
        )


@dataclass
class DropEmptyFrames(SkeletonTransform):
    """Removes the frames in which nobody is seen, unless that is all of them."""

    selects_nodes = True
    role = "clean"

    def apply(self, x: Tensor, confidence: Tensor, layout: Layout) -> Nodes:
        occupied = confidence.amax(-1).flatten(0, -2).amax(0) > 0
        keep = occupied | ~occupied.any()
        return take_frames(x, confidence, keep.nonzero().flatten())

    def apply_batch(
        self, x: Tensor, confidence: Tensor, lengths: Tensor, layout: Layout
    ) -> tuple[Tensor, Tensor, Tensor]:
        occupied = (confidence.amax(-1).amax(1) > 0).cpu()
        kept = occupied.sum(1).where(occupied.any(1), lengths)
        if kept.equal(lengths):
            return x, confidence, lengths
        frames = (~occupied).argsort(dim=1, stable=True)[:, : kept.max()]
        return *take_frames(x, confidence, frames), kept


# Fractions are whole multiples of one over this, and limits have symbolic forms, which
# keeps an exported graph's length free.
_ONE = 2**40


def _kept(share: int | float, length: Length) -> Length:
    if share <= 0 or (isinstance(share, float) and share > 1):
        raise ValueError(f"Crop to a number of frames or a fraction (got {share})")
    if isinstance(share, float):
        return (int(share * _ONE) * length + _ONE // 2) // _ONE
    return 0 * length + share


def _crop(
    x: Tensor, confidence: Tensor, length: Length, kept: Length, place: Length
) -> Picked:
    kept = _within(kept, 1, length)
    frames = place * (length - kept + 1) // _ONE + torch.arange(_longest(kept))
    return *take_frames(x, confidence, frames.clamp(max=x.size(-3) - 1)), kept


def _within(length: Length, low: int, high: Length) -> Length:
    if isinstance(length, Tensor):
        return length.clamp(min=low).minimum(high)
    return torch.sym_min(torch.sym_max(low, length), high)


def _longest(length: Length) -> Any:
    return int(length.max()) if isinstance(length, Tensor) else length
