import numpy as np
import pytest

from pyg_skeleton._utils.files import ReadError
from pyg_skeleton.datasets import Splits
from tests import actors

HEADER = "path,label,start,end"


@pytest.fixture
def opened(tmp_path):
    for seed, name in enumerate("abc"):
        actors.save(tmp_path / name, actors.act("walk", seed, 100))
    actors.save(tmp_path / "nobody", np.zeros((100, 17, 2)))

    def open_list(*lines, **options):
        (tmp_path / "events.csv").write_text("\n".join(lines), "utf-8")
        return Splits.open(tmp_path / "events.csv", layout="coco17", **options)

    return open_list


def events(data):
    whole = data["all"]
    return {
        name: [(data.classes[n], a, b) for n, a, b in whole.events(name).tolist()]
        for name in whole.names
    }


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, "a.npy,sit,10,19", "a.npy,sit,20,34", "b.npy,,,"],
        [HEADER, "b.npy", "a.npy,sit,20.0,34.0", "", "a.npy,sit,10,19"],
        [
            "Takes",
            "File;Action;First frame;Last frame",
            "a.npy;sit;10;19",
            "a.npy;sit;20;34",
            "b.npy;;;",
        ],
        [HEADER, "a.npy,sit,0:01,00:02", "a.npy,sit,0:02,0:03.5", "b.npy,,,"],
        [
            "path;label;start_seconds;end_seconds",
            "a.npy;sit;1;2",
            "a.npy;sit;2;3,5",
            "b.npy",
        ],
        [
            "path,label,Onset (ms),Offset (ms)",
            "a.npy,sit,1000,2000",
            "a.npy,sit,2000,3500",
            "b.npy",
        ],
    ],
)
def test_forms_of_a_list_give_the_same_events(opened, lines):
    data = opened(*lines, fps=10)
    assert events(data) == {"a": [("sit", 10, 20), ("sit", 20, 35)], "b": []}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.npy,sit,30,20", "line 3 ends at 20, before it starts at 30"),
        ("a.npy,sit,90,100", "line 3: 90 to 100 is outside .* frames 0 to 99"),
        ("a.npy,wave,9,20", "line 2 and line 3 overlap: both have frame 9"),
        ("a.npy,sit,20.5,30", "line 3: 'start' is '20.5', which is not a frame"),
        ("a.npy,sit,-1,30", "line 3: 'start' is '-1'"),
        ("a.npy,sit,20,", "line 3: 'end' is ''"),
        ("a.npy,sit,20,0:30", "line 3 mixes a frame number with a time"),
        ("a.npy,sit,0:01,0:02", "line 3 has times.*--fps"),
        ("a.npy,,20,30", "line 3 has a start or an end, and no label"),
    ],
)
def test_bad_rows_are_named(opened, row, cause):
    with pytest.raises(ReadError, match=f"events.csv: {cause}"):
        opened(HEADER, "a.npy,sit,0,9", row)


def test_frames_are_numbered_as_in_the_file(opened, tmp_path):
    actors.tracks(tmp_path / "fifth", (range(100, 200, 5), actors.act("wave")))
    data = opened(HEADER, "fifth.json,wave,112,130")
    assert events(data) == {"fifth": [("wave", 3, 7)]}
    assert data["all"].recording(0).frames[3:7] == range(115, 135, 5)


def test_a_recording_stays_whole(opened):
    rows = [f"{n}.npy,{c},{a},{a + 9}" for n in "abc" for c, a in [("x", 0), ("y", 50)]]
    for way in "detect", "cut":
        data = opened(HEADER, *rows, events=way)
        train, test = ({n[0] for n in own.names} for own in (data.train, data.test))
        assert len(test) == 1
        assert train == set("abc") - test
    with pytest.raises(ReadError, match="line 3 puts a in test"):
        opened(f"{HEADER},split", "a.npy,x,0,9,train", "a.npy,x,20,29,test")


def test_subjects_who_share_a_recording_stay_together(opened):
    rows = "a.npy,x,0,9,s1", "a.npy,x,20,29,s2", "b.npy,x,0,9,s2", "c.npy,x,0,9,s3"
    whole = opened(f"{HEADER},subject", *rows)["all"]
    assert whole.subject("a") == whole.subject("b") != whole.subject("c")


def test_cut_clips_have_the_listed_frames(opened):
    data = opened(HEADER, "a.npy,sit,10,19", "a.npy,wave,40,44", events="cut")
    first, second = data["all"]
    assert (first.name, second.name, int(second.y)) == ("a@10-19", "a@40-44", 1)
    assert np.array_equal(second.dense()[0], actors.act("walk", 0, 100)[40:45])


def test_starts_and_ends_can_be_ignored(opened):
    rows = HEADER, "a.npy,sit,500,599", "b.npy,wave,700,799"
    with pytest.raises(ReadError, match="--events ignore"):
        opened(*rows)
    assert [c.num_frames for c in opened(*rows, events="ignore")["all"]] == [100, 100]


def test_events_of_nobody_are_named_and_left_out(opened):
    with pytest.warns(UserWarning, match="nobody: nobody, on line 3, 4"):
        data = opened(HEADER, "a.npy,x,0,9", "nobody.npy,x,0,9", "nobody.npy,x,20,29")
    assert events(data) == {"a": [("x", 0, 10)]}


def test_each_track_has_its_own_events(opened, tmp_path):
    near, far = (actors.act("idle", frames=40, at=at) for at in (500, 1500))
    actors.tracks(tmp_path / "two", (range(40), near), (range(10, 40), far[10:]))
    header, rows = f"{HEADER},person", ["two.json,x,12,20,1", "two.json,y,15,25,0"]
    expected = {"two#0": [("y", 15, 26)], "two#1": [("x", 2, 11)]}
    assert events(opened(header, *rows)) == expected
    with pytest.raises(ReadError, match=r"line 4 names the track '7'.*0, 1"):
        opened(header, *rows, "two.json,y,30,35,7")
