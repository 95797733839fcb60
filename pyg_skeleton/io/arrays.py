"""Bare arrays, from ``.npy`` files or from a pose estimator in the same program."""

import io
import math
from collections.abc import Sequence
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from pyg_skeleton.data import looks_like_confidence
from pyg_skeleton.io.clip import Arrays, check_shape, check_size, mark_missing, track_id
from pyg_skeleton.io.hints import Hints, check_channels
from pyg_skeleton.io.recording import Recording
from pyg_skeleton.layout import Layout, LayoutArg, find_layout

# More people than this, in fewer frames, are surely frames and people swapped.
FEW_PEOPLE = 8


def from_frames(
    frames: Sequence[ArrayLike],
    layout: LayoutArg,
    channels: str | None = None,
    ids: Sequence[ArrayLike | None] | None = None,
    axes: str | None = None,
    fps: float | None = None,
) -> Recording:
    """A recording from a pose estimator's output for each frame.

    Args:
        frames: ``[people, V, C]`` or ``[V, C]`` arrays; empty where nobody is seen.
        layout: The layout of the V joints.
        channels: ``"xy"``, ``"xyz"``, ``"xyc"`` or ``"xyzc"``, where c is confidence.
        ids: Each frame's track ids. Unless everybody has one, people are linked by
            position.
        axes: As for :func:`read`.
        fps: The frames a second.
    """
    if ids is not None and len(ids) != len(frames):
        raise ValueError(f"There are ids for {len(ids)} of the {len(frames)} frames")
    layout = find_layout(layout)
    poses = [as_people(frame, layout) for frame in frames]
    at = [number for number, people in enumerate(poses) for _ in people]
    present = [people for people in poses if len(people)]
    values = np.concatenate(
        present or [np.zeros((0, layout.num_joints, len(channels or "xy")))]
    )
    tracks: list[str | None] = []
    for number, people in enumerate(poses):
        own = None if ids is None or not len(people) else ids[number]
        names = [None] * len(people) if own is None else np.ravel(own).tolist()
        if len(names) != len(people):
            raise ValueError(
                f"Frame {number} has {len(people)} people, and not as many ids"
            )
        tracks += map(track_id, names)
    x, confidence = split_channels(values, channels)
    found = Recording.of_detections(
        at, x, confidence, layout, tracks, range(len(poses))
    )
    return found.hinted(Hints(axes=axes, fps=fps))


def as_people(frame: ArrayLike, layout: Layout) -> np.ndarray:
    people = np.asarray(frame, np.float32)
    if not people.size:
        return np.zeros((0, layout.num_joints, 0), np.float32)
    if people.ndim not in (2, 3) or people.shape[-2] != layout.num_joints:
        raise ValueError(
            f"A frame of {layout.name!r} is [people, {layout.num_joints}, channels] or "
            f"[{layout.num_joints}, channels] (got {list(people.shape)})"
        )
    return people.reshape(-1, *people.shape[-2:])


def split_channels(values: np.ndarray, channels: str | None) -> Arrays:
    """Coordinates and confidence, from values with both on the last axis."""
    check_channels(channels)
    count = values.shape[-1]
    if channels is None:
        if count == 3 and looks_like_confidence(values):
            raise ValueError(
                "the third channel lies within 0 to 1 beside pixel coordinates. Is it "
                "a confidence or a depth? Give the channels as 'xyc' or 'xyz'"
            )
        if count == 4 and ((values[..., 3] < 0) | (values[..., 3] > 1)).any():
            raise ValueError(
                "the fourth channel does not lie within 0 to 1. If it is a confidence, "
                "give the channels as 'xyzc'"
            )
        channels = "xyzc"[: max(count, 2)]
    if len(channels) != count:
        raise ValueError(f"a joint has {count} values, which cannot be {channels!r}")
    if channels.endswith("c"):
        return values[..., :-1], values[..., -1]
    return values, np.ones(values.shape[:-1], np.float32)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, order and type of an ``.npy`` file of numbers."""
    try:
        is_first = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise ValueError(f"this is no .npy file: {error}") from None
    if dtype.kind not in "fiu" or min(shape, default=0) < 0:
        raise ValueError(f"expected an array of numbers, not {list(shape)} of {dtype}")
    return shape, is_fortran, dtype


def read_values(
    file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, is_fortran: bool = False
) -> np.ndarray:
    check_size(size := math.prod(shape) * dtype.itemsize)
    if len(content := file.read(size)) < size:
        raise ValueError("the file is cut off")
    return np.frombuffer(content, dtype).reshape(
        shape, order="F" if is_fortran else "C"
    )


def parse_npy(content: bytes, hints: Hints) -> Recording:
    shape, is_fortran, dtype = read_header(file := io.BytesIO(content))
    if len(shape) not in (2, 3, 4) or shape[-1] == 0:
        raise ValueError(
            "expected [people, frames, joints, channels], [frames, joints, channels] "
            f"or [frames, joints x channels] (got {list(shape)})"
        )
    people, frames = shape[:2] if len(shape) == 4 else (1, shape[0])
    if people > max(frames, FEW_PEOPLE):
        raise ValueError(f"{list(shape)} must have people first, and then frames")
    could_be_stgcn = len(shape) == 4 and people == 3 and shape[3] <= 2
    if could_be_stgcn and not hints.channels_of(shape[3]):
        raise ValueError(
            f"{list(shape)} could be ST-GCN's [channels, frames, joints, people]. If "
            "so, swap the first and last axes; if not, give the channels as 'xy'"
        )
    layout = hints.given_layout(shape[-2] if len(shape) > 2 else None)
    check_shape(people, frames, layout.num_joints)
    values = read_values(file, shape, dtype, is_fortran)
    if values.ndim == 2:
        values = by_joint(values, layout)
    values = values.reshape(people, frames, *values.shape[-2:])
    if not frames:
        values = np.zeros((0, 1, *values.shape[-2:]))
    x, confidence = split_channels(values, hints.channels_of(values.shape[-1]))
    return Recording.of_slots(*mark_missing(x, confidence), layout)


def by_joint(rows: np.ndarray, layout: Layout) -> np.ndarray:
    channels, rest = divmod(rows.shape[1], layout.num_joints)
    if rest or channels not in (2, 3, 4):
        raise ValueError(
            f"{rows.shape[1]} values in a row are not 2, 3 or 4 for each of the "
            f"{layout.num_joints} joints of {layout.name!r}"
        )
    return rows.reshape(len(rows), layout.num_joints, channels)
