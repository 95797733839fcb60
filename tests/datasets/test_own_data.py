"""Users' folders and lists, and sets that other tools have prepared."""

import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from pyg_skeleton import Layout
from pyg_skeleton.datasets import NTU, NWUCLA, PreparedSet, SkeletonFolder, Splits
from pyg_skeleton.io import ReadError
from pyg_skeleton.training import train
from tests import writers
from tests.helpers import TINY, on_cpu_only
from tests.writers import crowd


def write(root, names, writer=writers.alphapose, joints=17):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        writer(root / name, *crowd(1, 3, joints, seed=seed))
    return root


def contents(clips):
    return {clip.name: clips.classes[int(clip.y)] for clip in clips}


def test_class_folders_get_a_seeded_stratified_split(tmp_path):
    names = [f"{label}/clip{n}" for label in ("step10", "step2") for n in range(10)]
    write(tmp_path, names)
    (tmp_path / "step2" / "README.md").write_text("Notes")
    (tmp_path / "step2" / "._clip0.json").write_bytes(b"\0")
    (tmp_path / "unused").mkdir()
    data = Splits.open(tmp_path)
    assert data.classes == ["step2", "step10"]
    assert "split stratified with seed 0" in data.description
    assert data.test.y.tolist() == [0, 0, 1, 1]
    assert contents(data.train) | contents(data.test) == {
        n: n.split("/")[0] for n in names
    }
    assert len(data.train) == 16
    assert SkeletonFolder(tmp_path, "test").names == data.test.names
    assert SkeletonFolder(tmp_path, "test", seed=1).names != data.test.names


def test_split_folders(tmp_path):
    write(tmp_path, ["Train/sit/a", "Train/run/a", "valid/Sit/a"], writers.openpose, 25)
    data = Splits.open(tmp_path)
    assert (len(data.classes), data.validation) == (2, None)
    assert data.test.names == ["valid/Sit/a"]
    assert "validation split as the test split" in data.description

    data = Splits.open(write(tmp_path, ["test/run/b"], writers.openpose, 25))
    assert (data.validation.names, data.test.names) == (["valid/Sit/a"], ["test/run/b"])
    with pytest.raises(ReadError, match=r"c\.json is not in <split>/<class>"):
        Splits.open(write(tmp_path, ["extra/run/c"]))


def test_a_list_splits_by_subject(tmp_path):
    write(tmp_path, [f"clips/{n}" for n in range(20)])
    rows = [f"{'Sit' if n % 2 else 'run'};clips\\{n}.json;s{n // 4}" for n in range(20)]
    text = "\n\n".join(["\ufeffMy clips", "Label;Path;Subject", *rows]).replace(
        "Sit", "sit", 1
    )
    (tmp_path / "list.csv").write_text(text, "utf-8")
    for root in tmp_path, tmp_path / "list.csv":
        data = Splits.open(root)
        assert data.classes == ["run", "sit"]
        assert "by subject" in data.description
        assert len(data.test) == 4
        assert len(set(map(data.test.subject, data.test.names))) == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.json,sit,train\na.json,sit,test", "one clip, twice"),
        ("a.json,,train", "line 2 has no label"),
        ("a.json,sit,trian", "line 2: 'trian' is not"),
        ("a.json,sit,train\nb.json,sit,test", r"b\.json: No such file"),
    ],
)
def test_a_bad_list_says_why(tmp_path, rows, message):
    (write(tmp_path, ["a"]) / "list.csv").write_text(f"path,label,split\n{rows}")
    with pytest.raises(ReadError, match=message):
        SkeletonFolder(tmp_path / "list.csv")


def test_all_bad_files_are_reported_and_skipped_only_when_asked(tmp_path):
    write(tmp_path, [f"{label}/{n}" for label in "ab" for n in range(3)])
    (tmp_path / "a" / "0.json").write_text("[{")
    (tmp_path / "b" / "2.json").write_text("{}")
    both = r"(?s)a/0\.json.*line 1.*b/2\.json"
    for _ in range(2):
        with pytest.raises(ReadError, match=both):
            SkeletonFolder(tmp_path)
        for _ in range(2):
            with pytest.warns(UserWarning, match=both):
                assert len(SkeletonFolder(tmp_path, "all", skip_bad=True)) == 4


def test_clips_of_different_kinds_are_never_mixed_or_skipped(tmp_path):
    write(write(tmp_path, ["a/0", "a/1"]), ["b/0"], joints=26)
    with pytest.raises(
        ReadError, match=r"2 of coco17.*1 of halpe26 in 2D, such as b/0"
    ):
        SkeletonFolder(tmp_path, skip_bad=True)
    assert len(SkeletonFolder(tmp_path, "all", layout="coco17")) == 3


