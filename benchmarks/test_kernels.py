"""The dense kernel against the sparse one, with PyG's layers for reference."""

import copy
from functools import cache

import networkx as nx
import pytest
import torch
from torch_geometric.nn import RGCNConv, TransformerConv
from torch_geometric.typing import WITH_TORCH_SCATTER

from benchmarks import measure
from pyg_skeleton import Layout
from pyg_skeleton.nn import GSTConv, PartitionConv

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


@cache
def layout_of(joints):
    if LAYOUTS[joints]:
        return Layout.named(LAYOUTS[joints])
    return Layout.from_networkx(nx.random_labeled_tree(joints, seed=0))


def build(layer, layout):
    """Our layer with its graph, and PyG's with the same joint pairs."""
    joints = torch.arange(layout.num_joints)
    edges = layout.partition("spatial", max_hop=2 if "hops=2" in layer else 1)
    if "all pairs" in layer:
        pairs = torch.cartesian_prod(joints, joints).t().contiguous()
        weight = torch.rand(pairs.size(1)) / len(joints)
        edges = pairs, (pairs[0] - pairs[1]).sign() + 1, weight
    if layer.startswith("GSTConv"):
        options = {
            "per_clip": "per clip" in layer,
            "hops": 2 if "hops" in layer else None,
        }
        ours = GSTConv(CHANNELS, CHANNELS, len(joints), HEADS, **options)
        theirs = TransformerConv(CHANNELS, CHANNELS, HEADS, concat=False)
        return ours, [layout.edge_index], theirs, edges[:1]
    count = int(edges[1].max()) + 1
    theirs = RGCNConv(CHANNELS, CHANNELS, count, aggr="sum", root_weight=False)
    return PartitionConv(CHANNELS, CHANNELS, count), edges, theirs, edges[:2]


def variant(conv, kernel, reduction="auto"):
    conv = copy.deepcopy(conv)
    conv.kernel, conv.reduction = kernel, reduction
    return conv


def estimated_bytes(name, conv, frames, joints, pairs):
    """A few live copies of the largest tensor, for the whole batch at once."""
    if name == "dense":
        maps = frames * HEADS if isinstance(conv, GSTConv) else conv.num_partitions
        return 4 * 6 * maps * joints**2
    messages = frames * pairs * CHANNELS * (HEADS if isinstance(conv, GSTConv) else 1)
    return 4 * (9 if name == "PyG" else 5) * messages


@pytest.mark.parametrize("work", ["forward", "forward and backward"])
@pytest.mark.parametrize("precision", measure.PRECISIONS)
@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("joints", LAYOUTS)
@pytest.mark.parametrize("layer", LAYERS)
def test_kernels(
    race, mark_skipped, full, device, layer, joints, batch, precision, work
):
    backward = work != "forward"
    if not full and backward != (batch == "large"):
        pytest.skip("in the full grid only")
    ours, graph, theirs, pairs = build(layer, layout_of(joints))
    x = torch.randn(
        *BATCHES[batch], joints, CHANNELS, device=device, requires_grad=True
    )
    frames, num_pairs = x.shape[:2].numel(), pairs[0].size(1)
    graph = [tensor.to(device) for tensor in graph]

    entries = {
        "dense": variant(ours, "dense"),
        "scatter": variant(ours, "sparse", "scatter"),
    }
    if WITH_TORCH_SCATTER:
        entries["segment"] = variant(ours, "sparse", "segment")
    entries["PyG"] = theirs
    for name in list(entries):
        if estimated_bytes(name, ours, frames, joints, num_pairs) > MAX_BYTES:
            mark_skipped([layer, joints, batch, name])
            del entries[name]

    def contestant(name, conv):
        inputs = [x, *graph]
        if name == "PyG":  # Its layers need flat nodes.
            edges = pairs[0].unsqueeze(1) + joints * torch.arange(frames).unsqueeze(1)
            flat = [edges.flatten(1), *(types.repeat(frames) for types in pairs[1:])]
            inputs = [
                x.detach().flatten(0, 2).requires_grad_(),
                *(t.to(device) for t in flat),
            ]
        conv.to(device)
        seed = torch.ones_like(inputs[0], dtype=getattr(torch, precision))

        def call():
            with torch.set_grad_enabled(backward), measure.autocast(device, precision):
                out = conv(*inputs)
            if backward:
                leaves = [inputs[0], *conv.parameters()]
                torch.autograd.grad(out, leaves, seed.to(out.dtype), allow_unused=True)
            return out.detach()

        return call

    contestants = {name: contestant(name, conv) for name, conv in entries.items()}
    expected = (
        variant(ours, "dense").to(device).double()(x[:1].detach().double(), *graph)
    )
    for name in contestants.keys() - {"PyG"}:
        measure.assert_close(contestants[name]()[:1], expected, precision)

    # The floor is the projections, a product for each pair, and x in and out.
    weights = sum(
        p.numel() for n, p in ours.named_parameters() if "lin" in n or n == "weight"
    )
    passes = 3 if backward else 1
    flops = 2 * passes * frames * (joints * weights + num_pairs * CHANNELS)
    case = {"kind": "kernel", "device": device, "layer": layer, "joints": joints}
    case |= {"batch": batch, "precision": precision, "work": work}
    case |= measure.floor(device, precision, flops, 2 * passes * x.nbytes)
    with torch.set_grad_enabled(backward), measure.autocast(device, precision):
        case["auto"] = "dense" if ours.uses_dense(x, graph[0]) else "scatter"
    race(contestants, case, seconds=0.3)
