"""Several runs that tell how sure a figure is: over seeds, or over folds."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

from pyg_skeleton.datasets import SkeletonDataset, Splits
from pyg_skeleton.datasets.annotated import AnnotatedDataset
from pyg_skeleton.datasets.dataset import Clips
from pyg_skeleton.datasets.folds import FoldCount, make_folds
from pyg_skeleton.datasets.selection import Selection, without_transform
from pyg_skeleton.io.finding import some_of
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training.recipe import Recipe

MAX_RUNS = 1000


class Trial(NamedTuple):
    """One of a study's runs. Its data is made when it is needed."""

    data: Callable[[], Splits]
    recipe: Recipe


@dataclass(frozen=True)
class Study:
    """Each fold, or the data's own split, is trained with ``repeats`` seeds."""

    repeats: int = 1
    folds: FoldCount | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.repeats, int) and 1 <= self.repeats <= MAX_RUNS):
            raise ValueError(
                f"'repeats' must be 1 to {MAX_RUNS} (got {self.repeats!r})"
            )
        if self.folds not in (None, "all", *range(2, MAX_RUNS + 1)):
            raise ValueError(
                f"'folds' must be 2 to {MAX_RUNS}, or 'all' to leave out each group in "
                f"turn (got {self.folds!r})"
            )

    def trials(self, data: Splits, recipe: Recipe) -> dict[str, Trial]:
        """By the names of their folders."""
        if self.folds is None and data.test is None:
            raise ValueError(
                "Repeats need a test split, and this data has none. Use folds instead"
            )
        folds = _folds(data, self.folds) if self.folds else {"": lambda: data}
        trials = {}
        for fold, seed in product(
            folds, range(recipe.seed, recipe.seed + self.repeats)
        ):
            name = "-".join(filter(None, [fold, f"seed{seed}" * (self.repeats > 1)]))
            trials[name] = Trial(folds[fold], replace(recipe, seed=seed))
        return trials


def finish_study(run: Run) -> None:
    """Writes the mean and the spread of the runs' figures."""
    metrics = {part.path.name: part.metrics for part in run.parts}
    keys = "accuracy", "mean_class_accuracy", "clips", "seconds", "data"
    if "f1@50" in next(iter(metrics.values())):
        keys = "f1@50", "accuracy", "events", "seconds", "data"
    main = keys[0]
    values = [own[main] for own in metrics.values()]
    figures = {
        main: statistics.mean(values),
        "spread": statistics.stdev(values),
        "seconds": sum(own["seconds"] for own in metrics.values()),
        "runs": {name: {k: own[k] for k in keys} for name, own in metrics.items()},
    }
    run.finish({}, figures)


def _folds(data: Splits, count: FoldCount) -> dict[str, Callable[[], Splits]]:
    """Of all clips; but where the data has a test split of its own, of the training
    split alone, so that choosing by folds leaves the test honest."""
    pool, what = data.train, "the training split"
    if data.has_made_split and isinstance(pool, AnnotatedDataset):
        pool, what = pool.with_split("all"), "all clips"
    clips = Selection.of(without_transform(pool)[0], len(data.classes))
    folds = make_folds(clips, count, data.classes)
    name = data.description.split(", ")[0]

    def splits(number: int) -> Splits:
        held, groups = folds[number]
        train, test = (_rows(pool, clips.rows[own].tolist()) for own in (~held, held))
        text = f"{name}, fold {number + 1} of {len(folds)} of {what}"
        if groups:
            text += f" ({getattr(pool, 'group', 'subject')} {some_of(groups)})"
        validation = None if what == "all clips" else data.validation
        return Splits(train, without_transform(test)[0], validation, data.classes, text)

    return {f"fold{at + 1}": partial(splits, at) for at in range(len(folds))}


def _rows(clips: Clips, rows: list[int]) -> Clips:
    if isinstance(clips, SkeletonDataset):
        return clips.index_select(rows)
    return [clips[row] for row in rows]
