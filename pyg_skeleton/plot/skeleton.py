"""Poses on the page: which way is up, which side is which, and how one is drawn."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.layout import Layout

# Told apart with any common colour blindness.
SIDES = {"left": "#0072b2", "right": "#d55e00", "middle": "#555555"}
TURN = math.radians(25)
UPPER, LOWER = "head|nose|neck|shoulder", "pelvis|hip|knee|ankle|foot|heel|toe"


def sides(layout: Layout) -> list[str]:
    """By name; where no name has a side, the first of a flip pair is the left."""
    named = [re.search("left|right", name.lower()) for name in layout.joints]
    if any(named):
        return [match[0] if match else "middle" for match in named]
    paired = {
        j: s for pair in layout.flip_pairs for j, s in zip(pair, SIDES, strict=False)
    }
    return [paired.get(joint, "middle") for joint in range(layout.num_joints)]


def upward(x: np.ndarray, layout: Layout) -> np.ndarray:
    """From the legs to the head in ``[..., V, C]`` poses, where NaN is missing; in a
    hand or another layout, away from the root."""
    lower, upper = (
        [j for j, name in enumerate(layout.joints) if re.search(part, name.lower())]
        for part in (LOWER, UPPER)
    )
    if not (lower and upper):
        root = layout.center if layout.root is None else layout.root
        lower, upper = [root], list(range(layout.num_joints))
        if layout.spine:
            lower, upper = ([joint] for joint in layout.spine)
    poses = np.ma.masked_invalid(x.reshape(-1, *x.shape[-2:]))
    low, high = (poses[:, joints].mean(1) for joints in (lower, upper))
    return np.ma.filled((high - low).mean(0), 0)


@dataclass(frozen=True)
class View:
    """A clip on the page: ``[M, T, V, 2]`` points with y up, NaN where missing."""

    points: np.ndarray
    layout: Layout

    @classmethod
    def of(cls, clip: SkeletonData) -> Self:
        """One view for the whole clip, so that bending and falling stay visible."""
        if not clip.num_people:
            raise ValueError(f"There is no person in {clip.get('name', 'this clip')}")
        if clip.x.size(-1) not in (2, 3):
            raise ValueError(f"A pose has 2 or 3 coordinates, not {clip.x.size(-1)}")
        seen = clip.dense_confidence().unsqueeze(-1) > 0
        x = clip.dense().detach().where(seen, math.nan).cpu().double().numpy()
        if clip.layout.name == "mediapipe33":  # Its depth is overstated severalfold.
            x = x[..., :2]
        up = upward(x, clip.layout)
        if x.shape[-1] == 2:  # In an image, y points down.
            return cls(x * [1, 1 if up[1] > abs(up[0]) else -1], clip.layout)
        axis = int(np.abs(up).argmax()) if up.any() else 1
        level = np.delete(x, axis, -1)
        wide = int(np.ma.masked_invalid(level).std(2).mean((0, 1)).argmax())
        # Seen from a little to the side, so that depth shows too.
        across = level @ np.roll([math.cos(TURN), math.sin(TURN)], wide)
        points = np.stack([across, x[..., axis] * (np.sign(up[axis]) or 1)], -1)
        # A camera that looks down makes everybody lean.
        lean = np.clip(math.atan2(*upward(points, clip.layout)), -TURN, TURN)
        cos, sin = math.cos(lean), math.sin(lean)
        return cls(points @ np.array([[cos, sin], [-sin, cos]]), clip.layout)

    def moments(self, count: int) -> np.ndarray:
        """Up to ``count`` frames that have a person, evenly spread."""
        if count < 1:
            raise ValueError(f"A picture needs at least one pose (got {count})")
        filled = np.flatnonzero(np.isfinite(self.points).any((0, 2, 3)))
        places = np.linspace(0, len(filled) - 1, min(count, len(filled)))
        return filled[places.round().astype(int)]

    def frame_axes(
        self, axes: Axes, frames: np.ndarray, frame: int | None = None
    ) -> None:
        """One scale for all ``frames``; if given, around the poses of ``frame``."""
        low, high = self._boxes(frames, follow=frame is not None)
        at = 0 if frame is None else frames.tolist().index(frame)
        margin = 0.06 * ((high - low).max() or 1)
        (left, bottom), (right, top) = low[at] - margin, high[at] + margin
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
        axes.set_axis_off()

    def aspect(self, frames: np.ndarray) -> float:
        """The width of a pose's panel over its height, within what a page can take."""
        low, high = self._boxes(frames, follow=True)
        width, height = high[0] - low[0]
        return float(np.clip(width / (height or 1) + 0.15, 0.5, 3))

    def _boxes(self, frames: np.ndarray, follow: bool) -> tuple[np.ndarray, np.ndarray]:
        """The corners of a box of one size for each frame, as ``[frames, 2]``."""
        points = self.points[:, frames]
        low, high = np.nanmin(points, (0, 2)), np.nanmax(points, (0, 2))
        size, whole = (high - low).max(0), high.max(0) - low.min(0)
        # The floor stays, unless people move up or down by much of their height.
        moves = np.array([True, whole[1] > 1.5 * size[1]]) & follow
        middle = np.where(moves, low + high, low.min(0) + high.max(0)) / 2
        half = np.where(moves, size, whole) / 2
        return middle - half, middle + half

    def segments(self, frame: int) -> np.ndarray:
        """``[M x bones, 2, 2]``."""
        bones = np.array(self.layout.bones, int).reshape(-1, 2)
        return self.points[:, frame][:, bones].reshape(-1, 2, 2)

    def draw(self, axes: Axes, frame: int, faint: bool = False) -> list:
        """Bones and joints, in the colour of their side."""
        own, people = sides(self.layout), len(self.points)
        ends = ({own[i], own[j]} - {"middle"} for i, j in self.layout.bones)
        of_bones = [end.pop() if len(end) == 1 else "middle" for end in ends]
        bones, joints = (
            [SIDES[side] for side in names] * people for names in (of_bones, own)
        )
        lines = LineCollection(
            list(self.segments(frame)),
            colors=bones,
            linewidths=1.8,
            alpha=0.45 if faint else 1,
        )
        axes.add_collection(lines)
        size = 0 if faint else self.joint_size / 4
        x, y = self.points[:, frame].reshape(-1, 2).T
        return [lines, axes.scatter(x, y, size, joints)]

    @property
    def joint_size(self) -> float:
        """A marker's area; smaller where joints are many."""
        return 36 * min(1, 33 / self.layout.num_joints)


def add_side_legend(figure: Figure, layout: Layout) -> None:
    if used := [side for side in ("left", "right") if side in sides(layout)]:
        lines = [Line2D([], [], color=SIDES[side], linewidth=2) for side in used]
        figure.legend(lines, used, loc="outside lower center", ncols=2)
