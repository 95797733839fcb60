"""The dense kernel against the sparse one, with PyG's layers for reference."""

import copy
from functools import cache, partial

import networkx as nx
import pytest
import torch
from torch_geometric.nn import RGCNConv, TransformerConv
from torch_geometric.typing import WITH_TORCH_SCATTER

import pyg_skeleton.nn
from benchmarks import measure, release
from pyg_skeleton import Layout

CHANNELS, HEADS = 64, 3
BATCHES = {"small": (1, 8), "large": (4, 32)}  # People and frames.
LAYOUTS = {17: "coco17", 25: "ntu25", 133: "wholebody133", 543: None}
LAYERS = [
    "GSTConv, all pairs",
    "GSTConv, hops=2",
    "GSTConv per clip, hops=2",
    "PartitionConv, bones",
    "PartitionConv, hops=2",
    "PartitionConv, all pairs",
]
MAX_BYTES = 4 * 2**30
"""Other code than ours is left out where it would need more than this."""
WORK = ["inference", "training"]
# Where the last release is timed too, and with which kernel.
RELEASED = {
    "GSTConv, all pairs": "dense",
    "GSTConv, hops=2": "sparse",
    "PartitionConv, bones": "auto",
}


@cache
def layout_of(joints):
    if LAYOUTS[joints]:
        return Layout.named(LAYOUTS[joints])
    return Layout.from_networkx(nx.random_labeled_tree(joints, seed=0))


@cache
def partition_of(layout, hops):
    return layout.partition("spatial", max_hop=hops)


def build(layer, layout, nn=pyg_skeleton.nn):
    """Our layer with its graph, and PyG's with the same joint pairs."""
    joints = torch.arange(layout.num_joints)
    edges = partition_of(layout, 2 if "hops=2" in layer else 1)
    if "all pairs" in layer:
        pairs = torch.cartesian_prod(joints, joints).t().contiguous()
        weight = torch.rand(pairs.size(1)) / len(joints)
        edges = pairs, (pairs[0] - pairs[1]).sign() + 1, weight
    if layer.startswith("GSTConv"):
        options = {
            "per_clip": "per clip" in layer,
            "hops": 2 if "hops" in layer else None,
        }
        ours = nn.GSTConv(CHANNELS, CHANNELS, len(joints), HEADS, **options)
        theirs = TransformerConv(CHANNELS, CHANNELS, HEADS, concat=False)
        return ours, [layout.edge_index], theirs, edges[:1]
    count = int(edges[1].max()) + 1
    theirs = RGCNConv(CHANNELS, CHANNELS, count, aggr="sum", root_weight=False)
    return nn.PartitionConv(CHANNELS, CHANNELS, count), edges, theirs, edges[:2]


def variant(conv, kernel, reduction="auto"):
    conv = copy.deepcopy(conv)
    conv.kernel, conv.reduction = kernel, reduction
    return conv


def flat_inputs(x, pairs):
    """PyG's layers need a node for each joint of each frame."""
    frames, joints = x.shape[:2].numel(), x.size(2)
    edges = pairs[0].unsqueeze(1) + joints * torch.arange(frames).unsqueeze(1)
    graph = [edges.flatten(1), *(types.repeat(frames) for types in pairs[1:])]
    return [x.detach().flatten(0, 2).requires_grad_(), *(t.to(x.device) for t in graph)]


def runner(conv, inputs, work, precision):
    x, is_training = inputs[0], work == "training"
    leaves = [x, *conv.to(x.device).parameters()]
    seed = cache(lambda dtype: torch.ones_like(x, dtype=dtype))

    def call():
        with (
            torch.set_grad_enabled(is_training),
            measure.autocast(x.device.type, precision),
        ):
            out = conv(*inputs)
        if is_training:
            torch.autograd.grad(out, leaves, seed(out.dtype), allow_unused=True)
        return out.detach()

    return call


