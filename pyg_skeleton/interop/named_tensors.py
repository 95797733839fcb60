"""A checkpoint's tensors, under one spelling for all tools."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from pyg_skeleton.layout import Layout

# Official ST-GCN's and CTR-GCN's names, and the toolboxes' prefixes, in one spelling.
_SPELLINGS: list[tuple[str, Any]] = [
    (r"^(module\.)?(backbone\.)?", ""),
    (r"^(fc|fcn|cls_head\.fc_cls|cls_head\.fc)\.", "head."),
    (r"^edge_importance\.(\d+)$", r"gcn.\1.gcn.PA"),
    (r"^(st_gcn_networks\.\d+)\.tcn\.0\.", r"\1.gcn.bn."),
    (r"^(st_gcn_networks\.\d+)\.(tcn\.2|residual\.0)\.", r"\1.\2.conv."),
    (r"^(st_gcn_networks\.\d+)\.(tcn\.3|residual\.1)\.", r"\1.\2.bn."),
    (r"^st_gcn_networks\.(\d+\.[a-z]+)(\.\d)?\.", r"gcn.\1."),
    (r"^l(\d+)\.(gcn|tcn)1\.", r"l\1.\2."),
    (r"^l(\d+)\.", lambda match: f"gcn.{int(match[1]) - 1}."),
]

NORM_AND_SKIPS = {
    "graph_norm": ["gcn.bn"],
    "graph_skip.conv": ["gcn.down.0"],
    "graph_skip.norm": ["gcn.down.1"],
    "skip.conv": ["residual.conv"],
    "skip.norm": ["residual.bn"],
}
"""Where these modules of a block have their weights, in every network."""


class Weights:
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
                "they are not a whole ST-GCN or successor of it with these strides"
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

    def sizes(
        self, layout: Layout, graph: Tensor, first: str, strides: Sequence[int] | None
    ) -> dict[str, Any]:
        """The arguments that all networks have. ``first`` is a block's first layer."""
        if graph.shape[1:] != (layout.num_joints, layout.num_joints):
            raise ValueError(
                f"These weights are for {graph.size(-1)} joints, and layout "
                f"{layout.name!r} has {layout.num_joints}"
            )
        widths = [len(self["gcn.0.gcn.bn.weight"])]
        while (key := f"gcn.{len(widths)}.gcn.bn.weight") in self:
            widths.append(len(self[key]))
        projected = [
            f"gcn.{i}.residual.conv.weight" in self for i in range(len(widths))
        ]
        return {
            "layout": layout,
            "num_classes": len(self["head.weight"]),
            "in_channels": self[f"gcn.0.{first}.weight"].size(1),
            "widths": widths,
            "strides": [1 + has for has in projected] if strides is None else strides,
            "input_norm": "data_bn.weight" in self,
        }

    def check_all_used(self) -> None:
        if left := list(self.unused.values()):
            raise ValueError(
                f"{len(left)} keys are not part of this network: {left[:10]}"
            )
