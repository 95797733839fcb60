import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import zeros
from torch_geometric.typing import OptPairTensor, OptTensor  # noqa: F401
from torch_geometric.utils import scatter

from pyg_skeleton.nn.checks import require
from pyg_skeleton.nn.fast.backend import compute_dtype
from pyg_skeleton.nn.fast.convolve import convolve
from pyg_skeleton.nn.fast.mix import as_grid, dense_mix
from pyg_skeleton.nn.fast.sparse import Pattern
from pyg_skeleton.nn.fast.tiles import in_tiles
from pyg_skeleton.nn.kernel_conv import Kernel, KernelConv, Reduction

MAX_DENSE_NODES = 8192
LEARNING = 6
"""How many times dearer a sparse product is if its entries need gradients."""


class PartitionConv(KernelConv):
    r"""The spatial graph convolution from the `"Spatial Temporal Graph
    Convolutional Networks for Skeleton-Based Action Recognition"
    <https://arxiv.org/abs/1801.07455>`_ paper.

    .. math::
        \mathbf{x}^{\prime}_i = \sum_{j \in \mathcal{N}(i)} e_{j,i}
        \left( \mathbf{W}_{k(j,i)} \mathbf{x}_j + \mathbf{b}_{k(j,i)} \right)

    where :math:`k(j,i)` is the edge's partition and :math:`e_{j,i}` its weight.
    The layer adds no self-loops and does not normalise:
    :meth:`Layout.partition` provides both.

    Args:
        in_channels: Size of each input sample, or ``-1`` to take it from the first
            input.
        out_channels: Size of each output sample.
        num_partitions: The number of edge types.
        bias: If set to :obj:`False`, the layer learns no additive bias.
        kernel: ``"dense"`` multiplies by the graph's matrix, ``"sparse"``
            works on the list of edges, and ``"auto"`` chooses by shape.
        reduction: How the sparse kernel sums: ``"spmm"`` by a sparse product, or
            ``"scatter"`` and ``"segment"`` (with torch-scatter) from messages.
            ``"auto"`` is the first, which is the fastest on a CPU.
        **kwargs: Additional arguments of :class:`MessagePassing`.

    Shapes:
        - **input:** node features :math:`(*, |\mathcal{V}|, F_{in})`,
          edge indices :math:`(2, |\mathcal{E}|)`, edge types
          :math:`(|\mathcal{E}|)`, edge weights :math:`(|\mathcal{E}|)`
          *(optional)*
        - **output:** node features :math:`(*, |\mathcal{V}|, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_partitions: int = 3,
        bias: bool = True,
        kernel: Kernel = "auto",
        reduction: Reduction = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(kernel, reduction, **kwargs)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.num_partitions = num_partitions
        shape = out_channels, num_partitions, abs(in_channels)
        self.weight = Parameter(torch.empty(shape))
        self.bias = (
            Parameter(torch.empty(num_partitions, out_channels)) if bias else None
        )
        self.start("weight")

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.in_channels < 0:
            return
        bound = 1 / math.sqrt(self.in_channels)
        torch.nn.init.uniform_(self.weight, -bound, bound)
        zeros(self.bias)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: OptTensor = None,
        edge_weight: OptTensor = None,
    ) -> Tensor:
        """``edge_type`` may be left out only if there is a single partition."""
        self.fit_channels(x)
        edges, weight = self.messages(x, edge_index, edge_type, edge_weight)
        nodes, growth = x.size(-2), float(self.num_partitions)
        bias, dtype = self.summed_bias(edges, weight, nodes), compute_dtype(x)
        mix: Callable[[Tensor, Tensor], Tensor]
        if self.uses_dense(x, edge_index, weight.requires_grad):
            mix, weight = dense_mix, self.matrix(edges, weight, nodes)
        elif self.uses_spmm(x):
            pattern = Pattern(edges, (nodes, nodes * self.num_partitions))
            mix, weight = pattern.mix, weight[None]
        else:
            if self.reduction == "segment":
                order = edges[1].argsort(stable=True)
                edges, weight = edges[:, order], weight[order]
            mix, weight = partial(self._sparse_mix, edges), weight[None]
            growth = max(growth, edges.size(1) / max(nodes, 1))

        def run(x: Tensor, weight: Tensor) -> Tensor:
            return convolve(mix(x, weight), self.weight.flatten(1), bias)

        out = in_tiles(run, growth, [as_grid(x).to(dtype)], [weight.to(dtype)])
        return out.reshape(*x.shape[:-1], self.out_channels)

    def messages(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: OptTensor = None,
        edge_weight: OptTensor = None,
    ) -> tuple[Tensor, Tensor]:
        """Each edge's source and the sum that it goes to, of which a target has one
        for each partition; and its weight."""
        if edge_type is None and self.num_partitions == 1:
            edge_type = edge_index.new_zeros(edge_index.size(1))
        if edge_weight is not None and edge_weight.dim() > 1:
            raise ValueError("Weights by person or by channel need 'ChannelwiseConv'")
        self._check(x, edge_index, edge_type)
        weight = self.edge_mask(edge_index, x.size(-2), like=self.weight)
        if edge_weight is not None:
            weight = weight * edge_weight.to(weight.dtype)
        slot = edge_index[1] * self.num_partitions + edge_type
        return torch.stack([edge_index[0], slot]), weight

    def matrix(self, edges: Tensor, weight: Tensor, nodes: int) -> Tensor:
        """``[1, target, partition, source]``."""
        size = nodes * self.num_partitions * nodes
        matrix = scatter(weight, edges[1] * nodes + edges[0], dim_size=size)
        return matrix.view(1, nodes, self.num_partitions, nodes)

    def summed_bias(self, edges: Tensor, weight: Tensor, nodes: int) -> OptTensor:
        """``[nodes, out_channels]``: each edge brings its partition's bias."""
        if self.bias is None:
            return None
        in_degree = scatter(weight, edges[1], dim_size=nodes * self.num_partitions)
        return in_degree.view(nodes, self.num_partitions) @ self.bias

    def _sparse_mix(self, edges: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        nodes = x.size(2)
        # propagate_type: (x: OptPairTensor, edge_weight: Tensor)
        out = self.propagate(
            edges,
            x=(x.movedim(2, 0).contiguous(), None),
            edge_weight=weight,
            size=(nodes, nodes * self.num_partitions),
        )
        out = out.unflatten(0, (nodes, self.num_partitions))
        return out.movedim((0, 1), (2, 3)).flatten(3)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1, 1, 1) * x_j

    def uses_dense(
        self, x: Tensor, edge_index: Tensor, is_learned: bool = False
    ) -> bool:
        """Whether this input goes to the dense kernel; tensor values play no part.
        ``is_learned`` says that the edges' weights need gradients."""
        if self.kernel == "auto":
            slots = x.size(-2) * self.num_partitions
            messages = edge_index.size(1) + slots  # A sum costs as much as one.
            messages *= LEARNING if is_learned and self.uses_spmm(x) else 1
            work = math.prod(x.shape[:-2]), slots * x.size(-2), messages
            return x.dim() > 2 and self.dense_is_cheaper(x, *work)
        if self.kernel == "dense" and x.size(-2) > MAX_DENSE_NODES:
            raise ValueError(
                f"The dense kernel is limited to {MAX_DENSE_NODES} nodes (got "
                f"{x.size(-2)}). Pass 'batch.dense()', or use kernel='sparse'"
            )
        return self.kernel == "dense"

    def _check(self, x: Tensor, edge_index: Tensor, edge_type: OptTensor) -> None:
        if edge_type is None or edge_type.is_floating_point():
            raise ValueError(
                "PartitionConv needs an integer 'edge_type' as its third argument. "
                "Pass '*layout.partition()', or 'batch.edge_type' after "
                "'T.SkeletonGraph()'"
            )
        require(
            (edge_type >= 0) & (edge_type < self.num_partitions),
            f"'edge_type' must be below num_partitions={self.num_partitions}. The "
            "temporal edges of 'T.SkeletonGraph' count as one more partition",
        )
        require(
            (edge_index >= 0) & (edge_index < x.size(-2)),
            "'edge_index' refers to nodes that 'x' does not have. With "
            "'batch.dense()', pass the layout's edges",
        )
        if x.dim() == 2 and edge_index.size(1) > 0:
            # Some trailing nodes may lack edges, but not half of a sizeable graph.
            spanned = edge_index.max() + 1
            require(
                x.size(-2) - spanned < spanned.clamp(min=8),
                "'edge_index' covers only the first frame of 'x'. With a layout's "
                "edges, pass 'batch.dense()'; with the flat 'batch.x', pass the edges "
                "that 'T.SkeletonGraph()' adds",
            )

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}({self.in_channels}, {self.out_channels}, "
            f"num_partitions={self.num_partitions})"
        )
