"""What a model's training clips were like, and whether another is plainly otherwise."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple, Self

import numpy as np

from pyg_skeleton.data import Rate, SkeletonData
from pyg_skeleton.io.axes import axes_matrix, axes_text
from pyg_skeleton.io.hints import Hints, Options
from pyg_skeleton.layout import Layout
from pyg_skeleton.transforms.orientation import body_axes, directions, mean, with_nan

POSES_JUDGED = 128
COVERED = 0.95
"""The share of each class's clips whose directions are kept; the rest are glitches."""
NEAR = math.cos(math.radians(50))
ENOUGH = 0.05
"""A file passes if this share of its poses point near to a way that is known."""
CLEAR = 0.6
"""A body that is shorter than this share of the usual is crouched or seen end-on."""
UNCLEAR = 0.25
"""A file is judged only if more than this share of its poses have a direction."""
SIZE_RATIO = 8


class MismatchWarning(UserWarning):
    """Keypoints whose direction or size is unlike that of a model's training clips."""


class Mismatch(NamedTuple):
    """A reason, and the change of axes that mends it, if there is one."""

    reason: str
    axes: str | None

    def explained(self, axes: str | None = None) -> str:
        """``axes`` are those that the keypoints were read with."""
        if self.axes is None:
            return f"{self.reason}. --axes swaps, negates or scales axes"
        mend = axes_matrix(self.axes)
        mend = mend if axes is None else axes_matrix(axes) @ mend
        return f"{self.reason}. Reading with --axes {axes_text(mend)} would fix that"


