"""What the released formats stored still opens, and gives what it gave."""

import json
import os
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from pyg_skeleton import Recognizer
from pyg_skeleton.models import NETWORKS
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import Recipe, find_recipe, train
from tests import actors
from tests.helpers import CHAIN, on_cpu_only
from tests.released.clips import clip, write_data

STORED = Path(__file__).parents[1] / "released" / "version_1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
DATA = {"folders": "folders", "subject": "subject.csv", "actor": "actor.csv"}


def restored(tmp_path, name, state):
    """A copy of a stored run, as if it had trained on the data in this folder."""
    data = write_data(tmp_path) / DATA[name]
    run = shutil.copytree(STORED / name / state, tmp_path / "run")
    for path in run.rglob("settings.json"):
        settings = json.loads(path.read_text())
        settings["data"]["path"] = str(data.resolve())
        path.write_text(json.dumps(settings))
    return Run(run), data


def test_a_model_counts_all_people_and_joints_and_checks_nothing(tmp_path, recwarn):
    arrays = clip(50), clip(51, people=2)
    clips = [actors.clip(a[..., :2], confidence=a[..., 2]) for a in arrays]
    model = Recognizer.load(STORED / "folders" / "finished")
    model.save(tmp_path / "again")
    for own in model, Recognizer.load(tmp_path / "again"):
        np.testing.assert_allclose(
            own.predict(clips), EXPECTED["probabilities"], atol=1e-5
        )
        own.predict(actors.clip(-arrays[0][..., :2]))
    assert not [own for own in recwarn if "typing._eval_type" not in str(own.message)]


@pytest.mark.parametrize("name", ["gstn", "stgcn", "nastgcn", "stgcn++"])
def test_state_dicts(name):
    network = NETWORKS[name](CHAIN, 2, widths=(6, 8)).eval()
    network.load_state_dict(load_file(STORED / f"{type(network).__name__}.safetensors"))
    logits = network(torch.arange(72.0).view(2, 4, 3, 3).sin())
    np.testing.assert_allclose(logits.detach(), EXPECTED[name], atol=1e-5)


@pytest.mark.parametrize("name", DATA)
def test_a_finished_run_evaluates_on_its_own_split(cli, tmp_path, name):
    run, data = restored(tmp_path, name, "finished")
    cli("evaluate", run.path, data, "--out", tmp_path / "again")
    again = Run(tmp_path / "again")
    assert again.scores().names == run.scores().names
    np.testing.assert_allclose(again.scores().values, run.scores().values, atol=1e-4)
    assert again.metrics["mean_class_accuracy"] == run.metrics["mean_class_accuracy"]
    assert "Mean over classes" in cli("train", data, "--out", run.path, "--resume")
    options = "--split", "validation", "--out", again.path, "--overwrite"
    cli("evaluate", run.path, data, *options)
    assert again.scores().names == run.scores("validation").names


@on_cpu_only
@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("repeated", [False, True])
def test_an_interrupted_run_ends_as_it_would_have(cli, tmp_path, name, repeated):
    run, data = restored(tmp_path, name, "interrupted")
    if repeated:  # The same program as before, whose recipe has today's defaults.
        stored = json.loads((run.path / "settings.json").read_text())["recipe"]
        train(data, run.path, Recipe.from_dict(stored), resume=True)
    else:
        assert "Epoch 1/" not in cli("train", data, "--out", run.path, "--resume")
    finished = Run(STORED / name / "finished")
    for split in "test", "validation":
        assert (
            run.split[split] == run.scores(split).names == finished.scores(split).names
        )
        np.testing.assert_allclose(
            run.scores(split).values, finished.scores(split).values, atol=1e-3
        )
    assert Recognizer.load(run.path).people is None


def test_a_class_that_a_run_never_saw_stays_out(cli, tmp_path):
    run, data = restored(tmp_path, "folders", "interrupted")
    actors.save(data / "third" / "s0" / "0", clip(70))
    (data / "third" / "settings.json").write_text("{}")
    assert "Not used, as before: third/s0/0" in cli(
        "train", data, "--out", run.path, "--resume"
    )
    assert "on 4 clips" in cli("evaluate", run.path, data)


def test_other_clips_resume_only_if_the_files_are_the_same(tmp_path):
    run, data = restored(tmp_path, "folders", "interrupted")
    path = actors.save(data / "left" / "s0" / "0", clip(70))
    os.utime(path, (2e9, 2e9))
    with pytest.raises(ValueError, match="clips or their labels differ"):
        train(data, run.path, resume=True)
    os.utime(path, (1e9, 1e9))  # As if a reader had been mended.
    with pytest.warns(UserWarning, match="reads some of its clips"):
        assert train(data, run.path, resume=True).is_finished


def test_settings_scores_and_onnx(cli, tmp_path, capsys):
    run = STORED / "subject" / "finished"
    recipe = find_recipe(run / "settings.json")
    assert (recipe.people, recipe.min_confidence, recipe.floor) == (0, 0, 0)
    cli("fuse", run / "joint", run / "bone", "--out", tmp_path / "fused")
    np.testing.assert_allclose(
        Run(tmp_path / "fused").scores().values, Run(run).scores().values
    )

    example = runpy.run_path(
        str(Path(__file__).parents[2] / "examples" / "run_onnx.py")
    )
    example["main"](str(STORED / "model.onnx"), actors.save(tmp_path / "a", clip(50)))
    assert f"({max(EXPECTED['probabilities'][0]):.1%})" in capsys.readouterr().out
