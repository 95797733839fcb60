"""Keypoints as people really save them: no silent misreading, and training on each."""

import json
import pickle
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_skeleton import Layout, Recognizer
from pyg_skeleton.datasets import Splits
from pyg_skeleton.io import ReadError, from_frames, read, read_recording
from pyg_skeleton.runs.folder import Run
from tests import actors, writers
from tests.actors import ACTIONS, COCO, QUICK_OPTIONS, act, save
from tests.helpers import CHAIN, TINY_OPTIONS
from tests.io.test_formats import WIDE, assert_holds
from tests.writers import crowd

HAND, HOLISTIC = Layout.named("hand21"), Layout.named("mediapipe75")


def text(tmp_path, content):
    (tmp_path / "a.csv").write_text(content)
    return tmp_path / "a.csv"


@given(st.sampled_from(["xy", "xyc", "xyz", "xyzc"]).flatmap(st.permutations))
def test_channels_in_any_order(tmp_path_factory, channels):
    x, confidence = crowd(1, 3, 3, 2 + ("z" in channels))
    by_name = dict(zip("xyz", np.moveaxis(x, -1, 0), strict=False), c=confidence)
    values = np.stack([by_name[name] for name in channels], -1)
    path = save(tmp_path_factory.mktemp("a") / "a", values)
    seen = confidence if "c" in channels else confidence > 0
    assert_holds(read(path, CHAIN, "".join(channels)), x, seen)


def test_movenets_frames(tmp_path):
    x, confidence = crowd(1, 3, 17)
    values = np.concatenate([x[..., ::-1] / 256, confidence[..., None]], -1)
    path = save(tmp_path / "a", values.reshape(3, 1, 1, 17, 3))
    with pytest.raises(ReadError, match=r"'xyc' or 'xyz'.*yxc"):
        read(path, COCO)
    assert_holds(read(path, COCO, "yxc"), x / 256, confidence)


def test_a_small_depth_is_told_from_a_score_beside_centred_coordinates(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-0.4, 0.1, (17, 3)) + rng.normal(0, 0.002, (30, 17, 3))
    x[..., 2] += 0.8
    assert read(save(tmp_path / "a", x), COCO).x.size(1) == 3
    x[..., 2] = rng.uniform(0.6, 1, (30, 17))
    with pytest.raises(ReadError, match="confidence or a depth"):
        read(save(tmp_path / "a", x), COCO)


def test_a_score_over_one_is_no_depth(tmp_path):
    x, confidence = crowd(1, 3, 17)
    with pytest.raises(ReadError, match="confidence or a depth"):
        read(writers.npy(tmp_path / "a", x, confidence * 1.2), COCO)


def test_a_model_of_small_3d_clips_reads_any_as_3d(cli, tmp_path):
    def deep(x, low=-0.5):
        return np.c_[x.reshape(-1, 2) / 1000, np.linspace(low, 0.9, 340)].reshape(
            20, 17, 3
        )

    data, run = actors.folders(tmp_path / "data", 3, deep), tmp_path / "run"
    cli("train", data, "--layout", "coco17", "--out", run, *TINY_OPTIONS)
    x = deep(act("wave"), low=0.3)
    cli("predict", run, save(tmp_path / "a", x))
    assert Recognizer.load(run).update(x[0]) is not None


@pytest.mark.parametrize("nothing", [0, None])
def test_a_confidence_that_was_not_given(tmp_path, nothing):
    x = crowd(1, 3, 21, 3)[0] + 1
    frames = [[[*joint, nothing] for joint in pose] for pose in x[0].tolist()]
    ones = np.ones(x.shape[:-1])
    assert_holds(from_frames(frames, HAND).clip(), x, ones)
    assert_holds(read(save(tmp_path / "a", np.array(frames, "f")), HAND), x, ones)


