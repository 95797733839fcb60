"""Bare arrays, from ``.npy`` files or from a pose estimator in the same program."""

import io
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from pyg_skeleton._utils.delimited import natural
from pyg_skeleton.io.channels import keypoints, unflatten
from pyg_skeleton.io.clip import (
    check_frames,
    check_shape,
    check_size,
    mark_missing,
    track_id,
)
from pyg_skeleton.io.hints import Hints
from pyg_skeleton.io.poses import last_number, place
from pyg_skeleton.io.recording import Recording, frame_range
from pyg_skeleton.layout import Layout, LayoutArg, find_layout

# More than this, before a shorter axis, are surely frames and not people.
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
        channels: As for :func:`read`.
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
    x, confidence = keypoints(values, channels)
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


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, order and type of an ``.npy`` file of numbers."""
    try:
        is_first = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise ValueError(f"this is not a .npy file: {error}") from None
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


def load_npy(content: bytes) -> np.ndarray:
    shape, is_fortran, dtype = read_header(file := io.BytesIO(content))
    check_frames(max(shape[:-1], default=0))
    return read_values(file, shape, dtype, is_fortran)


def parse_array(values: np.ndarray, hints: Hints) -> Recording:
    """One frame as a vector, or frames with their joints flat or apart."""
    shape, channels = list(values.shape), None
    if values.ndim == 5 and shape[1] == 1:  # Each frame has a model's batch of one.
        values, hints = values[:, 0], replace(hints, first="frames")
    if not 1 <= values.ndim <= 4 or shape[-1] == 0:
        raise ValueError(
            "expected [people, frames, joints, channels], [frames, joints, channels] "
            f"or [frames, joints x channels] (got {shape})"
        )
    given = hints.layout or hints.fallback
    if values.ndim == 2 and shape[1] <= 4 and not hints.fits(shape[1]):
        values = (
            values[None] if given is None or shape[0] == given.num_joints else values
        )
    if values.ndim <= 2:
        values, layout, channels = unflatten(np.atleast_2d(values), hints)
    else:
        layout = hints.given_layout(values.shape[-2])
    values = _people_first(values, hints) if values.ndim == 4 else values[None]
    check_shape(*values.shape[:3])
    if not values.shape[1]:
        values = np.zeros((0, 1, *values.shape[-2:]))
    x, confidence = keypoints(values, channels or hints.channels_of(values.shape[-1]))
    return Recording.of_slots(*mark_missing(x, confidence), layout)


def _people_first(values: np.ndarray, hints: Hints) -> np.ndarray:
    first, second, _, last = shape = list(values.shape)
    if first == 3 and last <= 2 and not (hints.first or hints.channels_of(last)):
        raise ValueError(
            f"{shape} could be ST-GCN's [channels, frames, joints, people]. If so, "
            "swap the first and last axes; if not, use --first people or frames"
        )
    if hints.first is None and second < first <= FEW_PEOPLE:
        raise ValueError(
            f"{shape} could be {first} people in {second} frames, or {first} frames of "
            f"{second} people. Use --first people or --first frames"
        )
    is_swapped = hints.first == "frames" or (hints.first is None and second < first)
    return values.swapaxes(0, 1) if is_swapped else values


def frame_arrays(folder: Path) -> list[Path]:
    """The folder's files in order, if they are numbered and each is one frame."""
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() == ".npy"]
    names = {re.sub(r"[0-9]+(?=[^0-9]*$)", "#", path.stem) for path in files}
    if len(names) != 1 or "#" not in min(names):
        return []
    # More than one is tried, so that a damaged first file hides nothing.
    for path in (files := sorted(files, key=lambda own: natural(own.name)))[:3]:
        with suppress(OSError, ValueError), open(path, "rb") as file:
            shape = [size for size in read_header(file)[0] if size != 1]
            # Four channels could also be the x and y of two joints.
            is_pose = len(shape) == 2 and (
                shape[1] < 4 or shape in ([21, 4], [33, 4], [75, 4])
            )
            return files if len(shape) == 1 or is_pose else []
    return []


def read_frame_arrays(files: list[Path], hints: Hints) -> Recording:
    check_size(sum(path.stat().st_size for path in files))
    frames: dict[int, np.ndarray] = {}
    for path in files:
        with place(path.name):
            own = np.atleast_1d(load_npy(path.read_bytes()).squeeze())
            if (first := next(iter(frames.values()), own)).shape != own.shape:
                raise ValueError(
                    f"it is {own.shape}, and the first frame {first.shape}"
                )
            if frames.setdefault(last_number(path.name), own) is not own:
                raise ValueError("another file has the same frame number")
    numbers = frame_range(np.array(list(frames)))
    check_shape(1, len(numbers), first.size // 4)
    values = np.full((len(numbers), *first.shape), np.nan, np.float32)
    values[list(map(numbers.index, frames))] = list(frames.values())
    return replace(parse_array(values, hints), frames=numbers)
