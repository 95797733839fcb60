"""The ways in which :class:`GSTConv` computes its scores and its sums.

Queries and keys are ``[G, T, V, H, d]``, and values ``[G, T, V, C]``. Scores are summed
over each group's frames. They, and the weights, are ``[G, H, ...]``.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch_geometric.typing import OptTensor

from pyg_skeleton.nn.fast.mix import dense_heads, dense_scores
from pyg_skeleton.nn.fast.sparse import Pattern
from pyg_skeleton.nn.fast.tiles import in_tiles
from pyg_skeleton.nn.joint_grid import JointGrid


class AttentionKernel:
    """Takes each edge's ``weight`` and how far it is ``present``, and B as ``mask``.

    Attributes:
        matrices: A, B, and with ``hops``, which pairs are within reach.
        num_pairs: The number of scores for each head.
        rows: How many rows of features it makes for each joint and head.
    """

    matrices: tuple[Tensor, OptTensor, OptTensor]
    num_pairs: int
    rows = 1.0
    scores: Callable[[Tensor, Tensor], Tensor]
    mix: Callable[[Tensor, Tensor], Tensor]


class DenseKernel(AttentionKernel):
    """Over ``[target, source]`` matrices."""

    def __init__(
        self,
        grid: JointGrid,
        weight: Tensor,
        present: Tensor,
        mask: OptTensor,
        hops: int | None,
    ) -> None:
        reach = None if hops is None else grid.reach(present, hops)
        self.matrices = (
            grid.adjacency(weight),
            None if mask is None else mask[None],
            reach,
        )
        self.num_pairs = grid.num_joints**2
        self.scores, self.mix = dense_scores, dense_heads


class SparseKernel(AttentionKernel):
    """Over a list of ``pairs``, each a source and a target, sorted by target."""

    def __init__(
        self,
        grid: JointGrid,
        weight: Tensor,
        present: Tensor,
        mask: OptTensor,
        hops: int | None,
    ) -> None:
        self.joints, reach = grid.num_joints, None
        if hops is None:
            numbers = torch.arange(self.joints, device=weight.device)
            self.pairs = torch.cartesian_prod(numbers, numbers).t().flip(0)
            adjacency = grid.adjacency(weight).flatten(1)
        else:
            self.pairs, adjacency, reach = grid.near_pairs(weight, present, hops)
        self.matrices = adjacency, None if mask is None else self.at(mask)[None], reach
        self.num_pairs = self.pairs.size(1)

    def at(self, matrix: Tensor) -> Tensor:
        """The entries of ``[..., target, source]`` matrices at the pairs."""
        source, target = self.pairs
        return matrix.flatten(-2).index_select(-1, target * self.joints + source)

    def by_products(self, heads: int) -> "SparseKernel":
        """Each joint has a row for each head. So has each key, but not each value."""
        head, joints = torch.arange(heads, device=self.pairs.device), self.joints
        index = (self.pairs.unsqueeze(1) * heads + head.unsqueeze(1)).flatten(1)
        keys = Pattern(index, (joints * heads, joints * heads))
        values = torch.stack([index[0] // heads, index[1]])

        def scores(query: Tensor, key: Tensor) -> Tensor:
            rows = (own.movedim(1, 3).flatten(3).flatten(1, 2) for own in (query, key))
            return keys.dots(*rows).unflatten(1, (heads, -1))

        self.scores, self.mix = scores, Pattern(values, (joints, joints * heads)).mix
        return self

    def by_messages(
        self, send: Callable[[Tensor, Tensor, Tensor], Tensor]
    ) -> "SparseKernel":
        """``send`` takes the pairs, values by joint, and weights by pair."""
        pairs, rows = self.pairs, self.num_pairs / self.joints

        def products(query: Tensor, key: Tensor) -> Tensor:
            query, key = (
                own.permute(2, 0, 3, 1, 4).flatten(3).contiguous()
                for own in (query, key)
            )
            both = query.index_select(0, pairs[1]) * key.index_select(0, pairs[0])
            return both.sum(-1).movedim(0, 2)

        def scores(query: Tensor, key: Tensor) -> Tensor:
            if query.size(1) == 1:  # The layer has made tiles already.
                return products(query, key)
            return in_tiles(products, rows, [query, key], is_sum=True)

        def mix(x: Tensor, alpha: Tensor) -> Tensor:
            x, alpha = (own.movedim(2, 0).contiguous() for own in (x, alpha))
            return send(pairs, x, alpha).flatten(-2).movedim(0, 2)

        self.scores, self.mix, self.rows = scores, mix, rows
        return self
