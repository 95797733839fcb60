"""A model knows what it was trained on: people, directions, time and reading."""

import json
import warnings
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyg_skeleton.transforms as T
from pyg_skeleton import Recognizer
from pyg_skeleton.datasets import Splits
from pyg_skeleton.io import read, read_recording
from pyg_skeleton.io.axes import axes_matrix, axes_text
from pyg_skeleton.models import GSTN
from pyg_skeleton.runs.member import Member
from pyg_skeleton.runs.profile import MismatchWarning
from pyg_skeleton.training import RECIPES, train
from pyg_skeleton.training.evaluation import warn_of_mismatch
from pyg_skeleton.training.run_data import RunData
from tests import actors, writers
from tests.actors import ACTIONS, COCO, QUICK, QUICK_OPTIONS, act, clip, save, tracks
from tests.helpers import CHAIN, TINY, TINY_OPTIONS, randomize

pytestmark = pytest.mark.filterwarnings(
    "error::pyg_skeleton.runs.profile.MismatchWarning"
)
ALL = range(20)


def upside_down(x):
    return x * np.float32([1, -1]) + np.float32([0, 1200])


def predicted(cli, *arguments):
    return json.loads(cli("predict", *arguments, "--format", "json"))


def model_of(tmp_path, clips, recipe=TINY):
    return Recognizer.load(train(Splits(clips), tmp_path, recipe, overwrite=True).path)


@pytest.mark.parametrize("other", ["idle", "walk"])
def test_a_bystander_changes_nothing(cli, trained, tmp_path, other):
    for action in ACTIONS:
        people = act(other, 9, height=100, at=(80, 150)), act(action, 70)
        path = tracks(tmp_path / action, *((ALL, x) for x in people))
        (record,) = predicted(cli, trained, path)
        assert (record["label"], record["note"]) == (
            action,
            "counted the main 1 of 2 people",
        )
    assert "main 1 of 2 people" in cli("predict", trained, path)


@given(st.permutations(range(3)), st.sampled_from(["crouch", "walk", "wave"]))
def test_the_actor_comes_before_a_still_person_and_a_brief_one(order, action):
    people = np.stack(
        [act(action, height=300), act("idle", height=380), act("wave", 1, height=500)]
    )
    people[2, 4:] = 0
    kept = T.MainPeople(2)(clip(people[list(order)]))
    np.testing.assert_array_equal(kept.dense(), people[:2])


def test_a_model_counts_as_many_people_as_a_class_has(tmp_path):
    def clips(pairs):
        return [
            clip(
                np.stack([act("idle", n, height=90), act("wave", n)][n not in pairs :]),
                y=n // 5,
            )
            for n in range(15)
        ]

    assert model_of(tmp_path, clips({0, 7})).people == 1
    model = model_of(tmp_path, clips({10, 11, 12, 13}))
    assert model.people == 2
    centred = T.Compose(model.members[0].steps[:4])(clips({0})[0]).dense()
    assert not centred[0, 0, 0].any()
    assert centred[0].std() > 2 * centred[1].std(1).mean()  # It is the actor's origin.
    assert model_of(tmp_path, clips({0}), replace(TINY, people=0)).people is None


@pytest.mark.parametrize(
    ("gap", "shift", "ids", "people"),
    [
        (300, 250, True, 2),
        (300, 0, False, 2),
        (0, 250, True, 2),
        (0, 900, False, 2),
        (3, 9, True, 1),
    ],
)
def test_a_track_continues_only_a_near_one(
    cli, trained, tmp_path, gap, shift, ids, people
):
    first, second = (act("idle", n, 10, 400, (500 + n, 700)) for n in (0, shift))
    path = tracks(
        tmp_path / "a", (range(10), first), (range(10 + gap, 20 + gap), second), ids=ids
    )
    assert read(path).num_people == people
    assert predicted(cli, trained, path)[0]["label"] == "idle"


def test_a_stream_of_people_takes_bounded_slots_and_loses_nobody(tmp_path):
    people = [
        (range(3 * n, 3 * n + 3), act("idle", n, 3, 50, (n * 99, 99)))
        for n in range(150)
    ]
    whole = read(tracks(tmp_path / "a", *people))
    assert whole.num_people < 40
    assert whole.dense_confidence().any(-1).sum() == 450


