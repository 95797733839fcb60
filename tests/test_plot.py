"""The numbers under the pictures, and that the pictures show those numbers."""

import re

import matplotlib
import numpy as np
import pytest
import torch
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_hex
from PIL import Image

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, Recognizer, SkeletonData, explain, plot
from pyg_skeleton._utils import extras
from pyg_skeleton._utils.classes import titles
from pyg_skeleton.datasets import NTU
from pyg_skeleton.models import GSTN, NASTGCN, STGCN
from pyg_skeleton.plot.skeleton import SIDES, View
from pyg_skeleton.runs.member import Member
from pyg_skeleton.runs.scores import Scores
from pyg_skeleton.training import train
from tests import actors, writers
from tests.helpers import AWKWARD, BUILT_IN, CHAIN, TINY, random_clip, randomize

CLASSES = [r"$\oops$", "_b", "c"]


def network(cls, **options):
    return randomize(cls(AWKWARD, 3, widths=(8, 12), **options)).eval()


def recognizer(cls):
    return Recognizer(
        [Member(network(cls), [T.Resample(8), T.Streams("bone")])], CLASSES, 3
    )


def test_the_default_networks_activation_averages_to_what_the_logit_gains():
    model, clip = network(BUILT_IN["compact"]), random_clip(AWKWARD, 2, 8)
    usual = model.usual_joints.expand(2, 8, -1, -1)
    gains = model(clip.dense()) - model.forward_head(model.forward_merged(usual, None))
    means = [explain.class_activation(model, clip, n).mean() for n in range(3)]
    assert (torch.stack(means) - gains[0]).norm() < 0.05 * gains.norm()


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "compact"])
def test_activation_averages_to_the_logit_less_its_bias(name):
    model, clip = network(BUILT_IN[name]), random_clip(AWKWARD, 2, 8)
    for target in range(3):
        values = explain.class_activation(model, clip, target)
        assert values.shape == (2, 4, 7)
        expected = model(clip.dense())[0, target] - model.head.bias[target]
        torch.testing.assert_close(values.mean(), expected)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("options", [{}, {"kernel": "sparse"}, {"hops": 1}], ids=str)
def test_attention_maps_give_each_layers_output(options):
    model, clip = network(GSTN, **options), random_clip(AWKWARD, 2)
    maps = explain.attention_maps(model, clip)
    x = torch.nn.functional.leaky_relu(model.stem(clip.dense()), 0.1)
    for block, alpha in zip(model.blocks, maps, strict=True):
        mixed = torch.einsum("phij,ptjc->ptihc", alpha, x).flatten(3)
        expected = block.attention(x, model.edge_index)
        torch.testing.assert_close(block.attention.lin_out(mixed), expected)
        x = block(x, model.edge_index)
    assert (
        explain.attention_maps(network(GSTN, per_clip=False), clip).shape == maps.shape
    )


def test_gates_are_each_layers_output_over_its_input():
    model, clip, seen = network(NASTGCN), random_clip(AWKWARD, 2), []
    gates = explain.node_gates(model, clip)
    for block in model.blocks:
        block.node_attention.register_forward_hook(
            lambda _, x, out: seen.append((*x, out))
        )
    model(clip.dense())
    for gate, (x, out) in zip(gates, seen, strict=True):
        torch.testing.assert_close(x * gate[:, None, :, None], out)


def test_explaining_leaves_a_training_model_alone():
    model = network(NASTGCN).train()
    before = model.input_norm.running_mean.clone()
    explain.node_gates(model, random_clip(AWKWARD))
    assert model.training
    assert model.input_norm.running_mean.equal(before)


@pytest.mark.parametrize("axes", [[0, 1, 2], [0, 2, 1], [1, 0, 2], [0, 1]], ids=str)
@pytest.mark.parametrize("sign", [1, -1])
def test_people_stand_upright(generated, ntu, axes, sign):
    clip = NTU(generated)[0]
    clip.x = sign * clip.x[:, axes]
    head, foot = View.of(clip).points[
        0, 0, [ntu.joints.index(n) for n in ("head", "left_foot")]
    ]
    assert head[1] - foot[1] > 3 * abs(head[0] - foot[0])


