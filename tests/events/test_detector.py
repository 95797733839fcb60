"""From a list of times to live detection, on generated recordings."""

import csv
import json
import runpy

import numpy as np
import pytest

from pyg_skeleton import Detector
from pyg_skeleton.cli import main
from pyg_skeleton.io import from_frames
from pyg_skeleton.prediction import MismatchWarning
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import Callback, Recipe, train
from tests import actors
from tests.events import made
from tests.helpers import on_cpu_only
from tests.test_docs import ROOT

TINY = {"epochs": 1, "widths": (4, 8), "batch_size": 2, "frames": 16}


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    return made.event_list(tmp_path_factory.mktemp("takes"))


@pytest.fixture(scope="module")
def run(listed, tmp_path_factory):
    out = tmp_path_factory.mktemp("detector")
    arguments = "train", listed, "--layout", "coco17", "--fps", 30, "--out", out / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYG_SKELETON_CACHE", str(out / "cache"))
        with pytest.raises(SystemExit) as exited:
            main(list(map(str, [*arguments, *made.QUICK])))
    assert exited.value.code == 0
    return out / "run"


def test_evaluate_repeats_the_runs_figures(cli, run, listed, tmp_path):
    assert Run(run).metrics["f1@50"] == 1
    assert Detector.load(run).look_ahead <= 12
    text = cli("evaluate", run, listed, "--out", tmp_path / "scored")
    assert "1.000 at 50%, on 12 events in 2 recordings" in text
    assert Run(tmp_path / "scored").metrics["accuracy"] == Run(run).metrics["accuracy"]
    assert "8 of these share frames" in cli("evaluate", run, listed, "--split", "all")


def test_repetitions_are_counted(cli, run, tmp_path):
    x, true = made.recording(50, count=7, touching=1)
    path, out = actors.save(tmp_path / "set", x), tmp_path / "found.csv"
    assert f"{true[0][0]}: 7" in cli("predict", run, path, "--out", out)
    rows = list(csv.DictReader(out.read_text().splitlines()))
    found = Detector.load(run).detect(path)
    assert made.matches(found, true)
    assert [int(row["last_frame"]) for row in rows] == [e.last_frame for e in found]
    assert "1.000 at 50%, on 7 events" in cli("evaluate", run, out)


def test_ordinary_trouble_is_tolerated(run):
    detector, (x, true) = Detector.load(run), made.recording(51, touching=0)
    rng, time = np.random.default_rng(0), np.arange(len(x))[:, None, None]
    walking = (x + time * [4, 0]) * (1 + time / len(x) / 2)
    flickering = np.where(rng.random((len(x), 17, 1)) < 0.05, np.nan, x)
    paused = np.where(time % 40 > 37, np.nan, x)
    watched = np.stack([actors.act("idle", 1, len(x), 700, at=2000), x])
    for own in x, walking, flickering, paused, watched:
        assert made.matches(detector.detect(own), true)
    with pytest.warns(MismatchWarning, match="--axes x,-y"):
        detector.detect(x * [1, -1])


def test_another_frame_rate_is_matched(run):
    x, true = made.recording(52, slow=4)
    found = Detector.load(run).detect(from_frames(x, "coco17", fps=120))
    assert made.matches(found, true, slack=24)


def test_each_person_has_their_own_events(cli, run, tmp_path):
    (first, a), (second, b) = made.recording(53, 2), made.recording(54, 3)
    people = [(range(100, 100 + len(x)), x) for x in (first, second + 1500)]
    path, out = actors.tracks(tmp_path / "two", *people), tmp_path / "found.json"
    cli("predict", run, path, "--per-person", "--out", out)
    rows = json.loads(out.read_text())
    expected = [(str(n), e[0]) for n, events in enumerate([a, b]) for e in events]
    assert [(row["person"], row["label"]) for row in rows] == expected
    assert abs(rows[0]["first_frame"] - 100 - a[0][1]) < 6


def test_a_recording_without_events_gives_a_header_and_a_count(cli, run, tmp_path):
    path = actors.save(tmp_path / "calm", actors.act("idle", frames=90))
    text = cli("predict", run, path, "--out", tmp_path / "found.csv")
    assert text.splitlines()[-1].split() == [str(path), "0"]
    (header,) = (tmp_path / "found.csv").read_text().splitlines()
    assert header.startswith("file,person,first_frame,last_frame")


def test_the_picture_has_a_bar_for_each_event(cli, run, listed, tmp_path):
    plot = pytest.importorskip("pyg_skeleton.plot")
    from pyg_skeleton.training.stored import score_file

    scores = score_file(listed, run, Detector.load(run), "test")
    bars = [p for c in plot.events(scores).axes[0].collections for p in c.get_paths()]
    widths = sorted(round(30 * bar.get_extents().width) for bar in bars)
    rows = [row for own in scores.timelines for row in (*own.true, *own.found)]
    assert widths[:-4] == sorted(stop - start for _, start, stop in rows)
    cli(
        "plot",
        "events",
        run,
        listed.with_name("take0.npy"),
        "--out",
        tmp_path / "a.png",
    )