@dataclass(frozen=True)
class Profile:
    """Facts about the training clips, as plain data.

    Attributes:
        formats: The options that the files were read with, by format.
        step: The usual step between a clip's frame numbers.
        seconds: How long the usual clip lasted, if frame rates were known.
        longest: The most frames that a clip had.
        directions: For each class, the ways in which its clips mostly pointed.
        height: The usual length of a body's axis, in its sizes.
        pose: The mean pose, centred and of size one.
        sizes: The smallest and the largest body, unless the model ignores the unit.
    """

    formats: Mapping[str, Options]
    step: float
    seconds: float | None
    longest: int
    directions: Sequence[Sequence[Sequence[int]]]
    height: float
    pose: Sequence[Sequence[float]]
    sizes: Sequence[float] | None

    def __post_init__(self) -> None:
        for options in self.formats.values():
            Hints(
                None,
                options.get("channels"),
                None,
                options.get("axes"),
                options.get("fps"),
            )
        if not all(0 < n < 1e9 for n in (self.step, self.seconds or 1, self.longest)):
            raise ValueError("the length of its training clips is out of range")

    @classmethod
    def of(cls, clips: Iterable[SkeletonData], formats: Mapping[str, Options]) -> Self:
        """From labelled clips."""
        axes, poses, sizes, lengths, steps, seconds = [], [], [], [], [], []
        for clip in clips:
            step, fps = clip.clip_shape.rate or Rate()
            steps.append(step)
            pose, size = _shape(x := _sample(clip))
            poses.append(pose)
            if size and len(own := body_axes(x, clip.layout)):
                axes.append((int(clip.y), own / size))
            sizes += [size] * (size > 0)
            lengths.append(clip.num_frames)
            seconds += [clip.num_frames * step / fps] if fps else []
        heights = [np.median(np.linalg.norm(own, axis=1)) for _, own in axes]
        height, ways = float(np.median(heights or [0])), defaultdict(list)
        for label, own in axes:
            if len(clear := _clear(own, height)):
                ways[label].append(clear[(clear @ clear.sum(0)).argmax()])
        return cls(
            formats,
            float(np.median(steps)),
            float(np.median(seconds)) if 2 * len(seconds) > len(lengths) else None,
            max(lengths),
            [_usual(ways[label]) for label in range(max(ways, default=-1) + 1)],
            height,
            np.mean(poses, 0).round(3).tolist(),
            [min(sizes), max(sizes)] if sizes else None,
        )

    def mismatch(self, clip: SkeletonData, label: int | None = None) -> Mismatch | None:
        """Judges a whole clip, in the model's layout, and not a moment of it. With a
        ``label``, only the directions of that class count."""
        if not clip.num_people:
            return None
        pose, size = _shape(x := _sample(clip))
        if not size:
            return None
        classes = self.directions if label is None else self.directions[label:][:1]
        known = np.array([way for own in classes for way in own], float)
        ways, reasons = _clear(body_axes(x, clip.layout) / size, self.height), []
        mend: np.ndarray | None = np.eye(x.shape[-1])
        if len(ways) > UNCLEAR * len(x) and len(known) and _near(ways, known) < ENOUGH:
            own, usual = _in_words(ways), _in_words(known)
            reasons.append(
                f"point along {own}, and in training they pointed along {usual}"
                if own != usual
                else f"lean another way from {own} than they did in training"
            )
            mend = self._best_axes(x[:: 1 + len(x) // 16], pose, clip.layout, known)
        factor = 1.0
        if self.sizes:
            low, high = self.sizes
            if not low / SIZE_RATIO < size < high * SIZE_RATIO:
                ratio = size / math.sqrt(low * high)
                reasons.append(f"are {ratio:.2g} times as large as in training")
                factor = 10.0 ** -round(math.log10(ratio))
        if not reasons:
            return None
        axes = None if mend is None else axes_text(mend * factor)
        return Mismatch(f"the bodies {', and '.join(reasons)}", axes)

    def _best_axes(
        self, x: np.ndarray, pose: np.ndarray, layout: Layout, known: np.ndarray
    ) -> np.ndarray | None:
        """Of the changes that turn the bodies right, the one that best gives the mean
        pose, so that left and right are kept too. Fewer changes break a tie."""
        eye = np.eye(x.shape[-1])
        options = (
            eye[list(order)] * signs
            for order in permutations(range(len(eye)))
            for signs in product([1, -1], repeat=len(eye))
        )
        return max(
            (m for m in options if _near(directions(x @ m, layout), known) >= 0.5),
            key=lambda m: (pose @ m * self.pose).sum(1).mean() + 0.01 * np.trace(m),
            default=None,
        )


def _sample(clip: SkeletonData) -> np.ndarray:
    """``[poses, V, C]``, from all over the clip."""
    poses = with_nan(clip).reshape(-1, *clip.dense().shape[2:])
    rows = np.flatnonzero(~np.isnan(poses[..., 0]).all(1))
    return poses[rows[:: 1 + len(rows) // POSES_JUDGED]]


def _shape(x: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean pose, centred and of size one; and the poses' size."""
    centered = x - mean(x, 1)[:, None]
    size = float(np.median(np.sqrt(mean(np.square(centered).sum(-1), 1))))
    return np.nan_to_num(mean(centered, 0)) / (size or 1), size


def _clear(axes: np.ndarray, height: float) -> np.ndarray:
    """The directions of those axes that are long enough to have one."""
    length = np.linalg.norm(axes, axis=1, keepdims=True)
    return (axes / length)[length[:, 0] >= CLEAR * height]


def _near(ways: np.ndarray, known: np.ndarray) -> float:
    """The share of unit vectors that are near to any known direction."""
    cosines = ways @ known.T / np.linalg.norm(known, axis=1)
    return np.count_nonzero(cosines.max(1) >= NEAR) / max(len(ways), 1)


def _usual(ways: list[np.ndarray]) -> list[list[int]]:
    """The most frequent of these directions, rounded to steps of about 15 degrees."""
    cells = Counter(tuple((4 * way).round().astype(int).tolist()) for way in ways)
    kept, left = [], COVERED * len(ways)
    for cell, count in cells.most_common():
        if left > 0:
            kept.append(list(cell))
        left -= count
    return kept


def _in_words(ways: np.ndarray) -> str:
    axes = np.abs(ways).argmax(1)
    names = [
        "-+"[int(way[at] > 0)] + "xyz"[at] for way, at in zip(ways, axes, strict=True)
    ]
    return " or ".join(sorted(set(names), key=lambda name: (-names.count(name), name)))
