"""Linking people across frames by position, for formats without track ids."""

from itertools import pairwise

import numpy as np

from pyg_skeleton.io.clip import Arrays

MAX_GAP = 30
"""A person who has not been seen for more frames than this is gone."""
MAX_JUMP = 1.0
"""How far a pose can move between sightings, in its own diagonals."""
MAX_SHIFT = 0.25
"""How far a person can be from where they were, if they come back with a new id."""
BRIEF = 5
"""A lone pose that jumps away for fewer frames than this is still the same person."""
MAX_TRACKS = 400


class Tracker:
    """Gives each frame's poses the track of the nearest earlier pose, or a new one."""

    def __init__(self) -> None:
        self.count = 0
        self.live: dict[int, tuple[int, np.ndarray, np.ndarray]] = {}

    def update(self, frame: int, x: np.ndarray, confidence: np.ndarray) -> list[int]:
        """Takes ``[people, V, C]`` and ``[people, V]``; everyone has a joint seen."""
        recent = [item for item in self.live.items() if frame - item[1][0] <= MAX_GAP]
        self.live = dict(recent[-MAX_TRACKS:])
        poses = np.where(confidence[..., None] > 0, x.astype(float), np.nan)
        boxes = np.stack([np.fmin.reduce(poses, 1), np.fmax.reduce(poses, 1)], 1)
        matches = self._match(frame, poses, boxes) if self.live and len(x) else {}
        tracks = []
        for row in range(len(x)):
            if row not in matches:
                matches[row], self.count = self.count, self.count + 1
            self.live.pop(matches[row], None)  # Keeps the latest seen last.
            self.live[matches[row]] = frame, poses[row], boxes[row]
            tracks.append(matches[row])
        return tracks

    def see(
        self, track: int, frame: int, x: np.ndarray, confidence: np.ndarray
    ) -> None:
        """Moves the track that was seen last on to this pose."""
        pose = np.where(confidence[:, None] > 0, x.astype(float), np.nan)
        self.live[track] = (
            frame,
            pose,
            np.stack([np.nanmin(pose, 0), np.nanmax(pose, 0)]),
        )

    def _match(
        self, frame: int, poses: np.ndarray, boxes: np.ndarray
    ) -> dict[int, int]:
        from scipy.optimize import linear_sum_assignment  # Slow to import.

        last_seen, old_poses, old_boxes = map(
            np.array, zip(*self.live.values(), strict=True)
        )
        distance, is_known = _distances(poses, old_poses)
        between_boxes = _length(boxes.sum(1)[:, None] - old_boxes.sum(1)) / 2
        distance = np.where(is_known, distance, between_boxes)
        sizes, old_sizes = (
            _length(box[:, 1] - box[:, 0]) for box in (boxes, old_boxes)
        )
        size = np.maximum(sizes[:, None], old_sizes)
        # Lone joints have no size to go by, so any jump of theirs is taken.
        size = np.where(size > 0, size, 2 * distance.max() + 1e-30)
        # Of two tracks that are as near, the one seen later continues.
        cost = np.minimum(distance / size, MAX_JUMP) + (frame - last_seen) / (
            10 * MAX_GAP
        )
        is_near, tracks = distance <= MAX_JUMP * size, list(self.live)
        pairs = zip(*linear_sum_assignment(cost), strict=True)
        return {row: tracks[column] for row, column in pairs if is_near[row, column]}


class Seats:
    """Keeps each person in one slot, from the frames so far alone, and however those
    are cut into parts. There are as many slots as there ever were people at once."""

    def __init__(self) -> None:
        self.poses: np.ndarray | None = None

    def arrange(self, x: np.ndarray, confidence: np.ndarray) -> Arrays:
        """From ``[M, T, V, C]`` and ``[M, T, V]``, in which people have any order."""
        present = confidence.any(-1)
        if self.poses is None:
            self.poses = np.full((1, *x.shape[2:]), np.nan, x.dtype)
        slots = max(len(self.poses), present.sum(0).max(initial=0))
        frames, people = np.nonzero(present.T)
        x, confidence = x[people, frames], confidence[people, frames]
        seats = np.zeros(len(frames), int)
        if slots == 1 and len(x):
            self.poses[0] = np.where(confidence[-1, :, None] > 0, x[-1], np.nan)
        elif len(x):
            poses = np.where(confidence[..., None] > 0, x, np.nan)
            parts = np.split(poses, np.flatnonzero(np.diff(frames)) + 1)
            seats = np.concatenate([self._seat(own) for own in parts])
        seated = np.zeros((slots, present.shape[1], *x.shape[1:]))
        seen = np.zeros(seated.shape[:-1])
        seated[seats, frames], seen[seats, frames] = x, confidence
        return seated, seen

    def _seat(self, poses: np.ndarray) -> np.ndarray:
        from scipy.optimize import linear_sum_assignment  # Slow to import.

        assert self.poses is not None
        if (new := len(poses) - len(self.poses)) > 0:
            self.poses = np.concatenate([self.poses, np.nan * poses[:new]])
        cost, is_known = _distances(poses, self.poses)
        cost[~is_known] = 2 * cost.max() + 1e-30
        seats = linear_sum_assignment(cost)[1]
        self.poses[seats] = poses
        return seats


