"""The CPU's fast paths in float32, against the plain path that float64 takes."""

import copy
from functools import partial

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_skeleton import Layout
from pyg_skeleton.models import CTRGCN, DGSTGCN, GSTN, NASTGCN, STGCN, STGCNPlusPlus
from pyg_skeleton.nn import (
    GSTConv,
    PartitionConv,
    TemporalConv,
    kernel_conv,
)
from pyg_skeleton.nn.fast import backend, convolve
from pyg_skeleton.nn.fast.spectral import spectral_conv, spectral_pays
from tests.helpers import (
    AWKWARD,
    assert_same_with_gradients,
    error,
    needs_scatter,
    randomize,
)
from tests.oracles import partition_loop, temporal_loop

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
        monkeypatch.setattr(backend, "CHUNK_BYTES", 6000)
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
    monkeypatch.setattr(backend, "CHUNK_BYTES", 6000)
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


@needs_scatter
def test_auto_sums_long_segments_with_torch_scatter(monkeypatch):
    calls, segment = [], kernel_conv.segment
    monkeypatch.setattr(
        kernel_conv, "segment", lambda *a: calls.append(1) or segment(*a)
    )
    conv, x = (
        PartitionConv(3, 5, 2, kernel="sparse"),
        torch.randn(4, 3, 3, requires_grad=True),
    )
    for edges, expected_calls in (30, []), (900, [1]):
        graph = (
            torch.randint(3, (2, edges)),
            torch.randint(2, [edges]),
            torch.rand(edges),
        )
        out = conv(x, *graph)
        assert calls == expected_calls
        assert_same_with_gradients(out, partition_loop(conv, x, *graph), [x], 1e-3)
