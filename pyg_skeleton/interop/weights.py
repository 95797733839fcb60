"""Networks from the weights of official ST-GCN, pyskl and mmaction2."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.models import STGCN, STGCNPlusPlus
from pyg_skeleton.nn import MultiScaleConv

# Official ST-GCN's names and the toolboxes' prefixes, brought to one spelling.
_SPELLINGS = [
    (r"^(module\.)?(backbone\.)?", ""),
    (r"^(fcn|cls_head\.fc_cls|cls_head\.fc)\.", "head."),
    (r"^edge_importance\.(\d+)$", r"gcn.\1.gcn.PA"),
    (r"^(st_gcn_networks\.\d+)\.tcn\.0\.", r"\1.gcn.bn."),
    (r"^(st_gcn_networks\.\d+)\.(tcn\.2|residual\.0)\.", r"\1.\2.conv."),
    (r"^(st_gcn_networks\.\d+)\.(tcn\.3|residual\.1)\.", r"\1.\2.bn."),
    (r"^st_gcn_networks\.(\d+\.[a-z]+)(\.\d)?\.", r"gcn.\1."),
]
# Where each of our block's modules has its weights. Several are concatenated.
_BLOCK = {
    "graph_conv": ["gcn.conv"],
    "graph_norm": ["gcn.bn"],
    "graph_skip.conv": ["gcn.down.0"],
    "graph_skip.norm": ["gcn.down.1"],
    "skip.conv": ["residual.conv"],
    "skip.norm": ["residual.bn"],
}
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
) -> STGCN | STGCNPlusPlus:
    """The network, in evaluation mode, that gives the same logits as these weights.

    Sizes and the adjacency come from the weights. The input must be preprocessed
    as it was for training, which the weights do not record.

    Args:
        state_dict: The weights of official ST-GCN, or of a pyskl or mmaction2
            ST-GCN or ST-GCN++; or a checkpoint with them under ``"state_dict"``.
        layout: The layout that they were trained on.
        person_slots: The number of people that training padded each clip to.
        strides: The temporal stride of each block. (default: 2 in each block
            that has a projected residual, otherwise 1)
        adaptive: Whether a learned ``PA`` multiplies the graph (``"importance"``) or is
            added to it (``"offset"``). (default: as its entries off the graph show)

    Raises:
        ValueError: If a key is missing, left over or of the wrong shape.
    """
    if person_slots < 1:
        raise ValueError(f"'person_slots' must be at least 1 (got {person_slots})")
    weights = _Weights(state_dict.get("state_dict", state_dict))
    if adaptive not in (None, "importance", "offset"):
        raise ValueError(
            f"'adaptive' must be 'importance' or 'offset' (got {adaptive!r})"
        )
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


class _Weights:
    """Tensors by their common spelling, and a record of which were used."""

    def __init__(self, state_dict: Mapping[str, Any]) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.unused: dict[str, str] = {}
        for original, value in state_dict.items():
            key = original
            for pattern, replacement in _SPELLINGS:
                key = re.sub(pattern, replacement, key)
            if key in self.tensors:
                raise ValueError(f"{original!r} repeats {self.unused[key]!r}")
            self.tensors[key], self.unused[key] = value, original

    def __contains__(self, key: str) -> bool:
        return key in self.tensors

    def __getitem__(self, key: str) -> Tensor:
        if not isinstance(self.tensors.get(key), Tensor):
            raise ValueError(
                f"These weights lack the tensor {key!r} (in pyskl's spelling), so "
                "they are not a whole ST-GCN or ST-GCN++ with these strides"
            )
        self.unused.pop(key, None)
        return self.tensors[key].detach().to("cpu", torch.get_default_dtype())

    def shaped(self, key: str, shape: Sequence[int]) -> Tensor:
        if list(self[key].shape) != list(shape):
            raise ValueError(
                f"{key!r} has the shape {list(self[key].shape)}, not {list(shape)}"
            )
        return self[key]

    def copy(self, keys: list[str], out: Tensor, by_partition: bool = False) -> None:
        if keys[0].endswith("num_batches_tracked"):  # Old files lack it.
            for key in filter(self.__contains__, keys):
                out.copy_(self[key])
            return
        value = torch.cat([self[key] for key in keys])
        found = list(value.shape)
        if value.dim() == 4:  # [out, in, time, 1]
            value = value.squeeze(3).transpose(1, 2)
        if by_partition:
            out = out.transpose(0, 1) if out.dim() == 3 else out
            if value.numel() == out.numel() and len(value) == out.shape[:2].numel():
                value = value.reshape(out.shape)
        if value.squeeze().shape != out.squeeze().shape:
            raise ValueError(
                f"{keys[0]!r} has the shape {found}, which does not fit the network "
                "that the other weights describe"
            )
        out.copy_(value.reshape(out.shape))

    def check_all_used(self) -> None:
        if left := list(self.unused.values()):
            raise ValueError(
                f"{len(left)} keys are no part of an ST-GCN or ST-GCN++: {left[:10]}"
            )


def _find_adaptive(weights: _Weights) -> str:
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


def _fold_graphs(weights: _Weights, adaptive: str) -> None:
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
    weights: _Weights, layout: Layout, person_slots: int, strides: Sequence[int] | None
) -> STGCN | STGCNPlusPlus:
    official = "A" in weights
    adjacency = weights["A" if official else "gcn.0.gcn.A"]
    if adjacency.shape[1:] != (layout.num_joints, layout.num_joints):
        raise ValueError(
            f"These weights are for {adjacency.size(-1)} joints, and layout "
            f"{layout.name!r} has {layout.num_joints}"
        )
    in_channels = weights["gcn.0.gcn.conv.weight"].size(1)
    widths = [len(weights["gcn.0.gcn.bn.weight"])]
    while (key := f"gcn.{len(widths)}.gcn.bn.weight") in weights:
        widths.append(len(weights[key]))
    projected = [f"gcn.{i}.residual.conv.weight" in weights for i in range(len(widths))]
    sizes: dict[str, Any] = {
        "layout": layout,
        "num_classes": len(weights["head.weight"]),
        "in_channels": in_channels,
        "widths": widths,
        "strides": [1 + has for has in projected] if strides is None else strides,
        # The toolboxes drop their first block if the input is as wide as it.
        "first_residual": projected[0] or (not official and in_channels == widths[0]),
        "input_norm": "data_bn.weight" in weights,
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


def _edge_weights(weights: _Weights, model: STGCN | STGCNPlusPlus, conv: str) -> Tensor:
    """A block's learned ``[partition, source, target]`` matrix, at our edges."""
    if isinstance(model, STGCN):
        key, like = f"{conv}.PA", "A" if "A" in weights else f"{conv}.A"
        matrix = weights.shaped(key, weights[like].shape)
    else:
        matrix = weights.shaped(f"{conv}.A", (3, *[model.layout.num_joints] * 2))
    return matrix[model.edge_type, model.edge_index[0], model.edge_index[1]]