def link(frames: np.ndarray, x: np.ndarray, confidence: np.ndarray) -> list[int]:
    """A track number for each of the poses, which are in the order of their frames."""
    tracker, tracks = Tracker(), []
    is_new = np.diff(frames, prepend=-1) > 0
    # A lone pose that is near the lone one before it needs no assignment.
    is_lone = is_new & np.append(is_new[1:], True)
    is_near = _shift(x[1:], confidence[1:], x[:-1], confidence[:-1]) <= MAX_SHIFT
    is_new[1:] &= ~(is_lone[1:] & is_lone[:-1] & is_near & (np.diff(frames) <= MAX_GAP))
    for start, stop in pairwise([*np.flatnonzero(is_new).tolist(), len(frames)]):
        now = slice(start, start + 1 if is_lone[start] else stop)
        own = tracker.update(frames[start], x[now], confidence[now])
        if stop > now.stop:
            own *= stop - start
            tracker.see(own[0], frames[stop - 1], x[stop - 1], confidence[stop - 1])
        tracks += own
    return tracks


def join_tracks(
    frames: np.ndarray,
    tracks: np.ndarray,
    x: np.ndarray,
    confidence: np.ndarray,
    linked: bool,
) -> np.ndarray:
    """Each track's person: a track continues one that ended just before, nearby.

    The poses are in the order of their frames, and tracks numbered as they appear.
    """
    _, firsts, lengths = np.unique(tracks, return_index=True, return_counts=True)
    lasts = len(tracks) - 1 - np.unique(tracks[::-1], return_index=True)[1]
    person, is_lone = np.arange(len(firsts)), np.diff(frames).all()
    ends = lasts[:0]  # The last pose of each person who could still be continued.
    for track, row in enumerate(firsts):
        ends = np.array([row - 1][:row], int) if is_lone else ends
        ends = ends[frames[row] - frames[ends] <= MAX_GAP]
        ended = ends[frames[ends] < frames[row]]
        shift = _shift(x[row], confidence[row], x[ended], confidence[ended])
        if linked and is_lone:
            is_brief = np.minimum(lengths[tracks[ended]], lengths[track]) < BRIEF
            shift[is_brief & (frames[row] - frames[ended] < BRIEF)] = 0
        if (shift <= MAX_SHIFT).any():
            person[track] = person[tracks[end := ended[shift.argmin()]]]
            ends = ends[ends != end]
        ends = np.append(ends, lasts[track])
    return person


def _shift(
    pose: np.ndarray, seen: np.ndarray, others: np.ndarray, others_seen: np.ndarray
) -> np.ndarray:
    """The mean distance of the joints that both have, in the pose's diagonals."""
    shared = (seen > 0) & (others_seen > 0)
    total = (_length(others - pose) * shared).sum(-1)
    # An axis at a time, since reducing across a short last axis is slow.
    axes = (np.where(seen > 0, pose[..., at], np.nan) for at in range(pose.shape[-1]))
    spans = [np.fmax.reduce(own, -1) - np.fmin.reduce(own, -1) for own in axes]
    size = shared.sum(-1) * _length(np.stack(spans, -1))
    return np.divide(total, size, out=np.full(len(others), np.inf), where=size > 0)


def _distances(poses: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the mean distance of the joints that are NaN in neither; and
    whether there are any."""
    apart = _length(poses[:, None] - others).astype(float, copy=False)
    shared = np.count_nonzero(~np.isnan(apart), axis=-1)
    return np.fmax(apart, 0).sum(-1) / np.maximum(shared, 1), shared > 0


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...c,...c", vectors, vectors))
