from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.nn import ModuleList

from pyg_skeleton.layout import Layout
from pyg_skeleton.models.network import SkeletonNetwork
from pyg_skeleton.models.parts import WIDTHS, block_sizes, shortcut
from pyg_skeleton.models.registry import register_network
from pyg_skeleton.models.stgcn import STGCNBlock
from pyg_skeleton.nn import MultiScaleConv, PartitionConv, all_pairs


@register_network("stgcn++")
class STGCNPlusPlus(SkeletonNetwork):
    """ST-GCN++, from the `"PYSKL: Towards Good Practices for Skeleton Action
    Recognition" <https://arxiv.org/abs/2205.09443>`_ paper.

    It is ST-GCN with a weight learned for every pair of joints, a residual
    around the graph convolution, and a multi-scale temporal convolution.

    Args:
        layout: The layout of the input, whose spatial partition the learned
            graphs start from.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        widths: The output channels of each block, at least 6.
        strides: The temporal stride of each block. (default: 2 where the width
            grows, otherwise 1)
        dropout: The dropout probability in all blocks but the first.
        first_residual: Whether the first block has a residual too.
        input_norm: Whether to batch-normalise the input.
        person_slots: See :class:`SkeletonNetwork`.
        **kwargs: Additional arguments of :class:`PartitionConv`.
    """

    edge_index: Tensor
    edge_type: Tensor

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = WIDTHS,
        strides: Sequence[int] | None = None,
        dropout: float = 0.0,
        first_residual: bool = False,
        input_norm: bool = True,
        person_slots: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            layout, num_classes, in_channels, widths, input_norm, person_slots
        )
        edge_index, edge_type = all_pairs(layout.num_joints, 3)
        self.register_buffer("edge_index", edge_index)
        self.register_buffer("edge_type", edge_type)

        self.blocks = ModuleList()
        sizes = block_sizes(in_channels, widths, strides)
        for i, (c_in, c_out, stride) in enumerate(sizes):
            block = STGCNBlock(
                PartitionConv(c_in, c_out, num_partitions=3, **kwargs),
                MultiScaleConv(c_out, stride),
                skip=shortcut(c_in, c_out, stride) if i or first_residual else None,
                num_edges=len(edge_type),
                dropout=dropout if i else 0.0,
                graph_skip=shortcut(c_in, c_out),
            )
            self.blocks.append(block)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        adjacency = self.layout.spatial_adjacency()
        for name, parameter in self.named_parameters():
            if name.endswith("edge_importance"):
                parameter.detach().copy_(adjacency.flatten())

    def run_blocks(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, self.edge_index, self.edge_type)
        return x
