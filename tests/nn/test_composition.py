import copy
import pickle

import pytest
import torch
from torch.nn.utils import prune
from torch_geometric.data import Batch
from torch_geometric.nn import GATConv, GCNConv, Sequential, global_mean_pool

import pyg_skeleton.transforms as T
from pyg_skeleton.models import CTRGCN, GSTN, NASTGCN, STGCNPlusPlus
from pyg_skeleton.nn import (
    CentralityEncoding,
    ChannelwiseConv,
    GSTConv,
    JointEncoding,
    NodeAttention,
    PartitionConv,
    TemporalConv,
)
from tests.helpers import (
    AWKWARD,
    CHAIN,
    KERNELS,
    assert_same_with_gradients,
    random_clip,
    randomize,
)

BONES, PARTITION = [AWKWARD.edge_index], AWKWARD.partition()
LAYERS = {
    "gst-dense": (lambda: GSTConv(3, 8, 7, kernel="dense", hops=2), BONES),
    "gst-sparse": (lambda: GSTConv(3, 8, 7, kernel="sparse", per_clip=True), BONES),
    "partition-dense": (lambda: PartitionConv(3, 8, kernel="dense"), PARTITION),
    "partition-sparse": (lambda: PartitionConv(3, 8, kernel="sparse"), PARTITION),
    "channelwise": (lambda: ChannelwiseConv(3, 8, 3), PARTITION),
    "node-attention": (lambda: NodeAttention(7), BONES),
    "temporal": (lambda: TemporalConv(3, 8, 3, stride=2), BONES),
}
every_layer = pytest.mark.parametrize(("make", "graph"), LAYERS.values(), ids=LAYERS)


def flat_batch(*people):
    clips = [
        random_clip(layout, n, 2 + n)
        for n, layout in zip(people, [AWKWARD, CHAIN] * 2, strict=False)
    ]
    return T.SkeletonGraph()(Batch.from_data_list(clips))


@pytest.fixture
def inductor():
    """Compiles with Inductor, starting from no cached graph."""
    torch.compiler.reset()
    yield lambda module, **kwargs: torch.compile(module, fullgraph=True, **kwargs)
    torch.compiler.reset()


@pytest.mark.parametrize("kernel", KERNELS)
def test_flat_sequential_with_pyg_layers(kernel):
    model = Sequential(
        "x, edge_index, edge_type, edge_weight, joint, frame, batch",
        [
            (GCNConv(3, 8), "x, edge_index -> x"),
            (
                GSTConv(8, 8, 7, **kernel),
                "x, edge_index, edge_weight, joint, frame -> x",
            ),
            (GATConv(8, 4, heads=2), "x, edge_index -> x"),
            (PartitionConv(8, 5, 4, **kernel), "x, edge_index, edge_type -> x"),
            (global_mean_pool, "x, batch -> x"),
        ],
    )

    def run(data):
        edges = data.edge_index, data.edge_type, data.edge_weight
        return model(data.x, *edges, data.joint, data.frame, data.batch)

    batch = flat_batch(1, 2, 2)
    alone = torch.cat([run(clip) for clip in batch.to_data_list()])
    torch.testing.assert_close(run(batch), alone)


def test_static_sequential_with_pyg_layers():
    layers = [
        GCNConv(3, 8),
        GSTConv(8, 8, 7),
        NodeAttention(7),
        TemporalConv(8, 5, 3, 2),
    ]
    model = Sequential(
        "x, edge_index", [(layer, "x, edge_index -> x") for layer in layers]
    )
    x = torch.randn(2, 6, 7, 3)
    out = model(x, *BONES)
    assert out.shape == (2, 3, 7, 5)
    torch.testing.assert_close(out[1], model(x[1], *BONES))


def test_reprs():
    for text in [
        "GSTConv(3, 8, num_joints=7, heads=3)",
        "PartitionConv(3, 8, num_partitions=3)",
        "NodeAttention(7, ratio=2)",
        "TemporalConv(3, 8, kernel_size=9, stride=2)",
        "JointEncoding(8)",
        "CentralityEncoding(8, max_degree=4)",
    ]:
        classes = GSTConv, PartitionConv, NodeAttention, TemporalConv
        names = {c.__name__: c for c in (*classes, JointEncoding, CentralityEncoding)}
        assert repr(eval(text, names)) == text


@every_layer
def test_reset_parameters(make, graph):
    fresh, used = make(), randomize(make())
    for layer in fresh, used:
        torch.manual_seed(1)
        layer.reset_parameters()
    torch.testing.assert_close(used.state_dict(), fresh.state_dict())


@every_layer
def test_deepcopy_and_pickle(make, graph):
    layer, x = make(), torch.randn(2, 4, 7, 3)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert twin(x, *graph).equal(layer(x, *graph))


@every_layer
def test_meta_device(make, graph):
    expected = make()(torch.randn(2, 4, 7, 3), *graph).shape
    with torch.device("meta"):
        out = make()(torch.randn(2, 4, 7, 3), *(tensor.to("meta") for tensor in graph))
    assert out.is_meta
    assert out.shape == expected


