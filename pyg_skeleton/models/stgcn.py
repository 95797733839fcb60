from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import BatchNorm1d, Identity, Module, ModuleList, Parameter, init
from torch_geometric.nn.inits import ones

from pyg_skeleton.layout import Layout, Strategy, num_partitions
from pyg_skeleton.models.network import SkeletonNetwork
from pyg_skeleton.models.parts import WIDTHS, block_sizes, shortcut
from pyg_skeleton.models.registry import register_network
from pyg_skeleton.nn import ConvNorm, PartitionConv, TemporalConv, normalize


@register_network("stgcn")
class STGCN(SkeletonNetwork):
    """The network from the `"Spatial Temporal Graph Convolutional Networks for
    Skeleton-Based Action Recognition" <https://arxiv.org/abs/1801.07455>`_
    paper, by default with the ten blocks of its official code.

    Args:
        layout: The layout of the input.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        widths: The output channels of each block.
        strides: The temporal stride of each block. (default: 2 where the width
            grows, otherwise 1)
        kernel_size: The size of the temporal convolutions.
        partition: The strategy of :meth:`Layout.partition`, or the adjacency
            itself, as ``[partitions, source, target]``.
        max_hop: The radius of a joint's neighbourhood.
        edge_importance: Whether each block learns a factor for each edge.
        dropout: The dropout probability in all blocks but the first.
        first_residual: Whether the first block has a residual too.
        input_norm: Whether to batch-normalise the input.
        person_slots: See :class:`SkeletonNetwork`.
        **kwargs: Additional arguments of :class:`PartitionConv`.
    """

    edge_index: Tensor
    edge_type: Tensor
    edge_weight: Tensor

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = WIDTHS,
        strides: Sequence[int] | None = None,
        kernel_size: int = 9,
        partition: Strategy | Tensor = "spatial",
        max_hop: int = 1,
        edge_importance: bool = True,
        dropout: float = 0.0,
        first_residual: bool = False,
        input_norm: bool = True,
        person_slots: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            layout, num_classes, in_channels, widths, input_norm, person_slots
        )
        self.max_hop = max_hop
        if isinstance(partition, str):
            count = num_partitions(partition, max_hop)
            edge_index, edge_type, edge_weight = layout.partition(partition, max_hop)
        else:
            count = len(partition)
            edge_index, edge_type, edge_weight = _edges_of(torch.as_tensor(partition))
        self.register_buffer("edge_index", edge_index)
        self.register_buffer("edge_type", edge_type)
        self.register_buffer("edge_weight", edge_weight)

        self.blocks = ModuleList()
        sizes = block_sizes(in_channels, widths, strides)
        for i, (c_in, c_out, stride) in enumerate(sizes):
            block = STGCNBlock(
                PartitionConv(c_in, c_out, count, **kwargs),
                ConvNorm(c_out, c_out, kernel_size, stride),
                skip=shortcut(c_in, c_out, stride) if i or first_residual else None,
                num_edges=len(edge_type) if edge_importance else None,
                dropout=dropout if i else 0.0,
            )
            self.blocks.append(block)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for module in self.modules():
            if module is self.head or isinstance(module, PartitionConv | TemporalConv):
                init.normal_(module.weight, std=0.02)
            elif isinstance(module, BatchNorm1d):
                init.normal_(module.weight, mean=1, std=0.02)
        init.zeros_(self.head.bias)

    def run_blocks(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, self.edge_index, self.edge_type, self.edge_weight)
        return x


def _edges_of(adjacency: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Its nonzero entries, with the self-loops last as explainers expect."""
    edges = adjacency.nonzero()
    edges = edges[(edges[:, 1] == edges[:, 2]).argsort(stable=True)].t()
    return edges[1:].contiguous(), edges[0].clone(), adjacency[tuple(edges)]


class STGCNBlock(Module):
    """A graph convolution, a temporal convolution and a residual.

    Args:
        graph_conv: The graph convolution.
        temporal: The temporal convolution with its batch norm.
        skip: The residual path, if there is one.
        num_edges: The size of the learned edge importance, if there is one.
        dropout: The dropout probability before the residual is added.
        graph_skip: A residual path around the graph convolution alone.
    """

    def __init__(
        self,
        graph_conv: PartitionConv,
        temporal: Module,
        skip: Module | None,
        num_edges: int | None,
        dropout: float,
        graph_skip: Module | None = None,
    ) -> None:
        super().__init__()
        self.graph_conv = graph_conv
        self.graph_norm = BatchNorm1d(graph_conv.out_channels)
        self.graph_skip = graph_skip
        self.node_attention: Module = Identity()
        self.temporal = temporal
        self.skip = skip
        self.dropout = dropout
        self.edge_importance = Parameter(torch.ones(num_edges)) if num_edges else None

    def reset_parameters(self) -> None:
        ones(self.edge_importance)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        edge_weight: Tensor | None = None,
    ) -> Tensor:
        if edge_weight is None:
            edge_weight = self.edge_importance
        elif self.edge_importance is not None:
            edge_weight = edge_weight * self.edge_importance
        h = self.graph_conv(x, edge_index, edge_type, edge_weight)
        h = _activate(normalize(self.graph_norm, h), self.graph_skip, x)
        h = self.temporal(self.node_attention(h))
        return _activate(F.dropout(h, self.dropout, self.training), self.skip, x)


def _activate(h: Tensor, skip: Module | None, x: Tensor) -> Tensor:
    return h.relu() if skip is None else (h + skip(x)).relu_()
