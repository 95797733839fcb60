"""Pictures of how training went."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pyg_skeleton._utils.classes import numbered, titles
from pyg_skeleton.plot.canvas import label, new_figure, styled
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.runs.scores import Scores

MAX_COUNTED_CLASSES = 25
MAX_NAMED_CLASSES = 120


@styled
def curves(runs: Run | Mapping[str, Run]) -> Figure:
    """The loss and accuracy by epoch, of a run or of several by their names.

    A run of several networks, seeds or folds has a curve for each. It may be running.
    """
    named = {runs.path.name: runs} if isinstance(runs, Run) else runs
    histories = {
        title: history
        for name, run in named.items()
        for title, history in (_histories(name, run) or {name: run.history}).items()
    }
    figure = new_figure(8.5, 3.6)
    loss, accuracy = figure.subplots(1, 2, sharex=True)
    handles, names = [], list(map(label, histories))
    for history in histories.values():
        epochs = range(1, len(history) + 1)
        marker = "." if len(history) < 20 else ""
        (line,) = loss.plot(epochs, [epoch["loss"] for epoch in history], marker=marker)
        for key, style in ("accuracy", "-"), ("validation_accuracy", "--"):
            values = np.array([epoch[key] for epoch in history], float)
            accuracy.plot(epochs, values, style, color=line.get_color(), marker=marker)
        handles.append(line)
    if any(h[0]["validation_accuracy"] is not None for h in histories.values()):
        lines = [Line2D([], [], color="gray", linestyle=style) for style in ("-", "--")]
        accuracy.legend(lines, ["training", "validation"])
    loss.set(xlabel="epoch", title="training loss")
    accuracy.set(
        xlabel="epoch",
        title="accuracy" if accuracy.get_legend() else "training accuracy",
    )
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    loss.xaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in loss, accuracy:
        axes.grid(alpha=0.3)
    figure.legend(handles, names, loc="outside lower center", ncols=min(4, len(names)))
    return figure


def _histories(name: str, run: Run) -> dict[str, list]:
    found = {name: run.history} if run.has_history else {}
    for part in run.parts if run.is_started else []:
        found |= _histories(f"{name}/{part.path.name}", part)
    return found


@styled
def confusion(scores: Scores) -> Figure:
    """Each class's clips by the class that they were taken for."""
    counts = scores.confusion()
    used = np.flatnonzero(counts.any(0) | counts.any(1))
    counts, size = counts[np.ix_(used, used)], len(used)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    is_counted = size <= MAX_COUNTED_CLASSES
    side = 0.36 * size if is_counted else 0.11 * min(max(size, 60), MAX_NAMED_CLASSES)
    figure = new_figure(side + 3.4, side + 2.2)
    axes = figure.add_subplot(xlabel="predicted class", ylabel="true class")
    image = axes.imshow(shares, "Blues", vmin=0, vmax=1)
    figure.colorbar(
        image, shrink=0.7, format=PercentFormatter(1), label="of the true class"
    )

    places = range(0, size, -(-size // MAX_NAMED_CLASSES))
    shown = list(titles(scores.classes or numbered(scores.values.shape[1])).values())
    names = [label(shown[used[at]]) for at in places]
    font = 9 if is_counted else 6
    axes.set_yticks(places, names, fontsize=font)
    angle = 45 if is_counted else 90
    axes.set_xticks(
        places,
        names,
        fontsize=font,
        rotation=angle,
        ha="right",
        va="center",
        rotation_mode="anchor",
    )
    for true, taken in np.argwhere(counts).tolist() if is_counted else []:
        color = "white" if shares[true, taken] > 0.55 else "black"
        axes.text(
            taken, true, counts[true, taken], color=color, ha="center", va="center"
        )
    axes.set_title(f"{scores.accuracy:.1%} of {len(scores):,} clips are right")
    return figure