def test_only_some_joints_or_rows_have_scores(tmp_path):
    header = "frame,a_x,a_y,a_score,b_x,b_y,b_score,c_x,c_y\n"
    rows = "0,1,2,0.5,3,4,0,5,6\n1,1,2,,3,4,0,5,6\n2,1,2,0,0,0,0,5,6\n"
    seen = read(text(tmp_path, header + rows), CHAIN).dense_confidence()
    assert seen.tolist() == [[[0.5, 1, 1], [1, 1, 1], [0, 0, 1]]]


def test_minus_one_is_missing_unless_the_pose_is_centred(tmp_path):
    x = act("idle", frames=3)
    x[1] -= x[1, 11] + 1
    x[0, 9] = x[2, 9:11] = -1
    seen = read(save(tmp_path / "a", x), COCO).dense_confidence()[0]
    assert (seen == 0).nonzero().tolist() == [[0, 9], [2, 9], [2, 10]]


@pytest.mark.parametrize("people", [1, 2])
def test_frames_first(cli, tmp_path, people):
    x, confidence = crowd(people, 12, 3)
    assert_holds(
        read(writers.frames_first(tmp_path / "a", x, confidence), CHAIN, "xyc"),
        x,
        confidence,
    )
    short = writers.frames_first(tmp_path / "b", x[:, :6], confidence[:, :6])
    with pytest.raises(ReadError, match=f"6 people in {people} frames, or 6 frames"):
        read(short, CHAIN, "xyc")
    assert read(short, CHAIN, "xyc", first="people").num_people == 6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0.1,2,3,4,5,6,0\n0.2,2,3,4,5,6,0\n", "7 values in a row.*whole numbers"),
        (WIDE + '0,"1,255",704,980,324,"1,519",669', "1,255 could be 1255"),
        (
            WIDE.replace(",", ";") + "0;1.255;704;980;324;1.519;669",
            "1.255 could be 1255",
        ),
        (WIDE + "8,1,2,3,4,5,6\n#DIV/0!,1,2,3,4,5,6", "line 3: the frame number #DIV"),
        ("label," + WIDE[6:] + "sit,1,2,3,4,5,6\nrun,1,2,3,4,5,6", "labelled samples"),
    ],
)
def test_no_table_is_misread(tmp_path, content, message):
    with pytest.raises(ReadError, match=message):
        read(text(tmp_path, content), CHAIN)


def test_a_misspelt_joint_is_named(tmp_path):
    path = writers.long(tmp_path / "a", *crowd(1, 2, 17), COCO.joints)
    path.write_text(path.read_text().replace("1,0,left_wrist", "1,0,left_wirst"))
    with pytest.raises(
        ReadError, match=r"line 28: 'left_wirst' is not a joint.*'left_wrist'"
    ):
        read(path, COCO)


def test_irregular_rows_anywhere_in_a_long_file(tmp_path):
    x, confidence = crowd(1, 4500, 3)
    path = writers.wide(tmp_path / "a", x, confidence)
    lines = path.read_text().splitlines(True)
    path.write_text("".join([*lines[:2500], "\n", lines[0], *lines[2500:]]))
    assert_holds(read(path, CHAIN), x, confidence)
    path.write_text(path.read_text() + "4500,1,2\n")
    with pytest.raises(ReadError, match="line 4504 has 3 cells"):
        read(path, CHAIN)


@given(st.integers(1, 5), st.permutations(range(3)), st.sampled_from([30, 59.94, 120]))
def test_trc(tmp_path_factory, frames, order, fps):
    x, confidence = crowd(1, frames, 3, 3)
    markers = np.where(confidence[0, ..., None] > 0, x[0], np.nan)[:, order]
    path = writers.trc(
        tmp_path_factory.mktemp("a") / "a", markers, ["ABC"[n] for n in order], fps
    )
    recording = read_recording(path, CHAIN)
    assert (recording.fps, recording.seconds(1)) == (fps, 0)
    assert_holds(recording.clip(), x, confidence > 0)