def test_sides_have_their_colours_and_missing_joints_are_not_drawn(generated, ntu):
    clip = NTU(generated)[0]
    clip.dense_confidence()[:, :, 3] = 0
    panels = plot.poses(clip, 3).axes
    assert len(panels) == 3
    lines, joints = panels[0].collections
    assert joints.get_offsets().mask.any(1).nonzero()[0].tolist() == [3]
    for (first, second), color in zip(ntu.bones, lines.get_colors(), strict=True):
        for side in "left", "right":
            is_side = side in ntu.joints[first] + ntu.joints[second]
            assert (to_hex(color) == SIDES[side]) == is_side


@pytest.mark.parametrize(
    "layout",
    [*map(Layout.named, Layout.names()), AWKWARD, Layout("dot", ["a"], [])],
    ids=str,
)
def test_any_layout_is_drawn_with_its_partitions(layout):
    _, inward, outward = plot.partitions(layout).axes
    counts = layout.partition()[1].bincount(minlength=3).tolist()
    assert [len(inward.patches), len(outward.patches)] == counts[1:]
    places = {tuple(np.round(text.get_position(), 3)) for text in inward.texts}
    assert len(places) == layout.num_joints
    for channels in 2, 3:
        assert plot.poses(random_clip(layout, frames=1, channels=channels)).axes


def test_pictures_hold_the_numbers(tmp_path):
    clip = random_clip(AWKWARD, frames=8, name=r"$\oops$")
    gstn, nastgcn = recognizer(GSTN), recognizer(NASTGCN)
    x, first, second = (
        T.Streams("bone")(clip),
        gstn.members[0].network,
        nastgcn.members[0].network,
    )

    figure = plot.attention(gstn, clip)
    shown = [axes.images[0].get_array() for axes in figure.axes if axes.images]
    np.testing.assert_allclose(
        shown, explain.attention_maps(first, x)[:, 0].flatten(0, 1)
    )
    assert [t.get_text() for t in figure.axes[0].get_yticklabels()] == list("abcdefg")
    shown = plot.gates(nastgcn, clip).axes[0].images[0].get_array()
    np.testing.assert_allclose(shown.T, explain.node_gates(second, x)[:, 0])

    figure = plot.activation({"one": gstn, "two": nastgcn}, clip, "_b", count=2)
    for axes, model in zip(figure.axes[1:4:2], (first, second), strict=True):
        values = explain.class_activation(model, x, 1)[0, -1]
        assert isinstance(dots := axes.collections[-1], PathCollection)
        assert dots.get_sizes().argsort().tolist() == values.abs().argsort().tolist()
    plot.save(figure, tmp_path / "users' text is no formula.svg")

    pose, ranking, _ = plot.bone_scores(recognizer(STGCN), clip).axes
    assert isinstance(bones := pose.collections[0], LineCollection)
    widths = [1 + 6 * bar.get_width() for bar in ranking.patches]
    assert list(bones.get_linewidths()) == pytest.approx(sorted(widths, reverse=True))


def test_confusion_has_true_classes_as_rows():
    scores = Scores(np.eye(3)[[1, 1, 0, 1]], np.array([0, 0, 0, 1]), classes=CLASSES)
    axes = plot.confusion(scores).axes[0]
    np.testing.assert_allclose(axes.images[0].get_array(), [[1 / 3, 2 / 3], [0, 1]])
    assert {t.get_position(): t.get_text() for t in axes.texts} == {
        (0, 0): "1",
        (1, 0): "2",
        (1, 1): "1",
    }


