"""What a detector learns from: random stretches of recordings, labelled by frame."""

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
            crops = list(map(self._crop, *self._places(task)))
            clips = through_all(self.steps, [clip for clip, _ in crops])
        people = torch.tensor([len(clip.x) for clip in clips])
        x, y = torch.cat([c.x for c in clips]), torch.stack([y for _, y in crops])
        return Inputs(x, torch.repeat_interleave(people), y)

    def _places(self, task: Task) -> tuple[list[int], np.ndarray, np.ndarray]:
        """Each crop's recording, its middle, and its frames' offsets from that."""
        rng, (wholes, events) = np.random.default_rng(task.seed), self.spans
        count, lengths = len(task.rows), wholes[:, 2]
        anywhere = rng.choice(wholes, count, p=lengths / lengths.sum())
        spans = np.where(task.rows[:, None] % 2, rng.choice(events, count), anywhere)
        knots = WARP ** (2 * torch.rand(count, 1, WARP_KNOTS) - 1)
        speeds = F.interpolate(knots, self.frames, mode="linear", align_corners=True)
        times = speeds[:, 0].numpy().cumsum(1) * SPEED ** rng.uniform(-1, 1, (count, 1))
        offsets = times - times[:, -1:] * rng.uniform(0.25, 0.75, (count, 1))
        return spans[:, 0].tolist(), rng.uniform(spans[:, 1], spans[:, 2] - 1), offsets

    def _crop(
        self, row: int, middle: float, offsets: np.ndarray
    ) -> tuple[Dense, Tensor]:
        whole = self.recordings[row]
        at = middle + offsets * Rate(whole.frames.step, whole.fps).over(self.rate)
        earlier = at[0] - (at[1] - at[0]) * np.arange(self.delay, 0, -1)
        labels = _labels(self.events[row], np.r_[earlier, at].round())
        is_inside = (at >= 0) & (at <= len(whole.frames) - 1)
        at = at.clip(0, len(whole.frames) - 1)
        part = slice(first := int(at[0]), int(at[-1]) + 2)
        x, seen = (torch.tensor(own[:, part]) for own in (whole.x, whole.confidence))
        place = torch.from_numpy(at - first)
        x, seen = between(x, seen, place.long(), place.ceil().long(), place.frac())
        inside = torch.from_numpy(is_inside)[:, None]
        clip = Dense(x * inside[..., None], seen * inside, whole.layout)
        return clip, torch.from_numpy(labels[: self.frames]).long()

    def __getstate__(self) -> dict:
        # A loader's workers map the store themselves.
        return {key: own for key, own in vars(self).items() if key != "recordings"}


def _labels(events: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """For each frame: 0, or one more than the number of its class and phase."""
    if not len(events):
        return np.zeros(len(frames), int)
    label, start, stop = events[np.searchsorted(events[:, 1], frames, "right") - 1].T
    phase = (frames - start) * PHASES // (stop - start)
    return np.where((start <= frames) & (frames < stop), 1 + label * PHASES + phase, 0)
