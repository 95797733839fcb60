"""Frozen copies, against the plain model in float64."""

import copy
import pickle
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.plain import PlainNetwork
from pyg_skeleton.models import (
    CTRGCN,
    DGSTGCN,
    GSTN,
    NASTGCN,
    STGCN,
    CompactGCN,
    STGCNPlusPlus,
)
from pyg_skeleton.nn import GSTConv, NodeAttention, PartitionConv, TemporalConv, freeze
from pyg_skeleton.nn.fast.convolve import as_product
from pyg_skeleton.nn.fast.packed import PackedConv
from pyg_skeleton.nn.freezing import convolution, operators, stretches
from tests.fake_cuda import FakeCuda
from tests.helpers import AWKWARD, error, randomize
from tests.oracles import partition_loop, temporal_loop

MODELS = {cls.__name__: cls for cls in (GSTN, STGCN, NASTGCN, STGCNPlusPlus)}
MODELS |= {"CTRGCN": CTRGCN, "DGSTGCN": DGSTGCN}
MODELS["CTRGCN-sparse"] = partial(CTRGCN, kernel="sparse", person_slots=2)
MODELS["GSTN-per-frame"] = partial(GSTN, per_clip=False, hops=2)
MODELS["CompactGCN"] = partial(CompactGCN, dropout=0.5)
MODELS["GSTN-qk-norm"] = partial(GSTN, qk_norm=True)
MODELS["GSTN-bare"] = partial(GSTN, adjacency=False, learnable_mask=False, bias=False)
MODELS["GSTN-sparse"] = partial(GSTN, kernel="sparse")
MODELS["STGCN-slots"] = partial(STGCN, person_slots=2, dropout=0.5, bias=False)
every_model = pytest.mark.parametrize("cls", MODELS.values(), ids=MODELS)
X, PEOPLE = torch.randn(5, 9, 7, 3), torch.tensor([0, 0, 1, 2, 2])


@torch.no_grad()
def seasoned(model, *inputs):
    """With real statistics, and scales of both signs."""
    for module in randomize(model).modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.momentum = 1.0
            if module.affine:
                module.weight[::3] *= -1
    model(*inputs or [X])
    return model


def exact(model, *inputs):
    inputs = (x.double() if x.is_floating_point() else x for x in inputs)
    return copy.deepcopy(model).double().eval()(*inputs)


def kernels(function, *inputs):
    """The names of the operators that a later call dispatches, but for views."""
    names = []

    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            is_view = operator.is_view or "_unsafe_view" in operator.__name__
            names.extend([operator.__name__] * (not is_view))
            return operator(*args, **kwargs or {})

    with torch.no_grad():
        function(*inputs)
        with Counter():
            function(*inputs)
    return names


def norms_in(function, *inputs):
    return sum("batch_norm" in name for name in kernels(function, *inputs))


@pytest.fixture(params=["small", "large", "spectral", "plain"])
def route(request, monkeypatch):
    """Sends small inputs down the paths that large ones, or other devices, take."""
    if request.param != "small":
        monkeypatch.setattr(stretches, "GROUP_BYTES", 9000)
        monkeypatch.setattr(operators, "SMALL", 0)
        monkeypatch.setattr(operators, "MAX_DENSITY", 2)
    monkeypatch.setattr(
        convolution, "spectral_pays", lambda *_: request.param == "spectral"
    )
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", request.param != "plain")


@every_model
@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 2e-5), (torch.bfloat16, 0.08)])
def test_networks(cls, dtype, tolerance):
    model = seasoned(cls(AWKWARD, 4, widths=(12, 12, 17)))
    fast, before = freeze(model, dtype), copy.deepcopy(model.state_dict())
    for people, frames in (5, 9), (1, 1), (3, 14), (5, 2):
        x = torch.randn(people, frames, 7, 3)
        out = fast(x.clone(), PEOPLE[:people], int(PEOPLE[people - 1]) + 1)
        assert out.dtype == torch.float32
        assert error(out, exact(model, x, PEOPLE[:people])) < tolerance
    assert error(fast(X), exact(model, X)) < tolerance
    assert error(fast(X, person_batch=PEOPLE), exact(model, X, PEOPLE)) < tolerance
    assert fast(X[:0], PEOPLE[:0], 2).shape == (2, 4)
    assert model.training
    torch.testing.assert_close(model.state_dict(), before)