def test_every_picture_from_the_command(cli, generated, tmp_path):
    recipe = TINY.changed(stacked=False, validation=0.3)
    run, clip = (
        train(generated, tmp_path / "run", recipe),
        min(generated.glob("*.skeleton")),
    )
    loss = plot.curves(run).axes[0]
    assert loss.lines[1].get_ydata().tolist() == [
        e["loss"] for e in run.parts[1].history
    ]

    out, model = tmp_path / "out.png", Recognizer.load(run.path)
    data, bones = model.read(clip), Recognizer.load(run.path / "bone")
    for arguments, picture in [
        (
            ["layout", "coco17", "--strategy", "uniform"],
            plot.partitions(Layout.named("coco17"), "uniform"),
        ),
        (
            ["attention", run.path, clip, "--member", 1],
            plot.attention(model, data, member=1),
        ),
        (["curves", run.path], plot.curves({str(run.path): run})),
        (["confusion", run.path], plot.confusion(run.scores())),
    ]:
        cli("plot", *arguments, "--out", out, "--overwrite")
        plot.save(picture, tmp_path / "expected.png")
        assert np.array_equal(Image.open(out), Image.open(tmp_path / "expected.png"))

    def texts(*arguments):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            cli("plot", *arguments, "--out", tmp_path / "out.svg", "--overwrite")
        return re.findall(r">([^<]+)</text>", (tmp_path / "out.svg").read_text())

    shown = titles(bones.classes)[bones.classes[bones.predict(data).argmax()]]
    assert f"frame {data.num_frames - 1}" in texts("clip", clip)
    compared = texts("activation", run.path, clip, "--compare", run.path / "bone")
    assert any(shown in text for text in compared)
    assert any(shown in text for text in texts("bones", run.path / "bone", clip))
    out.unlink()
    assert "no NodeAttention" in cli(
        "plot", "gates", run.path, clip, "--out", out, status=1
    )

    clip = writers.alphapose(tmp_path / "clip", *writers.crowd(2, 5, 17))
    cli("plot", "clip", clip, "--out", tmp_path / "out.gif")
    assert Image.open(tmp_path / "out.gif").n_frames == 5
    assert "exists" in cli(
        "plot", "clip", clip, "--out", tmp_path / "out.gif", status=1
    )


def test_nobody_is_not_drawn():
    with pytest.raises(ValueError, match="no person"):
        plot.poses(SkeletonData.from_dense(torch.zeros(2, 3, 3), CHAIN))


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(extras.EXTRAS, "plot", ["no_such_package"])
    with pytest.raises(
        ModuleNotFoundError, match=r"pip install 'pyg-skeleton\[plot\]'"
    ):
        extras.require_extra("plot")


@pytest.mark.parametrize(
    "axes",
    [
        [[1, 0], [0, 1]],
        [[1, 0], [0, -1]],
        [[1, 0, 0], [0, -1, 0]],
        [[0, 0, 1], [0, -1, 0]],
        [[1, 0, 0], [0, 0, -1]],
        [[0, 1, 0], [0, 0, -1]],
    ],
    ids=str,
)
def test_a_fall_is_drawn_standing_and_then_lying(axes):
    """In 2D with y down and up; in 3D with y or z up, falling along either other."""
    x = (actors.falling() - 700) @ np.array(axes)
    x += 2000 * (np.array(axes[1]) == 0)  # The floor stays at zero.
    first, last = View.of(actors.clip(x, confidence=np.ones((40, 17)))).points[
        0, [0, -1]
    ]
    across, up = first[0] - first[15:].mean(0)
    assert up > 5 * abs(across)
    across, up = last[0] - last[15:].mean(0)
    assert abs(across) > 5 * abs(up)


def test_unsure_joints_are_faint():
    confidence = np.ones((20, 17))
    confidence[:, 9] = 0.2
    figure = plot.poses(actors.clip(actors.act("idle"), confidence=confidence), 1)
    bones, joints = (own.get_alpha() for own in figure.axes[0].collections)
    assert np.flatnonzero(joints < 0.3).tolist() == [9]
    assert [actors.COCO.bones[at] for at in np.flatnonzero(bones < 0.3)] == [(7, 9)]


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize(
    "x", [actors.falling(), actors.act("wave")], ids=["wide", "tall"]
)
def test_colour_bars_lie_whole_on_the_page(trained, x, count):
    figure = plot.activation(Recognizer.load(trained), actors.clip(x), count=count)
    figure.draw_without_rendering()
    box = figure.axes[-1].get_tightbbox()
    assert figure.axes[-1].get_ylabel() == "adds to the logit"
    assert all(figure.bbox.contains(*corner) for corner in box.corners())
    assert figure.axes[-1].yaxis.label.get_window_extent().height < box.height
