"""The readers of users' keypoint files."""

import io
import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_skeleton import Layout, SkeletonData
from pyg_skeleton.io import ReadError, from_frames, read, read_recording
from tests import writers
from tests.fuzz import fuzz
from tests.helpers import CHAIN
from tests.writers import crowd, dump

COCO = Layout.named("coco17")
# Each writer, its layout and dimensions, and what the user has to say.
FORMATS = {
    "openpose": ("body25", 2, {}),
    "alphapose": ("halpe26", 2, {}),
    "mmpose": ("h36m17", 3, {}),
    "kinetics": ("openpose18", 2, {}),
    "npy": ("coco17", 2, {"layout": "coco17", "channels": "xyc", "first": "people"}),
    "wide": ("mediapipe33", 3, {"layout": "mediapipe33"}),
    "long": ("hand21", 2, {"layout": "hand21"}),
    "deeplabcut": ("coco17", 2, {"layout": "coco17"}),
    "sleap": ("ucla20", 2, {"layout": "ucla20"}),
    "frames_first": ("hand21", 3, {"layout": "hand21", "first": "frames"}),
}


def assert_holds(clip, x, confidence):
    np.testing.assert_array_equal(clip.dense(), x)
    np.testing.assert_array_equal(clip.dense_confidence(), confidence)


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=10)
@given(people=st.integers(1, 3), frames=st.integers(1, 12), seed=st.integers(0, 99))
def test_round_trip(tmp_path_factory, name, people, frames, seed):
    layout, dimensions, options = FORMATS[name]
    layout = Layout.named(layout)
    x, confidence = crowd(people, frames, layout.num_joints, dimensions, seed)
    if people > 1 and frames > 2:  # The last person is gone for a frame.
        x[-1, 1], confidence[-1, 1] = 0, 0
    path = getattr(writers, name)(tmp_path_factory.mktemp("f") / "clip", x, confidence)
    clip = read(path, **options)
    assert (clip.layout, clip.name) == (layout, "clip")
    assert_holds(clip, x, confidence)


def test_damaged_files_give_our_error_or_a_valid_clip(tmp_path):
    accepted, refused = fuzz(tmp_path, range(2500))
    assert min(accepted, refused) > 200