def test_the_error_offers_a_layout_that_works(tmp_path):
    x, confidence = crowd(1, 2, 3)
    path = writers.wide(
        tmp_path / "a", x, confidence, ["Snout", "Left Ear", "tail_base"]
    )
    with pytest.raises(ReadError, match=r"--layout layout.json") as caught:
        read(path)
    offered = json.loads(str(caught.value).splitlines()[-1])
    assert offered == {"joints": ["Snout", "Left Ear", "tail_base"], "bones": []}
    assert_holds(
        read(path, writers.dump(tmp_path / "layout.json", offered)), x, confidence
    )


FINGERS = "INDEX_FINGER", "MIDDLE_FINGER", "RING_FINGER", "PINKY"
LIMBS = "Shoulder Elbow Wrist Hand", "Hip Knee Ankle Foot"
SIDED = [p + s for limb in LIMBS for s in ("Left", "Right") for p in limb.split()]
MAKERS = {
    "hand21": [
        "WRIST",
        *(f"THUMB_{part}" for part in ("CMC", "MCP", "IP", "TIP")),
        *(f"{f}_{part}" for f in FINGERS for part in ("MCP", "PIP", "DIP", "TIP")),
    ],
    "ntu25": [
        *("SpineBase", "SpineMid", "Neck", "Head", *SIDED, "SpineShoulder"),
        *("HandTipLeft", "ThumbLeft", "HandTipRight", "ThumbRight"),
    ],
    "ucla20": ["HipCenter", "Spine", "ShoulderCenter", "Head", *SIDED],
}
MAKERS["mediapipe75"] = [
    *(f"pose_{name.upper()}" for name in HOLISTIC.joints[:33]),
    *(f"{side}_hand_{name}" for side in ("left", "right") for name in MAKERS["hand21"]),
]


@pytest.mark.parametrize("name", MAKERS)
def test_the_makers_names(tmp_path, name):
    x, confidence = crowd(1, 2, len(names := MAKERS[name]), 3)
    clip = read(
        writers.wide(tmp_path / "a", x[:, :, ::-1], confidence[..., ::-1], names[::-1])
    )
    assert clip.layout.name == name
    assert_holds(clip, x, confidence)


def test_halpe_136(tmp_path):
    x, confidence = crowd(1, 2, 136)
    path = writers.alphapose(tmp_path / "a", x, confidence)
    assert read(path).layout.joints[94::21] == ("left_hand_root", "right_hand_root")
    for name, count in ("halpe26", 26), ("coco17", 17):
        assert_holds(read(path, name), x[:, :, :count], confidence[:, :, :count])


def test_openpose_in_3d_from_two_cameras(tmp_path):
    x, confidence = crowd(1, 4, 25, 3)
    x[:, 2] = confidence[:, 2] = 0
    for frame in range(4):
        deep = writers.flat(x[0, frame], confidence[0, frame]) * (frame != 2)
        people = [{"pose_keypoints_2d": [9] * 75, "pose_keypoints_3d": deep}]
        for ending in "", "_1":
            writers.dump(
                tmp_path / f"{frame}_keypoints{ending}.json", {"people": people}
            )
    assert_holds(read(tmp_path), x, confidence)


def test_a_pickle_of_protocol_5(tmp_path):
    x, confidence = crowd(2, 4, 17)
    swapped = x.swapaxes(0, 1).copy().swapaxes(0, 1)
    clips = [
        {
            "filename": name,
            "label": 0,
            "keypoint": swapped,
            "keypoint_score": confidence,
        }
        for name in "abc"
    ]
    content = {
        "split": defaultdict(list, train=["a", "b"], val=["c"]),
        "annotations": clips,
    }
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(content, 5))
    data = Splits.open(tmp_path / "a.pkl")
    assert (data.train.names, data.test.names) == (["a", "b"], ["c"])
    assert_holds(data.test[0], x, confidence)