def test_onnx_gives_the_same_events(cli, run, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    cli("export", run, "--out", tmp_path / "detector.onnx")
    session, (x, _) = (
        runtime.InferenceSession(tmp_path / "detector.onnx"),
        made.recording(55),
    )
    about = {
        k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()
    }

    def outputs(x):
        slots = np.stack([np.nan * x, x])
        return session.run(
            None, {"keypoints": slots, "confidence": np.ones_like(slots[..., 0])}
        )

    example = runpy.run_path(str(ROOT / "examples" / "detect_onnx.py"))
    found = list(example["find_events"](tmp_path / "detector.onnx", x))
    expected = Detector.load(run).detect(x)
    assert found == [(e.label, e.first_frame, e.last_frame) for e in expected] != []
    classes, _ = outputs(x)
    window = x[120 - about["look_back"] : 121 + about["look_ahead"]]
    assert np.allclose(outputs(window)[0][about["look_back"]], classes[120], atol=1e-5)


@on_cpu_only
def test_an_interrupted_run_ends_as_an_unbroken_one(listed, tmp_path):
    class Interrupt(Callback):
        def after_step(self, progress):
            if progress.step == 150:
                raise KeyboardInterrupt

    options = {"layout": "coco17", "changes": TINY | {"epochs": 2, "validation": 0.2}}
    whole = train(listed, tmp_path / "whole", log=False, **options)
    with pytest.raises(KeyboardInterrupt):
        train(listed, tmp_path / "cut", log=False, callbacks=[Interrupt()], **options)
    resumed = train(listed, tmp_path / "cut", resume=True, log=False)
    a, b = ((own.path / "model.safetensors").read_bytes() for own in (whole, resumed))
    assert a == b
    assert len(whole.split["validation"]) == 2


def test_the_test_split_steers_nothing(listed, tmp_path):
    header, *rows = listed.read_text().splitlines()
    models = []
    for name, tested in ("a", rows[48:]), ("b", rows[48::2]):
        splits = {"train": rows[:36], "val": rows[36:48], "test": tested}
        lines = [
            f"{listed.parent}/{row},{s}" for s, own in splits.items() for row in own
        ]
        (path := tmp_path / f"{name}.csv").write_text(
            "\n".join([f"{header},split", *lines])
        )
        run = train(
            path,
            tmp_path / name,
            layout="coco17",
            changes=TINY,
            log=False,
            device="cpu",
        )
        models.append((run.path / "model.safetensors").read_bytes())
    assert models[0] == models[1]


def test_folds_fine_tuning_and_cut_clips(cli, run, listed, tmp_path):
    options = listed, "--layout", "coco17", "--epochs", 1, "--batch-size", 2, "--out"
    assert "Mean F1@50" in cli(
        "train", *options, tmp_path / "folds", "--folds", 2, "--widths", "4,8"
    )
    cli("train", *options, tmp_path / "tuned", "--init", run)
    assert Run(tmp_path / "tuned").metrics["f1@50"] > 0.8
    assert "48 train, 12 test" in cli(
        "train", *options, tmp_path / "cut", "--events", "cut"
    )
    assert "on 12 clips" in cli("evaluate", tmp_path / "cut", listed)


def test_what_does_not_suit_events_is_refused(cli, run, trained, listed, tmp_path):
    start = "train", listed, "--layout", "coco17", "--out", tmp_path / "run"
    assert "--events cut" in cli(*start, "--network", "gstn", status=1)
    assert "'members'" in cli(*start, "--recipe", "accurate", status=1)
    assert "is a recognizer" in cli(*start, "--init", trained, status=1)
    with pytest.raises(ValueError, match="leave time alone"):
        train(
            listed, tmp_path / "run", Recipe(steps=Recipe().steps[3:]), layout="coco17"
        )
    assert not (tmp_path / "run").exists()
    assert "a detector's run" in cli("fuse", run, run, status=1)
    clips = trained.parent / "clips"
    assert "needs a list of events" in cli("evaluate", run, clips, status=1)
    assert "needs a recognizer" in cli(
        "plot", "bones", run, listed, "--out", tmp_path / "a.png", status=1
    )


def test_long_stretches_with_nobody_train(tmp_path):
    x, events = made.recording(0)
    actors.save(tmp_path / "a", np.concatenate([x, np.full((9000, 17, 2), np.nan)]))
    rows = [f"a.npy,{label},{first},{last}" for label, first, last in events]
    (tmp_path / "events.csv").write_text("\n".join(["path,label,start,end", *rows]))
    changes = TINY | {"batch_size": 1}
    run = train(tmp_path, tmp_path / "run", layout="coco17", changes=changes, log=False)
    assert run.history[0]["accuracy"] > 0.5


def test_lengths_set_the_depth_and_spare_a_rare_short_class(tmp_path):
    actors.save(tmp_path / "a", actors.act("walk", frames=4000))
    rows = [f"a.npy,long,{at},{at + 99}" for at in range(100, 4000, 100)]
    rows += ["a.npy,short,0,9"]
    (tmp_path / "events.csv").write_text("\n".join(["path,label,start,end", *rows]))
    train(tmp_path, tmp_path / "run", layout="coco17", changes=TINY, log=False)
    detector = Detector.load(tmp_path / "run")
    assert detector.thresholds.min_frames == 6
    assert detector.members[0].network.history == 126
