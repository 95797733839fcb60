"""CTR-GCN and DG-STGCN from their authors' weights."""

import re
from collections.abc import Sequence

from pyg_skeleton.interop.named_tensors import NORM_AND_SKIPS, Weights
from pyg_skeleton.layout import Layout
from pyg_skeleton.models import CTRGCN, DGSTGCN, SkeletonNetwork


def _each(name: str, count: int) -> list[str]:
    return [name.format(at) for at in range(count)]


# Where each of a block's modules or parameters is. Several are concatenated.
_BOTH = NORM_AND_SKIPS | {
    "graph.topology.alpha": ["gcn.alpha"],
    **{
        f"temporal.branches.dilated.{j}": [f"tcn.branches.{j}.3.conv"] for j in range(4)
    },
}
_CTRGCN = _BOTH | {
    "graph.topology.adjacency": ["gcn.PA"],
    "graph.topology.lin_target": _each("gcn.convs.{}.conv1", 3),
    "graph.topology.lin_source": _each("gcn.convs.{}.conv2", 3),
    "graph.conv": _each("gcn.convs.{}.conv3", 3),
    "graph.topology": _each("gcn.convs.{}.conv4", 3),
    "temporal.branches.entry.conv": _each("tcn.branches.{}.0", 3),
    "temporal.branches.entry.norm": _each("tcn.branches.{}.1", 3),
    "temporal.branches.direct": ["tcn.branches.3.0"],
    "temporal.norm": [f"tcn.branches.{n}" for n in ("0.3.bn", "1.3.bn", "2.4", "3.1")],
}
_DGSTGCN = _BOTH | {
    "graph.topology.adjacency": ["gcn.A"],
    "graph.topology.beta": ["gcn.beta"],
    "graph.topology.lin_source": ["gcn.conv1"],
    "graph.topology.lin_target": ["gcn.conv2"],
    "graph.entry.conv": ["gcn.pre.0"],
    "graph.entry.norm": ["gcn.pre.1"],
    "graph.conv": ["gcn.post"],
    "temporal.branches.entry.conv": _each("tcn.branches.{}.0", 5),
    "temporal.branches.entry.norm": _each("tcn.branches.{}.1", 5),
    "temporal.branches.direct": ["tcn.branches.5"],
    "temporal.spread.share": ["tcn.add_coeff"],
    "temporal.norm": ["tcn.transform.0"],
    "temporal.exit.conv": ["tcn.transform.2"],
    "temporal.exit.norm": ["tcn.bn"],
}


def load(
    weights: Weights, layout: Layout, person_slots: int, strides: Sequence[int] | None
) -> SkeletonNetwork:
    is_ctrgcn = "gcn.0.gcn.convs.0.conv1.weight" in weights
    build, places = (_ctrgcn, _CTRGCN) if is_ctrgcn else (_dgstgcn, _DGSTGCN)
    model = build(weights, layout, person_slots, strides)
    for key, tensor in model.state_dict().items():
        if not (match := re.fullmatch(r"blocks\.(\d+)\.((.+)\.(\w+))", key)):
            weights.copy([key.replace("input_norm", "data_bn")], tensor)
            continue
        block, name, module, kind = match.groups()
        theirs = places.get(name) or [f"{own}.{kind}" for own in places[module]]
        if name in (
            "graph.conv.weight",
            "graph.topology.weight",
            "graph.topology.bias",
        ):
            tensor = tensor.flatten(0, 1)  # Ours have an axis for the partitions.
        elif is_ctrgcn and kind == "adjacency":
            tensor = tensor.mT  # Theirs has the target first.
        weights.copy([f"gcn.{block}.{own}" for own in theirs], tensor)
    weights.check_all_used()
    return model.eval()


def _ctrgcn(
    weights: Weights, layout: Layout, _: int, strides: Sequence[int] | None
) -> SkeletonNetwork:
    sizes = weights.sizes(layout, weights["gcn.0.gcn.PA"], "gcn.convs.0.conv3", strides)
    slots = len(weights["data_bn.weight"]) // layout.num_joints // sizes["in_channels"]
    if slots not in (1, 2):
        raise ValueError(
            f"CTR-GCN is read with one or two people, and not with {slots}"
        )
    return CTRGCN(**sizes, person_slots=slots, norm_slots=slots)


def _dgstgcn(
    weights: Weights, layout: Layout, person_slots: int, strides: Sequence[int] | None
) -> SkeletonNetwork:
    sizes = weights.sizes(layout, graph := weights["gcn.0.gcn.A"], "gcn.pre.0", strides)
    groups, widths = len(graph), sizes["widths"]
    found = [
        len(weights[f"gcn.{i}.gcn.pre.0.bias"]) // groups for i in range(len(widths))
    ]
    ratio = max(size / width for size, width in zip(found, widths, strict=True)) + 1e-9
    return DGSTGCN(**sizes, person_slots=person_slots, groups=groups, ratio=ratio)
