"""Labelling files, timelines and live frames."""

import csv
import json
import tracemalloc

import numpy as np
import pytest
import torch

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, Recognizer, SkeletonData
from pyg_skeleton.io import read, read_recording
from pyg_skeleton.models import GSTN
from pyg_skeleton.prediction.timeline import label
from pyg_skeleton.runs.member import Member
from tests import writers
from tests.helpers import TINY_OPTIONS, randomize
from tests.writers import crowd

COCO = Layout.named("coco17")
CLASSES = ["=1+1", "[red]", "\x1b[2Jwave"]


@pytest.fixture
def recognizer():
    steps = [T.DropEmptyFrames(), T.Center(), T.NormalizeScale(), T.Resample(6)]
    network = randomize(GSTN(COCO, 3, 2, widths=[8]))
    return Recognizer([Member(network, steps)], CLASSES, 2, window=8)


@pytest.fixture
def model(recognizer, tmp_path):
    recognizer.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def expected(recognizer, x, confidence):
    return recognizer.predict(SkeletonData.from_dense(x, COCO, confidence=confidence))[
        0
    ]


def assert_predicts(prediction, probabilities):
    actual = [prediction.probabilities[name] for name in CLASSES]
    assert actual == pytest.approx(probabilities.tolist(), abs=1e-5)
    assert prediction.label == CLASSES[probabilities.argmax()]


def test_two_commands_from_own_clips_to_a_label(cli, tmp_path):
    """People who sink or rise, in pixels."""
    for name, speed in ("sink", 9), ("rise", -9):
        (tmp_path / "clips" / name).mkdir(parents=True)
        for seed in range(11):
            x, confidence = crowd(1, 8 + seed, 17, seed=seed)
            x[..., 1] += 300 + speed * np.arange(8 + seed)[:, None]
            folder = tmp_path / "clips" / name if seed else tmp_path
            writers.wide(folder / f"{name}{seed}", x, confidence)
    run = tmp_path / "run"
    output = cli("train", tmp_path / "clips", "--out", run, status=1)
    assert "Give the layout" in output
    options = ["--layout", "coco17", *TINY_OPTIONS, "--epochs", 25]
    output = cli("train", tmp_path / "clips", "--out", run, *options)
    assert "split stratified" in output
    assert "Test accuracy: 100.00%" in output
    assert "Test accuracy" in cli("train", tmp_path / "clips", "--out", run, "--resume")
    assert "on 20 clips" in cli("evaluate", run, tmp_path / "clips", "--split", "all")
    for name in "sink", "rise":
        row = cli("predict", run, tmp_path / f"{name}0.csv").splitlines()[-1]
        assert row.split()[1:3] == ["0-7", name]


def test_a_timeline_covers_the_recording(recognizer, tmp_path):
    x, confidence = crowd(2, 300, 17)
    x[:, 10:25], confidence[:, 10:25] = 0, 0
    recording = read_recording(writers.alphapose(tmp_path / "a", x, confidence))
    windows = list(label(recognizer, [("a", recording)], window=7, stride=4))
    assert [w.first_frame for w in windows] == [*range(0, 293, 4), 293]
    assert [w.first_frame for w in windows if w.label is None] == [12, 16]
    for window in filter(lambda window: window.label, windows):
        frames = slice(window.first_frame, window.last_frame + 1)
        assert_predicts(
            window, expected(recognizer, x[:, frames], confidence[:, frames])
        )


def test_each_person_is_labelled_by_track(recognizer, tmp_path):
    x, confidence = crowd(2, 20, 17)
    confidence[0, 9:] = confidence[1, :12] = 0  # They share a slot.
    recording = read_recording(writers.alphapose(tmp_path / "a", x, confidence, True))
    first, second = label(recognizer, [("a", recording)], per_person=True)
    assert (first.person, second.person, second.first_frame) == ("7", "8", 12)
    assert_predicts(first, expected(recognizer, x[:1], confidence[:1]))
    assert_predicts(second, expected(recognizer, x[1:], confidence[1:]))


