"""Networks from the weights of official ST-GCN and CTR-GCN, pyskl and mmaction2."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from pyg_skeleton.interop import channelwise
from pyg_skeleton.interop.named_tensors import NORM_AND_SKIPS, Weights
from pyg_skeleton.layout import Layout
from pyg_skeleton.models import STGCN, SkeletonNetwork, STGCNPlusPlus
from pyg_skeleton.nn import MultiScaleConv

# Where each of our block's modules has its weights. Several are concatenated.
_BLOCK = NORM_AND_SKIPS | {"graph_conv": ["gcn.conv"]}
_PLAIN = {"temporal.conv": ["tcn.conv"], "temporal.norm": ["tcn.bn"]}
_MULTI_SCALE = {
    "temporal.entry.conv": [
        *(f"tcn.branches.{j}.0" for j in range(5)),
        "tcn.branches.5",
    ],
    "temporal.entry.norm": [f"tcn.branches.{j}.1" for j in range(5)],
    **{f"temporal.dilated.{j}": [f"tcn.branches.{j}.3.conv"] for j in range(4)},
    "temporal.norm": ["tcn.transform.0"],
    "temporal.exit.conv": ["tcn.transform.2"],
    "temporal.exit.norm": ["tcn.bn"],
}


def from_state_dict(
    state_dict: Mapping[str, Any],
    layout: Layout,
    person_slots: int = 2,
    strides: Sequence[int] | None = None,
    adaptive: str | None = None,
) -> SkeletonNetwork:
    """The network, in evaluation mode, that gives the same logits as these weights.

    Sizes and the adjacency come from the weights. The input must be preprocessed
    as it was for training, which the weights do not record.

    Args:
        state_dict: The weights of official ST-GCN or CTR-GCN, or of a pyskl or
            mmaction2 ST-GCN, ST-GCN++ or DG-STGCN; or a checkpoint with them under
            ``"state_dict"``.
        layout: The layout that they were trained on.
        person_slots: The number of people that training padded each clip to.
            CTR-GCN's weights tell it.
        strides: The temporal stride of each block. (default: 2 in each block
            that has a projected residual, otherwise 1)
        adaptive: Whether a learned ``PA`` multiplies the graph (``"importance"``) or is
            added to it (``"offset"``). (default: as its entries off the graph show)

    Raises:
        ValueError: If a key is missing, left over or of the wrong shape.
    """
    if person_slots < 1:
        raise ValueError(f"'person_slots' must be at least 1 (got {person_slots})")
    weights = Weights(state_dict.get("state_dict", state_dict))
    if adaptive not in (None, "importance", "offset"):
        raise ValueError(
            f"'adaptive' must be 'importance' or 'offset' (got {adaptive!r})"
        )
    if "gcn.0.gcn.alpha" in weights:
        return channelwise.load(weights, layout, person_slots, strides)
    if "gcn.0.gcn.A" in weights and "gcn.0.gcn.PA" in weights:
        _fold_graphs(weights, adaptive or _find_adaptive(weights))
    model = _build(weights, layout, person_slots, strides)
    modules = _BLOCK | (_PLAIN if isinstance(model, STGCN) else _MULTI_SCALE)
    for key, tensor in model.state_dict().items():
        if match := re.fullmatch(r"blocks\.(\d+)\.edge_importance", key):
            tensor.copy_(_edge_weights(weights, model, f"gcn.{match[1]}.gcn"))
        elif match := re.fullmatch(r"blocks\.(\d+)\.(.+)\.(\w+)", key):
            names = [f"gcn.{match[1]}.{name}.{match[3]}" for name in modules[match[2]]]
            if match[2] == "temporal.entry.norm" and tensor.dim() == 1:
                tensor = tensor[: -(len(tensor) // 6)]
            weights.copy(names, tensor, by_partition=match[2] == "graph_conv")
        elif key.startswith(("input_norm.", "head.")):
            weights.copy([key.replace("input_norm", "data_bn")], tensor)
    weights.check_all_used()
    for module in model.modules():
        if isinstance(module, MultiScaleConv):
            _pass_sixth_branch(module)
    return model.eval()


def _find_adaptive(weights: Weights) -> str:
    """Off the graph, an importance starts at one and only decays, so its entries stay
    alike. An offset starts at zero, and they part."""
    pairs = [
        (weights[k[:-2] + "A"], weights[k])
        for k in weights.tensors
        if k.endswith(".PA")
    ]
    off = [
        learned[graph == 0] for graph, learned in pairs if graph.shape == learned.shape
    ]
    if not any(learned.any() for _, learned in pairs):
        return "offset"
    if all(len(own) for own in off):
        if all(own.min() >= own.max() / 4 or own.min() == own.max() for own in off):
            return "importance"
        if any(own.min() < 0 for own in off):
            return "offset"
    raise ValueError(
        "These weights do not show whether they were trained with gcn_adaptive="
        "'importance' or 'offset'. Say which with --adaptive"
    )


def _fold_graphs(weights: Weights, adaptive: str) -> None:
    """Into the form that our networks have: ST-GCN++ one learned matrix, and ST-GCN
    a graph with a factor for each edge."""
    is_dense = "gcn.0.tcn.transform.0.weight" in weights
    for key in [key for key in weights.tensors if key.endswith(".PA")]:
        graph = weights[graph_key := key[:-2] + "A"]
        learned = weights.shaped(key, graph.shape)
        whole = graph + learned if adaptive == "offset" else graph * learned
        if is_dense:
            weights.tensors[graph_key] = whole
        elif adaptive == "offset":
            weights.tensors |= {graph_key: torch.ones_like(graph), key: whole}


def _build(
    weights: Weights, layout: Layout, person_slots: int, strides: Sequence[int] | None
) -> STGCN | STGCNPlusPlus:
    official = "A" in weights
    adjacency = weights["A" if official else "gcn.0.gcn.A"]
    sizes = weights.sizes(layout, adjacency, "gcn.conv", strides)
    widths, is_projected = sizes["widths"], "gcn.0.residual.conv.weight" in weights
    sizes |= {
        # The toolboxes drop their first block if the input is as wide as it.
        "first_residual": is_projected
        or (not official and sizes["in_channels"] == widths[0]),
        "person_slots": person_slots,
    }
    if "gcn.0.tcn.transform.0.weight" in weights:
        return STGCNPlusPlus(**sizes)

    for i in range(0 if official else len(widths)):
        if not weights[f"gcn.{i}.gcn.A"].equal(adjacency):
            raise ValueError(f"ST-GCN has one adjacency, but 'gcn.{i}.gcn.A' differs")
    return STGCN(
        **sizes,
        kernel_size=weights["gcn.0.tcn.conv.weight"].size(2),
        partition=adjacency,
        edge_importance="gcn.0.gcn.PA" in weights,
    )


def _pass_sixth_branch(temporal: MultiScaleConv) -> None:
    """Their sixth branch has no first norm, so ours becomes the identity. With the
    statistics that the branch really has, it stays one when fine-tuning starts."""
    first, second = temporal.entry.norm.state_dict(), temporal.norm.state_dict()
    sixth = slice(-temporal.widths[-1], None)
    mean, variance = second["running_mean"][sixth], second["running_var"][sixth]
    first["running_mean"][sixth] = first["bias"][sixth] = mean
    first["running_var"][sixth] = variance
    first["weight"][sixth] = (variance + temporal.entry.norm.eps).sqrt()


def _edge_weights(weights: Weights, model: STGCN | STGCNPlusPlus, conv: str) -> Tensor:
    """A block's learned ``[partition, source, target]`` matrix, at our edges."""
    if isinstance(model, STGCN):
        key, like = f"{conv}.PA", "A" if "A" in weights else f"{conv}.A"
        matrix = weights.shaped(key, weights[like].shape)
    else:
        matrix = weights.shaped(f"{conv}.A", (3, *[model.layout.num_joints] * 2))
    return matrix[model.edge_type, model.edge_index[0], model.edge_index[1]]
