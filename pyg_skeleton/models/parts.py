"""Pieces that the networks share, all on ``[P, T, V, C]`` tensors."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import BatchNorm1d, Identity, Module
from torch_geometric.typing import OptTensor
from torch_geometric.utils import scatter

from pyg_skeleton.layout import Layout
from pyg_skeleton.nn import ConvNorm, normalize

WIDTHS = (64, 64, 64, 64, 128, 128, 128, 256, 256, 256)
"""Those of ST-GCN's ten blocks."""


class ResidualBlock(Module):
    """``relu(temporal(relu(norm(graph(x)) + x)) + x)``, with each ``x`` projected where
    the shape changes.

    Args:
        graph: Maps ``in_channels`` to ``out_channels``.
        temporal: Keeps ``out_channels``, and takes every ``stride``-th frame.
        residual: Whether the outer residual is there.
        dropout: The dropout probability before the outer residual is added.
    """

    def __init__(
        self,
        graph: Module,
        temporal: Module,
        in_channels: int,
        out_channels: int,
        stride: int = 1,
        residual: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.graph, self.graph_norm = graph, BatchNorm1d(out_channels)
        self.graph_skip = shortcut(in_channels, out_channels)
        self.temporal, self.dropout = temporal, dropout
        self.skip = shortcut(in_channels, out_channels, stride) if residual else None

    def forward(self, x: Tensor) -> Tensor:
        h = (normalize(self.graph_norm, self.graph(x)) + self.graph_skip(x)).relu_()
        h = F.dropout(self.temporal(h), self.dropout, self.training)
        return h.relu() if self.skip is None else (h + self.skip(x)).relu_()


def shortcut(in_channels: int, out_channels: int, stride: int = 1) -> Module:
    """A residual path: the identity, unless the shape changes."""
    if in_channels == out_channels and stride == 1:
        return Identity()
    return ConvNorm(in_channels, out_channels, stride=stride)


def block_sizes(
    in_channels: int, widths: Sequence[int], strides: Sequence[int] | None
) -> list[tuple[int, int, int]]:
    """Each block's input width, output width and stride."""
    inputs = [in_channels, *widths[:-1]]
    if strides is None:
        strides = [1, *(2 if b > a else 1 for a, b in pairwise(widths))]
    if not widths or len(strides) != len(widths):
        raise ValueError(
            f"Each block needs a width and a stride (got {len(widths)} widths and "
            f"{len(strides)} strides)"
        )
    return list(zip(inputs, widths, strides, strict=True))


class InputCheck(Module):
    """Passes on ``x`` if it has the shape that a network takes."""

    def __init__(self, network: str, layout: Layout, channels: int) -> None:
        super().__init__()
        self.network, self.layout, self.channels = network, layout, channels

    def forward(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or x.dim() != 4:
            raise ValueError(
                f"{self.network} needs x as [people, frames, joints, channels]. Call "
                "it as 'model(batch.dense(), batch.person_batch())'"
            )
        if x.size(2) != self.layout.num_joints:
            raise ValueError(
                f"This {self.network} is for the {self.layout.num_joints} joints of "
                f"{self.layout.name!r}, and the input has {x.size(2)}"
            )
        if x.size(3) != self.channels:
            raise ValueError(
                f"This {self.network} has in_channels={self.channels}, and the input "
                f"has {x.size(3)} channels"
            )
        return x


class MeanPool(Module):
    """The mean over each clip's people, frames and joints.

    With several ``slots``, the last person fills those that a clip leaves empty.
    """

    def __init__(self, slots: int = 1) -> None:
        super().__init__()
        self.slots = slots

    def forward(
        self, x: Tensor, person_batch: OptTensor = None, batch_size: int | None = None
    ) -> Tensor:
        # Unlike that of a mean, the gradient of a sum stays a view.
        people = x.flatten(1, 2).sum(1) / (x.size(1) * x.size(2))
        present = people[:-1] if self.slots > 1 else people
        if person_batch is None:
            person_batch, batch_size = x.new_zeros(present.size(0), dtype=torch.long), 1
        total = scatter(present, person_batch, 0, batch_size)
        count = scatter(torch.ones_like(present[:, :1]), person_batch, 0, total.size(0))
        if self.slots > 1:
            total = total + (self.slots - count).clamp(min=0) * people[-1]
        return total / count.clamp(min=self.slots)


class MaxPool(Module):
    """The maximum over each clip's people, frames and joints, and at least zero."""

    slots = 1

    def forward(
        self, x: Tensor, person_batch: OptTensor = None, batch_size: int | None = None
    ) -> Tensor:
        people = x.amax((1, 2))
        if person_batch is None:
            person_batch, batch_size = x.new_zeros(x.size(0), dtype=torch.long), 1
        size = int(person_batch.max()) + 1 if batch_size is None else batch_size
        index = person_batch.unsqueeze(1).expand_as(people)
        return people.new_zeros(size, x.size(3)).scatter_reduce(
            0, index, people, "amax"
        )
