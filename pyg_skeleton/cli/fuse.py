from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyg_skeleton.cli import options, output


def fuse(
    sources: Annotated[
        list[Path], Argument(help="A run folder or a score file for each stream.")
    ],
    labels: Annotated[
        Path | None, Option(help="The clips' labels, for scores that lack them.")
    ] = None,
    validation: Annotated[
        list[Path] | None,
        Option(help="Validation scores to fit the weights on; once for each stream."),
    ] = None,
    validation_labels: Annotated[Path | None, Option(help="Their labels.")] = None,
    grid: Annotated[
        tuple[float, float, float], Option(help="The lowest, highest and step.")
    ] = (0.3, 0.7, 0.1),
    fit_on_test: Annotated[
        bool, Option("--fit-on-test", help="Fit on the test scores: optimistic.")
    ] = False,
    softmax: Annotated[
        bool, Option("--softmax", help="Fuse probabilities, made of any logits.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="A folder for the scores, figures and fused model.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Fuse streams, with equal weights and with searched ones.

    The search is fitted on validation scores. Without any, the weights stay equal.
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
