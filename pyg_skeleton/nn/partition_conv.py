import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import zeros
from torch_geometric.typing import OptPairTensor, OptTensor  # noqa: F401
from torch_geometric.utils import scatter

from pyg_skeleton.nn.backend import compute_dtype, on_onednn
from pyg_skeleton.nn.checks import require, require_channels
from pyg_skeleton.nn.finish import Finish
from pyg_skeleton.nn.kernel_conv import Kernel, KernelConv, Reduction
from pyg_skeleton.nn.mix import dense_mix, mix_and_project

MAX_DENSE_NODES = 8192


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
        in_channels: Size of each input sample.
        out_channels: Size of each output sample.
        num_partitions: The number of edge types.
        bias: If set to :obj:`False`, the layer learns no additive bias.
        kernel: ``"dense"`` multiplies by the graph's matrix, ``"sparse"``
            passes messages along edges, and ``"auto"`` chooses by shape.
        reduction: How the sparse kernel sums messages: ``"scatter"``,
            ``"segment"`` (with torch-scatter), or ``"auto"`` for the fastest.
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
        self.weight = Parameter(torch.empty(out_channels, num_partitions, in_channels))
        self.bias = (
            Parameter(torch.empty(num_partitions, out_channels)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        bound = 1 / math.sqrt(self.in_channels)
        torch.nn.init.uniform_(self.weight, -bound, bound)
        zeros(self.bias)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: OptTensor = None,
        edge_weight: OptTensor = None,
        *,
        finish: Finish | None = None,
    ) -> Tensor:
        """``edge_type`` may be left out only if there is a single partition."""
        if edge_type is None and self.num_partitions == 1:
            edge_type = edge_index.new_zeros(edge_index.size(1))
        self._check(x, edge_index, edge_type)
        nodes, partitions = x.size(-2), self.num_partitions
        grid = x.reshape(-1, x.size(-3) if x.dim() > 3 else 1, *x.shape[-2:])

        weight = self.edge_mask(edge_index, nodes, like=self.weight)
        if edge_weight is not None:
            weight = weight * edge_weight.to(weight.dtype)
        # Each target has one sum, or slot, for each partition.
        source, slot = edge_index[0], edge_index[1] * partitions + edge_type
        bias = None
        if self.bias is not None:
            in_degree = scatter(weight, slot, dim_size=nodes * partitions)
            bias = in_degree.view(nodes, partitions) @ self.bias
        projection = self.weight.flatten(1), bias, finish

        if self.uses_dense(x, edge_index):
            matrix = scatter(weight, slot * nodes + source, 0, nodes**2 * partitions)
            matrix = matrix.view(1, nodes, partitions, nodes)
            out = mix_and_project(dense_mix, grid, matrix, partitions, *projection)
        else:
            edges, fused = torch.stack([source, slot]), self._fuses_messages(x)
            if fused or self.uses_segments(edges.size(1), nodes * partitions, x):
                order = slot.argsort(stable=True)
                edges, weight = edges[:, order], weight[order]
            mix = partial(self._fused_mix if fused else self._sparse_mix, edges)
            growth = max(partitions, 0 if fused else edges.size(1) / max(nodes, 1))
            out = mix_and_project(mix, grid, weight[None], growth, *projection)
        return out.reshape(*x.shape[:-1], self.out_channels)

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

    def _fused_mix(self, edges: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        """The same sums, as one sparse product that writes no messages."""
        frame = torch.arange(x.shape[:2].numel()).unsqueeze(1)
        slots = torch.arange(x.size(2) * self.num_partitions)
        starts = torch.searchsorted(edges[1].contiguous(), slots)
        out = torch.nn.functional.embedding_bag(
            (edges[0] + frame * x.size(2)).flatten(),
            x.flatten(0, 2),
            (starts + frame * edges.size(1)).flatten(),
            mode="sum",
            per_sample_weights=weight.expand(len(frame), -1).flatten(),
        )
        return out.view(*x.shape[:3], -1)

    def _fuses_messages(self, x: Tensor) -> bool:
        # The fused product has no second derivative, and a slow first one.
        if self.reduction != "auto" or torch.is_grad_enabled() or not on_onednn(x):
            return False
        return x.numel() >= 2**15 and not self._message_forward_hooks

    def uses_dense(self, x: Tensor, edge_index: Tensor) -> bool:
        """Whether this input goes to the dense kernel; tensor values play no part."""
        if self.kernel == "auto":
            # A message, or a sum of them, costs as much as this many matrix entries.
            worth = 3.0 if self._fuses_messages(x) else 42.0
            worth *= 1.4 if compute_dtype(x).itemsize == 2 else 1
            slots = x.size(-2) * self.num_partitions
            messages = edge_index.size(1) + slots
            return x.dim() > 2 and slots * x.size(-2) <= worth * messages
        if self.kernel == "dense" and x.size(-2) > MAX_DENSE_NODES:
            raise ValueError(
                f"The dense kernel is limited to {MAX_DENSE_NODES} nodes (got "
                f"{x.size(-2)}). Pass 'batch.dense()', or use kernel='sparse'"
            )
        return self.kernel == "dense"

    def _check(self, x: Tensor, edge_index: Tensor, edge_type: OptTensor) -> None:
        require_channels(x, self.in_channels)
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
