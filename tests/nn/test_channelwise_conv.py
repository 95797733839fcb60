import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

from pyg_skeleton.nn import ChannelwiseConv, PartitionConv, SlotNorm, all_pairs
from tests.helpers import (
    AWKWARD,
    KERNELS,
    assert_same_with_gradients,
    layouts,
    randomize,
)
from tests.oracles import channelwise_loop

pytestmark = pytest.mark.usefixtures("float64")
every_kernel = pytest.mark.parametrize("kernel", KERNELS)
both_sides = pytest.mark.parametrize("weigh", ["output", "input"])


@every_kernel
@both_sides
@given(layout=layouts(), people=st.integers(1, 3), is_complete=st.booleans())
def test_matches_the_loop(kernel, weigh, layout, people, is_complete):
    conv = randomize(ChannelwiseConv(3, 5, 3, weigh, **kernel))
    graph = all_pairs(layout.num_joints, 3) if is_complete else layout.partition()[:2]
    x = torch.randn(people, 4, layout.num_joints, 3, requires_grad=True)
    weight = torch.randn(people, len(graph[1]), 5 if weigh == "output" else 3)
    inputs = [x, weight.requires_grad_(), *conv.parameters()]
    out = conv(x, *([None, None] if is_complete else graph), weight)
    assert_same_with_gradients(out, channelwise_loop(conv, x, *graph, weight), inputs)


@every_kernel
def test_with_one_weight_for_an_edge_it_is_partition_conv(kernel):
    conv, usual = randomize(ChannelwiseConv(3, 5, 3, **kernel)), PartitionConv(3, 5)
    weights = {"weight": conv.weight.transpose(0, 1), "bias": conv.bias.view(3, 5)}
    usual.load_state_dict(weights)
    x, (*graph, weight) = torch.randn(2, 3, 4, 7, 3), AWKWARD.partition()
    for own in weight, weight[:, None], weight[:, None].expand(3, -1, 5):
        torch.testing.assert_close(conv(x, *graph, own), usual(x, *graph, weight))
    torch.testing.assert_close(conv(x[0, 0], *graph), usual(x[0, 0], *graph))
    with pytest.raises(ValueError, match="must be"):
        conv(x, *graph, torch.ones(2, 17))
    with pytest.raises(ValueError, match="ChannelwiseConv"):
        usual(x, *graph, torch.ones(17, 5))


@every_kernel
@both_sides
def test_an_explainers_mask_scales_each_edge(kernel, weigh):
    conv, (*graph, _) = ChannelwiseConv(-1, 4, 3, weigh, **kernel), AWKWARD.partition()
    x, weight = torch.randn(2, 3, 7, 4), torch.randn(2, 17, 4)
    mask = torch.rand(17, requires_grad=True)
    expected = conv(x, *graph, weight * mask[:, None])
    set_masks(conv, mask, graph[0], apply_sigmoid=False)
    assert_same_with_gradients(conv(x, *graph, weight), expected, [mask])
    clear_masks(conv)


def test_slot_norm_is_one_batch_norm_for_each_slot():
    norm, plain = randomize(SlotNorm(6)), [torch.nn.BatchNorm1d(6) for _ in range(2)]
    for at, own in enumerate(plain):
        state = norm.state_dict()
        own.load_state_dict(
            {k: v.view(2, 6)[at] if v.dim() else v for k, v in state.items()}
        )
    x, person_batch = torch.randn(6, 4, 2, 3), torch.tensor([0, 0, 0, 1, 2, 2])
    for mode in True, False:
        out = norm.train(mode)(x, person_batch)
        for own, rows in zip(plain, ([0, 3, 4], [1, 2, 5]), strict=True):
            expected = own.train(mode)(x[rows].view(-1, 6))
            torch.testing.assert_close(out[rows].view(-1, 6), expected)
    before = norm.running_var.clone()
    norm.train()(x, torch.arange(6))
    assert norm.running_var[6:].equal(before[6:])
