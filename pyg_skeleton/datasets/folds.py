"""Dividing clips into folds, for cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyg_skeleton.datasets.holdout import runs_of, units_of
from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.io.finding import some_of

FoldCount = int | str
"""A number, or ``"all"``."""


class Fold(NamedTuple):
    """The clips to score, as a mask, and the groups that they belong to."""

    held: np.ndarray
    groups: list[str]


def make_folds(
    clips: Selection, count: FoldCount, classes: Sequence[str]
) -> list[Fold]:
    """Each clip is in one fold. A group stays whole, and so do clips that share frames
    and, without groups, runs of stills. ``"all"`` gives each group its own fold."""
    groups, y = clips.subjects(), clips.y
    if count == "all" and not all(groups):
        unknown = [
            name for name, own in zip(clips.names, groups, strict=True) if not own
        ]
        raise ValueError(
            "Leaving out each group in turn needs a subject or another group for every "
            f"clip, and these have none: {some_of(unknown)}. Use --group-from to say "
            "where it is"
        )
    in_runs = not any(groups) and clips.are_stills
    units = units_of(runs_of(y) if in_runs else groups, clips.hashes().ties())
    units = np.unique(units, return_inverse=True)[1]
    separate = int(units.max()) + 1
    count = max(separate, 2) if isinstance(count, str) else count
    if separate < count:
        raise ValueError(
            f"{count} folds need as many separate groups of clips, and there are "
            f"{separate}. Clips of one subject, or that share frames, stay together"
        )
    fold = units if count == separate else _balanced(units, y, count)[units]
    for label in np.unique(y):
        if len(np.unique(fold[y == label])) < 2:
            raise ValueError(
                f"All clips of class {classes[label]!r} are of one group or share "
                "frames, so the fold that tests them would have none to learn from"
            )
    return [
        Fold(held, sorted(filter(None, {groups[at] for at in np.flatnonzero(held)})))
        for held in fold == np.arange(count)[:, None]
    ]


def _balanced(units: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Each unit's fold. The largest go first, to where their classes are scarcest."""
    shares = np.zeros((units.max() + 1, y.max() + 1))
    np.add.at(shares, (units, y), 1 / np.bincount(y)[y])
    order = np.random.default_rng(0).permutation(len(shares))
    fold, taken = np.zeros(len(shares), int), np.zeros((count, shares.shape[1]))
    for unit in order[np.argsort(-np.bincount(units)[order], kind="stable")]:
        fold[unit] = np.lexsort((taken.sum(1), (taken @ shares[unit]).round(12)))[0]
        taken[fold[unit]] += shares[unit]
    return fold
