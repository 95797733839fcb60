import math
from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor
from torch.nn import BatchNorm1d, Module, ModuleList, init

from pyg_skeleton.layout import Layout
from pyg_skeleton.models.network import SkeletonNetwork
from pyg_skeleton.models.parts import block_sizes, shortcut
from pyg_skeleton.models.registry import register_network
from pyg_skeleton.nn import ConvNorm, GSTConv, TemporalConv, normalize

SLOPE = 0.1


@register_network("gstn")
class GSTN(SkeletonNetwork):
    """The network from the `"Graph Skeleton Transformer Network for Action
    Recognition" <https://doi.org/10.3390/sym14081547>`_ paper.

    The default widths are those of the paper's text. Its 3.80 M parameters
    need 256 channels in the fifth block.

    Args:
        layout: The layout of the input.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        widths: The output channels of each block.
        strides: The temporal stride of each block. (default: 2 where the width
            grows, otherwise 1)
        kernel_size: The size of the temporal convolutions.
        per_clip: One attention map for each person, or else for each frame.
        input_norm: Whether to batch-normalise the input, which helps when
            streams of different scales are stacked.
        **kwargs: Additional arguments of :class:`GSTConv`, such as ``heads``.
    """

    edge_index: Tensor

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = (64, 64, 128, 128, 128, 256, 256, 256),
        strides: Sequence[int] | None = None,
        kernel_size: int = 7,
        per_clip: bool = True,
        input_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(layout, num_classes, in_channels, widths, input_norm)
        self.register_buffer("edge_index", layout.edge_index)
        kwargs.setdefault("max_degree", layout.max_degree)
        kwargs.update(num_joints=layout.num_joints, per_clip=per_clip)
        self.stem = ConvNorm(in_channels, widths[0])
        self.blocks = ModuleList(
            GSTBlock(*size, kernel_size, **kwargs)
            for size in block_sizes(widths[0], widths, strides)
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for module in self.modules():
            if isinstance(module, TemporalConv):
                fan_out = module.out_channels * module.kernel_size
                init.normal_(module.weight, std=math.sqrt(2 / fan_out))
            elif isinstance(module, GSTConv):
                for lin in module.lin_query, module.lin_key, module.lin_out:
                    init.kaiming_normal_(lin.weight, mode="fan_out")
                    if lin.bias is not None:
                        init.zeros_(lin.bias)
        init.xavier_normal_(self.head.weight)
        init.zeros_(self.head.bias)

    def run_blocks(self, x: Tensor) -> Tensor:
        x = F.leaky_relu(self.stem(x), SLOPE)
        for block in self.blocks:
            x = block(x, self.edge_index)
        return x


class GSTBlock(Module):
    """Attention, a feed-forward layer and a temporal convolution, each with a
    residual. The first two residuals both start from the block's input."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        stride: int,
        kernel_size: int,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self.attention = GSTConv(in_channels, out_channels, **kwargs)
        self.attention_norm = BatchNorm1d(out_channels)
        self.attention_skip = shortcut(in_channels, out_channels)
        self.feed_forward = ConvNorm(out_channels, out_channels)
        self.feed_forward_skip = shortcut(in_channels, out_channels)
        self.temporal = ConvNorm(out_channels, out_channels, kernel_size, stride)
        self.temporal_skip = shortcut(out_channels, out_channels, stride)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        h = normalize(self.attention_norm, self.attention(x, edge_index))
        h = F.leaky_relu_(h + self.attention_skip(x), SLOPE)
        h = F.leaky_relu_(self.feed_forward(h) + self.feed_forward_skip(x), SLOPE)
        return F.leaky_relu_(self.temporal(h) + self.temporal_skip(h), SLOPE)