def floor(conv, x, num_pairs, work, precision):
    """The projections, the products for each pair, and x in and out."""
    named = conv.named_parameters()
    weights = sum(p.numel() for n, p in named if "lin" in n or n == "weight")
    (people, frames, joints, channels), passes = x.shape, 3 if work == "training" else 1
    for_a_pair = channels
    if hasattr(conv, "heads"):
        for_a_pair = conv.heads * (channels + conv.key_channels)
    flops = 2 * passes * people * frames * (joints * weights + num_pairs * for_a_pair)
    num_bytes = 2 * passes * x.numel() * getattr(torch, precision).itemsize
    return measure.floor(x.device.type, precision, flops, num_bytes)["floor"]


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("precision", measure.PRECISIONS)
@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("joints", LAYOUTS)
@pytest.mark.parametrize("batch", BATCHES)
def test_kernels(race, tiny, device, layer, joints, batch, precision, work):
    if tiny and joints > 25:
        pytest.skip("too large for a rehearsal")
    ours, graph, theirs, pairs = build(layer, layout_of(joints))
    shape = *((2, 2) if tiny else BATCHES[batch]), joints, CHANNELS
    x, num_pairs = (
        torch.randn(shape, device=device, requires_grad=True),
        pairs[0].size(1),
    )
    inputs = [x, *(tensor.to(device) for tensor in graph)]

    reductions = ["spmm", "scatter", *["segment"] * WITH_TORCH_SCATTER]
    entries = {"dense": (variant(ours, "dense"), inputs)}
    entries |= {name: (variant(ours, "sparse", name), inputs) for name in reductions}
    messages = x.shape[:2].numel() * num_pairs * CHANNELS * getattr(ours, "heads", 1)
    if 4 * 9 * messages < MAX_BYTES and "per clip" not in layer:
        entries["PyG"] = theirs, flat_inputs(x, pairs)
    is_main = (batch, precision, work) == ("large", "float32", "training")
    if is_main and layer in RELEASED and release.is_available():
        old = build(layer, layout_of(joints), release.module("nn"))[0]
        entries["release"] = variant(old, RELEASED[layer]), inputs
    contestants = {name: runner(*own, work, precision) for name, own in entries.items()}

    part = slice(1), slice(None if "per clip" in layer else 1)
    with torch.no_grad():
        plain = variant(ours, "dense").to(device).double()
        expected = plain(x[part].double(), *inputs[1:])

    def check(name, out):
        if name not in ("PyG", "release"):
            measure.assert_close(out[part], expected, precision)

    case = {"kind": "kernel", "device": device, "layer": layer, "joints": joints}
    case |= {"batch": batch, "precision": precision, "work": work}
    case["floor"] = floor(ours, x, num_pairs, work, precision)
    with (
        torch.set_grad_enabled(work == "training"),
        measure.autocast(device, precision),
    ):
        case["auto"] = "dense" if ours.uses_dense(x, inputs[1]) else "spmm"
    race(contestants, case, seconds=0.1 if device == "cuda" else 0.4, check=check)


@pytest.mark.skipif(not WITH_TORCH_SCATTER, reason="needs torch-scatter: make scatter")
@pytest.mark.parametrize("operator", ["segment_csr", "gather_csr"])
def test_torch_scatter(race, device, operator):
    """Its operators alone, on sorted edges, in each layout of memory."""
    import torch_scatter

    joints, frames = 133, 32
    target = partition_of(layout_of(joints), 2)[0][1].sort()[0].to(device)
    starts = torch.searchsorted(target, torch.arange(joints + 1, device=device))
    shifts = len(target) * torch.arange(frames, device=device).unsqueeze(1)
    flat = torch.cat([starts[:1], (starts[1:] + shifts).flatten()])
    rows = len(target) if operator == "segment_csr" else joints
    x = torch.randn(rows, frames * CHANNELS, device=device)
    contestants = {"index_select": lambda: x.index_select(0, target)}
    if operator == "segment_csr":
        size = joints, x.size(1)
        contestants = {"index_add_": lambda: x.new_zeros(size).index_add_(0, target, x)}
    forms = {
        "[edges, frames, channels]": (x, starts),
        "[frames, edges, channels]": (x.view(frames, rows, CHANNELS), starts[None]),
        "[frames * edges, channels]": (x.view(-1, CHANNELS), flat),
        "[frames, channels, edges]": (x.view(-1, rows), starts[None]),
    }
    function = getattr(torch_scatter, operator)
    contestants |= {name: partial(function, *own) for name, own in forms.items()}
    case = {"kind": "operator", "device": device, "title": operator}
    race(contestants, case, seconds=0.5, memory=False)
