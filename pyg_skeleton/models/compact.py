from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import BatchNorm1d, Identity, Linear, Module, ModuleList, init

from pyg_skeleton.layout import Layout
from pyg_skeleton.models.network import SkeletonNetwork
from pyg_skeleton.models.parts import MaxPool, block_sizes, shortcut
from pyg_skeleton.models.registry import register_network
from pyg_skeleton.nn import ConvNorm, PartitionConv, normalize

# The head's weights decay, so this sets how readily duration is used: where poses
# cannot tell two classes apart, and hardly at all where they can.
DURATION_GAIN = 0.5


@register_network("compact")
class CompactGCN(SkeletonNetwork):
    """The default recipe's network, which is made to learn from little data, quickly.

    One graph convolution along the bones gives each joint its features. A linear map
    merges those of all joints, so that the temporal blocks run once for a frame and not
    once for each joint. The head takes each channel's maximum over frames and people.

    Args:
        layout: The layout of the input.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        widths: The output channels of the graph block, and then of each temporal block.
        strides: The temporal stride of each block. (default: 2 where the width of the
            temporal blocks grows, otherwise 1)
        kernel_size: The size of the temporal convolutions.
        dropout: The dropout probability in the temporal blocks.
        input_norm: Whether to batch-normalise the input's channels.
        duration: Whether the last input channel is the clip's standardised duration,
            which goes straight to the head.
        **kwargs: Additional arguments of :class:`PartitionConv`.
    """

    edge_index: Tensor
    edge_type: Tensor
    edge_weight: Tensor
    usual_joints: Tensor
    """The running mean of :meth:`forward_joints`, which explanations start from."""

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = (48, 128, 256),
        strides: Sequence[int] | None = None,
        kernel_size: int = 5,
        dropout: float = 0.0,
        input_norm: bool = True,
        duration: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(layout, num_classes, in_channels, widths, input_norm=False)
        names = "edge_index", "edge_type", "edge_weight"
        for name, tensor in zip(names, layout.partition(), strict=True):
            self.register_buffer(name, tensor)
        self.register_buffer("usual_joints", torch.zeros(layout.num_joints, widths[0]))
        channels, merged = in_channels - duration, widths[:2][-1]
        first, *sizes = block_sizes(merged, [merged, *widths[1:]], strides)

        self.duration = duration
        self.channel_norm = BatchNorm1d(channels) if input_norm else Identity()
        self.graph = PartitionConv(channels, widths[0], bias=False, **kwargs)
        self.graph_norm = BatchNorm1d(widths[0])
        self.graph_skip = shortcut(channels, widths[0])
        self.merge = ConvNorm(layout.num_joints * widths[0], merged, stride=first[2])
        self.blocks = ModuleList(
            TemporalBlock(*size, kernel_size, dropout) for size in sizes
        )
        self.pool = MaxPool()
        self.head = Linear(widths[-1] + 2 * duration, num_classes)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.usual_joints.zero_()
        if self.duration:  # Where all clips are as long, these weights never learn.
            init.zeros_(self.head.weight[:, -2:])

    def forward_features(self, x: Tensor) -> Tensor:
        """The last block's output, of shape ``[P, T', 1, width]``. With ``duration``,
        two more channels say how much longer, or shorter, than usual the clip is."""
        return self.forward_merged(self.forward_joints(x), x)

    def forward_joints(self, x: Tensor) -> Tensor:
        """Each joint's features before they are merged: ``[P, T, V, widths[0]]``."""
        x = self.check_input(x)
        x = normalize(self.channel_norm, x[..., :-1] if self.duration else x)
        h = self.graph(x, self.edge_index, self.edge_type, self.edge_weight)
        h = (normalize(self.graph_norm, h) + self.graph_skip(x)).relu_()
        if self.training:
            self.usual_joints.lerp_(h.detach().mean((0, 1)).to(self.usual_joints), 0.05)
        return h

    def forward_merged(self, joints: Tensor, x: Tensor) -> Tensor:
        """The rest of :meth:`forward_features`, for the input ``x``."""
        h = self.run_blocks(self.merge(joints.flatten(2).unsqueeze(2)).relu())
        if not self.duration:
            return h
        duration = x[:, :1, :1, -1:].to(h.dtype).expand(-1, h.size(1), 1, 1)
        longer = DURATION_GAIN * duration
        return torch.cat([h, longer.relu(), (-longer).relu()], dim=-1)


class TemporalBlock(Module):
    """``relu(norm(conv(x)) + x)``, with ``x`` projected where the shape changes."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        stride: int,
        kernel_size: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.temporal = ConvNorm(in_channels, out_channels, kernel_size, stride)
        self.skip = shortcut(in_channels, out_channels, stride)
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        h = F.dropout(self.temporal(x), self.dropout, self.training)
        return (h + self.skip(x)).relu_()
