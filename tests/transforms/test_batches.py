"""Transforms on many clips at once, against the same on each clip."""

from dataclasses import dataclass

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, SkeletonData
from pyg_skeleton.transforms import running, toolboxes
from pyg_skeleton.transforms.running import Dense, through, through_all
from tests.helpers import random_clip

NTU = Layout.named("ntu25")
FIXED = [
    *(T.DropUnsureJoints(0.6), T.MainPeople(2), T.DropEmptyFrames(), T.Center()),
    *(T.Center("each"), T.AlignAxes(), T.NormalizeScale(), T.NormalizeRange()),
    *(T.Crop(4), T.Crop(0.6), T.Resample(5), T.Resample(7, "nearest"), T.Loop(6)),
    *(T.FitLength(6), T.FitLength(6, "zeros"), T.Flip(), toolboxes.TiltAxes()),
    *(
        T.Streams("joint_motion"),
        T.Streams("bone"),
        toolboxes.ToolboxStream("bone_motion"),
    ),
]
RANDOM = [
    *(T.RandomRotate(30), T.RandomScale((0.5, 2)), T.RandomShear(0.3), T.RandomFlip()),
    *(T.RandomCrop(5), T.RandomCrop((0.3, 0.8)), T.RandomResample(4)),
    *(T.RandomWarp(), T.RandomDropJoints(0.3), T.RandomDrift()),
]


def patchy(people, frames):
    """With joints, frames and at times whole people that are unsure or missing."""
    confidence = torch.rand(people, frames, 25) * (torch.rand(people, frames, 1) > 0.3)
    confidence *= torch.rand(people, 1, 1) + 0.4
    return SkeletonData.from_dense(
        torch.randn(people, frames, 25, 3), NTU, 0, confidence
    )


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("step", FIXED, ids=repr)
@given(
    sizes=st.lists(
        st.tuples(st.integers(0, 3), st.integers(1, 9)), min_size=1, max_size=5
    ),
    later=st.sampled_from(FIXED),
)
def test_padding_changes_no_result(step, sizes, later):
    clips, steps = (
        [Dense.of(patchy(*size)) for size in sizes],
        [step, later, T.Center()],
    )
    for out, clip in zip(through_all(steps, clips), clips, strict=True):
        expected = through(steps, clip)
        if len(out.x) or len(expected.x):
            torch.testing.assert_close(out[:2], expected[:2])


@pytest.mark.parametrize("step", RANDOM, ids=repr)
def test_each_clip_has_its_own_draw(step):
    clip = random_clip(NTU, frames=20)
    stacked = (own.expand(24, *own.shape) for own in Dense.of(clip)[:2])
    for out in (
        step.apply(*stacked, NTU)[0],
        [own.x for own in step(Batch.from_data_list([clip] * 24)).to_data_list()],
    ):
        sums = {round(own.flatten()[0].item() + own.sum().item(), 3) for own in out}
        assert len(sums) >= (2 if isinstance(step, T.RandomFlip) else 5)


def test_random_frames_stay_within_their_clip():
    clips = [Dense.of(random_clip(NTU, frames=n)) for n in (1, 3, 10, 40) * 20]
    for step in T.RandomCrop((0.5, 1.0)), T.RandomResample(6):
        for out, clip in zip(through_all([step], clips), clips, strict=True):
            frames = (out.x[0, :, None] == clip.x[0]).all(-1).all(-1).nonzero()[:, 1]
            assert len(frames) == out.x.size(1) >= min(6, clip.x.size(1) // 2)
            assert (frames.diff() >= 0).all()


def test_a_batch_stays_a_batch():
    clips = [random_clip(NTU, 1 + n % 2, 3 + n, y=n, name=str(n)) for n in range(4)]
    batch, transform = Batch.from_data_list(clips), T.Compose([T.Center(), T.Crop(0.7)])
    out, expected = transform(batch), Batch.from_data_list(list(map(transform, clips)))
    for key in "x", "confidence", "batch", "ptr", "y":
        torch.testing.assert_close(out[key], expected[key])
    torch.testing.assert_close(out[2].dense(), expected[2].dense())
    assert batch[2].x.equal(clips[2].x)


def test_a_users_transform_takes_batches_only_if_it_says_so():
    shapes = []

    @dataclass
    class Watch(T.Center):
        def apply(self, x, confidence, layout):
            shapes.append(x.shape[:-2])
            return x, confidence

    class Declared(Watch):
        takes_batches = True

    batch = Batch.from_data_list([random_clip(NTU, 1, 3), random_clip(NTU, 2, 5)])
    T.Compose([Watch(), Declared()])(batch)
    assert shapes == [(1, 3), (2, 5), (2, 2, 5)]


def test_one_long_clip_does_not_pad_the_others(monkeypatch):
    monkeypatch.setattr(running, "MAX_PADDING", 0)
    clips = [Dense.of(random_clip(NTU, frames=n)) for n in (2, 3, 900, 2, 4, 3, 2, 3)]
    out = through_all([T.Center()], clips)
    torch.testing.assert_close(
        [c.x for c in out], [through([T.Center()], c).x for c in clips]
    )
    storages = {
        c.x.untyped_storage().data_ptr(): c.x.untyped_storage().nbytes() for c in out
    }
    assert sum(storages.values()) <= 4 * sum(clip.x.nbytes for clip in clips)


@pytest.mark.parametrize(
    "step", [T.Resample(6), T.Flip(), T.DropEmptyFrames()], ids=repr
)
def test_an_attribute_of_the_nodes_never_goes_stale(step):
    clip = random_clip(NTU)
    clip.speed = torch.rand(clip.num_nodes)
    assert T.Center()(clip).speed.equal(clip.speed)
    for data in clip, Batch.from_data_list([clip, clip]):
        with pytest.raises(ValueError, match="speed"):
            step(data)
