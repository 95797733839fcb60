"""An untrained detector, which finds events all over random keypoints."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import pyg_skeleton.transforms as T
from pyg_skeleton import Detector, Recognizer
from pyg_skeleton.data import Rate
from pyg_skeleton.io import from_frames
from pyg_skeleton.models import CausalGCN
from pyg_skeleton.nn import RecentFrames
from pyg_skeleton.prediction import Thresholds
from pyg_skeleton.prediction import detector as detector_module
from pyg_skeleton.prediction.events import Decoder
from pyg_skeleton.prediction.feed import Feed
from pyg_skeleton.runs.member import Member
from tests.helpers import AWKWARD, randomize


@cache
def untrained():
    torch.manual_seed(1)
    network = randomize(CausalGCN(AWKWARD, 2, 8, (4, 8), depth=3, delay=3))
    thresholds = Thresholds(1, min_probability=0)
    member = Member(network, [T.CausalStreams()])
    detector = Detector([member], ["a", "b"], 2, thresholds, Rate(1, 30))
    active = 1 - probabilities(detector, people(0, 1, 200))[:, 0]
    end, start = np.quantile(active[active > 0.01], [0.3, 0.5]).tolist()
    detector.thresholds = replace(thresholds, start=start, end=end)
    return detector


def people(seed, count, frames):
    """They come and go, and lose joints."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, frames, 7, 2)) + 9 * rng.normal(size=(count, 1, 1, 2))
    x[rng.random(x.shape[:3]) < 0.1] = np.nan
    x[(rng.random((count, frames)) < 0.06).cumsum(1) % 2 == 1] = np.nan
    return x.astype(np.float32)


def probabilities(detector, x):
    feed = Feed(detector.scorer(), 2, 1)
    return np.concatenate(
        [feed.push(np.nan_to_num(x), np.isfinite(x[..., 0])), feed.finish()]
    )


def live(detector, frames):
    return [e for frame in frames for e in detector.update(frame)] + detector.flush()


@given(
    st.integers(0, 99),
    st.integers(1, 3),
    st.integers(1, 90),
    st.sampled_from([30, 12, 50]),
)
def test_update_gives_exactly_the_events_of_detect(seed, count, length, fps):
    detector, x, rng = (
        untrained(),
        people(seed, count, length),
        np.random.default_rng(0),
    )
    frames = [
        rng.permutation(own[np.isfinite(own).any((1, 2))]) for own in x.swapaxes(0, 1)
    ]
    detector.reset(fps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detector_module, "CHUNK_NODES", 1)
        whole = detector.detect(from_frames(frames, AWKWARD, "xy", fps=fps))
    assert live(detector, frames) == whole
    detector.reset()
    assert live(detector, frames) == detector.detect(x)


def test_an_event_comes_as_soon_as_its_look_ahead_allows():
    detector, (x,) = untrained(), people(3, 1, 300)
    detector.reset()
    delays, labels = [], []
    for number, frame in enumerate(x):
        delays += [number - event.last_frame for event in detector.update(frame)]
        labels.append(detector.label)
    assert len(delays) > 10
    assert set(delays) == {detector.look_ahead + 1}
    detector.flush()
    busy = {
        t for e in detector.detect(x) for t in range(e.first_frame, e.last_frame + 1)
    }
    shown = labels[detector.look_ahead :]
    assert [own is not None for own in shown] == [t in busy for t in range(len(shown))]


def test_a_frame_depends_on_none_past_its_look_ahead():
    detector, x = untrained(), np.random.default_rng(0).normal(size=(1, 60, 7, 2))
    changed = np.concatenate([x[:, :40], -x[:, 40:]], 1)
    differs = (
        np.abs(probabilities(detector, x) - probabilities(detector, changed)) > 1e-9
    )
    assert np.flatnonzero(differs.any(1))[0] == 40 - detector.look_ahead


def test_place_size_and_absent_people_change_nothing():
    detector, x = untrained(), people(5, 1, 80).astype(float)
    moved = np.concatenate([np.nan * x, 250 * x + [1000, -300]])
    assert np.allclose(probabilities(detector, x), probabilities(detector, moved))
    assert detector.detect(np.nan * x) == live(detector, [[]] * 50) == []


def test_memory_is_flat():
    def peak(frames):
        x = np.broadcast_to(np.float32(np.nan), (frames, 7, 2))
        tracemalloc.start()
        untrained().detect(x)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(10)
    assert peak(60_000) < 1.2 * peak(6000)


def test_recent_frames_and_a_linear_map_are_a_causal_convolution():
    x, weight = torch.randn(2, 20, 4, 3), torch.randn(5, 3, 3)
    layer, memory = RecentFrames(3, dilation=4), {}
    padded = F.pad(x.permute(0, 3, 1, 2), (0, 0, 8, 0), "replicate")
    expected = F.conv2d(padded, weight[..., None], dilation=4).permute(0, 2, 3, 1)
    torch.testing.assert_close(layer(x) @ weight.mT.flatten(1).t(), expected)
    parts = [layer(part, memory) for part in x.split([1, 2, 11, 6], 1)]
    assert torch.cat(parts, 1).equal(layer(x))


def test_a_new_first_phase_starts_a_repetition():
    labels = [0, 1, 1, 2, 1, 2, 3, 1, 2, 6, 0, 4, 0]
    found = Decoder(2, Thresholds(min_frames=2)).push(np.eye(7)[labels])
    rows = [(own.start, own.stop, own.probabilities.round(2).tolist()) for own in found]
    assert rows == [(1, 7, [1, 0]), (7, 10, [0.67, 0.33])]


def test_it_loads_as_it_was_and_only_as_a_detector(tmp_path):
    detector, x = untrained(), people(0, 2, 100)
    detector.save(path := tmp_path / "model.safetensors")
    assert Detector.load(path).detect(x) == detector.detect(x) != []
    with pytest.raises(ValueError, match="holds a detector, and this needs a recog"):
        Recognizer.load(path)


def test_a_refused_frame_changes_nothing():
    detector, (x,) = untrained(), people(0, 1, 100)
    detector.reset()
    first = [e for frame in x[:50] for e in detector.update(frame)]
    with pytest.raises(ValueError, match="A frame of 'awkward'"):
        detector.update(x[0, :5])
    assert first + live(detector, x[50:]) == detector.detect(x)
