"""The CPU's fast paths in float32, against the plain path that float64 takes."""

import copy
from functools import partial

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import pyg_skeleton.transforms as T
from pyg_skeleton import Layout, SkeletonData
from pyg_skeleton.models import CTRGCN, DGSTGCN, GSTN, NASTGCN, STGCN, STGCNPlusPlus
from pyg_skeleton.nn import (
    GSTConv,
    PartitionConv,
    TemporalConv,
)
from pyg_skeleton.nn.fast import convolve, tiles
from pyg_skeleton.nn.fast.sparse import Pattern
from pyg_skeleton.nn.fast.spectral import spectral_conv, spectral_pays
from pyg_skeleton.nn.fast.tanh import tanh_
from tests.helpers import (
    AWKWARD,
    KERNELS,
    assert_same_with_gradients,
    error,
    randomize,
)
from tests.oracles import gst_loop, partition_loop, temporal_loop

MODELS = {cls.__name__: cls for cls in (GSTN, STGCN, NASTGCN, STGCNPlusPlus)}
MODELS |= {"CTRGCN": CTRGCN, "DGSTGCN": DGSTGCN}
MODELS["GSTN-per-frame"] = partial(GSTN, per_clip=False)
MODELS["GSTN-sparse"] = partial(GSTN, kernel="sparse", hops=2)
MODELS["GSTN-sparse-per-frame"] = partial(GSTN, kernel="sparse", per_clip=False)
MODELS["STGCN-sparse"] = partial(STGCN, kernel="sparse")
every_model = pytest.mark.parametrize("cls", MODELS.values(), ids=MODELS)


@pytest.fixture(params=["whole", "chunked", "spectral"])
def route(request, monkeypatch):
    """Sends small inputs down the paths that large ones take."""
    if request.param == "chunked":
        monkeypatch.setattr(tiles, "CPU_TILE_BYTES", 6000)
    spectral = request.param == "spectral"
    monkeypatch.setattr(convolve, "spectral_pays", lambda *_: spectral)


@given(
    frames=st.integers(1, 30),
    kernel_size=st.sampled_from([1, 3, 7, 9]),
    stride=st.integers(1, 3),
    precision=st.sampled_from([(torch.float64, 1e-12), (torch.bfloat16, 2e-2)]),
)
def test_spectral_conv_matches_the_loop(frames, kernel_size, stride, precision):
    dtype, tolerance = precision
    conv = TemporalConv(6, 5, kernel_size, stride).double()
    x = torch.randn(2, frames, 3, 6, dtype=torch.float64, requires_grad=True)
    out, expected = (
        spectral_conv(x.to(dtype), conv.weight, stride),
        temporal_loop(conv, x),
    )
    assert error(out, expected) < tolerance
    seed = torch.randn_like(expected)
    gradients = (
        torch.autograd.grad(y, [x, conv.weight], seed) for y in (out, expected)
    )
    assert max(map(error, *gradients)) < tolerance


def test_spectral_conv_is_for_wide_and_short_input():
    def pays(frames, channels):
        x, weight = (
            torch.empty(19, frames, 25, channels),
            torch.empty(channels, 9, channels),
        )
        return spectral_pays(x, weight, stride=1)

    assert pays(25, 256)
    assert not pays(100, 64)
    assert not pays(2000, 256)


@every_model
@pytest.mark.usefixtures("route")
def test_training_step(cls):
    """At times rounding tips one ReLU over, and so changes the gradients."""
    assert sorted(_training_error(cls) for _ in range(3))[1] < 1e-4


def _training_error(cls):
    fast = randomize(cls(AWKWARD, 4, widths=(8, 8, 12)))
    plain = copy.deepcopy(fast).double()
    x, person_batch = torch.randn(5, 9, 7, 3), torch.tensor([0, 0, 1, 2, 2])
    results = []
    for model, inputs in (fast, x), (plain, x.double()):
        out = model(inputs, person_batch)
        out.square().sum().backward()
        gradients = torch.cat([p.grad.flatten() for p in model.parameters()])
        statistics = [b for name, b in model.named_buffers() if "running" in name]
        results.append([out, gradients, torch.cat(statistics)])
    return max(map(error, *results))


@every_model
@pytest.mark.usefixtures("route")
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 5e-2)])
@torch.no_grad()
def test_inference(cls, bfloat16, tolerance):
    model, x = randomize(cls(AWKWARD, 4, widths=(8, 8, 12))), torch.randn(5, 9, 7, 3)
    for _ in range(30):
        model(x)
    before = x.clone()
    with torch.autocast("cpu", enabled=bfloat16):
        out = model.eval().forward_features(x)
    assert x.equal(before)
    assert error(out, model.double().forward_features(x.double())) < tolerance


@pytest.mark.usefixtures("route")
def test_batch_statistics_span_the_batch_without_gradients_too():
    model, x = STGCN(AWKWARD, 4, widths=(8, 8)).eval(), torch.randn(9, 9, 7, 3)
    model.blocks[1].train()
    expected = model(x)
    with torch.no_grad():
        torch.testing.assert_close(model(x), expected)


@torch.no_grad()
def test_a_hook_on_a_norm_still_fires():
    model, seen = STGCN(AWKWARD, 4, widths=[8]).eval(), []
    model.blocks[0].graph_norm.register_forward_hook(lambda *args: seen.append(args[2]))
    model(torch.randn(1, 2, 7, 3))
    assert [out.shape for out in seen] == [(14, 8)]


