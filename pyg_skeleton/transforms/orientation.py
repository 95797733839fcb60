"""Which way a body points."""

import re
from functools import lru_cache

import numpy as np

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.layout import Layout

HEAD, SHOULDERS = "head|nose", "neck|shoulder"
LOWER = "pelvis|hip|knee|ankle|foot|heel|toe"


def with_nan(clip: SkeletonData) -> np.ndarray:
    """``[M, T, V, C]``, with NaN for a missing joint."""
    x, seen = clip.dense().detach().cpu(), clip.dense_confidence().cpu()
    return np.where(seen.numpy()[..., None] > 0, x.double().numpy(), np.nan)


def mean(x: np.ndarray, axis: int) -> np.ndarray:
    """Of all that is not NaN; NaN if there is nothing, and with no warning."""
    seen = ~np.isnan(x)
    with np.errstate(invalid="ignore"):
        return np.where(seen, x, 0).sum(axis) / seen.sum(axis)


def directions(x: np.ndarray, layout: Layout) -> np.ndarray:
    """A unit vector for each of the ``[..., V, C]`` poses that has an axis."""
    axes = body_axes(x, layout)
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def body_axes(x: np.ndarray, layout: Layout) -> np.ndarray:
    """A vector for each of the ``[..., V, C]`` poses that shows one, from the legs or
    else the shoulders to the head; in a hand, away from the root."""
    poses = x.reshape(-1, *x.shape[-2:])
    found = np.full((len(poses), poses.shape[-1]), np.nan)
    for lower, upper in _ends(layout):
        own = mean(poses[:, upper], 1) - mean(poses[:, lower], 1)
        found = np.where(np.isnan(found), own, found)
    if layout.rough_depth:
        found[:, 2:] = 0
    return found[np.linalg.norm(found, axis=1) > 0]


@lru_cache(maxsize=32)
def _ends(layout: Layout) -> list[tuple[list[int], list[int]]]:
    """Pairs of lower and upper joints. The first pair that a pose has counts."""
    head, shoulders, lower = (
        [at for at, name in enumerate(layout.joints) if re.search(part, name.lower())]
        for part in (HEAD, SHOULDERS, LOWER)
    )
    named = [(lower, head + shoulders), (shoulders, head)]
    if named := [pair for pair in named if all(pair)]:
        return named
    if layout.spine:
        return [([layout.spine[0]], [layout.spine[1]])]
    root = layout.center if layout.root is None else layout.root
    return [([root], list(range(layout.num_joints)))]
