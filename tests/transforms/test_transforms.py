import pickle

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch
from torch_geometric.transforms import BaseTransform

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, SkeletonData
from tests.helpers import AWKWARD, CHAIN, random_clip

GEOMETRIC = [
    T.Center(),
    T.Center("each"),
    T.AlignAxes(),
    T.NormalizeScale(),
    T.NormalizeRange(),
]
FIXED = [
    *GEOMETRIC,
    T.Flip(),
    T.Resample(5),
    T.Resample(9, "nearest"),
    T.Loop(9),
    T.Crop(0.5),
    T.Streams(*T.STREAMS),
]
RANDOM = [T.RandomRotate(30), T.RandomScale((0.5, 2))]
ALL = [
    *FIXED,
    *RANDOM,
    T.RandomFlip(),
    T.RandomCrop((0.5, 1)),
    T.RandomResample(4),
    T.DropEmptyFrames(),
]


def patchy_clip(layout, channels=3):
    confidence = torch.rand(2, 6, layout.num_joints)
    confidence[confidence < 0.1] = 0
    return random_clip(layout, 2, 6, channels, confidence=confidence)


def numbered(frames):
    """A clip whose every value is its frame's number, from one."""
    x = torch.arange(1.0, frames + 1).view(-1, 1, 1).expand(-1, 3, 2)
    return SkeletonData.from_dense(x, CHAIN)


def numbers(clip):
    return clip.dense()[0, :, 0, 0].tolist()


@pytest.mark.parametrize("transform", ALL, ids=repr)
def test_contract(transform, ntu):
    assert isinstance(transform, BaseTransform)
    clip = patchy_clip(ntu)
    before = clip.clone()
    out = pickle.loads(pickle.dumps(transform))(clip)
    assert clip.x.equal(before.x)
    assert clip.confidence.equal(before.confidence)
    assert not out.x[out.confidence == 0].any()


@pytest.mark.parametrize("transform", ALL, ids=repr)
def test_degenerate_clips_stay_finite(transform, ntu):
    flat = torch.randn(4, 25, 3) * torch.tensor([1, 1, 0])
    for array in torch.randn(1, 25, 3), flat, torch.ones(4, 25, 3):
        out = transform(SkeletonData.from_dense(array, ntu))
        assert out.num_people == 1
        assert out.x.isfinite().all()
    assert (
        transform(SkeletonData.from_dense(torch.zeros(4, 25, 3), ntu)).num_people == 0
    )


@pytest.mark.parametrize("transform", FIXED, ids=repr)
def test_batches_and_stacked_tensors_equal_single_clips(transform, ntu):
    clips = [patchy_clip(ntu), patchy_clip(ntu)]
    alone = torch.stack([transform(clip).dense() for clip in clips])
    batch = transform(Batch.from_data_list(clips))
    torch.testing.assert_close(batch.dense(), alone.flatten(0, 1))

    x = torch.stack([clip.dense() for clip in clips])
    confidence = torch.stack([clip.dense_confidence() for clip in clips])
    torch.testing.assert_close(transform.apply(x, confidence, ntu)[0], alone)
    # Meta tensors have no values to branch on.
    assert (
        transform.apply(x.to("meta"), confidence.to("meta"), ntu)[0].shape
        == alone.shape
    )


@pytest.mark.parametrize(
    "transform", [*GEOMETRIC[:2], *GEOMETRIC[3:], *RANDOM], ids=repr
)
def test_2d_confidence_is_untouched(transform):
    clip = patchy_clip(Layout.named("coco17"), channels=2)
    out = transform(clip)
    assert out.confidence.equal(clip.confidence)
    assert not out.x[clip.confidence == 0].any()
    assert not out.x.equal(clip.x)


def test_center(ntu):
    confidence = torch.ones(2, 5, 25)
    confidence[0, [0, 3], 1] = 0
    clip = random_clip(ntu, 2, 5, confidence=confidence)
    x = clip.dense()
    torch.testing.assert_close(T.Center()(clip).dense()[1], x[1] - x[0, 1, 1])
    origins = x[0, [1, 1, 2, 2, 4], 1:2]
    torch.testing.assert_close(T.Center("each")(clip).dense()[1], x[1] - origins)


