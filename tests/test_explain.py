import copy

import pytest
import torch
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks

import pyg_skeleton.transforms as T
from pyg_skeleton.explain import ExplainableNetwork, explain_bones
from pyg_skeleton.models import GSTN, NASTGCN, STGCN, STGCNPlusPlus
from pyg_skeleton.nn import GSTConv, PartitionConv
from tests.helpers import AWKWARD, KERNELS, random_clip, randomize

pytestmark = pytest.mark.usefixtures("float64")
WIDTHS = (8, 12)
LAYERS = {
    "gst": lambda kernel: GSTConv(3, 8, 7, **kernel),
    "gst-hops": lambda kernel: GSTConv(3, 8, 7, hops=2, **kernel),
    "partition": lambda kernel: PartitionConv(3, 8, 4, **kernel),
}


def masked(model, mask, edge_index, *args, **kwargs):
    set_masks(model, mask.double(), edge_index, apply_sigmoid=False)
    out = model(*args, **kwargs)
    clear_masks(model)
    return out


def keywords(conv, clip, keep=slice(None)):
    if isinstance(conv, GSTConv):
        return {"joint": clip.joint, "frame": clip.frame}
    return {"edge_type": clip.edge_type[keep], "edge_weight": clip.edge_weight[keep]}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_zero_mask_deletes_the_edge_in_a_layer(layer, kernel):
    conv = randomize(LAYERS[layer](kernel))
    clip = T.SkeletonGraph()(random_clip(AWKWARD, 2, 3))
    edges, keep = clip.edge_index, torch.rand(clip.num_edges) > 0.3
    out = masked(conv, keep, edges, clip.x, edges, **keywords(conv, clip))
    deleted = conv(clip.x, edges[:, keep], **keywords(conv, clip, keep))
    torch.testing.assert_close(out, deleted)
    assert not torch.allclose(out, conv(clip.x, edges, **keywords(conv, clip)))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("layer", LAYERS)
def test_gnn_explainer_on_a_layer(layer, kernel):
    conv = LAYERS[layer](kernel)
    clip = T.SkeletonGraph()(random_clip(AWKWARD, 1, 2))
    config = {
        "mode": "multiclass_classification",
        "task_level": "node",
        "return_type": "raw",
    }
    explainer = Explainer(
        conv, GNNExplainer(3), "model", config, "attributes", "object"
    )
    found = explainer(clip.x, clip.edge_index, **keywords(conv, clip))
    is_bone = (clip.edge_type == 1) | (clip.edge_type == 2)
    assert found.edge_mask[is_bone].all()
    assert found.edge_mask[~is_bone].any() == isinstance(conv, PartitionConv)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("cls", [GSTN, STGCN, NASTGCN])
def test_a_zero_mask_deletes_the_bone_in_a_strided_network(cls, kernel):
    model = randomize(cls(AWKWARD, 4, widths=WIDTHS, **kernel)).eval()
    network, clip = ExplainableNetwork(model), random_clip(AWKWARD, 2, 5)
    bones = network.edge_index
    keep = ~torch.isin(bones, torch.tensor([2, 3])).all(0)

    without = copy.deepcopy(model)
    if cls is GSTN:
        without.edge_index = bones[:, keep]
    else:
        kept = ~torch.isin(model.edge_index, torch.tensor([2, 3])).all(0)
        kept |= model.edge_index[0] == model.edge_index[1]
        without.edge_index = model.edge_index[:, kept]
        without.edge_type, without.edge_weight = (
            model.edge_type[kept],
            model.edge_weight[kept],
        )
        for block in without.blocks:
            block.edge_importance = torch.nn.Parameter(block.edge_importance[kept])

    out = masked(network, keep, bones, clip.x, bones, num_frames=5)
    torch.testing.assert_close(out, without(clip.dense()))
    assert not torch.allclose(out, model(clip.dense()))


@pytest.mark.parametrize("cls", [GSTN, STGCN, NASTGCN])
def test_explain_bones_leaves_the_model_alone(cls):
    model = cls(AWKWARD, 4, widths=WIDTHS)
    before = copy.deepcopy(model.state_dict())
    scores = explain_bones(model, random_clip(AWKWARD, 2), epochs=3)
    assert set(scores) == {tuple(bone) for bone in ("ab", "bc", "ac", "cd", "ef")}
    assert all(0 < score < 1 for score in scores.values())
    assert model.training
    assert all(parameter.grad is None for parameter in model.parameters())
    torch.testing.assert_close(model.state_dict(), before)


def test_the_bone_that_decides_scores_highest():
    # Class 1 wins only if joint d's signal crosses to c, by the inward partition.
    model = STGCN(AWKWARD, 2, 1, widths=[1], kernel_size=1, input_norm=False)
    block = model.blocks[0]
    block.graph_conv.weight.data = torch.tensor([[[0.0], [1], [0]]])
    block.temporal.conv.weight.data.fill_(1)
    model.head.weight.data = torch.tensor([[0.0], [4]])
    model.head.bias.data = torch.tensor([1.0, 0])
    clip = random_clip(AWKWARD, 1, 2, channels=1)
    clip.dense().copy_(20 * (torch.arange(7) == 3).view(7, 1))
    assert next(iter(explain_bones(model, clip))) == ("c", "d")


def test_graphs_that_are_not_bones_are_refused():
    with pytest.raises(ValueError, match="not a learned one"):
        ExplainableNetwork(STGCNPlusPlus(AWKWARD, 4, widths=WIDTHS))
    with pytest.raises(ValueError, match="max_hop=2"):
        ExplainableNetwork(STGCN(AWKWARD, 4, widths=WIDTHS, max_hop=2))
