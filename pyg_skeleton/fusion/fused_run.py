"""Run folders that hold a fusion: its scores, its figures and one model file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyg_skeleton._utils.files import PathArg
from pyg_skeleton.fusion.score_files import read_scores
from pyg_skeleton.fusion.weighting import Fusion, fuse, search, weighted_mean
from pyg_skeleton.runs.folder import MODEL, Run
from pyg_skeleton.runs.scores import Scores

if TYPE_CHECKING:
    from pyg_skeleton.prediction.recognizer import Recognizer


def scores_of(runs: Sequence[Run], split: str) -> list[Scores]:
    """Each run's scores of this split; none unless all have them."""
    found = [scores for run in runs if (scores := run.scores(split))]
    return found if len(found) == len(runs) else []


def fuse_files(
    sources: Sequence[PathArg],
    out: PathArg | None = None,
    labels: PathArg | None = None,
    validation: Sequence[PathArg] = (),
    validation_labels: PathArg | None = None,
    softmax: bool = False,
    overwrite: bool = False,
    **kwargs: Any,
) -> Fusion:
    """:func:`fuse` for run folders and score files.

    Args:
        sources: For :func:`read_scores`, one for each stream.
        out: A run folder to write. It gets a model file too if all sources have one,
            and their logits are fused.
        labels: The test clips' labels, for scores that lack them.
        validation: A file of validation scores for each stream. (default: the
            runs' own, if all have them)
        validation_labels: Their labels.
        softmax: Fuses probabilities, and makes them of any logits.
        overwrite: Replaces the run in ``out``.
        **kwargs: ``grid`` and ``fit_on_test``.
    """
    if len(sources) < 2:
        raise ValueError("Fusion takes two streams or more")
    if validation and kwargs.get("fit_on_test"):
        raise ValueError(
            "Fit the weights on validation scores or on test scores, not both"
        )
    if out is not None:
        inputs = [*sources, labels, *validation, validation_labels]
        Run(out).check_replaceable(overwrite, needed=filter(None, inputs))
    runs = [Run(source) for source in sources if Path(source).is_dir()]
    for run in runs:
        if (
            run.is_finished
            and run.metrics.get("optimistic")
            and not kwargs.get("fit_on_test")
        ):
            raise ValueError(
                f"{run.path} was fitted on the test scores, so any fusion with it is "
                "optimistic too. Accept that with --fit-on-test, or fuse its streams"
            )
    runs = runs if len(runs) == len(sources) else []
    test = [read_scores(source, labels) for source in sources]
    held = [read_scores(path, validation_labels) for path in validation]
    held = held or scores_of(runs, "validation")
    if softmax:
        test, held = [s.softmax() for s in test], [s.softmax() for s in held]
    fusion = fuse(test, held or None, **kwargs)
    if out is None:
        return fusion

    has_models = runs and all((run.path / MODEL).is_file() for run in runs)
    model = _fused_model(runs, fusion.weights) if has_models and not softmax else None
    scores, names = {"test": fusion.scores}, list(map(str, sources))
    if held and fusion.fitted_on == "validation":
        scores["validation"] = weighted_mean(held, fusion.weights)
    with Run(out).replaced(overwrite, {"sources": names}) as run:
        if model is not None:
            model.save(run.path / MODEL)
        run.finish(scores, _figures(fusion, names))
    return fusion


def finish_fused(run: Run, figures: dict[str, Any]) -> None:
    """Fuses the parts of a run whose streams have trained apart."""
    if run.is_finished:
        return
    parts = run.parts
    test, validation = (scores_of(parts, split) for split in ("test", "validation"))
    weights = search(validation) if validation else [1.0] * len(parts)
    scores = {"validation": weighted_mean(validation, weights)} if validation else {}
    figures = figures | {
        "seconds": sum(part.metrics["seconds"] for part in parts),
        "hardware": parts[0].metrics["hardware"],
    }
    if test:
        fusion = fuse(test, validation or None)
        scores["test"] = fusion.scores
        figures |= _figures(fusion, [part.path.name for part in parts])
    _fused_model(parts, weights).save(run.path / MODEL)
    run.finish(scores, figures)


def _figures(fusion: Fusion, names: Sequence[str]) -> dict[str, Any]:
    figures = {"names": list(names), **fusion.figures()}
    return {"optimistic": fusion.fitted_on == "test", "fusion": figures}


def _fused_model(runs: Sequence[Run], weights: Sequence[float]) -> "Recognizer":
    from pyg_skeleton.prediction.recognizer import (
        Recognizer,  # Scores alone need no torch.
    )

    return Recognizer.fused([Recognizer.load(run.path) for run in runs], weights)