@every_model
def test_float64_is_exact(cls):
    model = seasoned(cls(AWKWARD, 4, widths=(12, 17)))
    assert error(freeze(model, torch.float64)(X), exact(model, X)) < 1e-12


@given(
    sizes=st.tuples(st.integers(1, 3), st.integers(1, 12), st.integers(1, 4)),
    conv=st.tuples(st.sampled_from([1, 3, 9]), st.integers(1, 3), st.integers(1, 3)),
    slope=st.sampled_from([None, 0.0, 0.1]),
    adds=st.booleans(),
)
@torch.no_grad()
def test_the_packed_convolution_matches_the_loop(sizes, conv, slope, adds):
    layer, x = randomize(TemporalConv(5, 19, *conv)), torch.randn(*sizes, 5)
    packed = PackedConv(layer.weight, x.shape, *conv[1:])
    expected = temporal_loop(layer, x)
    added = torch.randn_like(expected) if adds else None
    expected = expected + added if adds else expected
    expected = expected if slope is None else F.leaky_relu(expected, slope)
    torch.testing.assert_close(packed(x, layer.bias, added, slope), expected)
    product = as_product(layer.weight, layer.bias, x.shape, *conv[1:])
    torch.testing.assert_close(product(x), packed(x, layer.bias).flatten(0, 2))


@pytest.mark.parametrize("shape", [(3, 4, 7), (4, 7), (7,)])
@pytest.mark.usefixtures("route")
def test_fixed_edges_with_any_leading_axes(shape):
    class Fixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = randomize(PartitionConv(3, 5, num_partitions=1))

        def forward(self, x):
            return self.conv(x, AWKWARD.edge_index)  # The last joint has no edge.

    model, x, edges = Fixed(), torch.randn(*shape, 3), AWKWARD.edge_index
    expected = partition_loop(model.conv, x, edges, 0 * edges[0], torch.ones(10))
    torch.testing.assert_close(freeze(model)(x), expected)
    with pytest.raises(ValueError, match="only the first frame"):
        freeze(model)(torch.randn(70, 3))
    with pytest.raises(ValueError, match="Expected 3 channels"):
        freeze(model)(torch.randn(*shape, 4))


class Mine(nn.Module):
    """Norms, additions and activations as people write them."""

    def __init__(self):
        super().__init__()
        self.graph, self.attention = PartitionConv(3, 8), GSTConv(8, 8, 7)
        self.gate, self.temporal = NodeAttention(7), TemporalConv(8, 8, 3)
        self.first, self.second = nn.BatchNorm1d(8), nn.BatchNorm1d(8, affine=False)
        self.third, self.activation = nn.BatchNorm2d(8), nn.LeakyReLU(0.2, inplace=True)
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(8, 4))
        self.importance = nn.Parameter(torch.ones(17))
        for name, tensor in zip("abc", AWKWARD.partition(), strict=True):
            self.register_buffer(name, tensor.clone())

    def forward(self, x, person_batch=None):
        h = self.graph(x, self.a, self.b, self.c * self.importance.sigmoid())
        x = F.relu(self.first(h.reshape(-1, h.size(-1)))).view(h.shape)
        h = self.attention(self.gate(x), edge_index=AWKWARD.edge_index)
        h = self.second(h.flatten(0, 2)).view_as(h)
        h += x
        h = self.temporal(self.activation(h)).permute(0, 3, 1, 2)
        h = torch.relu(self.third(h).permute(0, 2, 3, 1) + x).mean((1, 2))
        return self.head(pyg.global_mean_pool(h, person_batch))


@pytest.mark.usefixtures("route")
def test_a_users_network_loses_its_norms():
    model = seasoned(Mine(), X, PEOPLE)
    assert error(freeze(model)(X, PEOPLE), exact(model, X, PEOPLE)) < 1e-5
    assert norms_in(freeze(model), X, PEOPLE) == 0