def test_center_without_the_origin_joint():
    clip = random_clip(CHAIN, frames=1, confidence=[[[0, 1, 1]]])
    torch.testing.assert_close(T.Center()(clip).x[1:], clip.x[1:] - clip.x[1:].mean(0))


def test_align_axes_undoes_any_rotation(ntu):
    clip = random_clip(ntu, 2)
    out = T.AlignAxes()(clip)
    pose = out.dense()[0, 0]
    up = F.normalize(pose[1] - pose[0], dim=0)
    torch.testing.assert_close(up, torch.tensor([0.0, 0, 1]))
    assert (pose[8] - pose[4])[0] > 0
    assert abs((pose[8] - pose[4])[1]) < 1e-5
    # A rotation, not a reflection.
    torch.testing.assert_close(out.x[:3].det(), clip.x[:3].det())
    for turn in [-1.0, -1, 1], [1.0, -1, -1]:
        facing_away = SkeletonData.from_dense(out.dense() * torch.tensor(turn), ntu)
        torch.testing.assert_close(T.AlignAxes()(facing_away).x, out.x)
    torch.testing.assert_close(T.AlignAxes()(T.RandomRotate(180)(clip)).x, out.x)
    with pytest.raises(ValueError, match="spine"):
        T.AlignAxes()(random_clip(CHAIN))


def test_normalisations(ntu):
    clip = patchy_clip(ntu)
    millimetres = clip.clone()
    millimetres.x = 1000 * clip.x
    for transform in T.NormalizeScale(), T.NormalizeRange():
        torch.testing.assert_close(transform(millimetres).x, transform(clip).x)
    millimetres.x = (clip.x + 50) * clip.confidence.sign()[:, None]
    out = T.NormalizeRange()(millimetres).x
    torch.testing.assert_close(out.amin(0), -torch.ones(3))
    torch.testing.assert_close(out.amax(0), torch.ones(3))


def test_rotation_keeps_distances_and_its_own_axis(ntu):
    clip = random_clip(ntu, 2)
    out = T.RandomRotate((0, 90, 0))(clip)
    torch.testing.assert_close(out.x @ out.x.t(), clip.x @ clip.x.t())
    assert out.x[:, 1].equal(clip.x[:, 1])
    with pytest.raises(ValueError, match="12 channels"):
        T.RandomRotate(9)(T.Streams(*T.STREAMS)(clip))


def test_flip_raises_the_other_wrist(ntu):
    left, right = ntu.joints.index("left_wrist"), ntu.joints.index("right_wrist")
    x = torch.ones(1, 25, 3)
    x[0, left] = torch.tensor([-0.3, 2, 1])
    assert T.Flip()(SkeletonData.from_dense(x, ntu)).x[right].tolist() == pytest.approx(
        [0.3, 2, 1]
    )
    clip = patchy_clip(ntu)
    twice = T.Flip()(T.RandomFlip(p=1)(clip))
    assert twice.x.equal(clip.x)
    assert twice.confidence.equal(clip.confidence)
    assert T.RandomFlip(p=0)(clip).x.equal(clip.x)


@given(st.integers(1, 40), st.integers(1, 40))
def test_resample_matches_interpolate(length, num_frames):
    signal = torch.arange(1.0, length + 1).view(1, 1, -1)
    expected = F.interpolate(signal, num_frames, mode="linear").flatten().tolist()
    assert numbers(T.Resample(num_frames)(numbered(length))) == pytest.approx(
        expected, rel=1e-5
    )
    picked = numbers(T.RandomResample(num_frames)(numbered(length)))
    assert picked == sorted(picked)
    assert len(picked) == num_frames


