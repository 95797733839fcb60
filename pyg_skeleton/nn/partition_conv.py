import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import zeros
from torch_geometric.typing import OptTensor

from pyg_skeleton.nn.checks import require
from pyg_skeleton.nn.convolve import convolve
from pyg_skeleton.nn.finish import Finish
from pyg_skeleton.nn.kernel_conv import Kernel, KernelConv, Reduction
from pyg_skeleton.nn.mix import mix_and_project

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
            ``"segment"`` (with torch-scatter) or ``"auto"``.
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
        num_nodes = x.size(-2)

        def gather(nodes: Tensor) -> Tensor:
            # propagate_type: (x: Tensor, edge_type: Tensor, edge_weight: OptTensor)
            return self.propagate(
                edge_index, x=nodes, edge_type=edge_type, edge_weight=edge_weight
            )

        def bias(in_degree: Tensor) -> OptTensor:
            return None if self.bias is None else in_degree @ self.bias

        frames = x.size(-3) if x.dim() > 3 else 1
        grid = x.reshape(-1, frames, num_nodes, self.in_channels)
        weight = self.weight.flatten(1)
        if self.uses_dense(x, edge_index):
            # Propagation is linear, so the identity comes out as its matrix.
            matrix = gather(torch.eye(num_nodes, **self._factory))
            out = mix_and_project(
                matrix[None], grid, weight, bias(matrix.sum(-1)), finish
            )
        else:
            sums = gather(grid.movedim(2, 0).contiguous()).movedim((0, 1), (2, 3))
            in_degree = gather(torch.ones(num_nodes, **self._factory))
            out = convolve(sums.flatten(3), weight, bias(in_degree), finish=finish)
        return out.reshape(*x.shape[:-1], self.out_channels)

    def message(self, x_j: Tensor, edge_weight: OptTensor) -> Tensor:
        if edge_weight is None:
            return x_j
        return x_j * edge_weight.to(x_j.dtype).view(-1, *[1] * (x_j.dim() - 1))

    def aggregate(
        self, inputs: Tensor, index: Tensor, edge_type: Tensor, dim_size: int
    ) -> Tensor:
        """One sum for each target and partition: ``[V, K, ...]``."""
        size = dim_size, self.num_partitions
        out = self.sum_messages(inputs, index * size[1] + edge_type, size[0] * size[1])
        return out.unflatten(0, size)

    @property
    def _factory(self) -> dict[str, Any]:
        return {"dtype": self.weight.dtype, "device": self.weight.device}

    def uses_dense(self, x: Tensor, edge_index: Tensor) -> bool:
        """Whether this input goes to the dense kernel; only shapes decide."""
        if self.kernel == "auto":
            return x.dim() > 2 and x.size(-2) <= 256
        if self.kernel == "dense" and x.size(-2) > MAX_DENSE_NODES:
            raise ValueError(
                f"The dense kernel is limited to {MAX_DENSE_NODES} nodes (got "
                f"{x.size(-2)}). Pass 'batch.dense()', or use kernel='sparse'"
            )
        return self.kernel == "dense"

    def _check(self, x: Tensor, edge_index: Tensor, edge_type: OptTensor) -> None:
        if x.size(-1) != self.in_channels:
            raise ValueError(f"Expected {self.in_channels} channels (got {x.size(-1)})")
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
        if x.dim() == 2 and edge_index.size(1) > 0:
            # Trailing nodes may lack edges, but not a whole number of frames.
            spanned = edge_index.max() + 1
            require(
                (spanned == x.size(-2)) | (x.size(-2) % spanned != 0),
                "'edge_index' covers only the first frame of 'x'. With a layout's "
                "edges, pass 'batch.dense()'; with the flat 'batch.x', pass the edges "
                "that 'T.SkeletonGraph()' adds",
            )

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}({self.in_channels}, {self.out_channels}, "
            f"num_partitions={self.num_partitions})"
        )
