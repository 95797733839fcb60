"""Poses on the page: which way is up, which side is which, and how one is drawn."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.orientation import directions, with_nan

# Told apart with any common colour blindness.
SIDES = {"left": "#0072b2", "right": "#d55e00", "middle": "#555555"}
TURN = math.radians(25)
# The share of poses that have to point along an axis for it to be the vertical.
UPRIGHT = 0.05
FAINTEST = 0.15


def sides(layout: Layout) -> list[str]:
    """By name; where no name has a side, the first of a flip pair is the left."""
    named = [re.search("left|right", name.lower()) for name in layout.joints]
    if any(named):
        return [match[0] if match else "middle" for match in named]
    paired = {
        j: s for pair in layout.flip_pairs for j, s in zip(pair, SIDES, strict=False)
    }
    return [paired.get(joint, "middle") for joint in range(layout.num_joints)]


def _vertical(x: np.ndarray, ways: np.ndarray) -> tuple[int, int]:
    """The axis that points up or down, and its sign. Lying for most of a clip must not
    make the floor a wall, so y is preferred, or z where the floor is at its zero."""
    axes = np.abs(ways).argmax(1)
    shares = np.bincount(axes, minlength=x.shape[-1]) / max(len(ways), 1)
    if x.shape[-1] == 2 or not len(ways):
        candidates = [1]
    else:
        low, high = np.nanmin(x, (0, 1, 2)), np.nanmax(x, (0, 1, 2))
        has_floor = np.abs(low) < high / 4
        usual = [2, 1] if has_floor[2] and not has_floor[1] else [1, 2]
        candidates = [axis for axis in usual if shares[axis] >= UPRIGHT] or [0]
    axis = candidates[0]
    # In an image, y points down.
    is_up = shares[axis] >= UPRIGHT and ways[axes == axis, axis].sum() > 0
    return axis, 1 if is_up else -1


@dataclass(frozen=True)
class View:
    """A clip on the page: ``[M, T, V, 2]`` points with y up, NaN where missing, and
    perhaps each one's confidence, from 0 to 1."""

    points: np.ndarray
    layout: Layout
    confidence: np.ndarray | None = None

    @classmethod
    def of(cls, clip: SkeletonData) -> Self:
        """One view for the whole clip, so that bending and falling stay visible."""
        if not clip.num_people:
            raise ValueError(f"There is no person in {clip.get('name', 'this clip')}")
        if clip.x.size(-1) not in (2, 3):
            raise ValueError(f"A pose has 2 or 3 coordinates, not {clip.x.size(-1)}")
        x = with_nan(clip)[..., : 2 if clip.layout.rough_depth else 3]
        confidence = clip.dense_confidence().cpu().numpy()
        confidence = confidence / max(1, np.quantile(confidence, 0.9))
        axis, sign = _vertical(x, directions(x, clip.layout))
        if x.shape[-1] == 2:
            return cls(x * [1, sign], clip.layout, confidence)
        level = np.delete(x, axis, -1)
        wide = int(np.ma.masked_invalid(level).std(2).mean((0, 1)).argmax())
        # Seen from a little to the side, so that depth shows too.
        across = level @ np.roll([math.cos(TURN), math.sin(TURN)], wide)
        points = np.stack([across, x[..., axis] * sign], -1)
        # A camera that looks down makes everybody who stands lean.
        angles = np.arctan2(*directions(points, clip.layout).T)
        lean = np.median(near) if len(near := angles[np.abs(angles) < TURN]) else 0
        cos, sin = math.cos(lean), math.sin(lean)
        return cls(
            points @ np.array([[cos, sin], [-sin, cos]]), clip.layout, confidence
        )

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
        )
        axes.add_collection(lines)
        size = 0 if faint else self.joint_size / 4
        x, y = self.points[:, frame].reshape(-1, 2).T
        dots = axes.scatter(x, y, size, joints)
        self.fade(lines, dots, frame, 0.45 if faint else 1)
        return [lines, dots]

    def fade(
        self, lines: Collection, dots: Collection, frame: int, most: float = 1
    ) -> None:
        """Makes a joint as faint as its confidence is low, and its bones too."""
        ones = np.ones(self.points.shape[:3:2])
        own = ones if self.confidence is None else self.confidence[:, frame]
        alpha = most * np.clip(own, FAINTEST, 1)
        dots.set_alpha(alpha.ravel().tolist())
        if self.layout.bones:
            lines.set_alpha(
                alpha[:, np.array(self.layout.bones)].min(-1).ravel().tolist()
            )

    @property
    def joint_size(self) -> float:
        """A marker's area; smaller where joints are many."""
        return 36 * min(1, 33 / self.layout.num_joints)


def add_side_legend(figure: Figure, layout: Layout) -> None:
    if used := [side for side in ("left", "right") if side in sides(layout)]:
        lines = [Line2D([], [], color=SIDES[side], linewidth=2) for side in used]
        figure.legend(lines, used, loc="outside lower center", ncols=2)
