"""What all readers share. A reader raises ``ValueError`` with the place and cause,
and its caller adds the file's name."""

import re

import numpy as np

MAX_FILE_BYTES = 2**30
MAX_FRAMES = 250_000
MAX_FRAME_NUMBER = 10**9 - 1
MAX_PEOPLE = 100
MAX_NODES = 100_000_000
# Finding nobody, some tools still write a pose, whose mean score is below this.
GHOST = 0.08

Arrays = tuple[np.ndarray, np.ndarray]
"""Coordinates ``[M, T, V, C]`` and confidence ``[M, T, V]``, both float32."""


def check_size(num_bytes: int) -> None:
    if num_bytes > MAX_FILE_BYTES:
        raise ValueError(f"{num_bytes:,} bytes is over the limit of {MAX_FILE_BYTES:,}")


def check_frames(num_frames: int) -> None:
    if num_frames > MAX_FRAMES:
        raise ValueError(f"{num_frames:,} frames is over the limit of {MAX_FRAMES:,}")


def check_shape(people: int, frames: int, joints: int) -> None:
    check_frames(frames)
    if people > MAX_PEOPLE:
        raise ValueError(f"{people:,} people at once is over the limit of {MAX_PEOPLE}")
    if people * frames * joints > MAX_NODES:
        raise ValueError(
            f"{people} people x {frames:,} frames x {joints:,} joints is over the "
            f"limit of {MAX_NODES:,}"
        )


def frame_number(value: object) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, int) or not 0 <= value <= MAX_FRAME_NUMBER:
        raise ValueError(
            f"the frame number {str(value)[:40]} is not a whole number from 0 to "
            f"{MAX_FRAME_NUMBER:,}"
        )
    return value


def track_id(value: object) -> str | None:
    """Tools wrap an id in lists, write it as a float, and a negative one for none."""
    while isinstance(value, list):
        value = value[0] if value else None
    text = re.sub(r"^(-?[0-9]+)[.,]0*$", r"\1", "" if value is None else str(value))
    return None if re.fullmatch("|nan|-[0-9]+", text.lower()) else text


def infer_missing(x: np.ndarray) -> Arrays:
    """For camera space, where nobody is at zero: a joint there or with a NaN."""
    # A product with ones is several times faster than reducing the short axis.
    size = np.abs(x) @ np.ones(x.shape[-1], x.dtype)
    seen = np.isfinite(size) & (size > 0)
    if not seen.all():
        x = np.where(seen[..., None], x, 0)
    return x, seen.astype(x.dtype)


def mark_missing(x: np.ndarray, confidence: np.ndarray | None = None) -> Arrays:
    """For ``[..., V, C]`` poses in any space. Besides a joint of no confidence or with
    a NaN, one at zero or at -1 is missing, unless the pose is centred and has it
    there. So are all those of a pose whose confidence is near zero throughout."""
    x = np.asarray(x, np.float32)
    at_zero = np.abs(x) @ np.ones(x.shape[-1], np.float32) == 0
    x, seen = infer_missing(x)
    if (at_minus_one := x[..., 0] == -1).any():
        at_minus_one &= (x == -1).all(-1)
        x, seen = np.where(at_minus_one[..., None], 0, x), seen * ~at_minus_one
    for marked, value, axes in (at_zero, 0, 3), (at_minus_one, -1, 2):
        if not marked.any():
            continue
        lone = marked.sum(-1) == 1
        marked[~lone] = False
        marked[lone] &= _is_around_zero(x[lone][..., :axes], seen[lone])[:, None]
        x, seen[marked] = np.where(marked[..., None], np.float32(value), x), 1
    if confidence is None:
        return x, seen
    confidence = np.asarray(confidence, np.float32)
    seen = np.where(np.isfinite(confidence) & (confidence * seen > 0), confidence, 0)
    seen[seen.sum(-1) < GHOST * np.count_nonzero(seen, axis=-1)] = 0
    return np.where(seen[..., None] > 0, x, 0), seen


def _is_around_zero(x: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Whether a pose has a negative coordinate, as no image has, and a joint that is
    near to zero for the pose's size."""
    distance = np.linalg.norm(x, axis=-1)
    nearest = np.where(seen > 0, distance, np.inf).argmin(-1)
    joint = x[np.arange(len(x)), nearest]
    reach = (np.linalg.norm(x - joint[:, None], axis=-1) * seen).max(-1, initial=0)
    return (x < 0).any((1, 2)) & (np.linalg.norm(joint, axis=-1) <= reach / 2)
