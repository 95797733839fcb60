"""Classes, groups and splits: nothing leaks, and nothing is left out in silence."""

import json
import shutil
import unicodedata
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyg_skeleton import Recognizer
from pyg_skeleton.datasets import SkeletonFolder, Splits
from pyg_skeleton.datasets.hashes import Hashes
from pyg_skeleton.datasets.holdout import hold_out
from pyg_skeleton.io import ReadError
from pyg_skeleton.runs.folder import Run
from pyg_skeleton.training import evaluate, train
from tests import actors, writers
from tests.actors import act, save
from tests.helpers import TINY, TINY_OPTIONS

COCO = "--layout", "coco17"


def write(root, names):
    for seed, name in enumerate(names):
        save(root / name, act("idle", seed, frames=4))
    return root


def opened(root, **options):
    return Splits.open(root, layout="coco17", **options)


def parts(clips, level):
    return {name.split("/")[level] for name in clips.names}


def frames_of(clips):
    return {frame.numpy().tobytes() for clip in clips for frame in clip.dense()[0]}


def write_list(root, header, rows):
    write(root, [row[0] for row in rows])
    return writers.table(root / "list", [header, *([f"{p}.npy", *r] for p, *r in rows)])


def test_a_subfolder_stays_on_one_side(cli, tmp_path):
    names = [f"{'ab'[s % 2]}/s{s}/{n}" for s in range(10) for n in range(4)]
    data = opened(write(tmp_path / "data", names))
    assert parts(data.train, 1).isdisjoint(parts(data.test, 1))
    assert data.test.y.tolist() == [0] * 4 + [1] * 4
    output = cli(
        "train", tmp_path / "data", *COCO, "--out", tmp_path / "r", *TINY_OPTIONS
    )
    assert "Class: folder level 1 (a, b)" in output
    assert "Group: folder level 2 (s0, s1, s2 and 7 more)" in output


@pytest.mark.parametrize("stride", [1, 4, 11])
@pytest.mark.parametrize("recordings", [1, 5])
def test_clips_that_share_frames_stay_on_one_side(tmp_path, stride, recordings):
    for label, number in product("ab", range(recordings)):
        x = act("idle", ord(label) * 10 + number, frames=12 + 19 * stride)
        for window in range(20):
            save(tmp_path / label / f"{number}_{window}", x[window * stride :][:12])
    data = opened(tmp_path)
    if recordings == stride == 1:  # The gap takes most clips, but not all.
        assert len(data.train) == 10
    assert set(data.test.y.tolist()) == set(data.train.y.tolist()) == {0, 1}
    assert frames_of(data.train).isdisjoint(frames_of(data.test))
    assert ("in blocks" in data.description) == (recordings == 1) == bool(data.unused)
    assert ("A gap of" in str(data.notes)) == (recordings == 1)
    assert len(data.train) + len(data.test) + len(data.unused) == 40 * recordings


@pytest.mark.parametrize("held", [1, 3, 10])
def test_a_still_pose_or_an_empty_frame_ties_nothing(held):
    rest, empty = np.repeat(act("idle", 99)[:1], held, 0), np.zeros((2, 17, 2), "f")
    clips = [np.concatenate([rest, act("wave", n), empty, rest]) for n in range(9)]
    poster = np.broadcast_to(rest[0] + 1, clips[0].shape)
    assert not Hashes.of_arrays(np.stack([x, poster]) for x in clips).ties().size


def test_a_given_split_is_kept_and_its_shared_frames_are_counted(cli, tmp_path):
    for label in "ab":
        x = act("idle", ord(label), frames=60)
        for start, split in (0, "train"), (5, "test"), (30, "test"), (45, "train"):
            save(tmp_path / "data" / split / label / str(start), x[start : start + 10])
    message = "2 of these clips equal a training clip, or share frames with one"
    run, data = tmp_path / "run", tmp_path / "data"
    assert message in cli("train", data, *COCO, "--out", run, *TINY_OPTIONS)
    assert Run(run).split["test"] == [f"test/{c}/{n}" for c in "ab" for n in (5, 30)]
    assert message in cli(
        "evaluate", run, shutil.copytree(data / "test", tmp_path / "new")
    )


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 3), st.sampled_from([None, *"pqrst"]), st.integers(0, 60)
        ),
        min_size=1,
        max_size=40,
    ),
    st.integers(0, 9),
)
def test_holding_out_keeps_every_class_and_leaks_only_where_it_says(rows, seed):
    y, groups, starts = map(np.array, zip(*rows, strict=True))
    recording = act("idle", frames=64)[None]
    hashes = Hashes.of_arrays(recording[:, start : start + 3] for start in starts)
    out = hold_out(y.tolist(), groups.tolist(), hashes, 0.2, seed)
    kept = ~(out.held | out.gap)
    assert set(y[kept]) == set(y)
    assert set(y[out.held]) == set(y) - set(out.whole)
    assert (abs(starts[kept][:, None] - starts[out.held]) > 2).all()
    grouped = out.held & ~np.isin(y, out.in_blocks)
    assert (set(groups[grouped]) - {None}).isdisjoint(groups[kept])


