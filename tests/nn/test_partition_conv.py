import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch
from torch_geometric.nn import RGCNConv

import pyg_skeleton.transforms as T
from pyg_skeleton.layout import num_partitions
from pyg_skeleton.nn import PartitionConv
from tests.helpers import (
    AWKWARD,
    CHAIN,
    KERNELS,
    assert_same_with_gradients,
    layouts,
    random_clip,
    randomize,
)
from tests.oracles import partition_loop

pytestmark = pytest.mark.usefixtures("float64")


def assert_matches_formula(layout, leading, strategy, max_hop, **options):
    conv = PartitionConv(4, 5, num_partitions(strategy, max_hop), **options)
    randomize(conv)
    edge_index, edge_type, edge_weight = layout.partition(strategy, max_hop)
    edge_weight = torch.rand_like(edge_weight, requires_grad=True)
    x = torch.randn(*leading, layout.num_joints, 4, requires_grad=True)
    inputs = x, edge_index, edge_type, edge_weight
    assert_same_with_gradients(
        conv(*inputs),
        partition_loop(conv, *inputs),
        [x, edge_weight, *conv.parameters()],
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("leading", [(), (25,), (2, 3)])
@pytest.mark.parametrize("bias", [True, False])
def test_kernels_match_the_formula(ntu, kernel, leading, bias):
    assert_matches_formula(ntu, leading, "spatial", 1, bias=bias, **kernel)


@given(
    layout=layouts(),
    strategy=st.sampled_from(["uniform", "distance", "spatial"]),
    max_hop=st.integers(1, 3),
    kernel=st.sampled_from(["dense", "sparse"]),
)
def test_any_layout_matches_the_formula(layout, strategy, max_hop, kernel):
    assert_matches_formula(layout, (2, 3), strategy, max_hop, kernel=kernel)


@pytest.mark.parametrize("kernel", KERNELS)
def test_inward_and_outward(kernel):
    conv = PartitionConv(1, 3, bias=False, **kernel)
    conv.weight.data = torch.eye(3).unsqueeze(-1)
    out = conv(torch.tensor([[0.0], [1.0], [0.0]]), *CHAIN.partition()[:2])
    assert out.t().tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("kernel", KERNELS)
def test_matches_rgcn(ntu, kernel):
    conv = PartitionConv(3, 5, 4, bias=False, **kernel)
    rgcn = RGCNConv(3, 5, 4, aggr="sum", root_weight=False, bias=False)
    rgcn.weight.data = conv.weight.data.permute(1, 2, 0)
    clip = T.SkeletonGraph()(random_clip(ntu, people=2))
    inputs = clip.x, clip.edge_index, clip.edge_type
    torch.testing.assert_close(conv(*inputs), rgcn(*inputs))


@pytest.mark.parametrize("kernel", KERNELS)
def test_mixed_flat_batch_equals_each_clip_alone(kernel):
    conv = randomize(PartitionConv(3, 5, **kernel))
    clips = [
        random_clip(CHAIN, 2, 4),
        random_clip(AWKWARD, 1, 1),
        random_clip(AWKWARD, 3, 2),
    ]
    batch = T.SkeletonGraph(temporal_edges=False)(Batch.from_data_list(clips))
    alone = [
        conv(clip.dense(), *clip.layout.partition()).flatten(0, 2) for clip in clips
    ]
    out = conv(batch.x, batch.edge_index, batch.edge_type, batch.edge_weight)
    torch.testing.assert_close(out, torch.cat(alone))


def test_a_single_partition_needs_no_edge_type():
    conv, x = PartitionConv(3, 5, 1), torch.randn(2, 3, 3)
    edge_index, edge_type, _ = CHAIN.partition("uniform")
    assert conv(x, edge_index).equal(conv(x, edge_index, edge_type))


@pytest.mark.parametrize("kernel", KERNELS)
def test_input_that_could_be_misread_is_refused(kernel):
    conv = PartitionConv(3, 5, **kernel)
    clip = T.SkeletonGraph()(random_clip(CHAIN))
    with pytest.raises(ValueError, match="num_partitions=3"):
        conv(clip.x, clip.edge_index, clip.edge_type)
    with pytest.raises(ValueError, match=r"batch.dense\(\)"):
        conv(clip.x, *CHAIN.partition())
    with pytest.raises(ValueError, match="edge_type"):
        conv(clip.x, clip.edge_index, clip.edge_weight)
    with pytest.raises(ValueError, match="3 channels"):
        conv(torch.randn(3, 6), *CHAIN.partition())


def test_a_huge_dense_matrix_is_refused(ntu):
    clip = T.SkeletonGraph()(random_clip(ntu, frames=400))
    with pytest.raises(ValueError, match="limited to"):
        PartitionConv(3, 5, 4, kernel="dense")(clip.x, clip.edge_index, clip.edge_type)
