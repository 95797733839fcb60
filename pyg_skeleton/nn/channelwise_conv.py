import math
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import zeros
from torch_geometric.typing import OptPairTensor, OptTensor  # noqa: F401

from pyg_skeleton.nn.checks import require, require_time_axis
from pyg_skeleton.nn.fast.backend import compute_dtype
from pyg_skeleton.nn.fast.convolve import convolve
from pyg_skeleton.nn.fast.mix import as_grid, channel_mix
from pyg_skeleton.nn.fast.tiles import in_tiles
from pyg_skeleton.nn.kernel_conv import Kernel, KernelConv, Reduction


def all_pairs(
    num_joints: int, num_partitions: int = 1, device: torch.device | None = None
) -> tuple[Tensor, Tensor]:
    """``edge_index`` and ``edge_type`` for each entry of a flattened
    ``[partition, source, target]`` adjacency."""
    entry = torch.arange(num_partitions * num_joints**2, device=device)
    source, target = entry // num_joints % num_joints, entry % num_joints
    return torch.stack([source, target]), entry // num_joints**2


class ChannelwiseConv(KernelConv):
    r"""A graph convolution whose edge weights differ by person and by channel, as in
    the `"Channel-wise Topology Refinement Graph Convolution for Skeleton-Based Action
    Recognition" <https://arxiv.org/abs/2107.12213>`_ paper.

    .. math::
        \mathbf{x}^{\prime}_i = \sum_{j \in \mathcal{N}(i)} \mathbf{e}_{j,i} \odot
        \left( \mathbf{W}_{k(j,i)} \mathbf{x}_j + \mathbf{b}_{k(j,i)} \right)

    where :math:`k(j,i)` is the edge's partition. All of a person's frames share the
    weights :math:`\mathbf{e}`. With ``weigh="input"`` they come before the linear map:

    .. math::
        \mathbf{x}^{\prime}_i = \mathbf{b} + \sum_{j \in \mathcal{N}(i)}
        \mathbf{W}_{k(j,i)} \left( \mathbf{e}_{j,i} \odot \mathbf{x}_j \right)

    Args:
        in_channels: Size of each input sample, or ``-1`` to take it from the first
            input.
        out_channels: Size of each output sample.
        num_partitions: The number of edge types.
        weigh: Whether an edge has a weight for each ``"output"`` channel or for each
            ``"input"`` channel.
        bias: If set to :obj:`False`, the layer learns no additive bias.
        kernel: ``"dense"`` multiplies by a matrix for each person and channel,
            ``"sparse"`` passes messages along edges, and ``"auto"`` chooses by shape.
        reduction: As for :class:`PartitionConv`.
        **kwargs: Additional arguments of :class:`MessagePassing`.

    Shapes:
        - **input:** node features :math:`(*, T, |\mathcal{V}|, F_{in})`,
          edge indices :math:`(2, |\mathcal{E}|)` and edge types
          :math:`(|\mathcal{E}|)`, or :obj:`None` for those of :func:`all_pairs`;
          edge weights :math:`(*, |\mathcal{E}|, F)`, whose other axes can be absent or
          of size one
        - **output:** node features :math:`(*, T, |\mathcal{V}|, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_partitions: int = 1,
        weigh: Literal["output", "input"] = "output",
        bias: bool = True,
        kernel: Kernel = "auto",
        reduction: Reduction = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(kernel, reduction, **kwargs)
        if weigh not in ("output", "input"):
            raise ValueError(f"'weigh' must be 'output' or 'input' (got {weigh!r})")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.num_partitions = num_partitions
        self.weigh = weigh
        self.weight = Parameter(
            torch.empty(num_partitions, out_channels, abs(in_channels))
        )
        biases = num_partitions if weigh == "output" else 1
        self.bias = Parameter(torch.empty(biases * out_channels)) if bias else None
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
        edge_index: OptTensor = None,
        edge_type: OptTensor = None,
        edge_weight: OptTensor = None,
    ) -> Tensor:
        """``edge_type`` may be left out if there is a single partition."""
        require_time_axis(x, "ChannelwiseConv")
        self.fit_channels(x)
        joints, is_dense = x.size(-2), self.uses_dense(x, edge_index)
        if edge_index is None and (self.explain or not is_dense):
            edge_index, edge_type = all_pairs(joints, self.num_partitions, x.device)
        weight = self.weights(x, edge_index, edge_weight)
        if edge_index is None:
            mix, growth = self.dense_mix, float(self.num_partitions)
        else:
            edges = self._edges(edge_index, edge_type, joints)
            if self.explain:
                weight = weight * self.edge_mask(edge_index, joints, like=weight)
            mix = partial(self._dense_by_edges if is_dense else self._sparse_mix, edges)
            growth = self.num_partitions if is_dense else edges.size(1) / joints

        def run(x: Tensor, weight: Tensor) -> Tensor:
            if self.weigh == "output":
                return mix(convolve(x, self.linear_map, self.bias), weight)
            return convolve(mix(x, weight), self.linear_map, self.bias)

        growth *= max(1, self.out_channels / self.in_channels)
        out = in_tiles(run, growth, [as_grid(x).to(weight.dtype)], [weight])
        return out.view(*x.shape[:-1], self.out_channels)

    @property
    def linear_map(self) -> Tensor:
        """All partitions' matrices as one."""
        if self.weigh == "output":
            return self.weight.flatten(0, 1)
        return self.weight.transpose(0, 1).flatten(1)

    def weights(self, x: Tensor, edge_index: OptTensor, given: OptTensor) -> Tensor:
        """The edge weights as ``[P, F, E]``."""
        edges = self.num_partitions * x.size(-2) ** 2
        edges = edges if edge_index is None else edge_index.size(1)
        channels = self.out_channels if self.weigh == "output" else self.in_channels
        given = x.new_ones(edges) if given is None else given
        weight = given.unsqueeze(-1) if given.dim() == 1 else given
        shape = *x.shape[:-3], edges, channels
        pairs = zip(weight.shape[::-1], shape[::-1], strict=False)
        fits = all(own == size or own == 1 for own, size in pairs)
        if not fits or weight.size(-2) != edges or weight.dim() > len(shape):
            raise ValueError(
                f"'edge_weight' must be {list(shape)}, or expand to that, for people, "
                f"edges and channels (got {list(given.shape)})"
            )
        return weight.to(compute_dtype(x)).expand(shape).reshape(-1, edges, channels).mT

    def dense_mix(self, x: Tensor, weight: Tensor) -> Tensor:
        """By the weights of all pairs."""
        matrices = weight.unflatten(-1, (self.num_partitions, -1, x.size(2)))
        if self.weigh == "output":
            return channel_mix(x, matrices.flatten(2, 3))
        sums = [channel_mix(x, matrix) for matrix in matrices.unbind(2)]
        return sums[0] if len(sums) == 1 else torch.cat(sums, dim=-1)

    def _dense_by_edges(self, edges: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        (source, target, partition), joints = edges, x.size(2)
        entry = (partition * joints + source) * joints + target
        pairs = weight.new_zeros(*weight.shape[:2], self.num_partitions * joints**2)
        return self.dense_mix(x, pairs.index_add_(2, entry, weight))

    def _sparse_mix(self, edges: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        """Each joint is one node for each partition, as a source or as a target."""
        (source, target, partition), (people, frames, joints, _) = edges, x.shape
        count = self.num_partitions
        if self.weigh == "output":
            source, size = source * count + partition, (joints * count, joints)
        else:
            target, size = target * count + partition, (joints, joints * count)
        nodes = x.reshape(people, frames, size[0], weight.size(1)).movedim(2, 0)
        target, order = target.sort(stable=True)
        # propagate_type: (x: OptPairTensor, edge_weight: Tensor)
        out = self.propagate(
            torch.stack([source[order], target]),
            x=(nodes.contiguous(), None),
            edge_weight=weight.movedim(2, 0)[order],
            size=size,
        )
        return (
            out.unflatten(0, (joints, -1))
            .movedim((0, 1), (2, 3))
            .flatten(3)
            .contiguous()
        )

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.unsqueeze(2) * x_j

    def uses_dense(self, x: Tensor, edge_index: OptTensor) -> bool:
        """Whether this input goes to the dense kernel; tensor values play no part."""
        if self.kernel != "auto" or edge_index is None:
            return self.kernel != "sparse"
        return self.num_partitions * x.size(-2) ** 2 <= 8 * edge_index.size(1)

    def _edges(self, edge_index: Tensor, edge_type: OptTensor, joints: int) -> Tensor:
        """Each one's source, target and partition."""
        if edge_type is None and self.num_partitions == 1:
            edge_type = edge_index.new_zeros(edge_index.size(1))
        if edge_type is None or edge_type.is_floating_point():
            raise ValueError("The third argument must be an integer 'edge_type'")
        require(
            (edge_type >= 0) & (edge_type < self.num_partitions),
            f"'edge_type' must be below num_partitions={self.num_partitions}",
        )
        require(
            (edge_index >= 0) & (edge_index < joints),
            "'edge_index' refers to joints that 'x' does not have",
        )
        return torch.cat([edge_index, edge_type.unsqueeze(0)])

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}({self.in_channels}, {self.out_channels}, "
            f"num_partitions={self.num_partitions}, weigh={self.weigh!r})"
        )