@given(st.integers(1, 12), st.booleans())
def test_a_folder_with_a_vector_for_each_frame(tmp_path_factory, frames, face):
    x, confidence = crowd(1, frames, 75, 3)
    x[:, 0, 33:54], confidence[..., 33:] = 0, 1
    confidence *= x.any(-1)
    path = writers.holistic(
        tmp_path_factory.mktemp("a") / "0", x[0], confidence[0, :, :33], face
    )
    assert read(path).layout == HOLISTIC
    assert_holds(read(path), x, confidence)
    assert {(15, 33), (16, 54)} < set(HOLISTIC.bones)


@pytest.mark.parametrize(
    ("count", "name"), [(501, "mediapipe33"), (543, "mediapipe75")]
)
def test_holistic_as_a_table(tmp_path, count, name):
    x, confidence = crowd(1, 2, count, 3)
    x, confidence[..., 33:] = x + 1, 1e-9
    path = writers.wide(
        tmp_path / "a",
        x,
        np.maximum(confidence, 1e-9),
        range(1, count + 1),
        "{axis}{joint}",
    )
    path.write_text(path.read_text().replace("1e-09", "0"))
    clip = read(path)
    assert clip.layout.name == name
    np.testing.assert_array_equal(clip.dense()[:, :, 33:], x[:, :, 501:])


def test_training_on_a_folder_for_each_clip(cli, tmp_path):
    for label, number in np.ndindex(2, 5):
        x, confidence = crowd(1, 3, 75, 3, seed=10 * label + number)
        writers.holistic(
            tmp_path / "data" / "ab"[label] / str(number), x[0], confidence[0, :, :33]
        )
    data, run = tmp_path / "data", tmp_path / "run"
    assert "2 classes; 8 train, 2 test" in cli(
        "train", data, "--out", run, *TINY_OPTIONS
    )
    assert "on 2 clips" in cli("evaluate", run, data, "--force")
    assert "0-2" in cli("predict", run, data / "a" / "0", "--force")


def test_frames_directly_in_a_class_folder_are_stills(tmp_path):
    for label, number in np.ndindex(2, 10):
        save(
            tmp_path / "ab"[label] / str(number),
            act("idle", 10 * label + number)[0].ravel(),
        )
    data = Splits.open(tmp_path, layout=COCO)
    assert data.test.names == ["a/8", "a/9", "b/8", "b/9"]


@pytest.mark.parametrize(
    ("labels", "header"), [(ACTIONS[::3], True), (ACTIONS[::3], False), ((0, 1), False)]
)
def test_stills_train_predict_and_run_live(cli, tmp_path, labels, header):
    def stills(action, seeds):
        return np.stack([act(action, seed)[10] for seed in seeds])

    clips = [
        (label, stills(a, range(20)))
        for label, a in zip(labels, ACTIONS[::3], strict=True)
    ]
    data, run = (
        writers.labelled(tmp_path / "a", clips, COCO.joints, None, header),
        tmp_path / "run",
    )
    output = cli("train", data, "--layout", "coco17", "--out", run, *QUICK_OPTIONS)
    assert "Test accuracy: 100.00%" in output
    lines = [int(name.split()[1]) - header for name in Run(run).split["test"]]
    assert lines == [17, 18, 19, 20, 37, 38, 39, 40]
    assert Run(run).settings["recipe"]["frames"] == 1
    assert "on 8 clips" in cli("evaluate", run, data)
    names = list(map(str, labels))
    records = json.loads(cli("predict", run, data, "--format", "json"))
    assert [record["label"] for record in records] == np.repeat(names, 20).tolist()

    x = np.stack(
        [act(action, 50, 20, 400, (700, 700))[10] for action in ACTIONS[::3] * 2]
    )
    records = json.loads(
        cli("predict", run, save(tmp_path / "b", x), "--format", "json")
    )
    assert [record["label"] for record in records] == names * 2
    model = Recognizer.load(run)
    assert [model.classes[model.update(pose).argmax()] for pose in x] == names * 2