@every_layer
def test_autocast(make, graph):
    layer, x = make(), torch.randn(2, 4, 7, 3)
    with torch.autocast("cpu", torch.bfloat16):
        out = layer(x, *graph)
    torch.testing.assert_close(out.float(), layer(x, *graph), atol=0.05, rtol=0.05)
    out.sum().backward()
    assert all(p.grad.dtype == torch.float32 for p in layer.parameters())


@every_layer
def test_no_people(make, graph):
    layer = make()
    shape = layer(torch.randn(1, 4, 7, 3), *graph).shape
    assert layer(torch.randn(0, 4, 7, 3), *graph).shape == (0, *shape[1:])


@pytest.mark.compile
@every_layer
def test_compiled_layer(make, graph, inductor):
    layer = make()
    compiled = inductor(layer)
    for people in 2, 3, 5, 40:
        x = torch.randn(people, 4, 7, 3, requires_grad=True)
        # The second size makes the number of people symbolic, for good.
        with torch.compiler.set_stance(
            "fail_on_recompile" if people > 3 else "default"
        ):
            out = compiled(x, *graph)
        assert_same_with_gradients(out, layer(x, *graph), [x], 1e-4)


@pytest.mark.compile
@pytest.mark.parametrize(
    "options", [{}, {"kernel": "sparse", "hops": 1, "per_clip": True}], ids=str
)
def test_compiled_flat_layers(options, inductor):
    gst, partition = GSTConv(3, 8, 7, **options), PartitionConv(8, 5, 4)

    def run(x, edge_index, edge_type, joint, frame, person):
        x = gst(x, edge_index, joint=joint, frame=frame, person=person)
        return partition(x, edge_index, edge_type)

    compiled = inductor(run)
    for call, people in enumerate([(1, 2), (2, 2), (3, 1), (2, 4, 1)]):
        data = flat_batch(*people)
        data.x.requires_grad_()
        keys = "x", "edge_index", "edge_type", "joint", "frame", "person"
        inputs = [data[key] for key in keys]
        with torch.compiler.set_stance("fail_on_recompile" if call > 1 else "default"):
            out = compiled(*inputs)
        assert_same_with_gradients(out, run(*inputs), [data.x], 1e-4)


@pytest.mark.compile
@pytest.mark.parametrize("cls", [GSTN, NASTGCN, STGCNPlusPlus, CTRGCN])
def test_compiled_network(cls, inductor):
    model = cls(AWKWARD, 4, widths=(6, 8))
    compiled = inductor(model)
    for people in 3, 4, 5, 9:
        x = torch.randn(people, 6, 7, 3, requires_grad=True)
        person_batch = torch.arange(people).clamp(max=1)
        with torch.compiler.set_stance(
            "fail_on_recompile" if people > 4 else "default"
        ):
            out = compiled(x, person_batch, 2)
        assert_same_with_gradients(out, model(x, person_batch, 2), [x], 1e-4)


LAZY = {
    "gst": (lambda channels: GSTConv(channels, 8, 7), BONES),
    "partition": (lambda channels: PartitionConv(channels, 8), PARTITION),
    "temporal": (lambda channels: TemporalConv(channels, 8, 3), BONES),
}


@pytest.mark.parametrize(("make", "graph"), LAZY.values(), ids=LAZY)
def test_lazy_channels(make, graph):
    lazy, sized, x = make(-1), make(5), torch.randn(2, 4, 7, 5)
    lazy.load_state_dict(make(-1).state_dict())
    lazy.reset_parameters()
    twins = copy.deepcopy(lazy), pickle.loads(pickle.dumps(lazy))
    for twin in twins:
        twin.load_state_dict(sized.state_dict())
        assert twin(x, *graph).equal(sized(x, *graph))

    optimizer = torch.optim.SGD(lazy.double().parameters(), lr=1e-5)
    first = lazy(x.double(), *graph).square().sum()
    first.backward()
    optimizer.step()
    assert lazy(x.double(), *graph).square().sum() < first
    assert repr(lazy) == repr(sized)
    assert repr(list(lazy.children())) == repr(list(sized.children()))
    with pytest.raises(ValueError, match="Expected 5 channels"):
        lazy(x[..., :3], *graph)


@pytest.mark.parametrize("name", ["lin_query", "lin_key", "lin_out"])
def test_gst_conv_calls_its_linear_maps(name):
    conv, x, calls = randomize(GSTConv(3, 8, 7)), torch.randn(2, 4, 7, 3), []
    twin = copy.deepcopy(conv)
    getattr(conv, name).register_forward_hook(lambda *_: calls.append(1))
    prune.l1_unstructured(getattr(conv, name), "weight", amount=1.0)
    getattr(twin, name).weight.detach().zero_()
    conv(x, *BONES).sum().backward()
    assert calls == [1]
    assert not getattr(conv, name).weight_orig.grad.any()
    torch.testing.assert_close(conv(x, *BONES), twin(x, *BONES))
