"""Telling people from the furniture and reflections that a Kinect also tracks."""

import math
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
    def activity(self) -> float:
        """Motion times duration, so that a brief jitter does not outrank a person."""
        return self.motion * len(self.frames)

    def place(self, index: int) -> np.ndarray:
        return self.x[index].sum(0, dtype=float) / self.seen[index].sum()

    @property
    def is_wide(self) -> bool:
        xy = np.where(self.seen[..., None] > 0, self.x[..., :2].astype(float), np.nan)
        width, height = (np.nanmax(xy, axis=1) - np.nanmin(xy, axis=1)).T
        return bool(np.mean(width > WIDE_RATIO * height) >= WIDE_SHARE)


def select_people(tracks: list[Track], num_frames: int, num_joints: int) -> Arrays:
    """Joins the real tracks into at most two people, the more active first."""
    people = [[track] for track in tracks]
    if len(tracks) > 1:
        people = _join(_real(tracks), num_frames)
    x = np.zeros((len(people), num_frames, num_joints, 3), np.float32)
    seen = np.zeros(x.shape[:-1], np.float32)
    for slot, person in enumerate(people):
        for track in person:
            x[slot, track.frames], seen[slot, track.frames] = track.x, track.seen
    return x, seen


def _join(tracks: list[Track], num_frames: int) -> list[list[Track]]:
    """A person can get a new id, so a track continues whoever left nearest to it."""
    kept, crowd = [], np.zeros(num_frames, int)
    for track in sorted(tracks, key=lambda track: -track.activity):
        if crowd[track.frames].max() < MAX_PEOPLE:
            crowd[track.frames] += 1
            kept.append(track)

    people: list[list[Track]] = [[] for _ in range(MAX_PEOPLE)]
    taken = np.zeros((MAX_PEOPLE, num_frames), bool)
    for track in sorted(kept, key=lambda track: track.frames[0]):
        gaps = {
            slot: math.dist(person[-1].place(-1), track.place(0))
            if person
            else math.inf
            for slot, person in enumerate(people)
            if not taken[slot, track.frames].any()
        }
        if gaps:
            slot = min(gaps, key=gaps.__getitem__)
            taken[slot, track.frames] = True
            people[slot].append(track)
    return sorted(filter(None, people), key=lambda p: -sum(t.activity for t in p))


def _real(tracks: list[Track]) -> list[Track]:
    longest = max(len(track.frames) for track in tracks)
    enough = min(BRIEF_FRAMES + 1, longest / 2)
    tracks = [track for track in tracks if len(track.frames) >= enough]
    # A person who lies down is wide too, and must not lose to a still chair.
    upright = [track for track in tracks if not track.is_wide]
    return upright if any(track.motion > STILL for track in upright) else tracks