def test_named_stills_with_a_class_number_and_name(tmp_path):
    rows = [
        [
            "file_name",
            *(f"{j}_{a}" for j in COCO.joints for a in "xy"),
            "class_no",
            "class_name",
        ]
    ]
    rows += (
        [f"{a}/{n}.jpg", *act(a, n)[0].ravel(), y, a]
        for y, a in enumerate(ACTIONS)
        for n in range(2)
    )
    data = Splits.open(writers.table(tmp_path / "a", rows))
    assert (data.classes, data["all"].names[2]) == (list(ACTIONS), "idle/0.jpg")


@given(
    st.lists(st.integers(2, 5), min_size=2, max_size=5),
    st.sampled_from(["video", "Sequence ID", "trial", "frame"]),
)
def test_one_table_of_many_clips(tmp_path_factory, lengths, column):
    clips = [
        ("ab"[n % 2], act("wave", n, frames)[:, :3]) for n, frames in enumerate(lengths)
    ]
    folder = tmp_path_factory.mktemp("a")
    path = writers.labelled(folder / "a", clips, "abc", column)
    if column == "frame":  # Frame numbers that start again tell the clips apart.
        numbers = [column, *(n for frames in lengths for n in range(frames))]
        lines = zip(numbers, path.read_text().splitlines(), strict=True)
        path.write_text("".join(f"{n},{line.partition(',')[2]}\n" for n, line in lines))
    data = Splits.open(path, layout=CHAIN, cache_dir=folder / "cache")
    for clip, (label, x) in zip(data["all"], clips, strict=True):
        assert data.classes[int(clip.y)] == label
        np.testing.assert_array_equal(clip.dense()[0], x)


def test_a_long_table_of_clips_with_subjects_and_any_label_column(cli, tmp_path):
    rows = [["subject", "kind", "clip", "frame", "joint", "x", "y"]]
    for subject, kind, frame in np.ndindex(5, 2, 3):
        pose = act("idle", 2 * subject + kind)[frame]
        rows += (
            [subject, "ab"[kind], 1, frame, *own]
            for own in zip(COCO.joints, *pose.T, strict=True)
        )
    path, run = writers.table(tmp_path / "a", rows), tmp_path / "run"
    output = cli("train", path, "--class-from", "kind", "--out", run, *TINY_OPTIONS)
    assert "split by subject with seed 0: 2 classes; 8 train, 2 test" in output


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: [
            rows[0],
            rows[1].replace(",", ",,", 1).rsplit(",", 1)[0],
            *rows[2:],
        ],
        lambda rows: [*rows[:2], "", ",,,,,,,,,", *rows[2:]],
        lambda rows: [*rows[:2], rows[0], *rows[2:]],
        lambda rows: [*rows[:2], rows[2].rsplit(",", 2)[0], *rows[3:]],
        lambda rows: ["title", "", *(row.replace(",", ";") for row in rows)],
        lambda rows: [row.replace(",", ";").replace(".", ",") for row in rows],
        lambda rows: [f"{row}\r" for row in rows],
        lambda rows: [*rows[:3], "#REF!" + rows[3][1:]],
    ],
)
def test_a_large_table_reads_as_a_small_one(tmp_path, monkeypatch, change):
    path = writers.wide(tmp_path / "a", *crowd(1, 4, 3))
    path.write_text("\n".join(change(path.read_text().splitlines())))

    def outcome():
        try:
            return read(path, CHAIN).dense().tolist()
        except ReadError as error:
            return str(error)

    expected = outcome()
    monkeypatch.setattr("pyg_skeleton._utils.delimited.LARGE_BYTES", 0)
    assert outcome() == expected


def test_a_clip_stays_whole_however_its_label_is_spelt(tmp_path):
    rows = [["v0", label, *range(1, 7)] for label in ("Café", "cafe\u0301", "CAFÉ")]
    header = ["video", "label", *(f"{j}_{axis}" for j in "abc" for axis in "xy")]
    path = writers.table(tmp_path / "a", [header, *rows, ["v1", "b", *range(2, 8)]])
    clips = Splits.open(path, layout=CHAIN, log=False)["all"]
    assert [clip.num_frames for clip in clips] == [3, 1]
