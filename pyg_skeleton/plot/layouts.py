"""The picture of a layout, which has joints and bones but no positions."""

import math
import re

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from pyg_skeleton.layout import Layout, Strategy
from pyg_skeleton.plot.canvas import label, new_figure, styled
from pyg_skeleton.plot.skeleton import SIDES, View, add_side_legend, sides
from pyg_skeleton.transforms.orientation import LOWER

NAMES_IN_COLUMN = 45
PARTITIONS = {
    "spatial": {1: "towards the centre, or level", 2: "away from the centre"},
    "distance": {1: "one bone away"},
    "uniform": {0: "itself and its neighbours"},
}


@styled
def partitions(layout: Layout, strategy: Strategy = "spatial") -> Figure:
    """A layout's joints, and where each of its partitions carries features."""
    edge_index, edge_type, _ = layout.partition(strategy)
    points, drawn = _arranged(layout), PARTITIONS[strategy]
    colors = [SIDES[side] for side in sides(layout)]
    columns = math.ceil(layout.num_joints / NAMES_IN_COLUMN)
    size = 5.5 if columns == 1 else 10
    widths = [1.6 * columns, *[size] * len(drawn)]
    figure = new_figure(sum(widths), size + 0.5)
    names, *panels = figure.subplots(1, len(widths), width_ratios=widths)

    rows = math.ceil(layout.num_joints / columns)
    for joint, name in enumerate(layout.joints):
        place = joint // rows / columns, 0.98 - joint % rows / max(rows, 25)
        names.text(*place, f"{joint}  {label(name)}", color=colors[joint], fontsize=8)
    names.set_axis_off()
    for (partition, meaning), axes in zip(drawn.items(), panels, strict=True):
        axes.set_title(f"partition {partition}: {meaning}")
        for source, target in edge_index[:, edge_type == partition].t().tolist():
            if source != target:
                ends = tuple(points[source]), tuple(points[target])
                axes.add_patch(
                    FancyArrowPatch(
                        *ends,
                        arrowstyle="-|>",
                        mutation_scale=9,
                        shrinkA=6,
                        shrinkB=6,
                        color="#333333",
                    )
                )
        for joint, point in enumerate(points):
            ring = {"ec": "gold", "lw": 2.5} if joint == layout.center else {"lw": 0}
            disc = {"boxstyle": "circle,pad=0.25", "fc": colors[joint], **ring}
            axes.text(
                *point,
                str(joint),
                color="white",
                size=7,
                ha="center",
                va="center",
                bbox=disc,
            )
        View(points[None, None], layout).frame_axes(axes, np.array([0]))
    note = "" if strategy == "uniform" else ", and partition 0 is each joint itself"
    figure.suptitle(f"{label(layout.name)}: the centre has a gold ring{note}")
    add_side_legend(figure, layout)
    return figure


def _arranged(layout: Layout) -> np.ndarray:
    """``[V, 2]``: a tree that fans out from the centre. A body has its head up and
    faces the reader, and anything without sides opens upwards."""
    graph, own = layout.to_networkx(), sides(layout)
    for part in list(nx.connected_components(graph)):
        if layout.center not in part:
            graph.add_edge(layout.center, min(part))
    paths = nx.single_source_shortest_path(graph, layout.center)
    inner = {joint for path in paths.values() for joint in path[:-1]}

    def height(tip: int) -> tuple[int, list[int]]:
        names = " ".join(layout.joints[joint].lower() for joint in paths[tip][1:])
        return 2 if re.search(LOWER, names) else "shoulder" in names, paths[tip]

    tips = sorted(paths.keys() - inner, key=height)
    left, right, middle = ([t for t in tips if own[t] == side] for side in SIDES)
    fan = [*reversed(right), *middle, *left]
    widest = 2.85 if left and right else 1.2
    angles = np.linspace(-widest, widest, len(fan))
    directions = np.zeros((layout.num_joints, 2))
    for tip, angle in zip(fan, angles, strict=True):
        directions[paths[tip]] += math.sin(angle), math.cos(angle)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-9
    # Springs then part any joints that have come to lie on each other.
    start = {j: directions[path[1:]].sum(0) + j / 1e3 for j, path in paths.items()}
    places = nx.kamada_kawai_layout(graph, pos=start)
    return np.array([places[joint] for joint in sorted(paths)])
