from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ModuleList, Parameter, init

from pyg_skeleton.layout import Layout
from pyg_skeleton.models import (
    WIDTHS,
    ResidualBlock,
    SkeletonNetwork,
    block_sizes,
    register_network,
)
from pyg_skeleton.nn import ChannelwiseConv, SlotNorm, TemporalBranches, normalize


@register_network("ctrgcn")
class CTRGCN(SkeletonNetwork):
    """CTR-GCN, from the `"Channel-wise Topology Refinement Graph Convolution for
    Skeleton-Based Action Recognition" <https://arxiv.org/abs/2107.12213>`_ paper.

    Args:
        layout: The layout of the input, whose spatial partition the graphs start from.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        widths: The output channels of each block, at least 4.
        strides: The temporal stride of each block. (default: 2 where the width
            grows, otherwise 1)
        dropout: The dropout probability in all blocks but the first.
        input_norm: Whether to batch-normalise the input.
        person_slots: See :class:`SkeletonNetwork`.
        norm_slots: The number of a clip's people who have an input norm of their own.
        **kwargs: Additional arguments of :class:`ChannelwiseConv`.
    """

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = WIDTHS,
        strides: Sequence[int] | None = None,
        dropout: float = 0.0,
        input_norm: bool = True,
        person_slots: int | None = None,
        norm_slots: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(layout, num_classes, in_channels, widths, False, person_slots)
        if input_norm:
            self.input_norm = SlotNorm(layout.num_joints * in_channels, norm_slots)
        self.blocks = ModuleList()
        for i, (c_in, c_out, stride) in enumerate(
            block_sizes(in_channels, widths, strides)
        ):
            graph, temporal = (
                RefinedConv(layout, c_in, c_out, **kwargs),
                Temporal(c_out, stride),
            )
            self.blocks.append(
                ResidualBlock(
                    graph, temporal, c_in, c_out, stride, i > 0, dropout * (i > 0)
                )
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for name, parameter in self.named_parameters():
            if name.endswith("graph_norm.weight"):
                init.constant_(parameter, 1e-6)

    def forward(
        self,
        x: Tensor,
        person_batch: Tensor | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        features = self.forward_features(x, person_batch)
        return self.forward_head(features, person_batch, batch_size)

    def forward_features(
        self,
        x: Tensor,
        person_batch: Tensor | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """Without ``person_batch``, all the people are in one clip."""
        x = self.with_empty_slot(self.check_input(x))
        if self.input_norm is not None:
            x = self.input_norm(x, person_batch)
        return self.run_blocks(x)


class RefinedConv(Module):
    def __init__(self, layout: Layout, c_in: int, c_out: int, **kwargs: Any) -> None:
        super().__init__()
        self.topology = Topology(layout, c_in, c_out)
        self.conv = ChannelwiseConv(c_in, c_out, num_partitions=3, **kwargs)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x, edge_weight=self.topology(x))


class Topology(Module):
    """``adjacency + alpha * W tanh(p[target] - q[source])`` for three partitions, where
    ``p`` and ``q`` are linear in the mean over frames."""

    per_person = True

    def __init__(self, layout: Layout, c_in: int, c_out: int) -> None:
        super().__init__()
        self.layout, hidden = layout, 8 if c_in < 8 or c_in == 9 else c_in // 8
        self.lin_target, self.lin_source = (
            Linear(c_in, 3 * hidden),
            Linear(c_in, 3 * hidden),
        )
        self.weight = Parameter(torch.empty(3, c_out, hidden))
        self.bias = Parameter(torch.empty(3, c_out))
        self.adjacency = Parameter(layout.spatial_adjacency())
        self.alpha = Parameter(torch.empty(1))

    def reset_parameters(self) -> None:
        init.normal_(self.weight, std=(2 / self.weight.size(1)) ** 0.5)
        self.adjacency.detach().copy_(self.layout.spatial_adjacency())
        init.zeros_(self.bias)
        init.zeros_(self.alpha)

    def forward(self, x: Tensor) -> Tensor:
        mean = x.sum(1) / x.size(1)
        p, q = self.lin_target(mean).mT, self.lin_source(mean).mT
        hidden = (
            (p.unsqueeze(2) - q.unsqueeze(3)).tanh().flatten(2).unflatten(1, (3, -1))
        )
        # The bias and the adjacency are two more hidden channels, which spares two
        # passes over the large result.
        shared = self.adjacency.flatten(1).unsqueeze(1).expand_as(hidden[:, :, :1])
        hidden = torch.cat([hidden, torch.ones_like(shared), shared], dim=2)
        bias = self.bias.unsqueeze(-1)
        weight = torch.cat(
            [self.alpha * self.weight, self.alpha * bias, bias**0], dim=2
        )
        return (weight @ hidden).transpose(1, 2).flatten(2).mT


class Temporal(Module):
    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.branches = TemporalBranches(channels, stride, 5, dilations=(1, 2))
        self.norm = BatchNorm1d(channels)

    def forward(self, x: Tensor) -> Tensor:
        return normalize(self.norm, self.branches(x))
