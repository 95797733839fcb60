import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout
from pyg_skeleton.io import ReadError, read
from tests.helpers import ntu_text, walker

ID = 72057594037932358


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("io")

    def write_and_read(text, name="clip.skeleton"):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(folder / name)

    return write_and_read


def alone(track):
    return [[(ID, pose)] for pose in track]


def together(*tracks):
    return [list(enumerate(poses, ID)) for poses in zip(*tracks, strict=True)]


def assert_people(clip, *tracks):
    np.testing.assert_array_equal(clip.dense(), np.stack(tracks))


def test_one_person(read_text, ntu):
    clip = read_text(ntu_text(alone(walker(3))))
    assert_people(clip, walker(3))
    assert (clip.layout, clip.name) == (ntu, "clip")
    assert clip.confidence.all()


def test_nobody_in_the_first_frames(read_text):
    clip = read_text(ntu_text([[]] * 10 + alone(walker(5))))
    assert clip.dense_confidence().amax(-1).tolist() == [[0] * 10 + [1] * 5]
    centred = T.Center()(clip).dense()[0]
    np.testing.assert_allclose(centred[10:], walker(5) - walker(5)[0, 1])
    assert not centred[:10].any()


@pytest.mark.parametrize("frames", [0, 4])
def test_nobody_at_all(read_text, frames):
    assert read_text(ntu_text([[]] * frames)).dense().shape == (
        0,
        max(frames, 1),
        25,
        3,
    )


def test_bodies_that_swap_places_keep_their_tracks(read_text):
    fast, slow = walker(20, 0.1), walker(20, 0.02, seed=1)
    frames = [bodies[:: (-1) ** t] for t, bodies in enumerate(together(slow, fast))]
    assert float(ID) == float(ID + 1)
    assert_people(read_text(ntu_text(frames)), fast, slow)


def test_the_moving_person_comes_first(read_text):
    still, moving, second = 2 * walker(20, 0), walker(20, seed=1), walker(20, 0.01, 2)
    assert_people(read_text(ntu_text(together(still, moving))), moving, still)
    assert_people(read_text(ntu_text(together(still, second, moving))), moving, second)


def test_brief_and_wide_bodies_are_dropped(read_text):
    person, table = walker(40), walker(40, 0.2, seed=1) * [1, 0.1, 1]
    frames = together(table, person)
    for t, pose in enumerate(walker(11, 0.5, seed=2)):
        frames[t].append((ID + 7, pose))
    assert_people(read_text(ntu_text(frames)), person)


def test_a_person_lying_down_beats_a_still_body(read_text):
    lying = walker(20)[..., [1, 0, 2]]
    clip = read_text(ntu_text(together(walker(20, 0), lying)))
    np.testing.assert_array_equal(clip.dense()[0], lying)


def test_a_person_with_a_new_id_and_one_with_a_gap(read_text):
    track = walker(40)
    frames = [[(ID + (t >= 20), pose)] for t, pose in enumerate(track)]
    frames[5], track[5] = [], 0
    assert_people(read_text(ntu_text(frames)), track)


def test_nan_and_zero(read_text):
    assert_people(read_text(ntu_text(alone(walker(2)), image="NaN")), walker(2))
    track = walker(2)
    track[0, 3, 1], track[1, 4], track[1, 5, :2] = np.nan, 0, 0
    clip = read_text(ntu_text(alone(track)))
    assert (clip.dense_confidence()[0] == 0).nonzero().tolist() == [[0, 3], [1, 4]]
    assert clip.x.isfinite().all()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\r\n", "\n").rstrip(),
        lambda text: text.replace("\r\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("\r\n", " \r\n \r\n"),
    ],
)
def test_files_as_editors_save_them(read_text, resave):
    text = resave(ntu_text(alone(walker(2))))
    assert_people(read_text(text, "CLIP.SKELETON"), walker(2))


@pytest.mark.parametrize(
    ("line", "change", "message"),
    [
        (10, lambda line: line + " 7", "line 10: a joint has 13 fields"),
        (10, lambda line: "x" + line, "line 10: .* is not three numbers"),
        (3, lambda line: line + " 7", "line 3: a body's header has 11 fields"),
        (4, lambda line: "24", "line 4: expected 25 joints"),
        (2, lambda line: "-1", "line 2: expected the number of bodies"),
        (1, lambda line: "1", "line 30: text follows"),
        (1, lambda line: "3", "line 57: the file is cut off"),
        (1, lambda line: "1000000000", "1,000,000,000 frames is over the limit"),
        (57, lambda line: line[:30], r"line 57: a joint has \d fields"),
    ],
)
def test_errors_name_the_file_and_line(read_text, line, change, message):
    lines = ntu_text(alone(walker(2))).splitlines()
    lines[line - 1] = change(lines[line - 1])
    with pytest.raises(ReadError, match=rf"clip\.skeleton: {message}"):
        read_text("\n".join(lines))


@given(cut=st.integers(0, 2000))
def test_a_cut_file_is_always_an_error(read_text, cut):
    text = ntu_text(alone(walker(2))).rstrip()
    with pytest.raises(ReadError, match=r"clip\.skeleton: line \d+"):
        read_text(text[: -1 - 2 * cut])


@given(place=st.integers(0, 4000), byte=st.integers(0, 255))
def test_a_changed_byte_gives_our_error_or_a_clip(read_text, place, byte):
    content = bytearray(ntu_text(together(walker(2), walker(2, seed=1))).encode())
    content[place] = byte
    try:
        clip = read_text(bytes(content))
    except ReadError:
        return
    assert clip.x.isfinite().all()
    assert clip.num_frames == 2


def test_nw_ucla(read_text):
    track = walker(3)[:, :20]
    clip = read_text(json.dumps({"skeletons": [[], *track.tolist()]}), "clip.json")
    assert clip.layout == Layout.named("ucla20")
    assert clip.dense()[0, 1:].equal(torch.from_numpy(track))
    assert not clip.dense_confidence()[0, 0].any()
    for text, message in [
        (json.dumps({"skeletons": walker(3).tolist()}), "frame 0 .* not 20 joints"),
        ('{"frames": []}', "'skeletons'"),
        ('{"skeletons": [[', "line 1"),
    ]:
        with pytest.raises(ReadError, match=rf"clip\.json: .*{message}"):
            read_text(text, "clip.json")


def test_an_unknown_format_is_refused(read_text):
    with pytest.raises(ReadError, match=r"clip\.avi"):
        read_text("", "clip.avi")


def test_two_people_who_both_get_new_ids(read_text):
    left, right = walker(80, 0.004), walker(80, 0.003, seed=1) + np.float32([2, 0, 0])
    left[40:, :, 0], right[:50, :, 0] = left[40, :, 0], right[50, :, 0]
    frames = [
        [(1 + 2 * (t >= 40), left[t]), (2 + 2 * (t >= 50), right[t])] for t in range(80)
    ]
    assert_people(read_text(ntu_text(frames)), left, right)


def test_a_jittery_ghost_does_not_outrank_a_quiet_person(read_text):
    person = walker(80, 0.001)
    frames = alone(person)
    for t, pose in enumerate(walker(12, 0.014, seed=1)):
        frames[t].insert(0, (ID + 1, pose))
    np.testing.assert_array_equal(read_text(ntu_text(frames)).dense()[0], person)
