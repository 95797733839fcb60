"""Frame numbers and a frame rate, from a table's column of times."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple, Self

import numpy as np

from pyg_skeleton._utils.delimited import plain
from pyg_skeleton.io.clip import check_frames

UNITS = {
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nanoseconds"], 1e-9),
    **dict.fromkeys(["s", "sec", "secs", "seconds"], 1.0),
}
# The rates that are plausible in each unit. At most one unit gives such a rate.
RATES = {1.0: (1.5, 2000), 1e-3: (4, 250), 1e-6: (4, 250), 1e-9: (4, 250)}
LATEST_START = 10**6
"""In seconds. A later time is a date, and counts from the file's first frame."""


class Timing(NamedTuple):
    """Each row's frame number; the frame numbers a second, and the time of frame 0."""

    frames: np.ndarray
    fps: float | None = None
    start: float = 0.0

    @classmethod
    def of_frames(
        cls, frames: np.ndarray, times: np.ndarray, unit: float | None
    ) -> Self:
        """``times`` are NaN where they are unknown."""
        at, times = frames[np.isfinite(times)], times[np.isfinite(times)]
        if len(at) < 2:
            return cls(frames)
        first, last = at.argmin(), at.argmax()
        if not (span := times[last] - times[first]) > 0:
            return cls(frames)
        rate = (at[last] - at[first]) / span
        fitting = (u for u, (low, high) in RATES.items() if low <= rate / u <= high)
        if (unit := unit or next(fitting, None)) is None:
            return cls(frames)
        start = times[first] * unit * (abs(times[first] * unit) < LATEST_START)
        fps = float(f"{rate / unit:.9g}")
        return cls(frames, fps, float(start - at[first] / fps))

    @classmethod
    def of_times(cls, texts: Sequence[str], unit: float | None) -> Self:
        """A frame is the usual step between times, so a pause is frames with nobody."""
        if not np.isfinite(
            times := seconds(texts)
        ).all():  # Their order is all we have.
            order = {text: at for at, text in enumerate(dict.fromkeys(texts))}
            return cls(np.array([order[text] for text in texts], np.int64))
        moments, rows = np.unique(times, return_inverse=True)
        if not len(steps := np.diff(moments)):
            return cls(rows)
        median = np.quantile(steps, 0.5, method="lower")
        # Rounded times make the median a poor measure of a long pause.
        usual = steps[(steps > median / 2) & (steps < 1.75 * median)].mean()
        counts = np.maximum(1, np.floor(steps / usual + 0.25))
        check_frames(int(min(counts.sum(), 1e18)))
        numbers = np.concatenate([[0], counts.cumsum()]).astype(np.int64)
        return cls.of_frames(numbers[rows], times, unit)


def unit_of(heading: str) -> float | None:
    """In seconds, if a heading such as ``time (ms)`` says it."""
    return UNITS.get(re.sub("^(timestamp|time|t)", "", plain(heading)))


def seconds(texts: Sequence[str]) -> np.ndarray:
    """Numbers as they are; ``1:02.5`` and ISO dates in seconds; otherwise NaN."""
    known = {text: _seconds(text) for text in set(texts)}
    return np.array([known[text] for text in texts], float)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if len(parts := text.replace(",", ".").split(":")) <= 3:
            return sum(float(part) * 60**at for at, part in enumerate(parts[::-1]))
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return math.nan