def test_pygs_sequential_with_edges_as_input():
    layers = [pyg.GCNConv(3, 8), GSTConv(8, 8, 7), TemporalConv(8, 5, 3, 2)]
    steps = [(layer, "x, edge_index -> x") for layer in layers]
    model = randomize(pyg.Sequential("x, edge_index", [*steps, nn.ReLU()]))
    fast = freeze(model)
    for edges in AWKWARD.edge_index, AWKWARD.edge_index[:, :3]:
        torch.testing.assert_close(fast(X, edges), model(X, edges))


LOG = []


def branches_on_values(self, x):
    return self.conv(x) if x.sum() > 0 else -self.conv(x)


def looks_at_types(self, x):
    return self.conv(x) * (2 if isinstance(x, torch.Tensor) else 1)


def counts_calls(self, x):
    self.calls += 1
    return self.conv(x) * self.calls


def counts_in_a_buffer(self, x):
    return self.conv(x) * self.count.add_(1)


def hands_on_a_changing_buffer(self, x):
    return self.conv(self.state.add_(1)) + bool(x.sum() > 0)


def keeps_its_last_input(self, x):
    out, self.last = self.conv(x) + self.last, x
    return out


def keeps_a_log(self, x):
    LOG.append(x.size(0))
    return self.conv(x) * len(LOG)


def draws_noise(self, x):
    return self.conv(x) + torch.randn(3)


def fills_a_new_tensor(self, x):
    total = torch.zeros(3)
    total += self.conv(x).sum((0, 1, 2))
    return total


def mixes_people(self, x):
    h = self.conv(x)
    return self.conv(h - h.mean(0)).relu()


def uses_a_result_twice(self, x):
    h = self.conv(x)
    return self.norm(h.flatten(0, -2)).view_as(h).relu() + h


def adds_in_place(self, x):
    alias = h = self.conv(x)
    h += self.conv(x)
    return h * alias


def adds_other_shapes(self, x):
    row, whole = x.mean((0, 1)), x.repeat(2, 1, 1, 1)
    return (row + self.conv(x)).relu().sum() + (whole + self.conv(x[:1])) + 1


class Keeper(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = torch.zeros(())

    def forward(self, x):
        self.last = x.mean()
        return x


def reads_what_a_child_kept(self, x):
    return self.keeper(self.conv(x)) + self.keeper.last


def normalises_after_adding(self, x):
    h = self.conv(x) + x
    return self.norm(h.flatten(0, -2)).view_as(h)


@pytest.mark.parametrize(
    "forward",
    [
        *(branches_on_values, looks_at_types, counts_calls, counts_in_a_buffer),
        *(keeps_its_last_input, keeps_a_log, draws_noise, fills_a_new_tensor),
        *(mixes_people, uses_a_result_twice, adds_in_place, adds_other_shapes),
        *(normalises_after_adding, reads_what_a_child_kept),
        hands_on_a_changing_buffer,
    ],
)
@pytest.mark.usefixtures("route")
@torch.no_grad()
def test_odd_code_computes_what_it_did(forward):
    model = type("Odd", (nn.Module,), {"forward": forward})()
    model.conv, model.norm = TemporalConv(3, 3, 3), nn.BatchNorm1d(3)
    model.calls, model.last, model.keeper = 0, 0, Keeper()
    model.register_buffer("count", torch.zeros(()))
    model.register_buffer("state", torch.zeros(1, 2, 7, 3))
    results = []
    for own in freeze(randomize(model).eval()), model:
        torch.manual_seed(0)
        LOG.clear()
        results.append([own(x) for x in (X.abs(), -X.abs(), X[:1])])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    "name", ["", "blocks.0", "blocks.1.attention_norm", "blocks.0.attention.lin_query"]
)
@pytest.mark.usefixtures("route")
def test_a_hook_runs_once_on_the_whole_batch(name):
    model, seen = seasoned(GSTN(AWKWARD, 4, widths=(8, 8))).eval(), []

    def hook(module, inputs, out):
        seen.append(out.shape)
        return 2 * out

    model.get_submodule(name).register_forward_hook(hook)
    assert error(freeze(model)(X), exact(model, X)) < 1e-5
    assert len(seen) == 2
    assert seen[0] == seen[1]