REAL = {
    "openpose_body25_falldown": ("body25", 2, 30, (10, 10), 300),
    "openpose_body25_face_hands": ("body25", 2, 9, (1, 1), 9),
    "alphapose_halpe26/alphapose-results.json": ("halpe26", 2, 809, (1, 2), 810),
    "mmpose_demo/results_demo.json": ("h36m17", 3, 5, (14, 17), 77),
    "kinetics_skeleton/--33Lscn6sk.json": ("openpose18", 2, 189, (0, 3), 315),
    "mediapipe/frame_xyzv.csv": ("mediapipe33", 3, 176, (1, 1), 176),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files(real_data, name):
    layout, dimensions, frames, (fewest, most), detections = REAL[name]
    clip = read(real_data(f"formats/{name}"), layout if "csv" in name else None)
    counts = clip.dense_confidence().any(-1).sum(0)
    assert (clip.layout.name, clip.x.size(-1)) == (layout, dimensions)
    assert (clip.num_frames, counts.sum()) == (frames, detections)
    assert (counts.min(), counts.max()) == (fewest, most)
    assert clip.num_people == (5 if "kinetics" in name else most)  # Some come and go.


def test_real_hands_are_read_for_a_layout_that_has_them(real_data):
    folder = real_data("formats/openpose_body25_face_hands")
    clip = read(folder, Layout("mine", [f"j{number}" for number in range(67)], []))
    (person,) = json.loads(min(folder.iterdir()).read_text())["people"]
    assert clip.dense()[0, 0, 46].tolist() == pytest.approx(
        person["hand_right_keypoints_2d"][:2]
    )


def test_frame_files_are_ordered_by_number(tmp_path):
    x, confidence = crowd(1, 12, 25)
    folder = writers.openpose(tmp_path / "clip", x, confidence, "{}.json")
    (folder / "README.md").write_text("Notes")
    (folder / ".DS_Store").write_bytes(b"\0")
    assert_holds(read(folder), x, confidence)
    (folder / "other_3.json").write_text("{}")
    with pytest.raises(ReadError, match="2 videos"):
        read(folder)


def test_nobody_in_frame_0_or_at_all(tmp_path):
    x, confidence = crowd(1, 3, 18)
    x[:, 0], confidence[:, 0] = 0, 0
    assert_holds(read(writers.openpose(tmp_path / "a", x, confidence)), x, confidence)
    nobody = read(writers.openpose(tmp_path / "b", x, 0 * confidence), "openpose18")
    assert nobody.dense().shape == (0, 3, 18, 2)
    assert read(dump(tmp_path / "c.json", [])).num_people == 0


def test_every_fifth_frame_has_no_gaps(tmp_path):
    x, confidence = crowd(1, 4, 25)
    folder = writers.openpose(tmp_path / "clip", x, confidence, "{}0.json")
    recording = read_recording(folder)
    assert list(recording.frames) == [0, 10, 20, 30]
    assert_holds(recording.clip(), x, confidence)


def test_a_finished_tracks_slot_is_reused(tmp_path):
    """Twenty people pass one after another, while one stands by."""
    x, confidence = crowd(21, 200, 26)
    for person in range(1, 21):
        away = np.arange(200) // 10 != person - 1
        x[person, away], confidence[person, away] = 0, 0
    for tracked in False, True:
        recording = read_recording(
            writers.alphapose(tmp_path / "a", x, confidence, tracked)
        )
        assert len(recording.x) == 2
        assert recording.ids == [str(n + 7 * tracked) for n in range(21)]
        for person, alone in enumerate(recording.people()):
            frames = slice(alone.frames.start, alone.frames.stop)
            assert_holds(
                alone.clip(), x[[person], frames], confidence[[person], frames]
            )


def test_a_lone_person_whose_pose_jumps_stays_one():
    x, confidence = crowd(2, 5, 17)
    poses = np.concatenate([x, confidence[..., None]], -1)[[0, 0, 1, 0, 0], range(5)]
    clip = from_frames(list(poses), COCO, "xyc").clip()
    assert_holds(clip, poses[None, ..., :2], poses[None, ..., 2])


def test_people_who_cross_keep_their_tracks():
    x, confidence = crowd(2, 60, 17)
    x[..., 0] += (
        np.array([7, -7])[:, None, None] * np.arange(60)[:, None] * (confidence > 0)
    )
    frames = [
        [np.column_stack(pose) for _, *pose in people]
        for _, people in writers.detections(x, confidence)
    ]
    assert_holds(from_frames(frames, COCO, "xyc").clip(), x, confidence)


def test_frames_of_an_estimator_with_its_own_ids():
    x = crowd(2, 2, 17)[0]
    frames = [x[:, 0], np.zeros((1, 0, 51)), x[:, 1]]
    recording = from_frames(frames, COCO, ids=[[4.0, 5.0], None, [5, 4]])
    assert recording.ids == ["4", "5"]
    np.testing.assert_array_equal(recording.x[:, 2], x[::-1, 1])


def test_a_layout_is_never_guessed_from_the_joint_count(tmp_path):
    arrays = crowd(1, 2, 25, 3)
    for write in writers.npy, writers.wide, writers.long:
        with pytest.raises(ReadError, match=r"which 25 joints.*Give the layout"):
            read(write(tmp_path / "clip", *arrays))
        with pytest.raises(ReadError, match=r"25 joints.*coco17.*17"):
            read(write(tmp_path / "clip", *arrays), COCO)


def test_a_given_layout_picks_joints_by_name(tmp_path):
    x, confidence = crowd(1, 2, 25)
    folder, body = (
        writers.openpose(tmp_path / "a", x, confidence),
        Layout.named("body25"),
    )
    joints = [body.joints.index(name) for name in COCO.joints]
    assert_holds(read(folder, "coco17"), x[:, :, joints], confidence[:, :, joints])
    with pytest.raises(ReadError, match=r"body25.*ntu25"):
        read(folder, "ntu25")


def test_confidence_is_never_a_coordinate(tmp_path):
    x, confidence = crowd(1, 4, 17)
    path = writers.npy(tmp_path / "clip", x, confidence)
    with pytest.raises(ReadError, match="confidence or a depth"):
        read(path, COCO)
    with pytest.raises(ValueError, match="If it is a confidence"):
        SkeletonData.from_dense(np.load(path), COCO)
    assert read(path, COCO, "xyz").x.size(-1) == 3
    np.save(path, np.load(path)[0] / [500, 500, 1])
    with pytest.raises(ReadError, match="confidence or a depth"):
        read(path, COCO)
    np.save(path, np.load(path) * [1, 1, 4])  # In metres, it is a depth.
    assert read(path, COCO).x.size(-1) == 3


def test_arrays_in_other_shapes(tmp_path):
    path, x = tmp_path / "clip.npy", crowd(2, 40, 17)[0]
    for array in np.asfortranarray(x[0]), x[0].reshape(40, -1), x[0].astype(">f8"):
        np.save(path, array)
        np.testing.assert_array_equal(read(path, COCO).dense()[0], x[0])
    for array, message in [
        (x[:, :6].swapaxes(0, 1), "--first people or --first frames"),
        (np.ones((3, 40, 17, 2)), "ST-GCN's"),
        (np.ones((40, 17, 5)), "5 values"),
        (np.array([x], object), "array of numbers"),
    ]:
        np.save(path, array)
        with pytest.raises(ReadError, match=message):
            read(path, COCO)


def test_zero_is_missing_unless_the_pose_is_centred_on_it(tmp_path):
    x = np.random.default_rng(0).uniform(300, 400, (2, 17, 2))
    x[0] -= x[0, 0]
    x[1, 0], x[1, 1] = 0, (360, 1900)  # A person who fills a portrait frame.
    np.save(tmp_path / "clip.npy", x)
    seen = read(tmp_path / "clip.npy", COCO).dense_confidence()[0]
    assert seen[:, 0].tolist() == [1, 0]
    assert seen[:, 1:].all()


def indexed(text):
    lines = text.splitlines()
    return "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(lines))


def quoted(text):
    return re.sub(r"[^,\n]+", r'"\g<0>"', text)


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: quoted(text).replace(".", ","),
    "upper case": str.upper,
    "byte-order mark": lambda text: f"\ufeff{text}",
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "title": lambda text: f"Walking, take 2\nExported today; by me\n\n{text}",
    "padded title": lambda text: f"Walking,,,,\n{text}",
    "index": indexed,
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "NaN": lambda text: re.sub(r",(?=[,\n])", ",NaN", text),
    "rows reversed": lambda text: re.sub(
        r"(?s)(?<=\n).*", lambda m: "".join(m[0].splitlines(True)[::-1]), text
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("write", [writers.wide, writers.long])
@pytest.mark.parametrize("named", [False, True])
def test_tables_as_people_save_them(tmp_path, write, named, form):
    x, confidence = crowd(1, 5, 17)
    path = write(tmp_path / "clip", x, confidence, COCO.joints if named else None)
    path.write_bytes(SAVED_AS[form](path.read_text()).encode())
    clip = read(path, None if named else COCO)
    assert clip.layout == COCO
    assert_holds(clip, x, confidence)


@pytest.mark.parametrize(
    ("heading", "spell"),
    [
        ("{axis}{joint}", lambda n, name: n + 1),
        ("landmark_{joint}_{axis}", lambda n, name: n),
        ("{axis}_{joint}", lambda n, name: name),
        ("PoseLandmark.{joint}.{axis}", lambda n, name: name.upper()),
        ("{joint} {axis} (px)", lambda n, name: name.replace("_", " ").title()),
        (
            "{joint}:{axis}",
            lambda n, name: (
                re.sub(r"(.)(eft|ight)_", r"\1_", name).title().replace("_", "")
            ),
        ),
    ],
)
def test_headings(tmp_path, heading, spell):
    x, confidence = crowd(1, 2, 17)
    order = np.random.default_rng(0).permutation(17)
    joints = [spell(int(n), COCO.joints[n]) for n in order]
    path = writers.wide(
        tmp_path / "a", x[:, :, order], confidence[:, :, order], joints, heading
    )
    assert_holds(read(path, COCO), x, confidence)


@pytest.mark.parametrize(
    "text",
    [
        "1.0,2,3,4,5,6\n7,8,9,10,,\n",
        "V1,V2,V3,V4,V5,V6\n1.0,2,3,4,5,6\n7,8,9,10,,\n",
        "c_x_px,c_y_px,a_x_px,a_y_px,b_x_px,b_y_px\n5,6,1,2,3,4\n,,7,8,9,10\n",
        "frame,joint,pos_x,pos_y,confidence_score\n0,a,1,2,1\n0,b,3,4,1\n0,c,5,6,1\n"
        "1,a,7,8,1\n1,b,9,10,1\n1,c,5,5,0\n",
        "Take 1\n1 1 2 3 4 5 6\n2 7 8 9 10 nan nan\n",
        ",0,1,2,3,4,5\n0,1,2,3,4,5,6\n1,7,8,9,10,,\n",
        "bodyparts,c,c,a,a,b,b\ncoords,x,y,x,y,x,y\n0,5,6,1,2,3,4\n1,,,7,8,9,10\n",
        "time,a_x,a_y,b_x,b_y,c_x,c_y,label\n0.00,1,2,3,4,5,6,sit\n0.04,7,8,9,10,5,,sit\n",
        "frame,joint,x,y,score\n0,a,1,2,\n0,b,3,4,\n0,c,5,6,\n1,a,7,8,\n1,b,9,10,\n",
        "t,id,x,y\n0.1,1,1,2\n0.1,2,3,4\n0.1,3,5,6\n0.2,1,7,8\n0.2,2,9,10\n",
    ],
)
def test_other_tables(tmp_path, text):
    (tmp_path / "clip.csv").write_text(text)
    clip = read(tmp_path / "clip.csv", CHAIN)
    assert clip.x.flatten().tolist() == [*range(1, 11), 0, 0]
    assert clip.confidence.tolist() == [1, 1, 1, 1, 1, 0]


WIDE = "frame,a_x,a_y,b_x,b_y,c_x,c_y\n"
TIMED = WIDE.replace("frame", "time")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE + "0,1,2,3,4,5,6\n1,1,2,three,4,5,6", "line 3: 'three' is not a number"),
        (WIDE + "0,1,5,2,5,3,4,5,6", "line 2 has 9 cells, not 7"),
        (WIDE + "0,1,2,3,4,5,6\n1,1,2,3", "line 3 has 4 cells"),
        (WIDE + '0,"1,234",2.5,3,4,5,6', "decimal mark"),
        (
            WIDE + "0,1,2,3,4,5,6\n1,1,2,3,4,5,6\n0,1,2,3,4,5,6",
            "line 4: frame 0 appears more than once",
        ),
        (WIDE + "0.5,1,2,3,4,5,6", "line 2: the frame number 0.5"),
        (WIDE.replace("c_", "d_"), r"no x and y for the joints \['c'\]"),
        (WIDE.replace("c_x", "B.X"), "'B.X' appears twice"),
        (WIDE.replace("\n", ",c_z\n"), "joint 'c' has the channels 'xyz'"),
        ("x0,y0,x1,y1,x3,y3", "lacks joint 2"),
        (
            "frame,joint,x,y\n0,a,1,2\n0,b,1,2\n0,c,1,2\n0,a,3,4",
            "line 5: joint 'a' appears twice",
        ),
        ("joint,x,y\na,1,2", "no column 'frame'"),
        ("video," + WIDE + "a,0,1,2,3,4,5,6\nb,1,1,2,3,4,5,6", "several clips"),
        ("cx,cy,ax,ay,bx,by\n5,6,1,2,3,4", "line 1 is neither"),
        ("1,2,3,4o,5,6\n5,6,1,2,3,4", "line 1: '4o' is not a number"),
        (WIDE.replace("\n", ",person\n") + "0,1,2,3,4,5,6", "line 2 has 7 cells"),
        (TIMED + "0,1,2,3,4,5,6\n1,1,2,3,4,5,6\n0.5,1,2,3,4,5,6", "line 4: the time"),
        (TIMED + "0,1,2,3,4,5,6\n0,9,2,3,4,5,6", "line 3: the time"),
        (TIMED + "0,1,2,3,4,5,6\n,9,2,3,4,5,6", "line 3: this row has no time"),
        (
            WIDE.replace("frame", "person") + "1,1,2,3,4,5,6\n2,1,2,3,4,5,6",
            "line 3: several",
        ),
        ("name,age\nAda,36", "found no header"),
        ("", "found no header"),
    ],
)
def test_an_ambiguous_table_says_why(tmp_path, text, message):
    (tmp_path / "clip.csv").write_text(text)
    with pytest.raises(ReadError, match=rf"clip\.csv.*{message}"):
        read(tmp_path / "clip.csv", CHAIN)


