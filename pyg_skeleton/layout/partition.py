"""ST-GCN's ways of splitting each joint's neighbourhood into subsets."""

from collections.abc import Sequence
from typing import Literal

import networkx as nx
import torch
from torch import Tensor

Strategy = Literal["uniform", "distance", "spatial"]
"""The name of one of ST-GCN's partition strategies."""


def num_partitions(strategy: Strategy, max_hop: int = 1) -> int:
    """The number of edge types that a strategy has."""
    counts = {"uniform": 1, "distance": max_hop + 1, "spatial": 2 * max_hop + 1}
    if strategy not in counts:
        raise ValueError(f"Unknown partition {strategy!r}; choose from {list(counts)}")
    if max_hop < 1:
        raise ValueError(f"'max_hop' must be at least 1 (got {max_hop})")
    return counts[strategy]


def partition(
    graph: nx.Graph,
    bones: Sequence[tuple[int, int]],
    depth: Sequence[int],
    strategy: Strategy,
    max_hop: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """See :meth:`Layout.partition`. ``bones`` lists both directions."""
    num_partitions(strategy, max_hop)
    hops = dict(nx.all_pairs_shortest_path_length(graph, cutoff=max_hop))
    farther = [(i, j) for i in graph for j in sorted(hops[i]) if hops[i][j] > 1]
    # PyG's explainers pad an edge mask on the assumption that loops come last.
    edges = [*bones, *farther, *((i, i) for i in graph)]

    def edge_type(source: int, target: int) -> int:
        hop = hops[source][target]
        if strategy == "uniform" or hop == 0:
            return 0
        if strategy == "distance":
            return hop
        return 2 * hop - 1 if depth[source] >= depth[target] else 2 * hop

    return (
        torch.tensor(edges).t().contiguous(),
        torch.tensor([edge_type(*edge) for edge in edges]),
        torch.tensor([1 / len(hops[target]) for _, target in edges]),
    )
