"""Counting the correct clips under every combination of fusion weights.

Few classes can overtake a clip's true one under any of the weights. Bounds find
those rivals in one pass, and only they are then scored for each combination.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

GRID = (0.3, 0.4, 0.5, 0.6, 0.7)
MAX_COMBINATIONS = 100_000
# Values in a temporary array: few enough to stay in cache.
CHUNK = 2**17


def spaced(low: float, high: float, step: float) -> list[float]:
    """``low``, ``low + step`` and so on, up to and with ``high``."""
    if not (0 <= low <= high < math.inf and step > 0):
        raise ValueError(f"A grid cannot run from {low} to {high} in steps of {step}")
    if (steps := (high - low) / step + 1e-9) >= MAX_COMBINATIONS:
        raise ValueError(f"Steps of {step} from {low} to {high} are too many to search")
    return [round(low + index * step, 12) for index in range(int(steps) + 1)]


def combinations(grid: Sequence[float], streams: int) -> np.ndarray:
    """``[combinations, streams]``, in lexical order, without the all-zero one."""
    values = sorted(set(grid))
    if not all(0 <= value < math.inf for value in values) or not any(values):
        raise ValueError("A grid needs finite weights: none below zero, some above")
    if streams < 1 or len(values) ** streams > MAX_COMBINATIONS:
        raise ValueError(
            f"{len(values)} weights for each of {streams} streams must give from 1 to "
            f"{MAX_COMBINATIONS:,} combinations. Use a coarser grid"
        )
    return np.array([w for w in itertools.product(values, repeat=streams) if any(w)])


def best_of(counts: np.ndarray, candidates: np.ndarray) -> int:
    shares = candidates / candidates.sum(1, keepdims=True)
    return int(np.lexsort((shares.var(1).round(12), -counts))[0])


def mix(streams: Sequence[np.ndarray], weights: Sequence | np.ndarray) -> np.ndarray:
    """The weighted sum, always in this order and precision, so that ties repeat."""
    factors = np.asarray(weights, np.result_type(np.float32, *streams))
    total = streams[0] * factors[0]
    for stream, factor in zip(streams[1:], factors[1:], strict=True):
        total += stream * factor
    return total


def count_correct(
    streams: Sequence[np.ndarray], y: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """For each row of weights, the clips whose weighted sum has its argmax at ``y``."""
    counts = np.zeros(len(candidates), np.int64)
    size = max(1, CHUNK // streams[0].shape[1])
    for start in range(0, len(y), size):
        part = [stream[start : start + size] for stream in streams]
        counts += _count(np.stack(part), y[start : start + size], candidates)
    return counts


def _count(values: np.ndarray, y: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    clips, low, high = np.arange(len(y)), candidates.min(), candidates.max()
    own = values[:, clips, y]
    lead = values - own[..., None]
    ahead, behind = np.maximum(lead, 0).sum(0), np.minimum(lead, 0).sum(0)
    # Wider than any rounding error, so that close calls are computed, not bounded.
    margin = 1e-5 * len(values) * high * np.abs(values).max(2).sum(0)[:, None]
    is_open = ~(float(low) * ahead + float(high) * behind > margin).any(1)
    is_rival = float(high) * ahead + float(low) * behind >= -margin
    is_rival[clips, y] = False
    rows, rivals = np.nonzero(is_rival & is_open[:, None])

    counts = np.full(len(candidates), is_open.sum())
    if not len(rows):
        return counts
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    theirs, ours, wins_ties = values[:, rows, rivals], own[:, rows], rivals < y[rows]
    size = max(1, CHUNK // len(rows))
    for start in range(0, len(candidates), size):
        weights = candidates[start : start + size].T[..., None]
        gap = mix(list(theirs), weights) - mix(list(ours), weights)
        beaten = (gap > 0) | ((gap == 0) & wins_ties)
        counts[start : start + size] -= np.logical_or.reduceat(beaten, firsts, 1).sum(1)
    return counts
