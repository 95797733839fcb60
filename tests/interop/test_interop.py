import pytest
import torch
import torch.nn.functional as F

from benchmarks import peer
from pyg_skeleton import Layout
from pyg_skeleton.explain import ExplainableNetwork
from pyg_skeleton.interop.weights import from_state_dict
from pyg_skeleton.models import STGCN, STGCNPlusPlus
from tests.helpers import randomize

pytestmark = pytest.mark.skipif(not peer.INSTALLED, reason="needs mmaction2: make peer")
SMALL = {"base_channels": 12, "num_stages": 4, "inflate_stages": [3], "width": 24}
both = pytest.mark.parametrize("name", ["STGCN", "STGCNPlusPlus"])


def trained(name, joints=25, channels=3, **options):
    """Random weights, with the batch-norm statistics that they really produce."""
    network = randomize(peer.PeerNetwork(name, in_channels=channels, **options))
    for module in network.modules():
        module.momentum = 1.0
    with torch.no_grad():
        network(0.3 + 2 * torch.randn(2, 2, 12, joints, channels))
    return network.eval()


@torch.no_grad()
def assert_same_logits(model, network, people=(1, 2, 1), slots=2, frames=21):
    shape = frames, model.layout.num_joints, model.in_channels
    clips = [torch.randn(count, *shape) for count in people]
    padded = [F.pad(clip, [0] * 7 + [slots - len(clip)]) for clip in clips]
    expected = network(torch.stack(padded))
    person_batch = torch.arange(len(people)).repeat_interleave(torch.tensor(people))
    error = (model(torch.cat(clips), person_batch) - expected).abs().max()
    assert error < 1e-4 * expected.abs().max()
    # The clips must differ by much more than that, or agreeing would mean little.
    assert (expected[0] - expected[-1]).abs().max() > 1e-2 * expected.abs().max()


@both
def test_same_logits_as_mmaction2(name, ntu):
    network = trained(name)
    model = from_state_dict(network.state_dict(), ntu)
    assert type(model).__name__ == name
    assert_same_logits(model, network)


@both
@pytest.mark.parametrize(
    ("options", "strides"),
    [
        ({"down_stages": [2, 3]}, None),
        ({"down_stages": []}, [1, 1, 1, 1]),
        ({"down_stages": [3], "data_bn_type": None}, None),
        ({"down_stages": [3], "channels": 12}, None),
    ],
    ids=["stride-alone", "width-alone", "no-input-norm", "no-first-block"],
)
def test_other_sizes(name, options, strides):
    network = trained(name, joints=17, layout="coco", **SMALL, **options)
    checkpoint = {"meta": {}, "state_dict": network.state_dict()}
    model = from_state_dict(checkpoint, Layout.named("coco17"), 3, strides)
    assert_same_logits(model, network, people=(1, 3, 2), slots=3)


def official_name(key):
    """mmaction2's ST-GCN is the official one under other names."""
    key = key.removeprefix("backbone.").replace("cls_head.fc", "fcn")
    if not key.startswith("gcn."):
        return key
    _, block, rest = key.split(".", 2)
    if rest in ("gcn.A", "gcn.PA"):
        return "A" if rest == "gcn.A" else f"edge_importance.{block}"
    module, _, leaf = rest.rpartition(".")
    names = {"gcn.conv": "gcn.conv", "gcn.bn": "tcn.0", "tcn.conv": "tcn.2"}
    names |= {
        "tcn.bn": "tcn.3",
        "residual.conv": "residual.0",
        "residual.bn": "residual.1",
    }
    return f"st_gcn_networks.{block}.{names[module]}.{leaf}"


def test_official_stgcn(ntu):
    network = trained("STGCN")
    weights = {
        f"module.{official_name(key)}": value
        for key, value in network.state_dict().items()
        if "num_batches" not in key
    }
    weights["module.fcn.weight"] = weights["module.fcn.weight"][..., None, None]
    model = from_state_dict(weights, ntu)
    assert isinstance(model, STGCN)
    assert model.edge_type.bincount().tolist() == [25, 40, 8]
    assert ExplainableNetwork(model).edge_index.equal(model.edge_index[:, :48])
    assert_same_logits(model, network)


def test_trained_pyskl_checkpoint(real_data):
    weights = torch.load(real_data("pyskl_hagrid.pth"), weights_only=True)
    hand = Layout.named("hand21")
    graph = {"num_node": 21, "inward": [(j, i) for i, j in hand.bones], "center": 0}
    stages = {"num_stages": 6, "inflate_stages": [6], "down_stages": [6]}
    network = peer.PeerNetwork("STGCNPlusPlus", 40, graph, 128, in_channels=2, **stages)
    network.load_state_dict({k.replace("fc_cls", "fc"): v for k, v in weights.items()})
    for slots, people in (1, (1, 1, 1)), (2, (1, 2, 1)):
        model = from_state_dict(weights, hand, person_slots=slots)
        assert isinstance(model, STGCNPlusPlus)
        assert_same_logits(model, network.eval(), people, slots, frames=10)


def test_a_batch_runs_one_absent_person(ntu):
    model = from_state_dict(
        trained("STGCN", **SMALL, down_stages=[3]).state_dict(), ntu
    )
    people = []
    model.blocks[0].register_forward_pre_hook(
        lambda _, args: people.append(len(args[0]))
    )
    model(torch.randn(8, 4, 25, 3), torch.arange(8))
    assert sum(people) == 9


@both
def test_weights_that_do_not_fit_are_refused(name, ntu):
    weights = trained(name, **SMALL, down_stages=[3]).state_dict()
    with pytest.raises(ValueError, match=r"25 joints.*17"):
        from_state_dict(weights, Layout.named("coco17"))
    with pytest.raises(ValueError, match=r"backbone\.gcn\.1\.extra"):
        from_state_dict(weights | {"backbone.gcn.1.extra": torch.ones(1)}, ntu)
    with pytest.raises(ValueError, match=r"data_bn\.weight.*\[150\]"):
        from_state_dict(weights | {"backbone.data_bn.weight": torch.ones(150)}, ntu)
    del weights["backbone.gcn.2.tcn.bn.bias"]
    with pytest.raises(ValueError, match=r"lack.*gcn\.2\.tcn\.bn\.bias"):
        from_state_dict(weights, ntu)
    with pytest.raises(ValueError, match="not a whole ST-GCN"):
        from_state_dict(torch.nn.Linear(2, 2).state_dict(), ntu)


@both
@pytest.mark.parametrize("adaptive", ["offset", "importance"])
def test_a_learned_graph_is_added_or_multiplied_as_in_training(name, adaptive, ntu):
    network = trained(name, gcn_adaptive=adaptive, **SMALL, down_stages=[3])
    weights = network.state_dict()
    assert_same_logits(from_state_dict(weights, ntu), network)

    for key in (key for key in weights if key.endswith(".PA")):
        weights[key].uniform_(0, 0.2 if adaptive == "offset" else 2)
    with pytest.raises(ValueError, match="--adaptive"):
        from_state_dict(weights, ntu)
    assert_same_logits(from_state_dict(weights, ntu, adaptive=adaptive), network)
