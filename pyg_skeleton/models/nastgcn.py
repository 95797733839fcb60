from collections.abc import Sequence
from typing import Any

from pyg_skeleton.layout import Layout
from pyg_skeleton.models.registry import register_network
from pyg_skeleton.models.stgcn import STGCN
from pyg_skeleton.nn import NodeAttention


@register_network("nastgcn")
class NASTGCN(STGCN):
    """The network from the `"Spatial-temporal graph neural network based on node
    attention" <https://doi.org/10.2478/amns.2022.1.00005>`_ paper: nine ST-GCN
    blocks, each with :class:`NodeAttention` before its temporal convolution.

    Args:
        layout: The layout of the input.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        widths: The output channels of each block.
        strides: The temporal stride of each block. (default: 2 where the width
            grows, otherwise 1)
        ratio: The bottleneck ratio of :class:`NodeAttention`.
        **kwargs: Additional arguments of :class:`STGCN`.
    """

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = (64, 64, 64, 128, 128, 128, 256, 256, 256),
        strides: Sequence[int] | None = None,
        ratio: int = 2,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("first_residual", True)
        super().__init__(layout, num_classes, in_channels, widths, strides, **kwargs)
        for block in self.blocks:
            block.node_attention = NodeAttention(layout.num_joints, ratio)