def test_a_narrow_strided_linear_map_trains():
    # Handed to oneDNN with its stride, this shape corrupts the heap.
    conv = TemporalConv(12, 12, kernel_size=1, stride=2)
    x = torch.randn(3, 6, 7, 12)
    for _ in range(50):
        (gradient,) = torch.autograd.grad(conv(x).sum(), conv.weight)
    expected = x[:, ::2].sum((0, 1, 2)).expand(12, 1, 12)
    torch.testing.assert_close(gradient, expected)


def test_auto_takes_the_sparse_kernel_for_large_sparse_graphs_only():
    def kernels(joints):
        layout = Layout.from_networkx(nx.path_graph(joints))
        inputs = torch.empty(1, 4, joints, 3), layout.edge_index
        convs = (
            GSTConv(3, 8, joints),
            GSTConv(3, 8, joints, hops=2),
            PartitionConv(3, 8),
        )
        return [conv.uses_dense(*inputs) for conv in convs]

    assert kernels(25) == [True, True, True]
    assert kernels(543) == [True, False, False]


@torch.no_grad()
def test_a_hook_on_a_block_sees_the_whole_batch(monkeypatch):
    monkeypatch.setattr(tiles, "CPU_TILE_BYTES", 6000)
    model, seen = STGCN(AWKWARD, 4, widths=[8]).eval(), []
    model.blocks[0].register_forward_hook(lambda *args: seen.append(len(args[2])))
    model(torch.randn(9, 9, 7, 3))
    assert seen == [9]


def test_function_transforms_and_second_derivatives():
    conv, x = GSTConv(3, 8, 7), torch.randn(2, 7, 3, requires_grad=True)

    def loss(x):
        return conv(x, AWKWARD.edge_index).square().sum()

    def curvature(x):
        (gradient,) = torch.autograd.grad(loss(x), x, create_graph=True)
        return gradient, torch.autograd.grad(gradient.square().sum(), x)[0]

    gradient, second = curvature(x)
    assert error(torch.func.grad(loss)(x), gradient.double()) < 1e-5
    conv.double()
    assert error(second, curvature(x.double())[1]) < 1e-5


def on_flat_nodes(conv, x, layout):
    graph = T.SkeletonGraph()(SkeletonData.from_dense(x.detach(), layout))
    ids = {key: graph[key] for key in ("joint", "frame", "person")}
    return conv(x.flatten(0, 2), graph.edge_index, **ids).unflatten(0, x.shape[:3])


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("limit", [1, 3000, 20_000])
@pytest.mark.parametrize("options", [{}, {"hops": 2}, {"per_clip": True}], ids=str)
def test_tiles_of_any_size_match_the_formula(monkeypatch, kernel, limit, options):
    monkeypatch.setattr(tiles, "CPU_TILE_BYTES", limit)
    x, graph = torch.randn(3, 5, 7, 4, requires_grad=True), AWKWARD.partition()
    conv = randomize(GSTConv(4, 8, 7, **kernel, **options))
    out, expected = conv(x, AWKWARD.edge_index), gst_loop(conv, x, AWKWARD)
    assert_same_with_gradients(out, expected, [x, *conv.parameters()])
    out, expected = on_flat_nodes(conv, x, AWKWARD), gst_loop(conv, x, AWKWARD)
    assert_same_with_gradients(out, expected, [x, *conv.parameters()])
    conv, weight = randomize(PartitionConv(4, 8, **kernel)), graph[2].requires_grad_()
    out, expected = conv(x, *graph), partition_loop(conv, x, *graph)
    assert_same_with_gradients(out, expected, [x, weight, *conv.parameters()])


class Largest(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **kwargs or {})
        if isinstance(out, torch.Tensor) and not out.is_sparse_csr:
            self.size = max(self.size, out.untyped_storage().nbytes() // out.itemsize)
        return out


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("per_clip", [False, True])
def test_no_tensor_has_all_pairs_of_all_frames(monkeypatch, kernel, per_clip):
    monkeypatch.setattr(tiles, "CPU_TILE_BYTES", 300_000)
    layout, x = Layout.from_networkx(nx.path_graph(40)), torch.randn(2, 32, 40, 4)
    conv = GSTConv(4, 32, 40, per_clip=per_clip, **kernel)
    with Largest() as largest:
        conv(x.requires_grad_(), layout.edge_index).sum().backward()
        on_flat_nodes(conv, x, layout).sum().backward()
    assert largest.size < 64 * conv.heads * 40**2 / 2


def test_the_sparse_kernel_with_hops_makes_no_matrix_of_joints():
    edge_index = torch.stack([torch.arange(2999), torch.arange(1, 3000)])
    conv = GSTConv(2, 4, 3000, hops=2, learnable_mask=False, max_degree=2)
    with Largest() as largest:
        conv(torch.randn(3000, 2), edge_index).sum().backward()
    assert largest.size < 3000**2 / 100


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), max_size=25),
    st.sampled_from([1, 2]),
)
def test_sparse_products_have_the_right_derivatives(entries, frames):
    pattern = Pattern(torch.tensor(entries).long().view(-1, 2).t(), (4, 5))
    values = torch.randn(frames, len(entries), dtype=torch.float64, requires_grad=True)
    x = torch.randn(2, 4, 3, dtype=torch.float64, requires_grad=True)
    expected = x.new_zeros(2, 5, 3)
    for at, (column, row) in enumerate(entries):
        expected[:, row] += values[:, at, None] * x[:, column]
    assert_same_with_gradients(
        pattern.product(values, x), expected + 0 * x.sum(), [x, values]
    )
    assert torch.autograd.gradgradcheck(pattern.product, (values, x), fast_mode=True)


def test_the_fast_tanh_is_within_rounding():
    x = torch.linspace(-30, 30, 10_001, requires_grad=True)
    assert_same_with_gradients(tanh_(x.clone()), x.tanh(), [x], 1e-6)