def npy_header(*shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def coco(*frames):
    return json.dumps([{"image_id": n, "keypoints": [1] * 9} for n in frames]).encode()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", npy_header(10**9, 3, 2), "1,000,000,000 frames is over"),
        ("a.npy", npy_header(9, 3, 10**12), "over the limit"),
        ("a.json", coco(10**9), "detection 0: the frame number 1000000000"),
        ("a.json", coco("1" * 5000 + ".jpg"), "the frame number"),
        ("a.json", coco(0, 10**8), "100,000,001 frames is over"),
        ("a.json", coco(*[0] * 101), "101 people"),
        ("a.json", b"[" * 10**6, "nested too deeply"),
        ("a.csv", f"{WIDE}1000000000,1,2,3,4,5,6".encode(), "line 2: the frame number"),
    ],
    ids=range(8),
)
def test_limits(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ReadError, match=message):
        read(tmp_path / name, CHAIN)


def test_a_layout_in_another_order_or_spelling_is_matched_by_name(tmp_path):
    x, confidence = crowd(1, 2, 17)
    path, names = writers.alphapose(tmp_path / "a", x, confidence), COCO.joints[::-1]
    assert_holds(
        read(path, Layout("mine", names, [])), x[:, :, ::-1], confidence[:, :, ::-1]
    )

    path, names = (
        writers.mmpose(tmp_path / "a", x, confidence),
        Layout.named("h36m17").joints[::-1],
    )
    titles = [name.replace("_", " ").title() for name in names]
    assert_holds(
        read(path, Layout("mine", titles, [])), x[:, :, ::-1], confidence[:, :, ::-1]
    )
    with pytest.raises(ReadError, match="root"):
        read(path, Layout("mine", [*names[:-1], "root"], []))


def test_a_long_table_without_one_joint_and_hands_without_visibility(tmp_path):
    (tmp_path / "a.csv").write_text("frame,joint,x,y\n0,c,1,2\n0,a,3,4\n")
    assert read(tmp_path / "a.csv", CHAIN).confidence.tolist() == [1, 0, 1]
    x = crowd(1, 2, 21, 3)[0] + 1
    path = writers.wide(tmp_path / "a", x, np.full(x.shape[:-1], 0.125))
    path.write_text(path.read_text().replace(",0.125", ",0"))
    assert_holds(read(path, "hand21"), x, np.ones(x.shape[:-1]))
