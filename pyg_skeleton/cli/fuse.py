from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyg_skeleton.cli import options, output


def fuse(
    sources: Annotated[
        list[Path], Argument(help="A run folder or a score file for each stream.")
    ],
    labels: Annotated[
        Path | None, Option(help="A file of labels, if the score files have none.")
    ] = None,
    validation: Annotated[
        list[Path] | None,
        Option(
            help="Validation scores to fit the weights on. Give it once for each "
            "stream."
        ),
    ] = None,
    validation_labels: Annotated[
        Path | None, Option(help="A file of labels for the validation scores.")
    ] = None,
    grid: Annotated[
        tuple[float, float, float],
        Option(metavar="LOW HIGH STEP", help="The weights to try for each stream."),
    ] = (0.3, 0.7, 0.1),
    fit_on_test: Annotated[
        bool,
        Option(
            "--fit-on-test",
            help="Fit the weights on the test scores, which makes the accuracy "
            "optimistic.",
        ),
    ] = False,
    softmax: Annotated[
        bool, Option("--softmax", help="Turn logits into probabilities before fusing.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(help="A folder to write the scores, metrics and fused model to."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fuse the scores of several streams or models.

    It reports the accuracy under equal weights, and under those that a grid search
    finds on validation scores. Without validation scores, the saved weights are equal.
    """
    from pyg_skeleton.fusion.fused_run import fuse_files
    from pyg_skeleton.fusion.grid_search import spaced

    fusion = fuse_files(
        sources,
        out,
        labels,
        validation or (),
        validation_labels,
        softmax,
        overwrite,
        grid=spaced(*grid),
        fit_on_test=fit_on_test,
    )
    output.print_fusion(fusion.figures(), list(map(str, sources)))
    weights = f"weights {fusion.search}" if fusion.fitted_on else "equal weights"
    output.print_accuracy(fusion.scores.metrics(), weights)