def test_live_frames_equal_the_latest_window(recognizer):
    x, confidence = crowd(2, 20, 17)
    assert recognizer.update([]) is None
    for frame, people in writers.detections(x, confidence):
        live = recognizer.update([np.column_stack(p[1:]) for p in people], "xyc")
        frames = slice(max(0, frame - 7), frame + 1)
        if frame < 8:  # From then on, a window can start with either person.
            torch.testing.assert_close(
                live, expected(recognizer, x[:, frames], confidence[:, frames])
            )
    assert [recognizer.update([]) is None for _ in range(8)] == [False] * 7 + [True]

    recognizer.update(x[1, 0])
    recognizer.reset(window=3)
    with pytest.raises(ValueError, match="confidence or a depth"):
        recognizer.update(np.column_stack([x[0, 0], confidence[0, 0]]))
    with pytest.raises(ValueError, match=r"\[people, 17, channels\]"):
        recognizer.update(np.ones((25, 2)))
    for frame in range(9):
        live = recognizer.update(x[0, frame])
        frames = slice(max(0, frame - 2), frame + 1)
        torch.testing.assert_close(
            live, expected(recognizer, x[0, frames], confidence[0, frames])
        )


def test_live_memory_is_bounded(recognizer):
    pose = crowd(1, 1, 17)[0][0, 0] + 1

    def held_after(frames):
        for frame in frames:  # Each is far from the last, and so a new person.
            recognizer.update(pose + 1000 * frame)
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        return len(tracemalloc.take_snapshot().filter_traces([arrays]).traces)

    tracemalloc.start()
    early, late = held_after(range(40)), held_after(range(40, 160))
    tracemalloc.stop()
    assert late <= early + 10


def test_users_text_stays_text(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writers.alphapose(tmp_path / "@[bold]", *crowd(1, 4, 17))
    table = cli("predict", model, "@[bold].json")
    assert all(text in table for text in ("@[bold]", "=1+1", "[red]", r"\x1b[2Jwave"))
    cli("predict", model, "@[bold].json", "--out", "out.csv")
    with open("out.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["file"] == "'@[bold].json"
    assert "'=1+1" in (row["label"], row["label_2"], row["label_3"])
    assert "exists" in cli(
        "predict", model, "@[bold].json", "--out", "out.csv", status=1
    )
    options = "--out", "@[bold].json", "--overwrite"
    assert "is an input" in cli("predict", model, "@[bold].json", *options, status=1)


def test_one_bad_file_loses_no_other(cli, model, recognizer, tmp_path):
    (folder := tmp_path / "clips").mkdir()
    writers.openpose(folder / "1 body25", *crowd(1, 4, 25))
    (folder / "2 broken.json").write_text("[{")
    (folder / "3 nobody.json").write_text("[]")
    writers.mmpose(folder / "4 h36m", *crowd(1, 4, 17))
    writers.wide(folder / "5 deep", *crowd(1, 4, 17, 3))
    writers.wide(folder / "10 numbered", *crowd(1, 4, 17))
    out = tmp_path / "out.json"
    errors = cli(
        "predict", model, folder, tmp_path / "gone.csv", "--out", out, status=1
    )
    written, broken, other_layout, deep, gone = errors.splitlines()
    assert written.startswith("Wrote ")
    assert "2 broken.json" in broken
    assert all(text in other_layout for text in ("4 h36m.json", "h36m17", "coco17"))
    assert all(text in deep for text in ("5 deep.csv", "2D", "3D"))
    assert "gone.csv: No such file" in gone

    body, nobody, numbered = json.loads(out.read_text())
    assert (nobody["label"], nobody["top"], nobody["note"]) == (None, {}, "no person")
    for record in body, numbered:
        alone = recognizer.predict(read(record["file"], COCO))[0]
        assert record["probability"] == pytest.approx(alone.max().item(), abs=1e-3)
        assert sum(record["top"].values()) == pytest.approx(1)
    assert "(no person)" in cli(
        "predict", model, folder / "3 nobody.json", "--per-person"
    )


def test_the_timeline_option_takes_the_models_window(cli, model, tmp_path):
    path = writers.alphapose(tmp_path / "a", *crowd(2, 16, 17))
    options = "--timeline", "--per-person", "--format", "JSON"
    records = json.loads(cli("predict", model, path, *options))
    spans = [(r["person"], r["first_frame"], r["last_frame"]) for r in records]
    assert spans == [(who, at, at + 7) for who in "01" for at in (0, 4, 8)]
