"""What all readers share. A reader maps bytes to :data:`Arrays`, and raises
``ValueError`` with the place and cause; its caller adds the file's name."""

import numpy as np

MAX_FILE_BYTES = 256 * 2**20
MAX_FRAMES = 250_000

Arrays = tuple[np.ndarray, np.ndarray]
"""Coordinates ``[M, T, V, C]`` and confidence ``[M, T, V]``, both float32."""


def check_size(num_bytes: int) -> None:
    if num_bytes > MAX_FILE_BYTES:
        raise ValueError(f"{num_bytes:,} bytes is over the limit of {MAX_FILE_BYTES:,}")


def check_frames(num_frames: int) -> None:
    if num_frames > MAX_FRAMES:
        raise ValueError(f"{num_frames:,} frames is over the limit of {MAX_FRAMES:,}")


def infer_missing(x: np.ndarray) -> Arrays:
    """For formats without confidence: a joint at zero or with a NaN is missing."""
    # A product with ones is several times faster than reducing the short axis.
    size = np.abs(x) @ np.ones(x.shape[-1], x.dtype)
    seen = np.isfinite(size) & (size > 0)
    if not seen.all():
        x = np.where(seen[..., None], x, 0)
    return x, seen.astype(x.dtype)