def test_changes_to_files_and_labels_are_seen(tmp_path):
    write(tmp_path, ["a/0", "b/0"], writers.openpose, 25)
    assert SkeletonFolder(tmp_path)[0].num_frames == 3
    max((tmp_path / "a" / "0").iterdir()).unlink()
    assert SkeletonFolder(tmp_path)[0].num_frames == 2
    (tmp_path / "a").rename(tmp_path / "c")
    assert SkeletonFolder(tmp_path).classes == ["b", "c"]


def test_training_names_and_skips_a_clip_with_nobody(tmp_path):
    root = write(tmp_path / "data", ["a/0", "a/1", "b/0", "b/1"])
    (root / "a" / "empty.json").write_text("[]")
    with pytest.warns(UserWarning, match="nobody: a/empty"):
        run = train(root, tmp_path / "run", TINY)
    assert run.settings["data"]["clips"] == {"train": 2, "test": 2}


def test_a_pickled_folder_is_small_and_works_in_spawned_workers(tmp_path):
    small = SkeletonFolder(write(tmp_path / "s", ["a/0"]), "all")
    large = SkeletonFolder(write(tmp_path / "l", [f"a/{n}" for n in range(60)]), "all")
    assert len(large.with_split("test")) == 12
    assert len(large) == 60
    assert len(pickle.dumps(large)) == len(pickle.dumps(small))
    loader = DataLoader(
        large, 60, num_workers=1, multiprocessing_context="spawn", collate_fn=list
    )
    assert [clip.name for clip in next(iter(loader))] == large.names


@on_cpu_only
def test_units_and_the_vertical_axis_make_no_difference(generated, tmp_path):
    """In float32 and for one epoch, so that rounding has no time to grow."""

    def scores(unit, order):
        splits = [list(NTU(generated, split=split)) for split in ("train", "test")]
        for clip in splits[0] + splits[1]:
            clip.x = clip.x[:, order] * unit
        recipe = TINY.changed(epochs=1, precision="float32")
        run = train(Splits(*splits), tmp_path / f"{unit}{order}", recipe)
        steps = run.settings["networks"][0]["steps"]
        return run.scores().values, next(s["degrees"] for s in steps if "degrees" in s)

    metres, degrees = scores(1, [0, 1, 2])
    np.testing.assert_allclose(scores(1000, [0, 1, 2])[0], metres, atol=1e-3)
    assert scores(1, [0, 2, 1])[1] == [degrees[0], degrees[2], degrees[1]]


def test_nw_ucla_as_csv_files_is_the_same_data(real_data, tmp_path):
    for split in "train", "test":
        native = NWUCLA(real_data("nw_ucla.zip"), split)[::20]
        for clip in native:
            folder = tmp_path / split / native.classes[int(clip.y)]
            folder.mkdir(parents=True, exist_ok=True)
            arrays = clip.dense().numpy(), clip.dense_confidence().numpy()
            writers.wide(folder / clip.name, *arrays, clip.layout.joints)
    read = {c.name.split("/")[-1]: c for c in SkeletonFolder(tmp_path, "test")}
    assert len(read) == len(native)
    assert all(read[clip.name].x.equal(clip.x) for clip in native)


@pytest.fixture
def ntu_clips(generated):
    return {
        split: list(NTU(generated, split=split)[::6]) for split in ("train", "test")
    }


def assert_same_clips(data, expected, names=True):
    assert {clip.num_people for clip in expected["train"]} == {1, 2}
    for split, clips in expected.items():
        assert data[split].layout == Layout.named("ntu25")
        for actual, clip in zip(data[split], clips, strict=True):
            assert actual.dense().equal(clip.dense())
            assert actual.y == clip.y
            assert actual.name == clip.name or not names


def padded(clips, loop=False):
    out = np.zeros((len(clips), 2, 300, 25, 3), np.float32)
    for row, clip in zip(out, clips, strict=True):
        frames = np.arange(300) % clip.num_frames if loop else range(clip.num_frames)
        row[: clip.num_people, : len(frames)] = clip.dense()[:, frames]
    return out


def test_pyskl_annotations(ntu_clips, tmp_path):
    names = {split: [clip.name for clip in clips] for split, clips in ntu_clips.items()}
    annotations = [
        {"frame_dir": clip.name, "label": int(clip.y), "keypoint": clip.dense().numpy()}
        for clip in ntu_clips["train"] + ntu_clips["test"]
    ]
    splits = {"xsub_train": names["train"], "xsub_val": names["test"]}
    splits |= {"xview_train": names["test"], "xview_val": names["train"][:2]}
    path = tmp_path / "ntu60_3danno.pkl"
    path.write_bytes(pickle.dumps({"split": splits, "annotations": annotations}))
    assert_same_clips(Splits.open(path), ntu_clips)
    assert Splits.open(path, "xview60").test.names == names["train"][:2]
    with pytest.raises(ReadError, match=r"\['xsub', 'xview'\]"):
        Splits.open(path, "xset")


