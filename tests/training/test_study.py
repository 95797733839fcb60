"""Repeats over seeds, and cross-validation."""

import statistics
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_skeleton import Recognizer, plot
from pyg_skeleton.datasets import Splits
from pyg_skeleton.datasets.folds import make_folds
from pyg_skeleton.datasets.selection import Selection
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import Callback, train
from tests import actors

BRIEF = actors.QUICK.changed(epochs=2, precision="float32")
OPTIONS = "--layout", "coco17", "--widths", "8,8", "--frames", 4, "--epochs", 1


@pytest.fixture
def people(tmp_path):
    rows = ["path,label,subject"]
    for action, person, take in product(actors.ACTIONS, range(4), range(2)):
        name = f"subject{person}/{action}{take}"
        actors.save(tmp_path / "clips" / name, actors.act(action, 10 * person + take))
        rows.append(f"{name}.npy,{action},{person}")
    (tmp_path / "clips/clips.csv").write_text("\n".join(rows))
    return tmp_path / "clips"


def clips_of(labels, subjects=None):
    return [
        actors.clip(actors.act("wave", seed, 3), y=y, subject=subject)
        for seed, (y, subject) in enumerate(
            zip(labels, subjects or [None] * len(labels), strict=True)
        )
    ]


def folds_of(clips, count):
    return make_folds(Selection.of(clips, 3), count, "abc")


@given(st.integers(2, 5), st.lists(st.integers(5, 12), min_size=3, max_size=3))
def test_folds_part_the_clips_with_each_class_spread_evenly(count, sizes):
    y = np.repeat([0, 1, 2], sizes)
    held = np.stack([fold.held for fold in folds_of(clips_of(y.tolist()), count)])
    assert (held.sum(0) == 1).all()
    for label in range(3):
        assert np.ptp(held[:, y == label].sum(1)) <= 1


def test_folds_keep_subjects_and_overlapping_windows_together():
    subjects = [f"s{n % 5}" for n in range(30)]
    folds = folds_of(clips_of([n % 3 for n in range(30)], subjects), 2)
    assert sorted(own for fold in folds for own in fold.groups) == sorted(set(subjects))

    whole = [actors.act("wave", seed, 30) for seed in range(6)]
    windows = [
        actors.clip(x[at : at + 10], y=n % 2)
        for n, x in enumerate(whole)
        for at in (0, 5, 10)
    ]
    for fold in folds_of(windows, 3):
        assert np.isin(fold.held.reshape(6, 3).sum(1), [0, 3]).all()


@pytest.mark.parametrize(
    ("subjects", "count", "message"),
    [
        (None, "all", "needs a subject"),
        (list("xxyy"), 3, "3 folds need as many separate groups"),
        (list("xxxy"), 2, "class 'a' are of one group"),
    ],
)
def test_impossible_folds_are_refused(subjects, count, message):
    with pytest.raises(ValueError, match=message):
        folds_of(clips_of([0, 1, 0, 1], subjects), count)


def test_each_repeat_is_the_run_of_its_seed(people, tmp_path):
    data = Splits.open(people, layout="coco17")
    run = train(data, tmp_path / "run", BRIEF.changed(seed=4), repeats=2, log=False)
    alone = train(data, tmp_path / "alone", BRIEF.changed(seed=5), log=False)
    first, second = run.parts
    assert (first.path.name, second.path.name) == ("seed4", "seed5")
    assert np.array_equal(second.scores().values, alone.scores().values)
    assert not np.array_equal(first.scores().values, second.scores().values)
    accuracies = [part.metrics["accuracy"] for part in run.parts]
    assert run.metrics["accuracy"] == statistics.mean(accuracies)
    assert run.metrics["spread"] == statistics.stdev(accuracies)
    assert len(plot.curves(run).axes[0].lines) == 2
    for load in Recognizer.load, lambda path: Run(path).scores():
        with pytest.raises(ValueError, match=r"several runs.*seed4"):
            load(run.path)


def test_leaving_out_each_subject(people, tmp_path, cli):
    out = tmp_path / "run"
    text = cli("train", people, "--out", out, "--folds", "ALL", *OPTIONS)
    assert "over 4 runs" in text
    for number, part in enumerate(Run(out).parts):
        split, own = part.split, f"subject{number}/"
        assert (len(split["test"]), len(split["train"])) == (8, 24)
        assert all(name.startswith(own) for name in split["test"])
        assert not any(name.startswith(own) for name in split["train"])
    accuracy = f"{part.metrics['accuracy']:.2%}"
    assert f"Test accuracy: {accuracy}" in cli("evaluate", part.path, people)
    assert "cannot resume" in cli(
        "train", people, "--out", out, "--resume", "--folds", 2, status=1
    )
    cli("train", people, "--out", out, "--overwrite", "--repeats", 2, *OPTIONS)
    assert [path.name for path in sorted(out.glob("[!.]*/"))] == ["seed0", "seed1"]


def test_folds_leave_a_given_test_split_alone(tmp_path):
    clips = clips_of([0, 1] * 6)
    for number, clip in enumerate(clips):
        clip.name = str(number)
    data = Splits(clips[:8], clips[8:])
    run = train(data, tmp_path / "run", BRIEF, folds=2, repeats=2, log=False)
    assert list(run.metrics["runs"])[1:3] == ["fold1-seed1", "fold2-seed0"]
    tested = [name for part in run.parts[::2] for name in part.split["test"]]
    assert sorted(tested) == list("01234567")


class Interrupt(Callback):
    def __init__(self, epochs):
        self.left = epochs

    def after_epoch(self, progress):
        self.left -= 1
        if self.left == 0:
            raise KeyboardInterrupt


def test_an_interrupted_study_resumes_to_the_same_scores(people, tmp_path):
    def study(out, epochs, **kwargs):
        return train(
            people, tmp_path / out, callbacks=[Interrupt(epochs)], log=False, **kwargs
        )

    settings = {"recipe": BRIEF, "folds": 2, "layout": "coco17"}
    whole = study("whole", 9, **settings)
    with pytest.raises(KeyboardInterrupt):
        study("broken", 4, **settings)
    resumed = study("broken", 2, resume=True)  # Only one epoch is left.
    for one, other in zip(whole.parts, resumed.parts, strict=True):
        assert np.array_equal(one.scores().values, other.scores().values)


@pytest.mark.parametrize("option", [("--folds", 1), ("--folds", "x"), ("--repeats", 0)])
def test_bad_counts_write_nothing(people, tmp_path, cli, option):
    out = tmp_path / "run"
    assert "must be" in cli("train", people, "--out", out, *option, *OPTIONS, status=1)
    assert not out.exists()
