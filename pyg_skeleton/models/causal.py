from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ModuleList
from torch_geometric.typing import OptTensor

from pyg_skeleton.layout import Layout
from pyg_skeleton.models.registry import register_network
from pyg_skeleton.nn import ConvNorm, PartitionConv, RecentFrames, normalize
from pyg_skeleton.nn.recent_frames import Memory

PHASES = 3
"""An event's beginning, middle and end, which are a third of it each."""
ABSENT = -20.0
"""The log-odds of an event where there is nobody."""
MAX_DEPTH, MAX_DELAY = 10, 1000


@register_network("causal")
class CausalGCN(Module):
    """A detector's network, which labels each frame from it and those before it.

    A graph convolution and a linear map give each pose its features. Causal blocks
    follow, each with twice the dilation of the one before. A label is the background,
    or a class with one of three phases, so that a repetition shows where it starts.

    Args:
        layout: The layout of the input.
        num_classes: The number of classes, without the background.
        in_channels: The number of channels at each joint of the input.
        widths: The channels of the graph convolution, and of the temporal blocks.
        depth: The number of temporal blocks.
        delay: The output at each frame is about the frame this many before it.
        dropout: The probability that a block drops a channel, for all frames alike.
    """

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int = 3,
        widths: Sequence[int] = (32, 96),
        depth: int = 5,
        delay: int = 8,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        if len(widths) != 2 or not 0 < depth <= MAX_DEPTH or not 0 <= delay < MAX_DELAY:
            raise ValueError(
                f"CausalGCN takes two widths, a depth of 1 to {MAX_DEPTH} and a delay "
                f"below {MAX_DELAY} (got {list(widths)}, {depth} and {delay})"
            )
        self.layout, self.num_classes, self.delay = layout, num_classes, delay
        self.embed = PoseEmbedding(layout, in_channels, *widths)
        blocks = [CausalBlock(widths[1], 2**at, dropout) for at in range(depth)]
        self.blocks = ModuleList(blocks)
        self.head = Linear(widths[1], num_classes * PHASES)
        self.history = sum(block.recent.history for block in blocks)

    def forward(
        self, x: Tensor, person_batch: OptTensor = None, batch_size: int | None = None
    ) -> Tensor:
        """Logits of shape ``[clips, T, 1 + num_classes * 3]``, the background's first.
        The arguments are those of :class:`SkeletonNetwork`."""
        odds = self.forward_people(x)
        if person_batch is None:
            return of_anybody(odds).unsqueeze(0)
        size = int(person_batch.max()) + 1 if batch_size is None else batch_size
        index = person_batch.view(-1, 1, 1).expand_as(odds)
        nobody = odds.new_full((size, *odds.shape[1:]), ABSENT)
        return F.pad(nobody.scatter_reduce(0, index, odds, "amax"), (1, 0))

    def forward_people(self, x: Tensor, memory: Memory | None = None) -> Tensor:
        """Each person's log-odds against the background: ``[P, T, num_classes * 3]``.
        With a ``memory``, as for :class:`RecentFrames`, it goes on from the last call.
        """
        h = self.embed(x)
        for block in self.blocks:
            h = block(h, memory)
        return self.head(h.squeeze(2))


def of_anybody(odds: Tensor) -> Tensor:
    """Each frame's logits, from its people's log-odds. One who is idle changes none."""
    return F.pad(odds.amax(0).clamp(min=ABSENT), (1, 0))


class PoseEmbedding(Module):
    """From ``[P, T, V, C]`` to ``[P, T, 1, width]``, each frame by itself."""

    edge_index: Tensor
    edge_type: Tensor
    edge_weight: Tensor

    def __init__(
        self, layout: Layout, in_channels: int, joint_width: int, width: int
    ) -> None:
        super().__init__()
        names = "edge_index", "edge_type", "edge_weight"
        for name, tensor in zip(names, layout.partition(), strict=True):
            self.register_buffer(name, tensor)
        self.channel_norm = BatchNorm1d(in_channels)
        self.graph = PartitionConv(in_channels, joint_width, bias=False)
        self.graph_norm = BatchNorm1d(joint_width)
        self.merge = ConvNorm(layout.num_joints * joint_width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = normalize(self.channel_norm, x)
        h = self.graph(x, self.edge_index, self.edge_type, self.edge_weight)
        h = normalize(self.graph_norm, h).relu()
        return self.merge(h.flatten(2).unsqueeze(2)).relu()


class CausalBlock(Module):
    """``relu(norm(conv(x)) + x)``, where ``conv`` sees a frame and two earlier ones."""

    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.recent = RecentFrames(3, dilation)
        self.temporal = ConvNorm(3 * width, width)
        self.dropout = dropout

    def forward(self, x: Tensor, memory: Memory | None = None) -> Tensor:
        h = self.temporal(self.recent(x, memory))
        if self.training:
            h = h * F.dropout(h.new_ones(len(h), 1, 1, h.size(3)), self.dropout)
        return (h + x).relu_()
