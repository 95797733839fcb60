import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout
from pyg_skeleton.nn import GSTConv
from tests.helpers import (
    AWKWARD,
    CHAIN,
    KERNELS,
    assert_same_with_gradients,
    layouts,
    random_clip,
    randomize,
)
from tests.oracles import gst_loop

pytestmark = pytest.mark.usefixtures("float64")
SWITCHES = ["adjacency", "learnable_mask", "joint_encoding", "centrality_encoding"]


def flat(conv, data, **kwargs):
    ids = {key: data[key] for key in ("joint", "frame", "person")}
    return conv(data.x, data.edge_index, **ids, **kwargs)


def assert_matches_formula(layout, shape, **options):
    conv = randomize(GSTConv(5, 8, layout.num_joints, heads=2, **options))
    x = torch.randn(*shape, layout.num_joints, 5, requires_grad=True)
    assert_same_with_gradients(
        conv(x, layout.edge_index), gst_loop(conv, x, layout), [x, *conv.parameters()]
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("per_clip", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"hops": 1}, {"hops": 2}, *({s: False} for s in SWITCHES)], ids=str
)
def test_kernels_match_the_formula(kernel, per_clip, options):
    assert_matches_formula(AWKWARD, (2, 3), per_clip=per_clip, **kernel, **options)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernels_match_the_formula_on_ntu(kernel, ntu):
    assert_matches_formula(ntu, (2, 3), per_clip=True, **kernel)


@pytest.mark.parametrize(("qk_norm", "share"), [(False, 0.9), (True, 0)])
def test_qk_norm_keeps_the_tanh_from_saturating_at_any_weights(ntu, qk_norm, share):
    conv = GSTConv(5, 32, 25, learnable_mask=False, qk_norm=qk_norm)
    with torch.no_grad():
        conv.lin_query.weight *= 1000
    _, (_, alpha) = conv(
        torch.randn(4, 25, 5), ntu.edge_index, return_attention_weights=True
    )
    assert (alpha.abs() > 0.97).double().mean() == pytest.approx(share, abs=share / 9)


@given(
    layout=layouts(),
    shape=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    kernel=st.sampled_from(["dense", "sparse"]),
    per_clip=st.booleans(),
    hops=st.none() | st.integers(1, 3),
    qk_norm=st.booleans(),
)
def test_any_layout_matches_the_formula(layout, shape, **options):
    assert_matches_formula(layout, shape, **options)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("per_clip", [False, True])
@pytest.mark.parametrize("hops", [None, 2])
def test_mixed_flat_batch_equals_each_clip_alone(kernel, per_clip, hops):
    conv = GSTConv(3, 8, AWKWARD.num_joints, per_clip=per_clip, hops=hops, **kernel)
    randomize(conv)
    clips = [
        random_clip(CHAIN, 2, 4),
        random_clip(AWKWARD, 1, 1),
        random_clip(AWKWARD, 3, 2),
    ]
    batch = Batch.from_data_list([T.SkeletonGraph()(clip) for clip in clips])
    alone = [gst_loop(conv, clip.dense(), clip.layout).flatten(0, 2) for clip in clips]
    assert_same_with_gradients(
        flat(conv, batch), torch.cat(alone), [*conv.parameters()]
    )


def test_flat_nodes_in_any_order_with_gaps_in_the_numbering():
    conv = randomize(GSTConv(3, 8, 7, per_clip=True))
    clip = T.SkeletonGraph()(random_clip(AWKWARD, 2, 3))
    order = torch.randperm(clip.num_nodes)
    out = conv(
        clip.x[order],
        order.argsort()[clip.edge_index],
        joint=clip.joint[order],
        frame=2 * clip.frame[order] + 1,
        person=3 * clip.person[order],
    )
    torch.testing.assert_close(out, flat(conv, clip)[order])


@pytest.mark.parametrize("leading", [(), (4,), (2, 3, 4)])
def test_any_leading_axes(leading):
    conv, x = GSTConv(3, 8, 3), torch.randn(*leading, 3, 3)
    expected = gst_loop(conv, x.view(1, -1, 3, 3), CHAIN).view(*leading, 3, 8)
    torch.testing.assert_close(conv(x, CHAIN.edge_index), expected)