@pytest.mark.usefixtures("route")
def test_a_subclass_sees_each_whole_batch():
    seen = []

    class Watching(STGCN):
        def run_blocks(self, x):
            seen.append(x.size(0))
            return super().run_blocks(x)

    fast = freeze(Watching(AWKWARD, 4, widths=(8, 8)))
    fast(X), fast(X[:3])
    assert seen == [5, 3]
    assert norms_in(fast, X) == 1  # Its blocks are still frozen.


@pytest.mark.usefixtures("route")
def test_pruning_and_subclasses_keep_their_effect():
    class Centred(TemporalConv):
        def forward(self, x):
            return super().forward(x - x.mean(0))

    model = STGCNPlusPlus(AWKWARD, 4, widths=(12, 12))
    model.blocks[0].temporal.dilated[1] = Centred(2, 2, 3)
    expected = seasoned(model).eval()(X)
    torch.testing.assert_close(freeze(model)(X), expected)
    prune.l1_unstructured(model.blocks[1].graph_conv, "weight", 0.5)
    assert error(model(X), expected.double()) > 1e-2
    torch.testing.assert_close(freeze(model)(X), model(X))


@every_model
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_nan_is_an_error(cls, value):
    model, x = cls(AWKWARD, 4, widths=[8]), X.clone()
    x[3, 1, 2, 0] = value
    with pytest.raises(ValueError, match="NaN"):
        freeze(model)(x)


@torch.no_grad()
def test_no_relu_hides_a_nan_from_inside():
    model = STGCN(AWKWARD, 4, widths=[8])
    hook = model.input_norm.register_forward_hook(lambda *given: given[2].log())
    with pytest.raises(ValueError, match="NaN"):
        freeze(model)(X)
    hook.remove()
    model.blocks[0].graph_norm.running_var[0] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        freeze(model)(X)


def test_the_copy_is_a_module_of_its_own():
    model = seasoned(STGCNPlusPlus(AWKWARD, 4, widths=[12]))
    fast, expected = freeze(model), exact(model, X)
    first = fast(X)
    randomize(model)
    assert not fast.train().training
    assert not first.requires_grad
    for twin in (
        fast,
        copy.deepcopy(fast),
        pickle.loads(pickle.dumps(fast)),
        freeze(fast),
    ):
        assert error(twin(X), expected) < 1e-5
    fast.load_state_dict(freeze(model).state_dict())
    assert error(fast.double()(X.double()), exact(model, X)) < 1e-12
    assert error(first, expected) < 1e-5
    with torch.inference_mode():
        (fast := freeze(copy.deepcopy(model)))(X)
    assert error(fast(X), exact(model, X)) < 1e-5


def test_without_torchs_private_operators(monkeypatch):
    model = seasoned(STGCN(AWKWARD, 4, widths=(4, 8)))
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    assert error(freeze(model)(X), exact(model, X)) < 1e-5


@pytest.mark.parametrize("cls", [STGCN, GSTN])
@pytest.mark.parametrize("onednn", [True, False])
def test_it_starts_fewer_kernels_than_plain_pytorch(cls, onednn, ntu, monkeypatch):
    """Without oneDNN it takes the path that it takes on a GPU."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", onednn)
    model, x = cls(ntu, 60).eval(), torch.randn(1, 8, 25, 3)
    ours, plain = (
        kernels(freeze(model), x),
        kernels(PlainNetwork(model).eval(), x[None]),
    )
    assert len(ours) <= (108 if cls is STGCN else len(plain))


@pytest.mark.parametrize("cls", [GSTN, NASTGCN, STGCNPlusPlus, CTRGCN, DGSTGCN])
@torch.no_grad()
def test_replays_pad_the_people_and_keep_their_outputs(cls, monkeypatch):
    model = seasoned(cls(AWKWARD, 4, widths=(12, 17)))
    (fast := freeze(model))(X, PEOPLE)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.setattr(stretches.Stretch, "forward", stretches.Stretch.replay)
    inputs = [torch.randn(people, 2, 7, 3) for people in (9, 10, 9, 10)]
    with monkeypatch.context() as patch:
        patch.setattr(torch, "cuda", cuda := FakeCuda())
        outputs = [fast(x, torch.arange(len(x))) for x in inputs]
    for x, out in zip(inputs, outputs, strict=True):
        assert error(out, exact(model, x, torch.arange(len(x)))) < 1e-5
    assert len(cuda.graphs) == 1