def test_interpolation_does_not_blend_with_a_missing_joint():
    confidence = torch.ones(1, 4, 3)
    confidence[0, 2:, 0] = 0
    clip = SkeletonData.from_dense(torch.ones(1, 4, 3, 2), CHAIN, confidence=confidence)
    assert numbers(T.Resample(8)(clip)) == [1, 1, 1, 0, 0, 0, 0, 0]
    assert numbers(T.Resample(4)(clip)) == [1, 1, 0, 0]


def test_loop_and_crop():
    assert numbers(T.Loop(5)(numbered(3))) == [1, 2, 3, 1, 2]
    assert numbers(T.Loop(2)(numbered(3))) == [1, 2, 3]
    assert numbers(T.Crop(2)(numbered(6))) == [3, 4]
    assert numbers(T.Crop(0.5)(numbered(8))) == [3, 4, 5, 6]
    assert numbers(T.Crop(9)(numbered(2))) == [1, 2]
    assert {numbers(T.RandomCrop(4)(numbered(6)))[0] for _ in range(40)} == {1, 2, 3}


def test_empty_frames_and_people_are_dropped():
    x = torch.zeros(2, 6, 3, 2)
    x[0, 1:4], x[1, 5] = 1, 2
    clip = SkeletonData.from_dense(x, CHAIN)
    assert T.DropEmptyFrames()(clip).dense().shape[:2] == (2, 4)
    assert T.Crop(2)(clip).num_people == 1


@pytest.mark.parametrize("layout", [Layout.named("openpose18"), AWKWARD], ids=repr)
def test_streams_come_from_the_clips_layout(layout):
    clip = random_clip(layout, 2)
    x = clip.dense()
    bone = torch.stack(
        [x[:, :, v] - x[:, :, p] for v, p in enumerate(layout.parents)], 2
    )
    motion = [torch.cat([s[:, 1:] - s[:, :-1], 0 * s[:, :1]], 1) for s in (x, bone)]
    expected = [x, bone, *motion]
    for name, stream in zip(T.STREAMS, expected, strict=True):
        torch.testing.assert_close(T.Streams(name)(clip).dense(), stream)
    stacked = T.Streams(*T.STREAMS)(clip).dense()
    torch.testing.assert_close(stacked, torch.cat(expected, -1))


def test_no_spike_where_a_second_person_appears(ntu):
    x = 100 + 0.1 * torch.rand(2, 8, 25, 3)
    x[1, :4] = 0
    x[1, 5, 7] = torch.nan
    pipeline = T.Compose(
        [T.Resample(13), T.Streams("bone", "joint_motion", "bone_motion")]
    )
    assert 0 < pipeline(SkeletonData.from_dense(x, ntu)).x.abs().max() < 0.2


def test_skeleton_graph():
    clips = [random_clip(CHAIN, 2, 3), random_clip(AWKWARD, 1, 2)]
    batch = Batch.from_data_list([T.SkeletonGraph()(clip) for clip in clips])
    assert batch.validate()
    assert batch.frame.bincount().tolist() == [3] * 6 + [7] * 2
    assert batch.person.bincount().tolist() == [9, 9, 14]
    assert batch.degree_centrality[:6].tolist() == [0.5, 1, 0.5] * 2
    assert batch.degree[-7:].equal(AWKWARD.degree)

    edges, temporal = batch.edge_index, batch.edge_type == 3
    assert batch.person[edges[0]].equal(batch.person[edges[1]])
    assert batch.frame[edges].diff(dim=0).abs().flatten().equal(temporal.long())
    assert not batch.joint[edges[:, temporal]].diff(dim=0).any()
    assert temporal.sum() == 2 * (2 * 2 * 3 + 7)
    assert (~temporal).sum() == 6 * 7 + 2 * 17
    assert T.SkeletonGraph().num_edge_types == 4


def test_a_graph_cannot_go_stale():
    with pytest.raises(ValueError, match="before 'SkeletonGraph'"):
        T.Resample(3)(T.SkeletonGraph()(random_clip(CHAIN)))


