"""The graph layers and the multi-scale layer, each up to its last convolution."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.nn.attention_kernels import DenseKernel
from pyg_skeleton.nn.channelwise_conv import ChannelwiseConv
from pyg_skeleton.nn.checks import require_time_axis
from pyg_skeleton.nn.fast.backend import on_onednn
from pyg_skeleton.nn.fast.convolve import max_pool
from pyg_skeleton.nn.fast.mix import (
    as_grid,
    bag_mix,
    dense_heads,
    dense_mix,
    dense_scores,
)
from pyg_skeleton.nn.fast.packed import PackedConv, can_pack
from pyg_skeleton.nn.freezing.convolution import (
    Convolution,
    Operator,
    Plan,
    scale_and_shift,
)
from pyg_skeleton.nn.gst_conv import GSTConv
from pyg_skeleton.nn.joint_grid import JointGrid
from pyg_skeleton.nn.multi_scale_conv import MultiScaleConv, TemporalBranches
from pyg_skeleton.nn.partition_conv import PartitionConv

# The sparse product is the faster one below this share of nonzero entries.
MAX_DENSITY = 0.1
# A CPU does this many multiplications in the time that it takes to start five kernels.
SMALL = 15_000_000


class PartitionSums(Operator):
    def __init__(self, layer: PartitionConv, *graph: Any, **named: Any) -> None:
        super().__init__()
        self.layer, self.width = layer, layer.num_partitions * layer.in_channels
        self.messages = lambda x: layer.messages(x, *graph, **named)
        self.matrix = cache(self._matrix)

    def plan(self, x: Tensor, *_: Any) -> Plan:
        self.layer.fit_channels(x)
        if x.dim() == 2:
            self.messages(x)  # It refuses flat nodes with one frame's edges.
        matrix, is_sparse = self.matrix(int(x.size(-2)), x.dtype)
        shape = *x.shape[:-1], self.width
        if is_sparse and on_onednn(x):
            return bag_mix(matrix, shape)
        return lambda x: dense_mix(as_grid(x), matrix).view(shape)

    def bias(self, joints: int) -> Tensor:
        edges, weight = self.messages(torch.empty(0, joints, 0))
        return self.layer.summed_bias(edges, weight, joints)

    def _matrix(self, joints: int, dtype: torch.dtype) -> tuple[Tensor, bool]:
        edges, weight = self.messages(torch.empty(0, joints, 0))
        matrix = self.layer.matrix(edges, weight, joints).to(dtype)
        return matrix, bool(matrix.count_nonzero() < MAX_DENSITY * matrix.numel())


class AttentionSums(Operator):
    def __init__(
        self, layer: GSTConv, edge_index: Tensor, edge_weight: Tensor | None = None
    ) -> None:
        super().__init__()
        self.layer, self.width = layer, layer.heads * layer.in_channels
        grid = JointGrid(torch.empty(1, layer.num_joints, 1), layer.num_joints, False)
        weight, present = layer.bones(grid, edge_index, edge_weight)
        self.matrices = DenseKernel(
            grid, weight, present, layer.mask, layer.hops
        ).matrices
        self.encoding = cache(layer.encoding(grid.degree(weight)).to)
        lins = layer.lin_query, layer.lin_key
        weight = torch.cat([lin.weight for lin in lins]).unsqueeze(1)
        self.query_and_key = Convolution(weight, torch.cat([lin.bias for lin in lins]))

    def plan(self, x: Tensor, *_: Any) -> Plan:
        layer, encoding = self.layer, self.encoding(x.dtype)
        layer.fit_channels(x)

        def run(x: Tensor) -> Tensor:
            grid = JointGrid(x, layer.num_joints, layer.per_clip)
            both = self.query_and_key(grid.x + encoding)
            score = dense_scores(*layer.by_head(both).chunk(2, dim=-2))
            alpha = layer.attention(grid.mean(score).mul_(layer.scale), *self.matrices)
            return grid.restore(dense_heads(grid.x, alpha))

        return run


class Branches(Operator):
    """:class:`MultiScaleConv`, with the later norm and ReLU moved into each branch."""

    def __init__(self, layer: MultiScaleConv) -> None:
        super().__init__()
        self.widths, self.width = layer.widths, sum(layer.widths)
        self.stride = layer.stride
        scale, shift = (own.split(self.widths) for own in scale_and_shift(layer.norm))
        rest = self.width - self.widths[-1], 0
        self.entry = Convolution.of(layer.entry.conv)
        self.entry.then(*scale_and_shift(layer.entry.norm))
        self.entry.then(F.pad(scale[5], rest, value=1), F.pad(shift[5], rest), slope=0)
        self.dilated = [
            Convolution.of(conv).then(factor, offset, slope=0)
            for conv, factor, offset in zip(layer.dilated, scale, shift, strict=False)
        ]
        self.pool_norm = cache(lambda dtype: (scale[4].to(dtype), shift[4].to(dtype)))

    def plan(self, x: Tensor, *_: Any) -> Plan:
        groups = len(self.widths) if len(set(self.widths)) == 1 else 1
        if can_pack(x) and 9 * x.numel() * self.width < SMALL * groups * self.stride:
            return self._as_one(x, groups)
        scale, shift = self.pool_norm(x.dtype)

        def run(x: Tensor) -> Tensor:
            *inputs, pooled, direct = self.entry(x).split(self.widths, dim=-1)
            parts = [conv(h) for conv, h in zip(self.dilated, inputs, strict=True)]
            parts.append(shift.addcmul(max_pool(pooled, self.stride), scale).relu_())
            return torch.cat([*parts, direct[:, :: self.stride].contiguous()], dim=-1)

        return run

    def _as_one(self, x: Tensor, groups: int) -> Plan:
        """All branches as one convolution of nine frames, with mostly zero weights."""
        scale, shift = self.pool_norm(x.dtype)
        parts = [(*c.tensors(x.size(2), x.dtype), c.dilation) for c in self.dilated]
        parts += [(scale.diag()[:, None], shift, 1)]
        parts += [(torch.eye(len(scale))[:, None], 0 * shift, 1)]
        weight, start = x.new_zeros(self.width, 9, self.width // groups), 0
        for own, _, dilation in parts:
            reach, rows = (
                dilation * (own.size(1) // 2),
                slice(start, start := start + len(own)),
            )
            columns = rows if groups == 1 else slice(None)
            weight[rows, 4 - reach : 5 + reach : dilation, columns] = own
        conv = PackedConv(weight, x.shape, self.stride, groups=groups)
        bias, narrow = torch.cat([own for _, own, _ in parts]), self.widths[-1]

        def run(x: Tensor) -> Tensor:
            pooled = (h := self.entry(x))[..., -2 * narrow : -narrow]
            pooled.copy_(max_pool(pooled, 1))
            return conv(h, bias, slope=0)

        return run


class PlainBranches(Operator):
    """:class:`TemporalBranches` whose last branch has a layer of its own."""

    def __init__(self, layer: TemporalBranches) -> None:
        super().__init__()
        self.widths, self.width = layer.widths[:-1], sum(layer.widths)
        self.stride, self.direct = layer.stride, Convolution.of(layer.direct)
        self.entry = Convolution.of(layer.entry.conv)
        self.entry.then(*scale_and_shift(layer.entry.norm), slope=0)
        self.dilated = list(map(Convolution.of, layer.dilated))

    def forward(self, x: Tensor, *_: Tensor) -> Tensor:
        *inputs, pooled = self.entry(x).split(self.widths, dim=-1)
        parts = [conv(h) for conv, h in zip(self.dilated, inputs, strict=True)]
        return torch.cat(
            [*parts, max_pool(pooled, self.stride), self.direct(x)], dim=-1
        )


class ChannelSums(Operator):
    """:class:`ChannelwiseConv` over all pairs, without its linear map."""

    def __init__(self, layer: ChannelwiseConv) -> None:
        super().__init__()
        self.layer, self.width = layer, layer.out_channels

    def forward(self, x: Tensor, *given: Tensor) -> Tensor:
        require_time_axis(x, "ChannelwiseConv")
        out = self.layer.dense_mix(as_grid(x), self.layer.weights(x, None, *given))
        return out.reshape(*x.shape[:-1], out.size(-1))
