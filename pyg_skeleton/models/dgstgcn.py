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
from pyg_skeleton.nn import ChannelwiseConv, ConvNorm, TemporalBranches, normalize


@register_network("dgstgcn")
class DGSTGCN(SkeletonNetwork):
    """The network from the `"DG-STGCN: Dynamic Spatial-Temporal Modeling for
    Skeleton-based Action Recognition" <https://arxiv.org/abs/2210.05895>`_ paper.

    Args:
        layout: The layout of the input, whose bones play no part.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        widths: The output channels of each block, at least 6 and ``groups``.
        strides: The temporal stride of each block. (default: 2 where the width
            grows, otherwise 1)
        dropout: The dropout probability in all blocks but the first.
        input_norm: Whether to batch-normalise the input.
        person_slots: See :class:`SkeletonNetwork`.
        groups: The number of groups of channels, each with a graph of its own.
        ratio: A group's channels, as a share of its block's. (default: one over
            ``groups``)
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
        groups: int = 8,
        ratio: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            layout, num_classes, in_channels, widths, input_norm, person_slots
        )
        self.blocks, joints = ModuleList(), layout.num_joints
        for i, (c_in, c_out, stride) in enumerate(
            block_sizes(in_channels, widths, strides)
        ):
            size = c_out // groups if ratio is None else int(ratio * c_out)
            if size < 1:
                raise ValueError(f"A width of {c_out} is too small for {groups} groups")
            graph = DynamicConv(
                Topology(joints, c_in, groups, size), c_in, c_out, **kwargs
            )
            temporal = Temporal(joints, c_out, stride)
            self.blocks.append(
                ResidualBlock(
                    graph, temporal, c_in, c_out, stride, i > 0, dropout * (i > 0)
                )
            )
        self.reset_parameters()


class Topology(Module):
    """``adjacency + alpha * tanh(p[source] - q[target]) + beta * softmax(p . q)`` for
    each group, where ``p`` and ``q`` are linear in the mean over frames."""

    per_person = True

    def __init__(self, joints: int, c_in: int, groups: int, size: int) -> None:
        super().__init__()
        self.channels = groups * size
        self.lin_source = Linear(c_in, self.channels)
        self.lin_target = Linear(c_in, self.channels)
        self.adjacency = Parameter(torch.empty(groups, joints, joints))
        # The authors store one of each for every group, and use the first.
        self.alpha, self.beta = (
            Parameter(torch.empty(groups)),
            Parameter(torch.empty(groups)),
        )

    def reset_parameters(self) -> None:
        init.normal_(self.adjacency, mean=0.04, std=0.02)
        init.zeros_(self.alpha)
        init.zeros_(self.beta)

    def forward(self, x: Tensor) -> Tensor:
        mean, groups = x.sum(1) / x.size(1), (self.adjacency.size(0), -1)
        p = self.lin_source(mean).mT.contiguous().unflatten(1, groups)
        q = self.lin_target(mean).mT.contiguous().unflatten(1, groups)
        by_group = self.adjacency + self.beta[0] * (p.mT @ q).softmax(-2)
        by_channel = (p.unsqueeze(-1) - q.unsqueeze(-2)).tanh_()
        weight = by_group.to(p.dtype).unsqueeze(2).addcmul(by_channel, self.alpha[0])
        return weight.flatten(3).flatten(1, 2).mT


class DynamicConv(Module):
    def __init__(
        self, topology: Topology, c_in: int, c_out: int, **kwargs: Any
    ) -> None:
        super().__init__()
        self.topology, self.entry = topology, ConvNorm(c_in, topology.channels)
        self.conv = ChannelwiseConv(topology.channels, c_out, weigh="input", **kwargs)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(self.entry(x).relu(), edge_weight=self.topology(x))


class Temporal(Module):
    """ST-GCN++'s branches, on one more joint that is the mean of the others. A learned
    share of its result is added to each of them."""

    def __init__(self, joints: int, channels: int, stride: int) -> None:
        super().__init__()
        self.gather, self.spread = AddMeanJoint(), SpreadMeanJoint(joints)
        self.branches = TemporalBranches(channels, stride)
        self.norm, self.exit = BatchNorm1d(channels), ConvNorm(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        h = self.spread(self.branches(self.gather(x)))
        return self.exit(normalize(self.norm, h).relu())


class AddMeanJoint(Module):
    per_person = True

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, x.sum(2, keepdim=True) / x.size(2)], dim=2)


class SpreadMeanJoint(Module):
    per_person = True

    def __init__(self, joints: int) -> None:
        super().__init__()
        self.share = Parameter(torch.zeros(joints))

    def reset_parameters(self) -> None:
        init.zeros_(self.share)

    def forward(self, x: Tensor) -> Tensor:
        joints, mean = x.split([self.share.size(0), 1], dim=2)
        return joints + mean * self.share.to(x.dtype).unsqueeze(1)