def test_bodies_that_point_another_way_are_refused(cli, trained, tmp_path):
    data = actors.folders(tmp_path / "data", 2, upside_down, seed=50)
    for command in "predict", "evaluate":
        output = cli(command, trained, data, status=1)
        assert "point along +y, and in training they pointed along -y" in output
        assert "--axes x,-y would fix that. Use --force" in output
        assert "warning" not in cli(command, trained, data, "--force")
    assert "100.00%" in cli("evaluate", trained, data, "--axes", "x,-y")
    assert "--axes x,-y would" in cli(
        "predict", trained, data, "--axes", "y,x", status=1
    )

    model, x = Recognizer.load(trained), upside_down(act("wave"))
    with pytest.warns(MismatchWarning, match="x,-y"):
        model.predict(clip(x))
    with pytest.warns(MismatchWarning, match="live") as caught:
        assert all(model.update(pose) is not None for pose in [*x, *x])
    assert len(caught) == 1
    model.reset()
    assert [model.update(pose, axes="x,-y") for pose in x][-1].argmax() == 3


def test_a_whole_file_is_judged_and_not_a_moment(cli, trained, tmp_path):
    cli("predict", trained, save(tmp_path / "fall", actors.falling()), "--timeline")
    data = actors.folders(tmp_path / "data", 4, seed=50)
    save(data / "idle" / "odd", upside_down(act("idle")))
    assert "warning: In 1 of 17 clips (idle/odd)" in cli("evaluate", trained, data)


def test_lying_and_top_view_data_work(tmp_path):
    def turned(seed, degrees):
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return clip(act("wave", seed) @ [[cos, sin], [-sin, cos]], y=seed % 2)

    lying = model_of(tmp_path, [turned(n, 90) for n in range(4)])
    assert [bool(lying.mismatch(turned(9, a))) for a in (70, 0, 270)] == [
        False,
        True,
        True,
    ]
    top = model_of(tmp_path, [turned(n, 37 * n) for n in range(10)])
    assert not any(top.mismatch(turned(9, angle)) for angle in range(0, 360, 15))


