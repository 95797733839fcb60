"""What a detector learns from: random stretches of recordings, labelled by frame."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset

from pyg_skeleton.data import Rate
from pyg_skeleton.datasets.events import Recordings
from pyg_skeleton.io import Recording
from pyg_skeleton.models.causal import PHASES
from pyg_skeleton.training.loading import Inputs, Task
from pyg_skeleton.transforms import SkeletonTransform
from pyg_skeleton.transforms.running import Dense, through_all
from pyg_skeleton.transforms.temporal import between

SPEED, WARP = 1.4, 1.4
"""A crop plays up to this much faster or slower, and its parts again by the second."""
WARP_KNOTS = 6
SHUFFLED = 0.5
"""In this share of crops the events come in another order, so that a scripted order
is not learned in place of the actions."""


class Crops(Dataset):
    """Makes a task's batch. Its odd rows are drawn around an event, so that rare events
    are learned too, and its even rows from anywhere.

    A crop has ``frames`` at the ``rate``, and its labels lag by ``delay`` of them. It
    can reach past its recording's ends, where there is nobody.
    """

    def __init__(
        self,
        split: Recordings,
        steps: list[SkeletonTransform],
        frames: int,
        delay: int,
        rate: Rate,
    ) -> None:
        self.split, self.steps, self.events = split, steps, split.events
        self.frames, self.delay, self.rate = frames, delay, rate
        wholes = [(n, 0, len(own.frames)) for n, own in enumerate(self.recordings)]
        events = [(n, *row[1:]) for n, own in enumerate(self.events) for row in own]
        self.spans = np.array(wholes), np.array(events)

    @cached_property
    def recordings(self) -> list[Recording]:
        return self.split.recordings

    def __getitem__(self, task: Task) -> Inputs:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(task.seed)
            rng = np.random.default_rng(task.seed)
            crops = [self._crop(rng, *place) for place in self._places(task.rows, rng)]
            clips = through_all(self.steps, [clip for clip, _ in crops])
        people = torch.tensor([len(clip.x) for clip in clips])
        x, y = torch.cat([c.x for c in clips]), torch.stack([y for _, y in crops])
        return Inputs(x, torch.repeat_interleave(people), y)

    def _places(self, rows: np.ndarray, rng: np.random.Generator) -> Iterator[tuple]:
        """Each crop's recording, its middle, and its frames' offsets from that."""
        wholes, events = self.spans
        count, lengths = len(rows), wholes[:, 2]
        anywhere = rng.choice(wholes, count, p=lengths / lengths.sum())
        spans = np.where(rows[:, None] % 2, rng.choice(events, count), anywhere)
        knots = WARP ** (2 * torch.rand(count, 1, WARP_KNOTS) - 1)
        speeds = F.interpolate(
            knots, self.delay + self.frames, mode="linear", align_corners=True
        )
        times = speeds[:, 0].numpy().cumsum(1) * SPEED ** rng.uniform(-1, 1, (count, 1))
        offsets = times - times[:, -1:] * rng.uniform(0.25, 0.75, (count, 1))
        middles = rng.uniform(spans[:, 1], spans[:, 2] - 1)
        return zip(spans[:, 0].tolist(), middles, offsets, strict=True)

    def _crop(
        self, rng: np.random.Generator, row: int, middle: float, offsets: np.ndarray
    ) -> tuple[Dense, Tensor]:
        whole, events = self.recordings[row], self.events[row]
        at = middle + offsets * whole.rate.over(self.rate)
        if len(events) > 1 and rng.random() < SHUFFLED:
            at = _shuffled(at, middle, events, len(whole.frames), rng)
        labels, at = _labels(events, at[: self.frames].round()), at[self.delay :]
        inside = at.clip(0, len(whole.frames) - 1)
        frames = np.c_[np.floor(inside), np.ceil(inside)].astype(int).ravel()
        x = torch.from_numpy(whole.x[:, frames])
        seen = torch.from_numpy(
            whole.confidence[:, frames] * (at == inside).repeat(2)[:, None]
        )
        before, shares = torch.arange(0, len(frames), 2), torch.from_numpy(inside % 1)
        clip = Dense(*between(x, seen, before, before + 1, shares), whole.layout)
        return clip, torch.from_numpy(labels).long()

    def __getstate__(self) -> dict:
        # A loader's workers map the store themselves.
        return {key: own for key, own in vars(self).items() if key != "recordings"}


def _shuffled(
    at: np.ndarray,
    middle: float,
    events: np.ndarray,
    length: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The frames ``at``, as if the recording were cut between its events, and the
    pieces on either side of the ``middle`` one were drawn at random."""
    cuts = np.r_[0, (events[:-1, 2] + events[1:, 1]) // 2, length] - 0.5
    pieces = rng.integers(len(events), size=2 * (side := len(at) // 4) + 1)
    pieces[side] = np.searchsorted(cuts, middle) - 1
    shifts = np.diff(cuts)[pieces].cumsum()
    ends = shifts - shifts[side] + cuts[pieces[side] + 1]
    now = np.searchsorted(ends, at).clip(max=2 * side)
    return at - ends[now] + cuts[pieces[now] + 1]


def _labels(events: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """For each frame: 0, or one more than the number of its class and phase."""
    if not len(events):
        return np.zeros(len(frames), int)
    label, start, stop = events[np.searchsorted(events[:, 1], frames, "right") - 1].T
    phase = (frames - start) * PHASES // (stop - start)
    return np.where((start <= frames) & (frames < stop), 1 + label * PHASES + phase, 0)