@pytest.mark.parametrize("kernel", KERNELS)
def test_edge_weight_is_the_entry_from_source_to_target(kernel):
    conv = GSTConv(3, 8, 3, learnable_mask=False, **kernel)
    conv.lin_key.requires_grad_(False).weight.zero_()
    conv.lin_key.bias.zero_()
    weight = torch.tensor([0.1, 0.2, 0.3, 0.4])
    _, (pairs, alpha) = conv(
        torch.randn(3, 3), CHAIN.edge_index, weight, return_attention_weights=True
    )
    expected = torch.zeros(3, 3).index_put(tuple(CHAIN.edge_index), weight.tanh())
    torch.testing.assert_close(alpha[:, 0], expected[tuple(pairs)])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("hops", [None, 2])
def test_a_bone_of_weight_zero_is_no_bone(kernel, hops):
    conv, x = randomize(GSTConv(3, 8, 7, hops=hops, **kernel)), torch.randn(2, 7, 3)
    keep = torch.arange(10) % 5 != 3
    torch.testing.assert_close(
        conv(x, AWKWARD.edge_index, keep.double()), conv(x, AWKWARD.edge_index[:, keep])
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("options", [{}, {"hops": 1, "per_clip": True}], ids=str)
@pytest.mark.parametrize("is_flat", [False, True])
def test_attention_weights_rebuild_the_output(kernel, options, is_flat):
    conv = randomize(GSTConv(3, 8, 7, **kernel, **options))
    if is_flat:
        clips = [random_clip(CHAIN, 2, 2), random_clip(AWKWARD, 1, 3)]
        batch = T.SkeletonGraph()(Batch.from_data_list(clips))
        x, (out, weights) = batch.x, flat(conv, batch, return_attention_weights=True)
    else:
        x = torch.randn(2, 3, 7, 3)
        out, weights = conv(x, AWKWARD.edge_index, return_attention_weights=True)
    (source, target), alpha = weights
    messages = (alpha.unsqueeze(-1) * x[..., source, None, :]).flatten(-2)
    mixed = x.new_zeros(*x.shape[:-1], 9).index_add(-2, target, messages)
    torch.testing.assert_close(conv.lin_out(mixed), out)
    assert alpha.all()


def test_hops_make_a_whole_body_sparse():
    layout = Layout.named("wholebody133")
    conv = GSTConv(3, 8, 133, hops=2, kernel="sparse")
    _, (pairs, _) = conv(
        torch.randn(133, 3), layout.edge_index, return_attention_weights=True
    )
    assert pairs.size(1) == layout.partition(max_hop=2)[0].size(1) < 133**2 / 20


def test_input_that_could_be_misread_is_refused():
    conv = GSTConv(3, 8, 3)
    clip = T.SkeletonGraph()(random_clip(CHAIN, 2, 4))
    x, edges, joint, frame = clip.x, clip.edge_index, clip.joint, clip.frame
    for call, message in [
        (lambda: conv(x, edges), "joint=batch.joint, frame=batch.frame"),
        (lambda: conv(x, CHAIN.edge_index), "joint=batch.joint"),
        (lambda: conv(x, edges, joint=joint), "both"),
        (lambda: conv(x, edges, joint, frame), "by keyword"),
        (lambda: conv(clip.dense(), edges), "layout.edge_index"),
        (lambda: conv(x, CHAIN.edge_index, joint=joint, frame=frame), "first frame"),
        (lambda: conv(x, edges, joint=joint, frame=frame % 4), "same 'frame'"),
        (lambda: conv(x, edges, joint=joint + 1, frame=frame), "num_joints=3"),
        (
            lambda: GSTConv(3, 8, 3, per_clip=True)(x, edges, joint=joint, frame=frame),
            "person=",
        ),
        (lambda: GSTConv(3, 8, 3, per_clip=True)(x[:3], CHAIN.edge_index), "axis -3"),
        (lambda: GSTConv(3, 8, 3, kernel="fast"), "dense"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
