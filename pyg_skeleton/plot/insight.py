"""Pictures of what a trained network makes of a raw clip."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from pyg_skeleton import explain
from pyg_skeleton._utils.classes import titles
from pyg_skeleton.data import SkeletonData
from pyg_skeleton.layout import Layout
from pyg_skeleton.plot.canvas import label, new_figure, styled
from pyg_skeleton.plot.clips import MAX_POSES, PANEL_HEIGHT
from pyg_skeleton.plot.skeleton import View, add_side_legend
from pyg_skeleton.prediction.recognizer import Recognizer
from pyg_skeleton.runs.member import Member
from pyg_skeleton.transforms import Compose

BONES_LISTED = 12
MAX_NAMED_JOINTS = 40


@styled
def attention(recognizer: Recognizer, clip: SkeletonData, member: int = 0) -> Figure:
    """A GSTN's attention map for the main person, in each layer and head."""
    own, x, _ = _prepared(recognizer, clip, member)
    maps = explain.attention_maps(own.network, x)[:, 0].numpy()
    layers, heads, joints, _ = maps.shape
    side = 0.1 * min(joints, MAX_NAMED_JOINTS) + 0.4
    figure = new_figure(heads * (side + 0.6) + 1, layers * side + 1.4)
    grid = figure.subplots(layers, heads, sharex=True, sharey=True, squeeze=False)
    for layer, row in enumerate(grid):
        for head, axes in enumerate(row):
            # Each has its own scale, since one can lie wholly near 1 or -1.
            image = axes.imshow(maps[layer, head], "viridis")
            figure.colorbar(image, shrink=0.8).ax.tick_params(labelsize=7)
            axes.set_title(f"layer {layer + 1}, head {head + 1}")
            _name_joints(axes, recognizer.layout, "xy")
            axes.tick_params(labelbottom=layer in (layers - 1, (layers - 1) // 2))
    figure.suptitle(
        f"{_title(recognizer, clip)}\nEach row's joint takes from each column's"
    )
    return figure


@styled
def activation(
    recognizers: Recognizer | Mapping[str, Recognizer],
    clip: SkeletonData,
    target: str | None = None,
    count: int = 8,
) -> Figure:
    """How much each joint and frame adds to a class's logit: a row for each network.

    Args:
        recognizers: A model, or several by their names, to compare.
        clip: A raw clip.
        target: The class. (default: the one that the first model predicts)
        count: The number of poses in a row.
    """
    models = {"": recognizers} if isinstance(recognizers, Recognizer) else recognizers
    first, rows = next(iter(models.values())), []
    target = target or first.classes[int(first.predict(clip).argmax())]
    for name, model in models.items():
        if target not in model.classes:
            raise ValueError(f"{model} has no class {target!r}, only {model.classes}")
        number = model.classes.index(target)
        title = f"{label(name)}\n{model.predict(clip)[0, number]:.0%}".strip()
        for member in range(len(model.members)):
            own, x, view = _prepared(model, clip, member)
            values = explain.class_activation(own.network, x, number).numpy()
            note = f"\nmember {member}" * (len(model.members) > 1)
            rows.append(
                (title + note, view, view.moments(min(count, MAX_POSES)), values)
            )

    columns = max(len(frames) for _, _, frames, _ in rows)
    width = PANEL_HEIGHT * max(view.aspect(frames) for _, view, frames, _ in rows)
    figure = new_figure(columns * width + 2.2, len(rows) * PANEL_HEIGHT + 0.8)
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for panels, (title, view, frames, values) in zip(grid, rows, strict=True):
        length, limit = view.points.shape[1], np.abs(values).max() or 1
        colors = ScalarMappable(CenteredNorm(halfrange=limit), "RdBu_r")
        for axes in panels:
            axes.set_axis_off()
        for axes, frame in zip(panels, frames, strict=False):
            # Strides leave the features fewer frames than the clip has.
            own_values = values[:, frame * values.shape[1] // length].ravel()
            sizes = view.joint_size * (0.3 + 2.2 * np.abs(own_values) / limit)
            points = view.points[:, frame].reshape(-1, 2).T
            view.draw(axes, frame, faint=True)
            axes.scatter(
                *points,
                sizes,
                colors.to_rgba(own_values),
                edgecolors="black",
                linewidths=0.3,
                zorder=3,
            )
            view.frame_axes(axes, frames, frame)
            axes.set_title(f"{frame / max(length - 1, 1):.0%} in")
        panels[0].text(
            -0.05, 0.5, title, transform=panels[0].transAxes, ha="right", va="center"
        )
        figure.colorbar(
            colors, ax=panels, shrink=0.85, pad=0.01, label="adds to the logit"
        )
    name, action = label(clip.get("name", "")), label(titles(first.classes)[target])
    figure.suptitle(f"{name}: evidence for {action}".lstrip(": "))
    add_side_legend(figure, first.layout)
    return figure


@styled
def gates(recognizer: Recognizer, clip: SkeletonData, member: int = 0) -> Figure:
    """An NA-STGCN's node-attention gates for the main person, in each layer."""
    own, x, view = _prepared(recognizer, clip, member)
    values = explain.node_gates(own.network, x)[:, 0].numpy()
    figure = new_figure(8, 0.16 * min(values.shape[1], MAX_NAMED_JOINTS) + 1.6)
    table, pose = figure.subplots(1, 2, width_ratios=[3, 2])
    image = table.imshow(values.T, "viridis", aspect="auto")
    table.set_xticks(range(len(values)), map(str, range(1, len(values) + 1)))
    table.set_xlabel("layer")
    _name_joints(table, recognizer.layout, "y")
    figure.colorbar(image, ax=table, label="gate")

    view, frame = _main_pose(pose, view, "mean over layers")
    view.draw(pose, frame, faint=True)
    means = pose.scatter(
        *view.points[0, frame].T, 2 * view.joint_size, values.mean(0), zorder=3
    )
    figure.colorbar(means, ax=pose)
    figure.suptitle(_title(recognizer, clip))
    add_side_legend(figure, recognizer.layout)
    return figure


@styled
def bone_scores(recognizer: Recognizer, clip: SkeletonData, member: int = 0) -> Figure:
    """How much the predicted class rests on each bone, by GNNExplainer."""
    own, x, view = _prepared(recognizer, clip, member)
    scores = explain.explain_bones(own.network, x)
    colors = ScalarMappable(Normalize(0, 1), "viridis")
    figure = new_figure(8, 4.2)
    pose, ranking = figure.subplots(1, 2)

    view, frame = _main_pose(pose, view, "")
    ends = [[recognizer.layout.joints.index(name) for name in bone] for bone in scores]
    values = np.array(list(scores.values()))
    segments = [view.points[0, frame, bone] for bone in ends]
    pose.add_collection(
        LineCollection(
            segments, colors=colors.to_rgba(values), linewidths=1 + 6 * values
        )
    )
    lines, joints = view.draw(pose, frame)
    lines.remove()
    joints.set(sizes=[view.joint_size], edgecolor="white", zorder=3)
    figure.colorbar(colors, ax=pose, label="score")
    names = [label(" - ".join(bone)) for bone in scores][:BONES_LISTED]
    best = values[:BONES_LISTED]
    ranking.barh(range(len(best)), best, color=colors.to_rgba(best), tick_label=names)
    ranking.set(xlim=(0, 1), xlabel="score", title="the highest")
    ranking.invert_yaxis()
    figure.suptitle(_title(recognizer, clip))
    add_side_legend(figure, recognizer.layout)
    return figure


def _prepared(
    recognizer: Recognizer, clip: SkeletonData, member: int
) -> tuple[Member, SkeletonData, View]:
    """A member, its input, and the poses that match that input frame for frame."""
    if not 0 <= member < len(recognizer.members):
        raise ValueError(
            f"This model has {len(recognizer.members)} networks, counted from 0"
        )
    own, clip = recognizer.members[member], recognizer.admit(clip)
    posed = [step for step in own.steps if step.role != "stream"]
    return own, own.prepare(clip), View.of(Compose(posed)(clip))


def _main_pose(axes: Axes, view: View, title: str) -> tuple[View, int]:
    """The main person alone, in their fullest frame that is nearest to the middle."""
    view = View(view.points[:1], view.layout)
    seen = np.isfinite(view.points[0]).sum((1, 2))
    fullest = np.flatnonzero(seen == seen.max())
    frame = int(fullest[len(fullest) // 2])
    view.frame_axes(axes, np.array([frame]))
    axes.set_title(title)
    return view, frame


def _name_joints(axes: Axes, layout: Layout, which: str) -> None:
    joints = range(0, layout.num_joints, -(-layout.num_joints // MAX_NAMED_JOINTS))
    names = [label(layout.joints[joint]) for joint in joints]
    axes.set_yticks(joints, names, fontsize=7)
    if "x" in which:
        axes.set_xticks(joints, names, fontsize=7, rotation=90)


def _title(recognizer: Recognizer, clip: SkeletonData) -> str:
    probability, best = recognizer.predict(clip)[0].max(0)
    name = titles(recognizer.classes)[recognizer.classes[best]]
    predicted = f"{label(name)} ({probability:.0%})"
    return f"{label(clip.get('name', ''))}: {predicted}".lstrip(": ")