@pytest.mark.parametrize(
    "axes", ["x,z,y", "x,-z,y", "x,-y,z", "y,x,z", "x*1000,y*1000,z*1000"]
)
def test_the_axes_that_are_offered_mend_3d_clips(generated, tmp_path, axes):
    recipe = RECIPES["nastgcn"].changed(widths=[4], epochs=1, frames=8)
    model = Recognizer.load(train(generated, tmp_path, recipe).path)
    path = max(generated.glob("*C002*A001.skeleton"))
    mend = model.mismatch(read(path, axes=axes)).axes
    whole = axes_matrix(axes) @ axes_matrix(mend)
    np.testing.assert_allclose(whole[:, 1], [0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(whole[:, 0], [1, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    "name", ["nw_ucla", "msr_action3d", "penn_action", "sbu", "sfinge_clips"]
)
def test_real_test_clips_pass_without_a_word(real_data, tmp_path, name):
    if name == "nw_ucla":
        data = Splits.open(real_data("nw_ucla.zip"))
    else:
        with zipfile.ZipFile(real_data(f"suite/{name}.zip")) as archive:
            archive.extractall(tmp_path)
        data = Splits.open(
            tmp_path / name / "clips.csv", layout=tmp_path / name / "layout.json"
        )
    with warnings.catch_warnings(action="ignore"):  # Some clips have nobody.
        clips = RunData.of(data, 0, None, None)
    assert [c.name for c in data.test if clips.profile.mismatch(c)] == []

    def negate_y(own):
        own.x[:, 1] *= -1
        return own

    model = clips.recognizer(Member(GSTN(data.test.layout, len(data.classes)), []))
    warn_of_mismatch(model, clips.splits["test"])
    if name != "sfinge_clips":  # Its hands point every way.
        with pytest.warns(MismatchWarning, match="--axes x,-y"):
            warn_of_mismatch(model, clips.splits["test"].through(negate_y))
    assert clips.people == 1 + (name == "sbu")


def test_files_are_read_as_the_training_files_of_their_format(cli, tmp_path):
    def stored(x):
        return np.concatenate([upside_down(x) / 1200, np.full((20, 17, 1), 0.9)], -1)

    data, run = actors.folders(tmp_path / "data", 10, stored), tmp_path / "run"
    options = "--layout", "coco17", "--channels", "xyc", "--axes", "x,-y", "--fps", 10
    cli("train", data, "--out", run, *options, *QUICK_OPTIONS)
    x = act("wave", 70)
    paths = save(tmp_path / "a", stored(x)), save(tmp_path / "b", upside_down(x))
    records = predicted(cli, run, *paths, tracks(tmp_path / "c", (ALL, x)))
    assert [record["label"] for record in records] == ["wave"] * 3
    assert [record["last_second"] for record in records] == [1.9, 1.9, None]
    assert (
        predicted(cli, run, save(tmp_path / "d", x), "--axes", "x,y")[0]["label"]
        == "wave"
    )
    model = Recognizer.load(run)
    assert model.predict(model.read(paths[0])).argmax() == 3
    assert "100.00%" in cli(
        "evaluate", run, actors.folders(tmp_path / "new", 2, stored, seed=50)
    )


@pytest.mark.parametrize("axes", ["x,-y", "-z,x/1000,y*2.5"])
def test_axes(axes):
    assert axes_text(axes_matrix(f" {axes.upper()}")) == axes
    for bad in "x", "x,x", "x,z", "x/0,y", "x,y,w":
        with pytest.raises(ValueError, match="each axis once"):
            axes_matrix(bad)


def test_windows_cover_the_time_that_training_clips_did(cli, trained, tmp_path):
    x = np.concatenate(
        [act(action, 70, 20, 400, (700, 700)) for action in ("wave", "crouch")]
    )
    path = tracks(tmp_path / "a", (range(0, 40, 2), x[::2]))
    records = predicted(cli, trained, path, "--timeline")
    assert [(r["first_frame"], r["last_frame"]) for r in records] == [
        (0, 18),
        (10, 28),
        (20, 38),
    ]
    assert [record["label"] for record in records[::2]] == ["wave", "crouch"]
    long = save(tmp_path / "long", np.tile(x, (3, 1, 1)))
    assert "--timeline" in predicted(cli, trained, long)[0]["note"]

    run, data = tmp_path / "run", trained.with_name("clips")
    cli("train", data, "--out", run, "--layout", "coco17", "--fps", 20, *TINY_OPTIONS)
    first = predicted(cli, run, long, "--timeline", "--fps", 50)[0]
    assert (first["last_frame"], first["last_second"]) == (49, 0.98)
    assert "0.00-0.98" in cli("predict", run, long, "--timeline", "--fps", 50)


@pytest.mark.parametrize(
    ("heading", "times", "frames", "fps", "last"),
    [
        ("time", "2.0 2.1 2.2 62.2 62.3", 604, 10, 62.3),
        ("timestamp", "0 33 67 100 133", 5, 30.075, 0.133),
        ("Time (ms)", "0 500 1000", 3, 2, 1),
        ("time", "1700000000.0 1700000000.5 1700000001.0", 3, 2, 1),
        ("time", "0:59.8 0:59.9 1:00.0", 3, 10, 60),
        ("time", "2026-05-01T10:00:00.00 2026-05-01T10:00:00.04", 2, 25, 0.04),
        ("frame,time", "10,0.4 12,0.48 14,0.56", 3, 25, 0.56),
        ("t", "0 1 2", 3, None, None),
    ],
)
def test_a_table_gives_its_frame_rate(tmp_path, heading, times, frames, fps, last):
    rows = [f"{time},1,2,3,4,5,{6 + n}\n" for n, time in enumerate(times.split())]
    (path := tmp_path / "a.csv").write_text(
        f"{heading},a_x,a_y,b_x,b_y,c_x,c_y\n{''.join(rows)}"
    )
    recording = read_recording(path, CHAIN)
    assert len(recording.frames) == frames
    assert recording.fps == (fps and pytest.approx(fps, 1e-4))
    assert recording.seconds(recording.frames[-1]) == (last and pytest.approx(last))
    assert read_recording(path, CHAIN, fps=7).fps == 7


@pytest.mark.parametrize(("score", "box"), [(0.05, 0.9), (0.15, 1.0)])
def test_a_pose_without_confidence_is_nobody(tmp_path, score, box):
    frames = [
        {
            "keypoints": pose.tolist(),
            "keypoint_scores": [0.9 if n < 4 else score] * 17,
            "bbox_score": box,
        }
        for n, pose in enumerate(act("idle", frames=8))
    ]
    content = [{"frame_id": n, "instances": [one]} for n, one in enumerate(frames)]
    seen = read(writers.dump(tmp_path / "a.json", content), COCO).dense_confidence()
    assert seen.any(-1).tolist() == [[True] * 4 + [False] * 4]


def test_an_unsure_joint_counts_as_missing(trained, tmp_path):
    x, confidence = act("wave"), np.full((20, 17), 0.9)
    x[:, 15], confidence[:, 15] = 5000, 0.001
    model, unsure = Recognizer.load(trained), clip(x, confidence=confidence)
    missing = clip(x, confidence=confidence * (confidence > 0.5))
    assert model.predict(unsure).equal(model.predict(missing))
    clips = [clip(act("idle", n), y=n) for n in range(2)]
    model = model_of(tmp_path, clips, replace(QUICK, epochs=1, min_confidence=0))
    assert not model.predict(unsure).equal(model.predict(missing))


def test_a_short_window_of_a_zero_filling_model_is_refused(cli, tmp_path):
    steps = [T.Center(), T.FitLength(300, "zeros")]
    member = Member(randomize(GSTN(COCO, 2, 2, widths=[8])), steps)
    model = Recognizer([member], ["a", "b"], 2, window=20)
    with pytest.raises(ValueError, match=r"4 frames is too short.*10 or more"):
        model.reset(window=4)
    assert [model.update(pose) is None for pose in act("idle")] == [True] * 9 + [
        False
    ] * 11
    model.save(path := tmp_path / "model.safetensors")
    assert "too short" in cli(
        "predict", path, save(tmp_path / "a", act("idle")), "--window", 4, status=1
    )


@pytest.mark.parametrize("name", ["gstn-ntu", "gstn-ucla", "nastgcn"])
@pytest.mark.parametrize(("unit", "dimensions"), [(1, 2), (1e-3, 3)])
def test_the_papers_recipes_learn_other_data(tmp_path, name, unit, dimensions):
    def clips(seeds):
        arrays = [(act(a, n) * unit, y) for y, a in enumerate(ACTIONS) for n in seeds]
        return [clip(x[..., [0, 1, 0][:dimensions]], y=y) for x, y in arrays]

    recipe = RECIPES[name].changed(
        widths=(16, 16), frames=24, streams=("joint",), epochs=40, batch_size=8
    )
    data = Splits(clips(range(10)), clips(range(50, 55)))
    for seed in range(3):  # So short a run can go astray by rounding alone.
        run = train(data, tmp_path / str(seed), recipe.changed(seed=seed), log=False)
        if run.metrics["accuracy"] >= 0.9:
            break
    assert run.metrics["accuracy"] >= 0.9
    assert run.settings["recipe"]["steps"][2] == {"transform": "NormalizeScale"}


@pytest.mark.parametrize("name", ["gstn-ntu", "gstn-ucla", "nastgcn"])
def test_the_papers_recipes_keep_their_steps_on_ntu(generated, tmp_path, name):
    recipe = RECIPES[name].changed(widths=[4], frames=8, epochs=1, streams=("joint",))
    steps = train(generated, tmp_path, recipe).settings["networks"][0]["steps"]
    assert steps[:-2] == recipe.to_dict()["steps"]


def test_ntu_classes_are_shown_with_their_actions(cli, generated, tmp_path):
    assert "the worst is A0" in cli(
        "train", generated, "--out", tmp_path / "r", *TINY_OPTIONS
    )
    assert "A055 hugging" in cli("evaluate", tmp_path / "r", generated)
    path = min(generated.glob("*.skeleton"))
    assert "A060 walk apart" in cli("predict", tmp_path / "r", path, "--top", 60)
    (record,) = predicted(cli, tmp_path / "r", path)
    assert len(record["label"]) == 4
    assert f"{record['label']} {record['action']}" in cli(
        "predict", tmp_path / "r", path
    )
