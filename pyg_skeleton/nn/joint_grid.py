"""The two input forms of :class:`GSTConv`, both seen as a regular grid.

The grid is ``[G, T, V, C]``: G groups, each of T frames that share one
attention map. Matrices over joints are ``[G or 1, target, source]``.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_skeleton.nn.checks import require
from pyg_skeleton.nn.fast.tiles import in_tiles

Scores = Callable[..., Tensor]


class JointGrid:
    """Features of shape ``[..., V, C]`` with one skeleton's edges."""

    has_map_by_frame = True

    def __init__(self, x: Tensor, num_joints: int, per_clip: bool) -> None:
        if x.size(-2) != num_joints:
            raise ValueError(
                f"Expected x as [..., {num_joints} joints, channels] (got "
                f"{list(x.shape)}). For flat nodes, apply 'T.SkeletonGraph()' and "
                "pass 'joint=batch.joint, frame=batch.frame'"
            )
        if per_clip and x.dim() < 3:
            raise ValueError("per_clip=True needs time on axis -3, or 'person='")
        self.shape = x.shape[:-1]
        self.num_joints = num_joints
        self.num_graphs = 1
        self.has_map_by_frame = not per_clip
        self.x = x.reshape(-1, x.size(-3) if per_clip else 1, *x.shape[-2:])

    def connect(self, edge_index: Tensor) -> None:
        require(
            (edge_index >= 0) & (edge_index < self.num_joints),
            f"'edge_index' must join joints 0 to {self.num_joints - 1}. With "
            "'batch.dense()', pass 'layout.edge_index'",
        )
        self.source, self.target = edge_index[0], edge_index[1]

    def is_bone(self) -> Tensor:
        """Which edges join two different joints of one frame."""
        same_frame = self.source // self.num_joints == self.target // self.num_joints
        return same_frame & (self.source != self.target)

    def adjacency(self, bone_weight: Tensor) -> Tensor:
        joints = self.num_joints
        entry = self.target * joints + self.source % joints
        matrix = scatter(bone_weight, entry, dim_size=self.num_graphs * joints**2)
        return matrix.view(-1, joints, joints)

    def reach(self, bone_weight: Tensor, hops: int) -> Tensor:
        """One for joints at most ``hops`` bones apart, and otherwise zero."""
        joints = self.num_joints
        loops = torch.eye(joints, dtype=bone_weight.dtype, device=bone_weight.device)
        rows = (loops + self.adjacency(bone_weight)).view(-1, joints).clamp(max=1)
        for _ in range(hops - 1):
            step = rows.index_select(0, self.source) * bone_weight.unsqueeze(1)
            rows = rows.index_add(0, self.target, step).clamp(max=1)
        return rows.view(-1, joints, joints)

    def degree(self, bone_weight: Tensor) -> Tensor:
        size = self.num_graphs * self.num_joints
        return scatter(bone_weight, self.target, dim_size=size).view(
            -1, self.num_joints
        )

    def near_pairs(
        self, weight: Tensor, present: Tensor, hops: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The pairs that are within reach in any graph, sorted by target; and the
        entries of :meth:`adjacency` and :meth:`reach` there. No matrix is made."""
        joints, kept = self.num_joints, present.nonzero().squeeze(1)
        source, target = self.source[kept] % joints, self.target[kept]
        keys = target % joints * joints + source
        bones, at = keys.unique(return_inverse=True)
        at, size = target // joints * len(bones) + at, (self.num_graphs, len(bones))
        weight, present = (
            scatter(own[kept], at, dim_size=size[0] * size[1]).view(size)
            for own in (weight, present)
        )
        numbers = torch.arange(joints + 1, device=bones.device)
        keys, reach = numbers[:-1] * (joints + 1), weight.new_ones(size[0], joints)
        for _ in range(hops):  # Each bone hands its source's pairs on to its target.
            starts = torch.searchsorted(keys, numbers * joints)
            counts = starts.diff()[bones % joints]
            bone = torch.repeat_interleave(counts)
            skips = starts[bones % joints] - counts.cumsum(0) + counts
            old = skips[bone] + torch.arange(len(bone), device=bone.device)
            new = bones[bone] // joints * joints + keys[old] % joints
            keys, at = torch.cat([keys, new]).unique(return_inverse=True)
            reach = torch.cat([reach, reach[:, old] * present[:, bone]], 1)
            reach = scatter(reach, at, 1, len(keys)).clamp(max=1)
        adjacency = scatter(weight, torch.searchsorted(keys, bones), 1, len(keys))
        return torch.stack([keys % joints, keys // joints]), adjacency, reach

    def mean(self, scores: Tensor) -> Tensor:
        """From ``[G, ...]`` sums over each group's frames, their mean."""
        return scores if self.x.size(1) == 1 else scores / self.x.size(1)

    def scorer(
        self, scores: Scores, query: Tensor, key: Tensor, growth: float
    ) -> tuple[Scores, list[Tensor]]:
        """A function for the mean of ``scores`` over all the frames that share a map,
        and its inputs, of which it also takes a few groups."""
        return lambda query, key: self.mean(scores(query, key)), [query, key]

    def restore(self, out: Tensor) -> Tensor:
        """``[G, T, V, C]`` in the form that the input had."""
        return out.reshape(*self.shape, out.size(-1))

    def restore_pairs(
        self, pairs: Tensor, alpha: Tensor, reach: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Joint pairs and their ``[G, E, H]`` weights, as ``GATConv`` returns them.
        ``reach`` is ``[G, E]``."""
        per_frame = alpha.unsqueeze(1).expand(-1, self.x.size(1), -1, -1)
        return pairs, per_frame.reshape(*self.shape[:-1], *alpha.shape[1:])


class FlatJointGrid(JointGrid):
    """Flat nodes, a group for each frame. Smaller layouts are padded with zeros,
    which add nothing to any sum over values."""

    def __init__(
        self,
        x: Tensor,
        num_joints: int,
        per_clip: bool,
        joint: Tensor | None,
        frame: Tensor | None,
        person: Tensor | None,
    ) -> None:
        if joint is None or frame is None or x.dim() != 2:
            raise ValueError(
                "Flat nodes need x as [nodes, channels], with both "
                "'joint=batch.joint' and 'frame=batch.frame'"
            )
        if per_clip and person is None:
            raise ValueError("per_clip=True needs 'person=batch.person'")
        require(
            (joint >= 0) & (joint < num_joints),
            f"'joint' must be below num_joints={num_joints}, which has to cover the "
            "largest layout in the batch",
        )
        self.num_joints = num_joints
        self.num_graphs = int(frame.max()) + 1 if x.size(0) > 0 else 1
        self.cell = frame * num_joints + joint

        size = self.num_graphs * num_joints
        filled = scatter(torch.ones_like(self.cell), self.cell, dim_size=size)
        require(
            filled <= 1,
            "Two nodes have the same 'frame' and 'joint'. 'frame' must number each "
            "person's frames across the whole batch, as 'T.SkeletonGraph()' does",
        )
        self.x = self._pad(x).view(-1, 1, num_joints, x.size(-1))
        self.person = None
        if per_clip and person is not None:
            # Frame numbers that no node uses go to a spare person 0.
            spare = person.new_zeros(self.num_graphs)
            self.person = spare.scatter(0, frame, person + 1)
            self.num_people = int(self.person.max()) + 1

    def connect(self, edge_index: Tensor) -> None:
        self.source, self.target = cells = self.cell[edge_index]
        if edge_index.size(1) > 0:
            require(
                (cells >= self.num_joints).any() | (self.cell < self.num_joints).all(),
                "'edge_index' covers only the first frame. With flat nodes, pass "
                "'batch.edge_index' in place of the layout's",
            )

    def scorer(
        self, scores: Scores, query: Tensor, key: Tensor, growth: float
    ) -> tuple[Scores, list[Tensor]]:
        if self.person is None:
            return scores, [query, key]

        dtype = torch.promote_types(query.dtype, torch.float32)
        ones = torch.ones_like(self.person, dtype=dtype)
        counts = scatter(ones, self.person, 0, self.num_people).clamp(min=1)

        def sums(_: Tensor, query: Tensor, key: Tensor, person: Tensor) -> Tensor:
            each = scores(query.transpose(0, 1), key.transpose(0, 1)).to(dtype)
            return scatter(each, person[0], 0, self.num_people).unsqueeze(0)

        person = self.person.unsqueeze(1)
        frames = [own.transpose(0, 1) for own in (self.x, query, key, person)]
        total = in_tiles(sums, growth, frames, is_sum=True)[0]
        means = (total.movedim(0, -1) / counts).movedim(-1, 0).to(query.dtype)
        return lambda person: means.index_select(0, person[:, 0]), [person]

    def restore(self, out: Tensor) -> Tensor:
        return out.flatten(0, 2).index_select(0, self.cell)

    def restore_pairs(
        self, pairs: Tensor, alpha: Tensor, reach: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        numbers = torch.arange(1, self.cell.size(0) + 1, device=pairs.device)
        nodes = self._pad(numbers).view(-1, self.num_joints)[:, pairs] - 1
        keep = (nodes >= 0).all(1)
        if reach is not None:
            keep = keep & (reach > 0)
        return nodes.transpose(0, 1)[:, keep], alpha[keep]

    def _pad(self, nodes: Tensor) -> Tensor:
        grid = nodes.new_zeros(self.num_graphs * self.num_joints, *nodes.shape[1:])
        return grid.index_copy_(0, self.cell, nodes)
