"""The default recipe: its settings, its sense of duration, and its explanations."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import pyg_skeleton.transforms as T
from pyg_skeleton import Recognizer, explain
from pyg_skeleton.datasets import Splits
from pyg_skeleton.io import read_recording
from pyg_skeleton.prediction.timeline import label
from pyg_skeleton.training import RECIPES, Recipe, evaluate, train
from tests import actors

LENGTHS = {"idle": 25, "quick": 12, "slow": 48, "wave": 25}


def act(name, seed, frames=None):
    action = "crouch" if name in ("quick", "slow") else name
    return actors.act(action, seed, frames or LENGTHS[name] + seed % 3)


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    """A model of which two classes differ in duration alone, trained at 25 frames a
    second."""
    folder = tmp_path_factory.mktemp("timed")
    for name in LENGTHS:
        for seed in range(12):
            actors.save(folder / f"clips/{name}/{seed}", act(name, seed))
    data = Splits.open(
        folder / "clips", layout="coco17", fps=25, cache_dir=folder / "cache"
    )
    recipe = Recipe().changed(widths=(12, 24), frames=10, epochs=100)
    run = train(data, folder / "run", recipe, log=False)
    assert run.metrics["accuracy"] == 1
    return Recognizer.load(run.path)


def class_of(model, clip):
    return model.classes[model.predict(clip).argmax()]


def test_speed_counts_only_where_it_parts_classes(timed):
    for frames in 8, 25, 100:
        for name in "idle", "wave":
            assert class_of(timed, actors.clip(act(name, 50, frames))) == name
    assert class_of(timed, actors.clip(act("slow", 50, 6))) == "quick"
    assert class_of(timed, actors.clip(act("quick", 50, 200))) == "slow"


def test_duration_is_in_seconds_and_counts_frames_with_a_person(timed, tmp_path):
    path = actors.save(tmp_path / "clip", x := act("slow", 50))
    assert class_of(timed, timed.read(path)) == "slow"
    assert class_of(timed, timed.read(path, fps=100)) == "quick"
    every_fourth = actors.tracks(tmp_path / "sparse", (range(0, 48, 4), x[:48:4]))
    assert class_of(timed, timed.read(every_fourth)) == "slow"
    quick = act("quick", 50)
    padded = np.pad(quick, [(20, 20), (0, 0), (0, 0)])
    torch.testing.assert_close(
        *timed.predict([actors.clip(x) for x in (quick, padded)])
    )


def test_evaluation_sees_seconds_too(timed, tmp_path):
    for seed in range(3):
        actors.save(tmp_path / f"quick/{seed}", act("slow", 50 + seed))
    clips = Splits.open(tmp_path, layout="coco17", fps=100)["all"]
    scores = evaluate(timed, clips, log=False)
    assert scores.accuracy == 1
    np.testing.assert_allclose(scores.softmax().values, timed.predict(clips), atol=1e-5)


@pytest.mark.parametrize("window", [8, 60])
def test_a_window_has_the_usual_duration(timed, tmp_path, window):
    x = act("slow", 50, window)
    recording = read_recording(actors.save(tmp_path / "clip", x), layout="coco17")
    (row,) = label(timed, [("", recording)], window=window)
    timed.reset(window)
    live = [timed.update(frame) for frame in x][-1]
    timed.reset()

    (member,) = timed.members
    untimed = T.Compose(member.steps)(actors.clip(x)).dense()
    with torch.no_grad():
        expected = member.network(torch.nn.functional.pad(untimed, [0, 1])).softmax(1)[
            0
        ]
    torch.testing.assert_close(live, expected, atol=1e-5, rtol=0)
    assert row.probabilities == pytest.approx(
        dict(zip(timed.classes, expected.tolist(), strict=True)), abs=1e-5
    )


@pytest.mark.slow
def test_onnx_counts_no_padding(timed):
    export = pytest.importorskip("pyg_skeleton.export")
    from pyg_skeleton.export.runtime import as_inputs, open_session

    clips = list(map(actors.clip, arrays := [act(name, 50) for name in LENGTHS]))
    padded = [
        actors.clip(np.pad(x, [(0, 60 - len(x)), (0, 0), (0, 0)])) for x in arrays
    ]
    (rows,) = open_session(export.export(timed).model).run(None, as_inputs(padded))
    np.testing.assert_allclose(rows, timed.predict(clips), atol=1e-4)
    assert rows.argmax(1).tolist() == [0, 1, 2, 3]


def test_explanations_single_out_the_moving_arm(trained):
    model = Recognizer.load(trained)
    (member,), wave = model.members, model.classes.index("wave")
    clip = member.prepare(actors.clip(actors.act("wave", 99)))
    joints = explain.class_activation(member.network, clip, wave).mean((0, 1))
    assert model.layout.joints[joints.argmax()] in ("right_wrist", "right_elbow")
    best = next(iter(explain.explain_bones(member.network, clip)))
    assert best == ("right_elbow", "right_wrist")


@pytest.mark.parametrize("network", ["stgcn++", "gstn", "stgcn", "nastgcn"])
def test_naming_a_published_network_brings_its_settings(network):
    for recipe in (
        Recipe(network=network),
        Recipe().changed(network=network),
        replace(Recipe(), network=network),
        Recipe.from_dict({"network": network}),
    ):
        assert recipe == replace(RECIPES["stgcn++"], network=network)
        assert (recipe.epochs, recipe.batch_size, recipe.frames) == (150, 32, 24)
        assert recipe.arguments == {"widths": (48, 48, 96, 96, 192)}
        assert (recipe.streams, recipe.turn, recipe.flip) == (
            ("joint", "bone"),
            60,
            None,
        )
    assert (
        Recipe(frames=Recipe().frames).changed(network=network).frames
        == Recipe().frames
    )
    assert Recipe(network=network).changed(network="compact") == Recipe()


def test_steps_grow_with_the_root_of_the_clips():
    steps = [n * Recipe().epochs_for(n) for n in (400, 1600)]
    assert steps[1] == 2 * steps[0]
    assert [Recipe().epochs_for(n) for n in (10, 10**5)] == [250, 30]
    assert Recipe(epochs=7).epochs_for(400) == 7


def test_an_ensemble_is_one_model_file(tmp_path):
    data = Splits.open(actors.folders(tmp_path / "clips", 4), layout="coco17")
    recipe = RECIPES["accurate"].changed(epochs=1, frames=4, widths=(12, 12))
    assert Recipe.from_dict(recipe.to_dict()).to_dict() == recipe.to_dict()
    run = train(data, tmp_path / "run", recipe, log=False)
    model = Recognizer.load(run.path)
    assert len(model.members) == len(recipe.members) > 1
    assert len({part.settings["recipe"]["seed"] for part in run.parts}) == len(
        run.parts
    )
    assert all(len(part.history) == 1 for part in run.parts)
    mean = np.mean([part.scores().values for part in run.parts], 0)
    np.testing.assert_allclose(
        evaluate(model, data.test, log=False).values, mean, atol=1e-4
    )


def test_another_network_has_its_own_steps_at_any_length():
    usual = Recipe(network="gstn").steps
    assert Recipe().changed(network="gstn", frames=8).steps == usual != Recipe().steps
