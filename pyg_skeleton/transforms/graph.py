from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from pyg_skeleton.data import SkeletonData
from pyg_skeleton.layout import Layout, Strategy, num_partitions
from pyg_skeleton.transforms.base import ClipTransform


@dataclass
class SkeletonGraph(ClipTransform):
    """Adds the explicit spatio-temporal graph, for layers that need flat nodes and
    for batches that mix layouts or lengths. Apply it last.

    The edges are the layout's partition in every frame (bones and self-loops),
    then each joint to itself in the next and the previous frame. They have
    ``edge_type`` and ``edge_weight``; temporal edges are of the last type and
    weigh one.

    The nodes get ``degree`` and ``degree_centrality`` within their frame,
    ``joint``, ``frame`` and ``person``. Across a batch, ``frame`` numbers each
    person's frames and ``person`` each person.

    Args:
        partition: The strategy of :meth:`Layout.partition`.
        temporal_edges: If set to :obj:`False`, frames are not connected.
    """

    partition: Strategy = "spatial"
    temporal_edges: bool = True

    @property
    def num_edge_types(self) -> int:
        """The ``num_partitions`` that a :class:`PartitionConv` needs."""
        return num_partitions(self.partition) + self.temporal_edges

    def forward_clip(self, clip: SkeletonData) -> SkeletonData:
        people, frames, joints = clip.dense_confidence().shape
        edge_index, edge_type, edge_weight, degree, centrality = (
            tensor.to(clip.x.device) for tensor in _frame(clip.layout, self.partition)
        )
        node = torch.arange(people * frames * joints, device=clip.x.device)
        clip.joint, clip.frame = node % joints, node // joints
        clip.person = clip.frame // frames
        clip.degree, clip.degree_centrality = degree[clip.joint], centrality[clip.joint]

        within = (edge_index.unsqueeze(1) + node[::joints, None]).flatten(1)
        linked = frames - 1 if self.temporal_edges else 0
        earlier = node.view(people, frames, joints)[:, :linked].flatten()
        onward = torch.stack([earlier, earlier + joints])
        between = torch.cat([onward, onward.flip(0)], dim=1)

        def per_edge(in_frame: Tensor, temporal: int) -> Tensor:
            rest = in_frame.new_full([between.size(1)], temporal)
            return torch.cat([in_frame.repeat(people * frames), rest])

        clip.edge_index = torch.cat([within, between], dim=1)
        clip.edge_type = per_edge(edge_type, num_partitions(self.partition))
        clip.edge_weight = per_edge(edge_weight, 1)
        return clip


@lru_cache(maxsize=32)
def _frame(layout: Layout, strategy: Strategy) -> tuple[Tensor, ...]:
    return *layout.partition(strategy), layout.degree, layout.degree_centrality
