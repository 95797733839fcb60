"""True and found events along time."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pyg_skeleton.plot.canvas import label, new_figure, styled
from pyg_skeleton.runs.event_scores import EventScores

MAX_RECORDINGS = 40
_PAIRED = colormaps["tab20"](np.arange(20))
COLORS = [*_PAIRED[::2], *_PAIRED[1::2]]
HATCHES = "", "//", "..", "xx", "\\\\", "oo"


@styled
def events(scores: EventScores) -> Figure:
    """A strip for each recording, with its true events above the found ones.

    Time is in seconds if all have a frame rate. The first 40 recordings are drawn.
    """
    timelines = scores.timelines[:MAX_RECORDINGS]
    has_truth = any(len(own.true) for own in scores.timelines)
    is_timed = all(own.fps for own in timelines)
    used = np.unique(
        np.concatenate([r for t in timelines for r in (t.true, t.found)])[:, 0]
    )
    figure = new_figure(11, 1.3 + 0.45 * len(timelines) + 0.2 * (len(used) // 6))
    axes = figure.add_subplot(xlabel="seconds" if is_timed else "frame")
    # Outlines part repetitions, but would blacken a crowded strip.
    outline = 0.4 * all(len(own.found) + len(own.true) < 400 for own in timelines)
    places: dict[float, str] = {}
    for at, own in enumerate(timelines):
        unit, zero = (1 / (own.fps or 1), own.start) if is_timed else (1, 0)
        first, step = zero + own.frames.start * unit, own.frames.step * unit
        strips = {"true": own.true} if has_truth else {}
        for y, (name, rows) in zip(
            (at, at + 0.38), (strips | {"found": own.found}).items(), strict=False
        ):
            places[y + 0.17] = name
            axes.broken_barh([(first, len(own.frames) * step)], (y, 0.34), color="0.93")
            for number in np.unique(rows[:, 0]):
                spans = [
                    (first + a * step, (b - a) * step)
                    for n, a, b in rows
                    if n == number
                ]
                axes.broken_barh(
                    spans, (y, 0.34), linewidth=outline, **_style(used, number)
                )
    names = [label(own.name) for own in timelines]
    axes.set_yticks(np.arange(len(names)) + (0.36 if has_truth else 0.17), names)
    axes.secondary_yaxis("right").set_ticks(
        list(places), list(places.values()), fontsize=7
    )
    axes.margins(0.005, 0.3 / (len(names) + 1))
    axes.invert_yaxis()
    title = f"F1 at 50% overlap: {scores.f1():.3f}" if has_truth else "Found events"
    if len(timelines) < len(scores.timelines):
        title += f" ({len(timelines)} of {len(scores.timelines)} recordings are drawn)"
    axes.set_title(title)
    handles = [Patch(**_style(used, number)) for number in used]
    classes = [label(scores.classes[number]) for number in used]
    figure.legend(handles, classes, loc="outside lower center", ncols=6)
    return figure


def _style(used: np.ndarray, number: int) -> dict:
    turn, at = divmod(list(used).index(number), len(COLORS))
    hatch = HATCHES[turn % len(HATCHES)]
    return {"facecolor": COLORS[at], "edgecolor": "black", "hatch": hatch}
