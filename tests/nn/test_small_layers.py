import math

import pytest
import torch

from pyg_skeleton.nn import (
    CentralityEncoding,
    JointEncoding,
    NodeAttention,
    TemporalConv,
)
from tests.helpers import CHAIN, assert_same_with_gradients, randomize
from tests.oracles import temporal_loop

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("frames", [1, 7, 10])
@pytest.mark.parametrize(
    ("kernel_size", "stride", "dilation"), [(9, 1, 1), (9, 2, 1), (1, 2, 1), (3, 2, 4)]
)
def test_temporal_conv(frames, kernel_size, stride, dilation):
    conv = randomize(TemporalConv(4, 5, kernel_size, stride, dilation))
    x = torch.randn(2, frames, 3, 4, requires_grad=True)
    assert_same_with_gradients(conv(x), temporal_loop(conv, x), [x, *conv.parameters()])
    torch.testing.assert_close(conv(x[0]), conv(x)[0])


def test_node_attention():
    layer, x = NodeAttention(3, ratio=1), torch.randn(2, 5, 3, 4, requires_grad=True)
    out, gates = layer(x, CHAIN.edge_index, return_gates=True)
    expected = []
    for person in range(2):
        means = torch.stack([x[person, :, joint].mean() for joint in range(3)])
        gate = layer.lin_excite(layer.lin_squeeze(means).relu()).sigmoid()
        torch.testing.assert_close(gates[person], gate)
        expected.append(x[person] * gate[:, None])
    assert_same_with_gradients(out, torch.stack(expected), [x, *layer.parameters()])
    assert sum(p.numel() for p in NodeAttention(25).parameters()) == 637


@pytest.mark.parametrize("layer", [NodeAttention(3), TemporalConv(4, 4)], ids=repr)
def test_flat_nodes_are_refused(layer):
    with pytest.raises(ValueError, match=r"batch.dense\(\)"):
        layer(torch.randn(6, 4))


def test_joint_encoding_counts_from_one():
    out = JointEncoding(3)(torch.tensor([0, 4]))
    expected = [
        [math.sin(p), math.cos(p), math.sin(p / 1e4 ** (2 / 3))] for p in (1, 5)
    ]
    torch.testing.assert_close(out, torch.tensor(expected))


def test_centrality_encoding():
    encoding = CentralityEncoding(4, max_degree=2)
    assert encoding(CHAIN.degree).equal(encoding.weight[[1, 2, 1]])
    torch.testing.assert_close(encoding(torch.tensor(0.5)), encoding.weight[:2].mean(0))