def test_holding_out_of_100_000_clips_in_50_000_groups():
    """Going through all clips for each group would take minutes."""
    clips = np.arange(100_000)
    hashes = Hashes(clips, clips[:0], clips[:0])
    out = hold_out((clips % 7).tolist(), [f"s{n // 2}" for n in clips], hashes, 0.2)
    assert out.held.sum() == 20_000
    assert (out.held[::2] == out.held[1::2]).all()


@pytest.mark.parametrize("heading", ["actor", "Patient ID", "video", "mouse"])
def test_a_lists_groups(tmp_path, heading):
    rows = [(n, "ab"[n % 2], n // 4, "hall") for n in range(20)]
    path = write_list(
        tmp_path, ["path", "label", heading, "place"], [(str(n), *r) for n, *r in rows]
    )
    if heading == "mouse":
        assert "Not used: column 'mouse' (0, 1, 2 and 2 more)" in opened(path).notes
    data = opened(path, group_from="Mouse" if heading == "mouse" else None)
    assert len({int(name) // 4 for name in data.test.names}) == 1
    assert len(data.test) == 4
    assert "Not used: column 'place' (hall)" in data.notes


@pytest.mark.parametrize("heading", ["split", "phase", "what for"])
def test_a_lists_splits(tmp_path, heading):
    rows = [(str(n), "ab"[n % 2], "Test" if n < 3 else "training") for n in range(9)]
    path = write_list(tmp_path, ["file", "kind", heading], rows)
    assert opened(path, class_from="kind").test.names == ["0", "1", "2"]
    assert "seed 0" in opened(path, class_from="kind", split_from="none").description
    with pytest.raises(ReadError, match=r"no column or folder level 'sort'.*'kind'"):
        opened(path, class_from="sort")


def test_a_lists_subfolders_are_groups_too(tmp_path):
    rows = [
        (f"clips/{c}/s{s}/{n}", c.upper()) for c in "ab" for s in range(5) for n in "12"
    ]
    data = opened(write_list(tmp_path, ["path", "label"], rows))
    assert parts(data.train, 2).isdisjoint(parts(data.test, 2))


def test_the_same_names_under_every_folder_are_ambiguous(cli, tmp_path):
    names = [f"{s}/{c}/{n}" for s in ("s1", "s2", "s3") for c in "ab" for n in "123"]
    data, run = write(tmp_path / "data", names[3:]), tmp_path / "run"
    output = cli("train", data, *COCO, "--out", run, status=1)
    assert "--class-from 1 for folder level 1 (s1, s2, s3)" in output
    assert "--class-from 2 for folder level 2 (a, b)" in output
    cli("train", data, *COCO, "--out", run, "--class-from", 2, *TINY_OPTIONS)
    split = Run(run).split
    assert Recognizer.load(run).classes == ["a", "b"]
    assert {n[:2] for n in split["train"]}.isdisjoint(n[:2] for n in split["test"])
    assert f"on {len(split['test'])} clips" in cli("evaluate", run, data)
    cli("train", data, "--out", run, "--resume")


def test_nothing_in_a_folder_is_dropped_in_silence(tmp_path):
    write(tmp_path, [f"{label}/{n}" for label in "abc" for n in range(3)] + ["loose"])
    writers.dump(tmp_path / "b" / "settings.json", {"camera": "front", "version": 1})
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "0.npz").write_text("")
    write(tmp_path / ".old", ["0"])
    writers.openpose(tmp_path / "e", *writers.crowd(1, 4, 25))
    write(tmp_path, ["e/more/0"])
    data = opened(tmp_path)
    assert data.classes == ["a", "b", "c", "e"]
    assert len(data["all"]) == 11
    assert {note for note in data.notes if note.startswith("Not used")} == {
        "Not used: JSON files without keypoints: b/settings.json",
        "Not used: files with other endings: d/0.npz",
        "Not used: folders without clips: d",
        "Not used: hidden folders: .old",
        "Not used: clips outside any folder: loose.npy",
    }


def test_a_list_in_a_folder_names_what_it_lacks(tmp_path):
    write_list(write(tmp_path, ["more/0"]), ["path", "label"], [("0", "a"), ("1", "b")])
    assert "Not used: files that the list lacks: more/0.npy" in opened(tmp_path).notes


def test_composed_and_decomposed_names_are_one(tmp_path):
    names = [unicodedata.normalize(form, "séance") for form in ("NFC", "NFD")]
    rows = [(str(n), label) for n, label in enumerate([*names, "tea", "tea"])]
    data = opened(write_list(tmp_path / "list", ["path", "label"], rows))
    assert data.classes == [names[0], "tea"]
    model = Recognizer.load(train(data, tmp_path / "run", TINY).path)
    other = write(tmp_path / "other", [f"{names[1]}/0", "tea/0"])
    assert evaluate(model, opened(other)["all"]).y.tolist() == [0, 1]


def test_numbered_folders_are_no_class_indices(cli, trained, tmp_path):
    output = cli("evaluate", trained, write(tmp_path, ["0/a", "1/a"]), status=1)
    assert "names of the classes do not match" in output


def test_ntu_names_count_wherever_the_files_lie(generated, tmp_path):
    def spread(root, folders):
        for index, path in enumerate(sorted(generated.glob("*.skeleton"))):
            (folder := root / folders[index % 2]).mkdir(parents=True, exist_ok=True)
            (folder / path.name).symlink_to(path)
        return root

    with pytest.warns(UserWarning, match="missing_skeletons"):
        data = Splits.open(spread(tmp_path / "1", ["part1", "part2"]))
    assert data.test.names == Splits.open(generated).test.names
    assert "part1, part2" in data.notes[-1]
    own = Splits.open(tmp_path / "1", class_from=1)
    assert (own.classes, "by subject" in own.description) == (["part1", "part2"], True)
    given = Splits.open(spread(tmp_path / "2", ["train", "test"]))
    assert (given.classes, len(given.test)) == (data.classes, 90)


@pytest.mark.parametrize("out", ["found.csv", "walk/found.csv", "walk/found.json"])
def test_predictions_are_labels_only_if_named(cli, trained, tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    data = actors.folders(tmp_path / "data", 2)
    (data / "idle").rename(data / "renamed")
    for _ in range(2):
        cli("predict", trained, "data", "--out", data / out, "--overwrite")
    assert "renamed" in opened(data).classes
    assert f"Not used: predictions: {out}" in opened(data).notes
    if out.endswith("csv"):
        assert opened(data / out).classes == list(actors.ACTIONS)


def test_evaluate_scores_the_runs_test_clips_or_all_new_ones(cli, trained, tmp_path):
    assert "on 20 clips" in cli(
        "evaluate", trained, actors.folders(tmp_path / "new", 5, seed=50)
    )

    moved = shutil.copytree(trained.with_name("clips"), tmp_path / "moved")
    save(moved / "walk" / "later", act("walk", 70))
    output = cli("evaluate", trained, moved, "--out", tmp_path / "scored")
    assert "came after the run, and are not scored: walk/later" in output
    assert Run(tmp_path / "scored").scores().names == Run(trained).split["test"]

    alone = shutil.copy(trained / "model.safetensors", tmp_path)
    assert "on 9 clips" in cli("evaluate", alone, moved)


def test_a_run_resumes_on_the_split_that_it_stored(tmp_path):
    data = actors.folders(tmp_path / "data", 5)
    run = train(opened(data), tmp_path / "run", TINY.changed(validation=0.3))
    names = run.scores().names, run.scores("validation").names
    assert names == (run.split["test"], run.split["validation"])
    (run.path / "metrics.json").unlink()
    other = Splits(
        *(SkeletonFolder(data, s, layout="coco17", seed=3) for s in ("train", "test"))
    )
    assert other.test.names != names[0]
    assert train(other, run.path, resume=True).scores().names == names[0]
    save(data / "walk" / "later", act("walk", 70))
    with pytest.raises(ValueError, match="clips or their labels differ"):
        train(data, run.path, resume=True)


def test_the_last_lines_name_the_worst_class(cli, trained, tmp_path):
    actors.folders(tmp_path / "data", 9, actions=["walk", "wave"], seed=50)
    save(tmp_path / "data" / "crouch" / "mislabelled", act("walk", 70))
    output = cli("evaluate", trained, tmp_path / "data", "--out", tmp_path / "out")
    assert output.endswith(
        "Mean over classes: 66.67%; the worst is crouch, with 0.00%\n"
    )
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["mean_class_accuracy"] == pytest.approx(2 / 3)