def test_pyskl_annotations_in_2d(tmp_path):
    x, confidence = crowd(2, 4, 17)
    clip = {"frame_dir": "a", "label": 3, "keypoint": x, "keypoint_score": confidence}
    bad = {"frame_dir": "b", "label": -1, "keypoint": x}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"annotations": [clip, bad]}))
    with pytest.raises(ReadError, match=r"a\.pkl: clip b: its label -1"):
        PreparedSet(tmp_path / "a.pkl")
    with pytest.warns(UserWarning, match="clip b"):
        (read,) = PreparedSet(tmp_path / "a.pkl", skip_bad=True)
    assert read.layout.name == "coco17"
    np.testing.assert_array_equal(read.dense(), x)
    np.testing.assert_array_equal(read.dense_confidence(), confidence)


@pytest.mark.parametrize("tool", ["st-gcn", "2s-agcn"])
def test_stgcn_arrays(ntu_clips, tmp_path, tool):
    for name, clips in zip(("train", "val"), ntu_clips.values(), strict=True):
        array = padded(clips, loop=tool == "2s-agcn").transpose(0, 4, 2, 3, 1).copy()
        np.save(tmp_path / f"{name}_data{'_joint' * (tool == '2s-agcn')}.npy", array)
        labels = [f"{c.name}.skeleton" for c in clips], [int(c.y) for c in clips]
        (tmp_path / f"{name}_label.pkl").write_bytes(pickle.dumps(labels, 2))
    assert_same_clips(Splits.open(tmp_path), ntu_clips)


def test_kinetics_arrays_keep_confidence_apart(tmp_path):
    x, confidence = crowd(2, 4, 18)
    values = np.concatenate([x / 1000, confidence[..., None]], -1).transpose(3, 1, 2, 0)
    np.save(tmp_path / "train_data.npy", values[None].copy())
    (tmp_path / "train_label.pkl").write_bytes(pickle.dumps((["a.json"], [0])))
    (clip,) = PreparedSet(tmp_path)
    assert (clip.layout.name, clip.x.size(-1)) == ("openpose18", 2)
    np.testing.assert_array_equal(clip.dense_confidence(), confidence)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_ctrgcn_archive_is_read_a_clip_at_a_time(ntu_clips, tmp_path, save):
    clips, arrays = {split: own * 15 for split, own in ntu_clips.items()}, {}
    for split, own in clips.items():
        arrays[f"x_{split}"] = padded(own).swapaxes(1, 2).reshape(-1, 300, 150)
        arrays[f"y_{split}"] = np.eye(60)[torch.cat([clip.y for clip in own])]
    save(tmp_path / "NTU60_CS.npz", **arrays)
    tracemalloc.start()
    data = Splits.open(tmp_path / "NTU60_CS.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < arrays["x_train"].nbytes / 10
    assert_same_clips(data, clips, names=False)


@pytest.mark.parametrize(
    ("names", "test"),
    [
        (["all/__idle__/a", "all/sit/a"], []),
        (["x/train/__idle__/a", "x/train/sit/a", "x/test/sit/b"], ["x/test/sit/b"]),
        (
            ["train_set/__idle__/a", "train_set/sit/a", "Test Set/sit/b"],
            ["Test Set/sit/b"],
        ),
        (["__idle__/train/a", "sit/train/a", "sit/test/b"], ["sit/test/b"]),
    ],
)
def test_folders_as_people_arrange_them(tmp_path, names, test):
    (write(tmp_path, names) / "old.zip").write_text("cut short")
    (tmp_path / "runs" / "first").mkdir(parents=True)
    (tmp_path / "runs" / "first" / "settings.json").write_text("{}")
    data = Splits.open(tmp_path)
    assert data.classes == ["__idle__", "sit"]
    assert (data.test.names if data.test else []) == test


@pytest.mark.parametrize("names", [["train/a", "test/b"], ["train/sit/a", "test/b"]])
def test_clips_outside_a_class_are_refused(tmp_path, names):
    with pytest.raises(ReadError, match="is not in <split>/<class>"):
        Splits.open(write(tmp_path, names))


def test_classes_of_separate_sets_match_by_name(tmp_path):
    first = SkeletonFolder(write(tmp_path / "1", ["a/0", "b/0", "c/0"]), "all")
    second = SkeletonFolder(write(tmp_path / "2", ["B/0", "c/0"]), "all")
    assert train(Splits(first, second), tmp_path / "run", TINY).scores().y.tolist() == [
        1,
        2,
    ]
    with pytest.raises(ValueError, match="two classes"):
        train(write(tmp_path / "3", ["a/0", "a/1"]), tmp_path / "one", TINY)
