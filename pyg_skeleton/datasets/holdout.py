"""Taking a share of clips out of a set, so that they say how a model generalises."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

Method = Literal["by subject", "stratified"]


def hold_out(
    labels: Sequence[int], subjects: Sequence[str | None], share: float, seed: int = 0
) -> tuple[np.ndarray, Method]:
    """A mask of about ``share`` of the clips, and how they were chosen.

    It takes whole subjects if all are known, and otherwise some clips of each
    class. Either way, every class keeps a clip among the rest.
    """
    rng, y = np.random.default_rng(seed), np.asarray(labels)
    held = np.zeros(len(y), bool)
    if None not in subjects:
        who, left = np.asarray(subjects), Counter(labels)
        for subject in rng.permutation(np.unique(who)):
            theirs = who == subject
            counts = Counter(y[theirs].tolist())
            nearer = held.sum() + theirs.sum() / 2 <= share * len(y) or not held.any()
            if nearer and all(left[label] > count for label, count in counts.items()):
                held |= theirs
                left -= counts
        if held.any():
            return held, "by subject"
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        held[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    return held, "stratified"
