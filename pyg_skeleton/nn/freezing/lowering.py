"""Which modules are known, and the operators that stand for a layer."""

import re
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy
from torch.nn import BatchNorm1d, Module, ModuleList
from torch_geometric.nn import SumAggregation

from pyg_skeleton.nn import gst_conv
from pyg_skeleton.nn.channelwise_conv import ChannelwiseConv
from pyg_skeleton.nn.conv_norm import ConvNorm
from pyg_skeleton.nn.encoding import CentralityEncoding, JointEncoding
from pyg_skeleton.nn.freezing.convolution import Affine, Convolution, scale_and_shift
from pyg_skeleton.nn.freezing.operators import (
    AttentionSums,
    Branches,
    ChannelSums,
    PartitionSums,
    PlainBranches,
)
from pyg_skeleton.nn.gst_conv import GSTConv
from pyg_skeleton.nn.multi_scale_conv import MultiScaleConv, TemporalBranches
from pyg_skeleton.nn.node_attention import NodeAttention
from pyg_skeleton.nn.partition_conv import PartitionConv
from pyg_skeleton.nn.temporal_conv import TemporalConv

LAYERS = (
    *(TemporalConv, TemporalBranches, MultiScaleConv, NodeAttention),
    *(PartitionConv, GSTConv, ChannelwiseConv),
)
_PARTS = ConvNorm, BatchNorm1d, ModuleList, torch.nn.Linear, gst_conv.Linear
_KNOWN = {*LAYERS, *_PARTS, JointEncoding, CentralityEncoding, SumAggregation}
_HOOKS = re.compile(r"forward|_\w*forward\w*_hooks")
MAX_JOINTS = 1024


def is_watched(module: Module) -> bool:
    """Whether it has hooks, an explainer's mask, or a ``forward`` put in by hand."""
    hooks = (own for name, own in vars(module).items() if _HOOKS.fullmatch(name))
    return any(hooks) or getattr(module, "_explain", None) is True


def is_layer(module: Module) -> bool:
    """Whether it is one of our layers, or its class says that it is ``per_person``; and
    nothing in it is unknown or watched."""
    return (type(module) in LAYERS or _is_declared(module)) and all(
        (type(part) in _KNOWN or _is_declared(part))
        and not is_watched(part)
        and getattr(part, "track_running_stats", True)
        for part in module.modules()
    )


def _is_declared(module: Module) -> bool:
    return vars(type(module)).get("per_person") is True


def lower(layer: Any, *args: Any, **kwargs: Any) -> list[Any]:
    """Operators that in turn give ``layer(x, *args, **kwargs)``; none if it stays. One
    that takes a further input comes in a tuple with it."""
    if _is_declared(layer):
        return [] if args or kwargs else [layer]
    if isinstance(layer, ChannelwiseConv):
        return _channelwise(layer, *args, **kwargs)
    if isinstance(layer, TemporalConv):
        return [Convolution.of(layer)]
    if isinstance(layer, MultiScaleConv):
        last = Convolution.of(layer.exit.conv).then(*scale_and_shift(layer.exit.norm))
        return [Branches(layer), last]
    if isinstance(layer, TemporalBranches):
        return [] if layer.direct is None else [PlainBranches(layer)]
    given = [*args, *kwargs.values()]
    if not all(own is None or isinstance(own, Tensor) for own in given):
        return []  # Its edges are not fixed, or it is asked for more than features.
    if isinstance(layer, NodeAttention):
        return [layer]
    edge_index = kwargs["edge_index"] if "edge_index" in kwargs else args[0]
    if isinstance(layer, PartitionConv):
        if edge_index.ge(MAX_JOINTS).any():
            return []
        sums = PartitionSums(layer, *args, **kwargs)
        weight, bias = layer.weight.flatten(1).unsqueeze(1), sums.bias
        return [sums, Convolution(weight, None, None if layer.bias is None else bias)]
    is_flat = len(args) > 2 or not kwargs.keys() <= {"edge_index", "edge_weight"}
    has_types = (
        sum(own is not None and not own.is_floating_point() for own in given) > 1
    )
    usual = layer.lin_out.weight.new_zeros(()).expand(128, layer.num_joints, 64)
    if is_flat or has_types or not layer.uses_dense(usual, edge_index):
        return []
    weight, bias = layer.lin_out.weight.unsqueeze(1), layer.lin_out.bias
    return [AttentionSums(layer, *args, **kwargs), Convolution(weight, bias)]


def _channelwise(
    layer: ChannelwiseConv,
    edge_index: Any = None,
    edge_type: Any = None,
    edge_weight: Any = None,
) -> list[Any]:
    # Only weights that an operator has made are known to have a row for each person.
    is_made = isinstance(edge_weight, Proxy) and edge_weight.node.meta.get(
        "is_operator"
    )
    if edge_index is not None or layer.kernel == "sparse" or not is_made:
        return []
    conv = Convolution(layer.linear_map.unsqueeze(1), layer.bias)
    sums = ChannelSums(layer), edge_weight
    if layer.weigh == "input":
        return [sums, conv]
    return [conv, sums, Affine(layer.weight, layer.out_channels)]
