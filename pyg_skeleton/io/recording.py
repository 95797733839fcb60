"""A file's people as tracks, packed into as few slots as were needed at once."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from pyg_skeleton.data import Rate, SkeletonData
from pyg_skeleton.io.axes import change_axes
from pyg_skeleton.io.clip import Arrays, check_shape, mark_missing
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.io.tracking import MAX_GAP, join_tracks, link
from pyg_skeleton.layout import Layout

SPARE_SLOTS = 32
SPARE_NODES = 20_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Recording:
    """A clip, with who is in each slot, and the file's own frame numbers.

    Attributes:
        x: ``[M, T, V, C]``, zero where a joint is missing.
        confidence: ``[M, T, V]``.
        layout: The layout of the V joints.
        track: ``[M, T]``: an index into ``ids``, or -1 where a slot is empty.
        ids: Each track's id: the file's own, or else a number.
        frames: The number that each of the T frames has in the file.
        person: For each track, the one that it continues, or itself; ``None`` if each
            slot has one person throughout.
        fps: How many frame numbers pass in a second, if that is known.
        start: The time of frame 0, in seconds.
        format: The name of the file's format.
    """

    x: np.ndarray
    confidence: np.ndarray
    layout: Layout
    track: np.ndarray
    ids: Sequence[str]
    frames: range
    person: np.ndarray | None = None
    fps: float | None = None
    start: float = 0.0
    format: str = ""

    @classmethod
    def of_slots(cls, x: np.ndarray, confidence: np.ndarray, layout: Layout) -> Self:
        """For arrays in which each person keeps a slot of their own."""
        present = confidence.max(-1) > 0
        slots = np.flatnonzero(present.any(1))
        track = np.where(present[slots], np.arange(len(slots))[:, None], -1)
        ids, frames = list(map(str, slots)), range(x.shape[1])
        return cls(x[slots], confidence[slots], layout, track, ids, frames)

    @classmethod
    def of_detections(
        cls,
        frames: Sequence[int] | np.ndarray,
        x: np.ndarray,
        confidence: np.ndarray | None,
        layout: Layout,
        ids: Sequence[str | int | None] | None = None,
        empty_frames: Sequence[int] = (),
        linked: bool = False,
    ) -> Self:
        """From ``[N, V, C]`` poses in any order, each with its frame number.

        People are linked by position, unless all have ids that tell them apart.
        ``linked`` says that the ids come from such linking.
        """
        numbers = frame_range(np.array([*frames, *empty_frames], np.int64))
        x, confidence = mark_missing(x, confidence)
        at = (np.array(frames, np.int64) - numbers.start) // numbers.step
        rows = np.flatnonzero(confidence.any(1))
        rows = rows[at[rows].argsort(kind="stable")]
        at, x, confidence = at[rows], x[rows], confidence[rows]
        people = int(np.bincount(at).max(initial=0))
        check_shape(people, len(numbers), layout.num_joints)

        own = [None if ids is None else ids[row] for row in rows.tolist()]
        if None in own or len(set(zip(at.tolist(), own, strict=True))) < len(own):
            own, linked = list(map(str, link(at, x, confidence))), True
        index = {name: number for number, name in enumerate(dict.fromkeys(own))}
        tracks = np.array([index[name] for name in own], np.int64)
        slots = _slots(at, tracks)

        shape = slots.max(initial=-1) + 1, len(numbers), layout.num_joints
        check_shape(*shape)
        dense = np.zeros((*shape, x.shape[-1]), np.float32)
        seen, track = np.zeros(shape, np.float32), np.full(shape[:2], -1)
        dense[slots, at], seen[slots, at], track[slots, at] = x, confidence, tracks
        is_plain = len(np.unique(slots * len(index) + tracks)) == len(index) == shape[0]
        person = None if is_plain else join_tracks(at, tracks, x, confidence, linked)
        return cls(dense, seen, layout, track, list(map(str, index)), numbers, person)

    @property
    def dimensions(self) -> int | None:
        """The number of coordinates, which a recording of nobody does not have."""
        return self.x.shape[-1] if len(self.x) else None

    @property
    def rate(self) -> Rate:
        return Rate(self.frames.step, self.fps)

    def clip(
        self, start: int = 0, stop: int | None = None, **kwargs: object
    ) -> SkeletonData:
        """These frames, with the people who are in them; the longest seen first."""
        x, confidence = self.arrays(start, stop)
        order = np.argsort(-confidence.any(-1).sum(1), kind="stable")
        nodes, seen = (
            torch.from_numpy(array[order]).to(torch.get_default_dtype())
            for array in (x, confidence)
        )
        return SkeletonData(**kwargs).set_dense(nodes, seen, self.layout, self.rate)

    def arrays(self, start: int = 0, stop: int | None = None) -> Arrays:
        """These frames with a slot for each person, since two who shared one would
        look like one who moves. In a long stream of people, the briefest do share."""
        x, confidence, track = (
            array[:, start:stop] for array in (self.x, self.confidence, self.track)
        )
        slots, at = np.nonzero(track >= 0)
        if self.person is None:
            return x[np.unique(slots)], confidence[np.unique(slots)]
        who = np.unique(self.person[track[slots, at]], return_inverse=True)[1]
        rank = np.argsort(np.argsort(-np.bincount(who), kind="stable"))[who]
        room = len(x) + min(SPARE_SLOTS, SPARE_NODES // max(1, confidence[:1].size))
        kept, rows = np.unique(
            np.where(rank < room, rank, room + slots), return_inverse=True
        )
        apart = np.zeros((len(kept), *x.shape[1:]), np.float32)
        seen = np.zeros(apart.shape[:-1], np.float32)
        apart[rows, at], seen[rows, at] = x[slots, at], confidence[slots, at]
        return apart, seen

    def part(self, frames: range) -> Self:
        """Those of its frames that have these numbers."""
        at = slice(first := self.frames.index(frames[0]), first + len(frames))
        x, seen, track = (own[:, at] for own in (self.x, self.confidence, self.track))
        return replace(self, x=x, confidence=seen, track=track, frames=frames)

    def seconds(self, frame: int) -> float | None:
        """The time of a frame number, if the frame rate is known."""
        return None if self.fps is None else self.start + frame / self.fps

    def people(self) -> Iterator["Recording"]:
        """Each track alone, from its first frame to its last."""
        slots, at = np.nonzero(self.track >= 0)
        order = self.track[slots, at].argsort(kind="stable")
        ends = np.bincount(self.track[slots, at], minlength=len(self.ids)).cumsum()
        for name, rows in zip(self.ids, np.split(order, ends), strict=False):
            first, last = at[rows].min(), at[rows].max()
            x = np.zeros_like(self.x[:1, first : last + 1])
            seen = np.zeros(x.shape[:-1], np.float32)
            x[0, at[rows] - first] = self.x[slots[rows], at[rows]]
            seen[0, at[rows] - first] = self.confidence[slots[rows], at[rows]]
            alone = Recording.of_slots(x, seen, self.layout)
            frames = self.frames[first : last + 1]
            yield replace(
                alone, ids=[name], frames=frames, fps=self.fps, start=self.start
            )

    def hinted(self, hints: Hints) -> Self:
        """With the layout, axes and frame rate that the hints ask for."""
        own = self if hints.layout is None else self.under(hints.layout)
        x = change_axes(own.x, hints.axes)
        return replace(own, x=x, fps=hints.rate(own.fps), format=hints.format)

    def under(self, layout: Layout) -> Self:
        """With the joints of this layout, by name. A layout of the user's own that has
        other names, and as many joints, renames them."""
        own, joints = self.layout, self.layout.find(layout.joints)
        is_alike = own.num_joints == layout.num_joints and all(
            found in (at, -1) for at, found in enumerate(joints)
        )
        if -1 in joints and (not is_alike or layout.name in Layout.names()):
            raise ValueError(
                f"it has the {own.num_joints} joints of {own.name!r}, which lack "
                f"{own.lacking(layout.joints)[:8]} of the {len(joints)} of "
                f"{layout.name!r}"
            )
        if not is_alike:
            x, confidence = self.x[:, :, joints], self.confidence[:, :, joints]
            return replace(self, x=x, confidence=confidence, layout=layout)
        return replace(self, layout=layout)

    def __repr__(self) -> str:
        return f"Recording({len(self.ids)} tracks, {self.frames}, {self.layout})"


def frame_range(numbers: np.ndarray) -> range:
    """A file that has every fifth frame has no gaps."""
    if not len(numbers):
        return range(1)
    first, last = int(numbers.min()), int(numbers.max())
    check_shape(0, last - first + 1, 0)
    enough = len(np.unique(numbers)) > 2
    step = int(np.gcd.reduce(numbers - first)) if enough else 1
    return range(first, last + 1, step)


def _slots(at: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Each detection's slot. A track holds one until it ends or pauses for long."""
    if np.diff(at).all():
        return np.zeros(len(at), np.int64)
    order = np.lexsort((at, tracks))
    starts = np.diff(tracks[order], prepend=-1) != 0
    starts |= np.diff(at[order], prepend=0) > MAX_GAP
    stretches = np.split(order, np.flatnonzero(starts))[1:]
    slots, count = np.zeros(len(at), np.int64), 0
    busy: list[tuple[int, int]] = []  # A heap of each slot's last frame.
    for rows in sorted(stretches, key=lambda rows: rows[0]):
        if busy and busy[0][0] < at[rows[0]]:
            slot = heapq.heappop(busy)[1]
        else:
            slot, count = count, count + 1
        slots[rows] = slot
        heapq.heappush(busy, (at[rows[-1]], slot))
    # The slot that is filled longest is the main person's.
    return np.argsort(np.argsort(-np.bincount(slots), kind="stable"))[slots]
