"""Fusing streams: a weighted mean of their scores, and a search for the weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pyg_skeleton.fusion.grid_search import (
    GRID,
    best_of,
    combinations,
    count_correct,
    mix,
)
from pyg_skeleton.runs.scores import Scores

FOLDS = 5


@dataclass(frozen=True)
class Fusion:
    """The outcome of :func:`fuse`.

    Attributes:
        scores: The fused scores, under ``weights``.
        weights: The weights to deploy, one for each stream.
        fitted_on: The scores that chose them; ``None`` if they are equal.
        streams: Each stream's own accuracy.
        equal: The accuracy under equal weights.
        searched: The accuracy under searched weights: those of ``weights``, or if
            they are equal, cross-fitted ones.
    """

    scores: Scores
    weights: list[float]
    fitted_on: Literal["validation", "test"] | None
    streams: list[float]
    equal: float
    searched: float

    @property
    def search(self) -> str:
        """How ``searched`` came about, in words."""
        return {
            "validation": "fitted on validation scores",
            "test": "fitted on the test scores: optimistic",
            None: "cross-fitted on the test scores, and not saved",
        }[self.fitted_on]

    def figures(self) -> dict[str, Any]:
        """The accuracies and weights, as plain data."""
        figures = {key: value for key, value in vars(self).items() if key != "scores"}
        return figures | {"search": self.search}


def fuse(
    streams: Sequence[Scores],
    validation: Sequence[Scores] | None = None,
    grid: Sequence[float] = GRID,
    fit_on_test: bool = False,
) -> Fusion:
    """Fuses streams' test scores, with equal weights and with searched ones.

    Without ``validation`` or ``fit_on_test``, the weights stay equal. The search is
    then only reported, with each fifth of the clips under weights fitted on the rest.

    Args:
        streams: Each stream's test scores, which :func:`join` lines up.
        validation: Each stream's validation scores, to fit the weights on.
        grid: The values that each weight can take.
        fit_on_test: Fits the weights on the test scores, which is optimistic.
    """
    candidates = combinations(grid, len(streams))
    streams = join(streams)
    fitted_on: Literal["validation", "test"] | None = None
    weights = [1.0] * len(streams)
    if fit_on_test:
        fitted_on, weights = "test", search(streams, grid)
    elif validation is not None:
        _check_validation(streams, validation)
        fitted_on, weights = "validation", search(validation, grid)

    fused = weighted_mean(streams, weights)
    searched = fused.accuracy if fitted_on else _cross_fitted(streams, candidates)
    equal = weighted_mean(streams, [1.0] * len(streams)).accuracy
    accuracies = [stream.accuracy for stream in streams]
    return Fusion(fused, weights, fitted_on, accuracies, equal, searched)


def search(streams: Sequence[Scores], grid: Sequence[float] = GRID) -> list[float]:
    """The weights under which most clips are right. Of several such, the nearest
    to equal, and then the first in the grid's order."""
    candidates, streams = combinations(grid, len(streams)), join(streams)
    counts = count_correct([s.values for s in streams], streams[0].labels, candidates)
    return candidates[best_of(counts, candidates)].tolist()


def weighted_mean(streams: Sequence[Scores], weights: Sequence[float]) -> Scores:
    streams = join(streams)
    total = mix([stream.values for stream in streams], weights)
    return replace(streams[0], values=total / total.dtype.type(sum(weights)))


def join(streams: Sequence[Scores]) -> list[Scores]:
    """The streams with their clips in one order, sharing what any one knows of them.

    Those with ids join by id, and the others by position.
    """
    if len({stream.kind for stream in streams}) > 1:
        kinds = ", ".join(stream.kind for stream in streams)
        raise ValueError(
            "Logits cannot be fused with probabilities, and the streams hold "
            f"{kinds}. Take the softmax of the logits first, as --softmax does"
        )
    for key, what in (1, "classes"), (0, "clips"):
        sizes = [stream.values.shape[key] for stream in streams]
        if len(set(sizes)) > 1 and (key or any(s.names is None for s in streams)):
            raise ValueError(f"The streams differ in their number of {what}: {sizes}")

    names = next((s.names for s in streams if s.names is not None), None)
    ordered = [
        stream if names is None else in_order(stream, names, f"Stream {number}")
        for number, stream in enumerate(streams, 1)
    ]
    shuffled = any(new is not old for new, old in zip(ordered, streams, strict=True))
    if shuffled and any(s.names is None and s.y is None for s in streams):
        raise ValueError(
            "A stream has neither ids nor labels, and the others differ in their "
            "order, so it cannot be told which order it has"
        )
    shared = {key: _agreed(ordered, key) for key in ("classes", "y")}
    marked = [stream.duplicate for stream in ordered if stream.duplicate is not None]
    duplicate = np.any(marked, axis=0) if marked else None
    return [replace(s, names=names, duplicate=duplicate, **shared) for s in ordered]


def in_order(scores: Scores, names: Sequence[str], title: str) -> Scores:
    """The scores of these ids, which must be exactly those that it has, if any."""
    if scores.names is None:
        return scores
    if repeats := len(scores) - len(set(scores.names)):
        raise ValueError(f"{title} repeats {repeats} of its {len(scores)} clip ids")
    if scores.names == names:
        return scores
    rows = {name: row for row, name in enumerate(scores.names)}
    lacking, extra = set(names) - rows.keys(), rows.keys() - set(names)
    if lacking or extra:
        raise ValueError(
            f"{title} lacks {len(lacking)} of the first's {len(names)} clip ids, and "
            f"has {len(extra)} others; one is {min(lacking or extra)!r}"
        )
    return scores.take(np.array([rows[name] for name in names]))


def _agreed(streams: Sequence[Scores], key: str) -> Any:
    known = [value for s in streams if (value := getattr(s, key)) is not None]
    for other in known[1:]:
        if differing := np.count_nonzero(np.asarray(other) != np.asarray(known[0])):
            what = "labels" if key == "y" else "class names"
            raise ValueError(
                f"The streams disagree on {differing} of {len(other)} {what}"
            )
    return known[0] if known else None


def _check_validation(streams: Sequence[Scores], validation: Sequence[Scores]) -> None:
    first = streams[0]
    if len(validation) != len(streams):
        raise ValueError(
            f"{len(streams)} streams need as many sets of validation scores (got "
            f"{len(validation)})"
        )
    for scores in validation:
        if (scores.kind, scores.values.shape[1]) != (first.kind, first.values.shape[1]):
            raise ValueError(f"Validation {scores} are unlike the test {first}")
        if scores.names is None or first.names is None:
            overlaps = any(np.array_equal(scores.values, s.values) for s in streams)
        else:
            overlaps = not set(scores.names).isdisjoint(first.names)
        if overlaps:
            raise ValueError("The validation scores include test clips")


def _cross_fitted(streams: Sequence[Scores], candidates: np.ndarray) -> float:
    names, y = streams[0].names, streams[0].labels
    # By id where there is one, so that the order of a file does not matter.
    order = np.arange(len(y)) if names is None else np.argsort(names)
    folds = np.array_split(np.random.default_rng(0).permutation(order), FOLDS)
    counts = np.array(
        [
            count_correct([s.values[rows] for s in streams], y[rows], candidates)
            for rows in folds
        ]
    )
    rest = counts.sum(0) - counts
    best = [best_of(others, candidates) for others in rest]
    return float(counts[range(FOLDS), best].sum() / len(y))
