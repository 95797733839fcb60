import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Parameter
from torch_geometric.nn.inits import constant
from torch_geometric.typing import OptTensor

from pyg_skeleton.nn.encoding import CentralityEncoding, JointEncoding
from pyg_skeleton.nn.convolve import convolve
from pyg_skeleton.nn.finish import Finish
from pyg_skeleton.nn.joint_grid import FlatJointGrid, JointGrid
from pyg_skeleton.nn.kernel_conv import Kernel, KernelConv, Reduction
from pyg_skeleton.nn.mix import mix_and_project


class GSTConv(KernelConv):
    r"""The graph skeleton transformer layer from the `"Graph Skeleton Transformer
    Network for Action Recognition" <https://doi.org/10.3390/sym14081547>`_ paper.

    .. math::
        \mathbf{X}^{\prime} = \mathbf{b} + \sum_{h=1}^{H} \left( \tanh \left(
        \frac{\mathbf{Q}_h \mathbf{K}_h^{\top}}{\sqrt{d}} + \mathbf{A} \right)
        + \mathbf{B}_h \right) \mathbf{X} \mathbf{W}_h

    where :math:`\mathbf{Q}_h` and :math:`\mathbf{K}_h` are linear in
    :math:`\mathbf{X}` plus the joint and centrality encodings,
    :math:`\mathbf{A}` is the adjacency and :math:`\mathbf{B}_h` is learned.

    Attention covers all pairs of joints in a frame. ``edge_index`` gives the
    bones, from which :math:`\mathbf{A}` and the degrees come; self-loops and
    edges between frames are ignored.

    Args:
        in_channels: Size of each input sample.
        out_channels: Size of each output sample.
        num_joints: The number of joints; with mixed layouts, the largest.
        heads: The number :math:`H` of attention heads.
        key_channels: Size :math:`d` of each head's queries and keys.
            (default: a quarter of ``out_channels``)
        per_clip: If set to :obj:`True`, each person has one attention map, from
            the mean of :math:`\mathbf{Q} \mathbf{K}^{\top}` over frames, and
            not one for each frame.
        hops: If given, only joints at most this many bones apart attend to
            each other.
        adjacency: If set to :obj:`False`, leaves out :math:`\mathbf{A}`.
        learnable_mask: If set to :obj:`False`, leaves out :math:`\mathbf{B}`.
        joint_encoding: If set to :obj:`False`, leaves out :class:`JointEncoding`.
        centrality_encoding: If set to :obj:`False`, leaves out
            :class:`CentralityEncoding`.
        max_degree: The highest degree with an embedding of its own.
            (default: ``num_joints - 1``)
        bias: If set to :obj:`False`, the output has no additive bias.
        kernel: ``"dense"`` multiplies matrices, ``"sparse"`` passes messages
            between pairs of joints, and ``"auto"`` chooses by shape.
        reduction: How the sparse kernel sums messages: ``"scatter"``,
            ``"segment"`` (with torch-scatter) or ``"auto"``.
        **kwargs: Additional arguments of :class:`MessagePassing`.

    Shapes:
        - **input:** node features :math:`(*, |\mathcal{V}|, F_{in})`, with time
          on axis -3 if ``per_clip`` is set, or flat node features
          :math:`(N, F_{in})` with ``joint`` and ``frame`` :math:`(N)`;
          edge indices :math:`(2, |\mathcal{E}|)`,
          edge weights :math:`(|\mathcal{E}|)` *(optional)*
        - **output:** node features :math:`(*, |\mathcal{V}|, F_{out})` or
          :math:`(N, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_joints: int,
        heads: int = 3,
        key_channels: int | None = None,
        per_clip: bool = False,
        hops: int | None = None,
        adjacency: bool = True,
        learnable_mask: bool = True,
        joint_encoding: bool = True,
        centrality_encoding: bool = True,
        max_degree: int | None = None,
        bias: bool = True,
        kernel: Kernel = "auto",
        reduction: Reduction = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(kernel, reduction, **kwargs)
        if hops is not None and hops < 1:
            raise ValueError(f"'hops' must be at least 1 (got {hops})")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.num_joints = num_joints
        self.heads = heads
        self.key_channels = key_channels or max(1, out_channels // 4)
        self.per_clip = per_clip
        self.hops = hops
        self.adjacency = adjacency

        self.lin_query = Linear(in_channels, heads * self.key_channels)
        self.lin_key = Linear(in_channels, heads * self.key_channels)
        self.lin_out = Linear(heads * in_channels, out_channels, bias)
        self.mask = self.joint_encoding = self.centrality_encoding = None
        if learnable_mask:
            self.mask = Parameter(torch.empty(heads, num_joints, num_joints))
        if joint_encoding:
            self.joint_encoding = JointEncoding(in_channels)
        if centrality_encoding:
            max_degree = num_joints - 1 if max_degree is None else max_degree
            self.centrality_encoding = CentralityEncoding(in_channels, max_degree)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin_query.reset_parameters()
        self.lin_key.reset_parameters()
        self.lin_out.reset_parameters()
        constant(self.mask, 1 / self.num_joints)
        if self.centrality_encoding is not None:
            self.centrality_encoding.reset_parameters()

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: OptTensor = None,
        joint: OptTensor = None,
        frame: OptTensor = None,
        person: OptTensor = None,
        return_attention_weights: bool | None = None,
        *,
        finish: Finish | None = None,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        r"""Runs the forward pass of the module.

        Args:
            x: The node features.
            edge_index: The bones, in both directions.
            edge_weight: The bones' entries in :math:`\mathbf{A}`. A joint's
                degree is the sum of its incoming weights.
            joint: For flat nodes, each one's joint index.
            frame: For flat nodes, a number for each person and frame.
            person: For flat nodes with ``per_clip``, a number for each person.
            return_attention_weights: If set to :obj:`True`, also returns
                ``(pair_index, alpha)``: the source and target of each attending
                pair, and weights of shape ``[*, pairs, heads]``.
        """
        if edge_weight is not None and not edge_weight.is_floating_point():
            raise ValueError(
                "'edge_weight' must be floating-point. Pass 'joint=' and 'frame=' by "
                "keyword, and no 'edge_type'"
            )
        form = x, edge_index, self.num_joints, self.per_clip
        if joint is None and frame is None and person is None:
            grid = JointGrid(*form)
        else:
            grid = FlatJointGrid(*form, joint, frame, person)
        adjacency, reach = self._bone_matrices(grid, edge_weight)
        query, key = self._query_and_key(grid.x, degree=adjacency.sum(-1))

        pairs, projection = None, (self.lin_out.weight, self.lin_out.bias)
        if self.uses_dense(x, edge_index):
            query, key = (nodes.transpose(1, 3).flatten(3) for nodes in (query, key))
            score = query @ key.mT
            alpha = self._attention(grid, score, adjacency, self.mask, reach)
            out = mix_and_project(alpha.transpose(1, 2), grid.x, *projection, finish)
        else:
            pairs = j, i = self._pairs(reach)
            query, key, value = (
                nodes.movedim(2, 0).contiguous() for nodes in (query, key, grid.x)
            )
            score = (query.index_select(0, i) * key.index_select(0, j)).sum((2, 4))
            matrices = (_at(pairs, matrix) for matrix in (adjacency, self.mask, reach))
            alpha = self._attention(grid, score.movedim(0, 2), *matrices)
            # propagate_type: (x: Tensor, alpha: Tensor)
            out = self.propagate(pairs, x=value, alpha=alpha.movedim(2, 0))
            out = convolve(out.flatten(-2).movedim(0, 2), *projection, finish=finish)
        out = grid.restore(out)

        if not return_attention_weights:
            return out
        if pairs is None:
            pairs = self._pairs(reach)
            alpha = _at(pairs, alpha)
        return out, grid.restore_pairs(pairs, alpha.transpose(1, 2), reach)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha.to(x_j.dtype)[:, :, None, :, None] * x_j.unsqueeze(-2)

    def aggregate(self, inputs: Tensor, index: Tensor) -> Tensor:
        return self.sum_messages(inputs, index, self.num_joints)

    def explain_message(self, inputs: Tensor) -> Tensor:
        # An explainer's mask is over bones, not pairs: see `_bone_matrices`.
        return inputs

    def _attention(
        self, grid: JointGrid, score: Tensor, a: Tensor, b: OptTensor, reach: OptTensor
    ) -> Tensor:
        """The formula, on ``[G, H, ...]`` scores summed over each group's frames."""
        score = grid.share(score) / (grid.x.size(1) * math.sqrt(self.key_channels))
        alpha = (score + a.unsqueeze(1) if self.adjacency else score).tanh()
        if b is not None:
            alpha = alpha + b
        return alpha if reach is None else alpha * reach.unsqueeze(1)

    def _bone_matrices(
        self, grid: JointGrid, edge_weight: OptTensor
    ) -> tuple[Tensor, OptTensor]:
        """The adjacency and, with ``hops``, which pairs are within reach."""
        present = grid.is_bone().to(self.lin_out.weight.dtype)
        if self.explain:
            present = super().explain_message(present, self.num_joints)
        weight = present
        if edge_weight is not None:
            weight = present * edge_weight.to(present.dtype)
            present = present * (edge_weight != 0)
        reach = None if self.hops is None else grid.reach(present, self.hops)
        return grid.adjacency(weight), reach

    def _query_and_key(self, x: Tensor, degree: Tensor) -> tuple[Tensor, Tensor]:
        """Each of shape ``[G, T, V, H, d]``."""
        encoding = degree.new_zeros(1, self.num_joints, self.in_channels)
        if self.joint_encoding is not None:
            dtype = torch.promote_types(degree.dtype, torch.float32)
            joints = torch.arange(self.num_joints, dtype=dtype, device=x.device)
            encoding = encoding + self.joint_encoding(joints).to(degree.dtype)
        if self.centrality_encoding is not None:
            encoding = encoding + self.centrality_encoding(degree)
        y = x + encoding.to(x.dtype).unsqueeze(1)
        query, key = (
            convolve(y, lin.weight, lin.bias).unflatten(-1, (self.heads, -1))
            for lin in (self.lin_query, self.lin_key)
        )
        return query, key

    def _pairs(self, reach: OptTensor) -> Tensor:
        """The source and target of each pair that attends, sorted by target."""
        if reach is not None:
            return reach.any(0).nonzero().t().flip(0)
        joints = torch.arange(self.num_joints, device=self.lin_out.weight.device)
        return torch.stack(torch.meshgrid(joints, joints, indexing="xy")).flatten(1)

    def uses_dense(self, x: Tensor, edge_index: Tensor) -> bool:
        """Whether this input goes to the dense kernel; only shapes decide."""
        if self.kernel == "auto":
            return self.hops is None or self.num_joints <= 128
        return self.kernel == "dense"

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}({self.in_channels}, {self.out_channels}, "
            f"num_joints={self.num_joints}, heads={self.heads})"
        )


def _at(pairs: Tensor, matrix: OptTensor) -> OptTensor:
    """The entries of ``[..., target, source]`` matrices at the given pairs."""
    return None if matrix is None else matrix[..., pairs[1], pairs[0]]