@pytest.mark.parametrize(
    ("source", "joints"),
    [
        (
            "mediapipe33",
            [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28],
        ),
        ("body25", [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11]),
        ("openpose18", [0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10]),
        ("halpe26", range(17)),
        ("wholebody133", range(17)),
    ],
)
def test_convert_to_coco(source, joints):
    clip, coco = patchy_clip(Layout.named(source)), Layout.named("coco17")
    out = T.ConvertLayout(coco)(clip)
    assert out.layout == coco
    assert out.dense().equal(clip.dense()[:, :, list(joints)])
    assert out.dense_confidence().equal(clip.dense_confidence()[:, :, list(joints)])


def test_joints_that_the_source_lacks(ntu):
    coco = Layout.named("coco17")
    with pytest.raises(ValueError, match=r"'ntu25' to 'coco17'.*'nose'"):
        T.ConvertLayout(coco)(random_clip(ntu))
    out = T.ConvertLayout(coco, allow_missing=True)(random_clip(ntu, frames=1))
    assert out.confidence.tolist() == [0] * 5 + [1] * 12
    assert not out.x[:5].any()


def test_keeping_a_subset(ntu):
    arms = ntu.subset(["right_shoulder", "left_shoulder", "left_elbow", "thorax"])
    assert (arms.bones, arms.center) == (((3, 1), (1, 2), (3, 0)), 3)
    assert (arms.flip_pairs, arms.shoulders, arms.spine) == (((1, 0),), (1, 0), None)
    clip = random_clip(ntu)
    assert T.ConvertLayout(arms)(clip).dense().equal(clip.dense()[:, :, [8, 4, 5, 20]])
    assert ntu.subset(["left_wrist", "left_elbow"]).center == 1
    with pytest.raises(ValueError, match="'tail'"):
        ntu.subset(["tail"])


def test_shear_is_one_matrix_near_the_identity_for_a_whole_clip():
    clip, changes = random_clip(AWKWARD, 2), []
    for _ in range(200):
        out = T.RandomShear(0.25)(clip)
        matrix = torch.linalg.lstsq(clip.x, out.x).solution
        torch.testing.assert_close(clip.x @ matrix, out.x, atol=1e-4, rtol=0)
        changes.append(matrix - torch.eye(3))
    low, high = torch.stack(changes).aminmax(dim=0)
    assert ((low > -0.251) & (low < -0.22) & (high > 0.22) & (high < 0.251)).all()


@pytest.mark.parametrize("frames", [1, 2, 50])
def test_a_warp_keeps_the_ends_and_the_order_of_time(frames):
    time = torch.arange(1.0, frames + 1).view(1, 1, -1, 1, 1).expand(40, 1, -1, 3, 2)
    out = T.RandomWarp(0.5).apply(time, torch.ones(40, 1, frames, 3), CHAIN)[0]
    torch.testing.assert_close(out[:, :, [0, -1]], time[:, :, [0, -1]])
    speeds = out.diff(dim=2)
    assert ((speeds >= 0) & (speeds <= 2)).all()
    assert frames < 3 or speeds.std(0).min() > 0.1


def test_joints_are_dropped_for_a_whole_clip_but_never_all():
    x, seen = torch.ones(2000, 2, 4, 3, 2), torch.ones(2000, 2, 4, 3)
    out, kept = T.RandomDropJoints(0.2).apply(x, seen, CHAIN)
    assert kept.equal(kept[:, :1, :1].expand_as(kept))
    assert out.equal(kept.unsqueeze(-1).expand_as(x))
    assert kept.any(-1).all()
    assert kept.mean() == pytest.approx(0.8, abs=0.02)


def test_a_drift_moves_all_joints_alike_at_a_steady_speed():
    x = torch.tensor([[-2.0, 0], [2, 0]]).expand(500, 1, 4, 2, 2)
    moved = T.RandomDrift(0.1).apply(x, torch.ones(500, 1, 4, 2), CHAIN)[0] - x
    speed = moved[:, :, 1:2, :1]
    torch.testing.assert_close(
        moved, (speed * torch.arange(4).view(4, 1, 1)).expand_as(x)
    )
    assert 0.19 < speed.abs().max() <= 0.2  # The size is 2.
