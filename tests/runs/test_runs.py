"""Whole runs: their folders, repeating, resuming and fine-tuning."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import pyg_skeleton.transforms as T
from pyg_skeleton import Recognizer, SkeletonData
from pyg_skeleton.datasets import NTU, Splits
from pyg_skeleton.models import GSTN
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.runs.member import Member
from pyg_skeleton.training import RECIPES, Recipe, evaluate, find_recipe, train
from pyg_skeleton.training.viewpoint import find_axes
from tests.helpers import CHAIN, TINY, TINY_OPTIONS, on_cpu_only, random_clip

APART = replace(TINY, streams=("joint", "bone"), stacked=False)
DROPOUT = TINY.changed(network="stgcn", arguments={"widths": (4, 4), "dropout": 0.3})


def weights(run):
    return load_file(Path(getattr(run, "path", run), "model.safetensors"))


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def chain_clips(labels, **kwargs):
    return [
        random_clip(CHAIN, frames=4 + i, y=y, name=f"clip{i}", **kwargs)
        for i, y in enumerate(labels)
    ]


def test_a_run_folder_holds_all_that_is_promised(generated, tmp_path):
    run = train(generated, tmp_path / "run", TINY)
    assert {path.name for path in run.path.glob("[!.]*")} == {
        "settings.json",
        "split.json",
        "history.json",
        "metrics.json",
        "scores.npz",
        "model.safetensors",
    }
    test_set, scores = NTU(generated, split="test"), np.load(run.path / "scores.npz")
    assert scores["names"].tolist() == test_set.names
    correct = scores["values"].argmax(1) == test_set.y.numpy()
    metrics = json.loads((run.path / "metrics.json").read_text())
    assert metrics["accuracy"] == correct.mean()
    assert "generated" in metrics["data"]
    assert len(run.history) == 2
    assert find_recipe(run.path / "settings.json").to_dict() == (
        replace(TINY, flip=True).to_dict()
    )

    recognizer = Recognizer.load(run.path / "model.safetensors")
    torch.testing.assert_close(
        recognizer.predict(test_set).numpy(),
        run.scores().softmax().values,
        atol=1e-3 if torch.cuda.is_available() else 1e-5,
        rtol=0,
    )


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_is_plain_data_and_trains(generated, tmp_path, name):
    recipe = RECIPES[name]
    stored = json.loads(json.dumps(recipe.to_dict()))
    assert Recipe.from_dict(stored).to_dict() == recipe.to_dict()
    run = train(generated, tmp_path, recipe.changed(widths=[8], epochs=1, frames=8))
    assert len(Recognizer.load(run.path).members) == len(recipe.parts)
    assert run.metrics["clips"] == 60


@on_cpu_only
def test_a_seed_repeats_exactly_with_or_without_workers(generated, tmp_path):
    runs = [
        train(generated, tmp_path / str(i), replace(DROPOUT, seed=seed), num_workers=n)
        for i, (seed, n) in enumerate([(0, 0), (0, 2), (0, 2), (1, 0)])
    ]
    assert_same_weights(runs[0], runs[1])
    assert_same_weights(runs[1], runs[2])
    assert not weights(runs[0])["0.head.weight"].equal(
        weights(runs[3])["0.head.weight"]
    )


def test_training_leaves_the_users_seed_alone(tmp_path):
    data = Splits(chain_clips([0, 1]))
    before = torch.get_rng_state()
    Recognizer.load(train(data, tmp_path, TINY).path)
    assert torch.get_rng_state().equal(before)


@on_cpu_only
@pytest.mark.slow
def test_a_run_stopped_in_any_write_resumes_exactly(tmp_path, monkeypatch):
    data = Splits(chain_clips([0, 1] * 4), chain_clips([0, 1]))
    recipe = replace(
        DROPOUT,
        streams=("joint", "bone"),
        stacked=False,
        batch_size=2,
        schedule="plateau",
        patience=0,
    )
    sync, writes = os.fsync, []

    def stop_at(count):
        def fsync(descriptor):
            writes.append(descriptor)
            if len(writes) == count:
                os.ftruncate(descriptor, 10)
                raise KeyboardInterrupt
            sync(descriptor)

        writes.clear()
        monkeypatch.setattr(os, "fsync", fsync)

    stop_at(0)
    unbroken = train(data, tmp_path / "unbroken", recipe, log=False)
    assert len(writes) > 20
    for count in range(1, len(writes) + 1):
        stop_at(count)
        with pytest.raises(KeyboardInterrupt):
            train(data, tmp_path / str(count), recipe, log=False)
        resumed = train(data, tmp_path / str(count), recipe, resume=True, log=False)
        assert_same_weights(resumed, unbroken)
        assert np.array_equal(resumed.scores().values, unbroken.scores().values)
        assert len(resumed.parts[1].history) == 2


def command(*arguments, processes=1):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        f"--nproc-per-node={processes}",
    ]
    return subprocess.Popen(
        [
            sys.executable,
            *launcher * (processes > 1),
            "-m",
            "pyg_skeleton",
            *map(str, arguments),
        ],
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        text=True,
    )


def finish(process):
    output = process.communicate(timeout=280)[0]
    assert process.returncode == 0
    return output


@pytest.mark.parametrize("processes", [1, 2, 3])
@pytest.mark.slow
def test_a_killed_command_resumes_exactly(generated, tmp_path, processes):
    import psutil

    # 59 test clips, which processes cannot share equally.
    data = tmp_path / "data"
    data.mkdir()
    test_names = NTU(generated, split="test").names
    for path in generated.iterdir():
        if path.stem != test_names[0]:
            (data / path.name).symlink_to(path)

    def start(out, *options):
        return command("train", data, "--out", out, *options, processes=processes)

    options = [*TINY_OPTIONS, "--epochs", "12", "--validation", "0.3"]
    options += ["--batch-size", "6"]
    output = finish(start(tmp_path / "unbroken", *options))
    assert output.count("Epoch 12/12") == output.count("Test accuracy") == 1

    killed, run = start(tmp_path / "killed", *options), Run(tmp_path / "killed")
    while not (run.path / "state.safetensors").exists() and killed.poll() is None:
        time.sleep(0.002)
    for process in [*psutil.Process(killed.pid).children(), killed]:
        process.kill()
    killed.communicate()
    assert not run.is_finished
    assert "Epoch 1/12" not in finish(start(run.path, "--resume"))
    assert_same_weights(run, tmp_path / "unbroken")

    # Each clip once, in order, and by the weights and statistics that were saved.
    alone = evaluate(Recognizer.load(run.path), NTU(data, split="test"))
    assert run.scores().names == alone.names == test_names[1:]
    np.testing.assert_allclose(
        run.scores().values,
        alone.values,
        atol=1e-2 if torch.cuda.is_available() else 1e-4,
    )


def test_a_run_is_never_overwritten_unasked(tmp_path):
    data, out = Splits(chain_clips([0, 1]), chain_clips([1])), tmp_path / "run"
    first = weights(train(data, out, APART))
    (out / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="already holds a run"):
        train(data, out, TINY)
    with pytest.raises(ValueError, match="label 7"):
        train(Splits(data.train, chain_clips([7])), out, TINY, overwrite=True)
    with pytest.raises(ValueError, match="is an input"):
        train(data, out, TINY, init=out / "model.safetensors", overwrite=True)
    with Run(out).locked(), pytest.raises(FileExistsError, match="Another process"):
        train(data, out, TINY, overwrite=True)
    torch.testing.assert_close(weights(out), first)

    train(data, out, TINY, overwrite=True)
    assert len(Recognizer.load(out).members) == 1
    assert not (out / "bone").exists()
    assert (out / "notes.txt").read_text() == "mine"
    with pytest.raises(FileExistsError, match="neither empty nor a run"):
        train(data, tmp_path, TINY, overwrite=True)


def test_resuming_refuses_other_settings_or_data(tmp_path):
    data = Splits(chain_clips([0, 1]))
    train(data, tmp_path, TINY)
    with pytest.raises(ValueError, match="epochs 2 is now 3"):
        train(data, tmp_path, replace(TINY, epochs=3), resume=True)
    with pytest.raises(ValueError, match="clips or their labels differ"):
        train(Splits(chain_clips([0, 1])), tmp_path, resume=True)
    assert train(data, tmp_path, resume=True).metrics["accuracy"] is None


def test_a_diverging_run_keeps_its_last_good_state(tmp_path):
    # The rate rises through the warm-up, so some epochs are good.
    recipe = replace(TINY, epochs=60, lr=1e6, warmup=0.9, precision="float32")
    with pytest.raises(FloatingPointError, match="last_good") as caught:
        train(Splits(chain_clips([0, 1])), tmp_path, recipe)
    run = Run(tmp_path)
    assert f"epoch {len(run.history) + 1}." in str(caught.value)
    assert not run.is_finished
    state = load_file(tmp_path / "state.safetensors")
    network = Recognizer.load(tmp_path / "last_good.safetensors").members[0].network
    for key, tensor in network.state_dict().items():
        assert tensor.isfinite().all()
        assert tensor.equal(state[f"model.{key}"])


@on_cpu_only
def test_test_clips_steer_nothing(tmp_path):
    clips = chain_clips([0, 1] * 5)
    recipe = replace(APART, schedule="plateau", patience=0, epochs=3)
    runs = [
        train(Splits(clips, chain_clips(labels)), tmp_path / str(labels), recipe)
        for labels in ([0, 0, 0], [1, 1])
    ]
    files = [(run.path / "model.safetensors").read_bytes() for run in runs]
    assert files[0] == files[1]


def test_validation_takes_whole_performers_and_fits_the_fusion(generated, tmp_path):
    run = train(generated, tmp_path, replace(APART, validation=0.3))
    held, clips = run.scores("validation").names, NTU(generated)
    performers = set(map(clips.subject, held))
    assert held == [name for name in clips.names if clips.subject(name) in performers]
    assert run.settings["data"]["clips"]["train"] == len(clips) - len(held)

    fusion, recognizer = run.metrics["fusion"], Recognizer.load(run.path)
    assert fusion["fitted_on"] == "validation"
    assert [member.weight for member in recognizer.members] == fusion["weights"]
    np.testing.assert_allclose(
        evaluate(recognizer, NTU(generated, split="test")).values,
        run.scores().values,
        atol=1e-5,
    )


def test_without_validation_the_saved_weights_are_equal(generated, tmp_path):
    run = train(generated, tmp_path, APART)
    assert [member.weight for member in Recognizer.load(run.path).members] == [1, 1]
    assert run.metrics["accuracy"] == run.metrics["fusion"]["equal"]
    assert "cross-fitted" in run.metrics["fusion"]["search"]


def test_stacked_streams_share_one_network(generated, tmp_path):
    run = train(generated, tmp_path, replace(TINY, streams=T.STREAMS, stacked=True))
    (member,) = Recognizer.load(run.path).members
    assert member.network.in_channels == 12
    assert member.network.input_norm is not None


def test_duplicates_are_found_by_content(tmp_path):
    clips = chain_clips([0, 1, 0])
    twin = SkeletonData.from_dense(clips[1].dense(), CHAIN, y=1, name="another name")
    run = train(Splits(clips, [*chain_clips([0, 1]), twin]), tmp_path, TINY)
    scores = run.scores()
    assert scores.duplicate.tolist() == [False, False, True]
    assert run.metrics["accuracy_without_duplicates"] == scores.correct[:2].mean()


def test_nw_ucla_has_95_duplicates(real_data, tmp_path):
    run = train(
        real_data("nw_ucla.zip"),
        tmp_path,
        replace(TINY, epochs=1, batch_size=64, validation=0.1),
    )
    assert (run.metrics["clips"], run.metrics["duplicates"]) == (464, 95)
    assert len(run.scores("validation")) == 109 - 10  # Less the copies of test clips.


def test_fine_tuning_400_classes_onto_5(tmp_path):
    steps = [T.Center(), T.Resample(6), T.Streams("bone")]
    source = Member(GSTN(CHAIN, 400, widths=(8, 12), heads=2), steps)
    Recognizer([source], list(map(str, range(400))), 3).save(tmp_path / "big")

    data = Splits(chain_clips(range(5)), classes=list("abcde"))
    run = train(data, tmp_path / "run", replace(TINY, lr=0), init=tmp_path / "big")
    tuned = Recognizer.load(run.path)
    (member,) = tuned.members
    assert tuned.classes == list("abcde")
    assert repr(member.steps) == repr([T.MainPeople(1), *steps])
    assert member.network.head.weight.shape == (5, 12)
    assert not member.network.head.weight.equal(source.network.head.weight[:5])
    for name, parameter in source.network.named_parameters():
        if not name.startswith("head."):
            assert member.network.get_parameter(name).equal(parameter)


def test_a_test_class_that_training_lacks_names_the_clip(tmp_path):
    data = Splits(chain_clips([0, 0]), chain_clips([0, 1]), classes=["sit", "run"])
    with pytest.raises(ValueError, match="clip1 is of class 'run'"):
        train(data, tmp_path / "run", TINY)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1), (1, 2, 0)])
def test_augmentation_finds_the_vertical(generated, order):
    clips = [T.Center()(clip) for clip in NTU(generated)]
    for clip in clips:
        clip.x = clip.x[:, order]
    assert find_axes(clips) == (order.index(1), order.index(0))


def test_users_clips_are_not_flipped_unasked(tmp_path):
    for flip in None, True:
        recipe = replace(TINY, flip=flip)
        run = train(
            Splits(chain_clips([0, 1], channels=2)), tmp_path / str(flip), recipe
        )
        assert ("RandomFlip" in str(run.settings["networks"])) == bool(flip)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"epoch": 3}', "unknown settings"),
        ('{"epochs": "3"}', "'epochs' must be"),
        ('{"lr": "high"}', "not supported"),
        ('{"steps": [{"transform": "eval"}]}', "Unknown transform"),
        ("[]", "list"),
        ("{", "line 1"),
    ],
)
def test_a_bad_recipe_file_is_named(tmp_path, content, message):
    (tmp_path / "mine.json").write_text(content)
    with pytest.raises(ValueError, match=rf"mine\.json.*{message}"):
        find_recipe(tmp_path / "mine.json")


def test_changing_a_recipe_keeps_it_whole():
    changed = RECIPES["nastgcn"].changed(network="stgcn", frames=8)
    assert changed.arguments == {"dropout": 0.5}
    assert changed.steps == (T.FitLength(8, "zeros"),)


def test_unnamed_clips_fuse_and_copies_of_test_clips_do_not_validate(tmp_path):
    clips = [random_clip(CHAIN, y=n % 2) for n in range(9)]
    run = train(Splits(clips[:4], clips[6:], clips[4:7]), tmp_path, APART)
    assert run.metrics["fusion"]["fitted_on"] == "validation"
    assert (len(run.scores("validation")), run.metrics["duplicates"]) == (2, 1)


def test_overwriting_does_not_adopt_a_run_that_lies_inside(tmp_path):
    data = Splits(chain_clips([0, 1]))
    train(data, tmp_path, TINY)
    train(data, tmp_path / "joint", TINY)
    with pytest.raises(FileExistsError, match="joint already holds"):
        train(data, tmp_path, APART, overwrite=True)
    assert Run(tmp_path).is_finished
