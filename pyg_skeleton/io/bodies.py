"""Telling people from the furniture and reflections that a Kinect also tracks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyg_skeleton.io.clip import Arrays

MAX_PEOPLE = 2
# The thresholds of the field's standard preprocessing.
BRIEF_FRAMES = 11
WIDE_RATIO = 0.8
WIDE_SHARE = 0.69754
# A variance in square metres: joints that stray by under 5 mm are still.
STILL = 0.005**2


@dataclass
class Track:
    """One body id: its frame numbers, ``[n, V, 3]`` joints and ``[n, V]`` flags."""

    frames: np.ndarray
    x: np.ndarray
    seen: np.ndarray

    @cached_property
    def motion(self) -> float:
        """The variance of a joint's position over time, averaged over joints."""
        x, seen = self.x.astype(float), self.seen[..., None]
        mean = x.sum(0) / np.maximum(seen.sum(0), 1)
        return float((np.square(x - mean) * seen).sum() / seen.sum())

    @property
    def is_wide(self) -> bool:
        xy = np.where(self.seen[..., None] > 0, self.x[..., :2].astype(float), np.nan)
        width, height = (np.nanmax(xy, axis=1) - np.nanmin(xy, axis=1)).T
        return bool(np.mean(width > WIDE_RATIO * height) >= WIDE_SHARE)


def select_people(tracks: list[Track], num_frames: int, num_joints: int) -> Arrays:
    """Packs the real tracks into at most two people, the most active first.

    Tracks that never overlap share a slot, since a person can get a new id.
    """
    x = np.zeros((MAX_PEOPLE, num_frames, num_joints, 3), np.float32)
    seen = np.zeros(x.shape[:-1], np.float32)
    taken = np.zeros(x.shape[:2], bool)
    for track in _real(tracks) if len(tracks) > 1 else tracks:
        for slot in range(MAX_PEOPLE):
            if not taken[slot, track.frames].any():
                taken[slot, track.frames] = True
                x[slot, track.frames], seen[slot, track.frames] = track.x, track.seen
                break
    people = taken.any(1).sum()
    return x[:people], seen[:people]


def _real(tracks: list[Track]) -> list[Track]:
    longest = max(len(track.frames) for track in tracks)
    enough = min(BRIEF_FRAMES + 1, longest / 2)
    tracks = [track for track in tracks if len(track.frames) >= enough]
    # A person who lies down is wide too, and must not lose to a still chair.
    upright = [track for track in tracks if not track.is_wide]
    if any(track.motion > STILL for track in upright):
        tracks = upright
    return sorted(tracks, key=lambda track: -track.motion)
