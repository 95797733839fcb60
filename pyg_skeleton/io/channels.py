"""What the bare numbers of a joint, or of a whole frame, stand for."""

import numpy as np

from pyg_skeleton.data import looks_like_confidence
from pyg_skeleton.io.clip import Arrays
from pyg_skeleton.io.hints import Hints, check_channels
from pyg_skeleton.layout import Layout

# MediaPipe Holistic as its tutorials save a frame, by the number of values. Each part
# has its joints, their channels, and its place in mediapipe75, which has no face.
_POSE, _LEFT, _RIGHT = (33, 4, 0), (21, 3, 33), (21, 3, 54)
HOLISTIC: dict[int, list[tuple[int, int, int | None]]] = {
    126: [_LEFT, _RIGHT],
    258: [_POSE, _LEFT, _RIGHT],
    1662: [_POSE, (468, 3, None), _LEFT, _RIGHT],
    2004: [_POSE, (468, 4, None)],
    2172: [_POSE, (468, 4, None), (21, 4, 33), (21, 4, 54)],
}


def unflatten(rows: np.ndarray, hints: Hints) -> tuple[np.ndarray, Layout, str | None]:
    """``[rows, V, C]`` from a row for each frame; the layout, and channels if known."""
    if (width := rows.shape[1]) in HOLISTIC and not hints.fits(width):
        values, start = np.full((len(rows), 75, 4), np.nan, np.float32), 0
        for joints, channels, at in HOLISTIC[width]:
            part = rows[:, start : (start := start + joints * channels)]
            if at is not None:
                values[:, at : at + joints, :channels] = part.reshape(
                    -1, joints, channels
                )
        layout = Layout.named("mediapipe33" if width == 2004 else "mediapipe75")
        return values[:, : layout.num_joints], layout, "xyzc"
    layout = hints.given_layout()
    if not hints.fits(width):
        count = len(hints.channels or "") or "2, 3 or 4"
        raise ValueError(
            f"{width} values in a row are not {count} "
            f"for each of the {layout.num_joints} joints of {layout.name!r}. One more "
            "at the start must be whole numbers: an index, or a label"
        )
    return rows.reshape(-1, layout.num_joints, width // layout.num_joints), layout, None


def keypoints(
    values: np.ndarray, channels: str | None, is_whole: bool = True
) -> Arrays:
    """:func:`split_channels`, where a confidence that was not given is one.

    That is an empty one; or that of a joint which has coordinates, and no confidence
    above zero in a whole file. Otherwise each ``[people, V, C]`` is a frame by itself,
    in which it takes all joints to show that.
    """
    x, confidence = split_channels(values, channels)
    axes = tuple(range(confidence.ndim - 1)) if is_whole else (-2, -1)
    unscored = ~(confidence > 0).any(axes, keepdims=True)
    if is_whole and unscored.any() and not unscored.all():
        unscored &= (np.nan_to_num(x) != 0).any((*axes, -1))
    return x, np.where(unscored | np.isnan(confidence), np.float32(1), confidence)


def split_channels(values: np.ndarray, channels: str | None) -> Arrays:
    """Coordinates and confidence, from values with both on the last axis."""
    check_channels(channels)
    count = values.shape[-1]
    if channels is None:
        if count == 3 and (looks_like_confidence(values) or _could_be_score(values)):
            raise ValueError(
                "the third channel lies within about 0 to 1. Is it a confidence or a "
                "depth? Give the channels as 'xyc' or 'xyz' (MoveNet has 'yxc')"
            )
        if count == 4 and (np.abs(values[..., 3]) > 1).any():
            raise ValueError(
                "the fourth channel does not lie within 0 to 1. If it is a confidence, "
                "give the channels as 'xyzc'"
            )
        channels = "xyzc"[: max(count, 2)]
    if len(channels) != count:
        raise ValueError(f"a joint has {count} values, which cannot be {channels!r}")
    x = values.take([channels.index(axis) for axis in "xyz" if axis in channels], -1)
    if "c" in channels:
        return x, values[..., channels.index("c")]
    return x, np.ones(values.shape[:-1], np.float32)


def _could_be_score(values: np.ndarray) -> bool:
    """Whether the third channel is within 0 to 1, and either x and y could be fractions
    of an image, or it jitters far more than they do, as no depth would."""
    seen = values[np.isfinite(values).all(-1) & (values[..., 2] != 0)]
    if not len(seen):
        return False
    (low, middle, high), steps = (
        np.quantile(seen, [0, 0.5, 1], 0),
        np.diff(values, 1, -3),
    )
    if low[2] < 0 or middle[2] < 0.2 or high[2] > 1:
        return False
    jitter = np.nansum(np.abs(steps).reshape(-1, 3), 0)
    is_image = min(middle) > 0 and min(low) > -0.5 and max(high) < 1.5
    return bool(is_image or jitter[2] > 4 * max(jitter[:2]))
