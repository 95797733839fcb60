import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import constant, reset
from torch_geometric.typing import OptTensor

from pyg_skeleton.nn.encoding import CentralityEncoding, JointEncoding
from pyg_skeleton.nn.fast.backend import compute_dtype
from pyg_skeleton.nn.fast.convolve import convolve
from pyg_skeleton.nn.fast.mix import dense_mix, dense_scores, in_chunks, mix_and_project
from pyg_skeleton.nn.joint_grid import FlatJointGrid, JointGrid
from pyg_skeleton.nn.kernel_conv import Kernel, KernelConv, Reduction


class Linear(torch.nn.Linear):
    """torch's, by the fast path where the input is ``[P, T, V, C]``."""

    def forward(self, x: Tensor) -> Tensor:
        return (convolve if x.dim() == 4 else F.linear)(x, self.weight, self.bias)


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
        in_channels: Size of each input sample, or ``-1`` to take it from the first
            input.
        out_channels: Size of each output sample.
        num_joints: The number of joints; with mixed layouts, the largest.
        heads: The number :math:`H` of attention heads.
        key_channels: Size :math:`d` of each head's queries and keys.
            (default: a quarter of ``out_channels``, and 4 or more with ``qk_norm``)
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
            ``"segment"`` (with torch-scatter), or ``"auto"`` for the fastest.
        qk_norm: If set to :obj:`True`, each query and key is standardised, and
            their product is divided by :math:`d`. It then lies within -1 and 1, so
            that the tanh cannot saturate and :math:`\mathbf{A}` keeps its effect.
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
        qk_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(kernel, reduction, **kwargs)
        if hops is not None and hops < 1:
            raise ValueError(f"'hops' must be at least 1 (got {hops})")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.num_joints = num_joints
        self.heads = heads
        self.key_channels = key_channels or max(4 if qk_norm else 1, out_channels // 4)
        self.per_clip = per_clip
        self.hops = hops
        self.adjacency = adjacency
        self.qk_norm = qk_norm

        in_channels = abs(in_channels)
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
        self.start(*(name for name, _ in self.named_parameters() if "weight" in name))

    def set_channels(self, channels: int) -> None:
        for lin in self.lin_query, self.lin_key, self.lin_out:
            lin.in_features *= channels
        for encoding in filter(None, [self.joint_encoding, self.centrality_encoding]):
            encoding.out_channels = channels
        super().set_channels(channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.in_channels < 0:
            return
        for module in self.lin_query, self.lin_key, self.lin_out:
            reset(module)
        reset(self.centrality_encoding)
        constant(self.mask, 1 / self.num_joints)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: OptTensor = None,
        joint: OptTensor = None,
        frame: OptTensor = None,
        person: OptTensor = None,
        return_attention_weights: bool | None = None,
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
        self.fit_channels(x)
        form = x, self.num_joints, self.per_clip
        if joint is None and frame is None and person is None:
            grid = JointGrid(*form)
        else:
            grid = FlatJointGrid(*form, joint, frame, person)
        adjacency, reach = self.bone_matrices(grid, edge_index, edge_weight)
        y = grid.x + self.encoding(degree=adjacency.sum(-1)).to(x.dtype)
        query, key = self.by_head(self.lin_query(y)), self.by_head(self.lin_key(y))

        if self.uses_dense(x, edge_index):
            pairs, score = None, grid.mean(dense_scores(query, key))
            alpha = self.attention(score, adjacency, self.mask, reach)
            mix, coefficients, growth = dense_mix, alpha.transpose(1, 2), 1.0
        else:
            pairs = self._pairs(reach, x.device)
            growth = pairs.size(1) / self.num_joints
            score = grid.mean(in_chunks(partial(_scores, pairs), growth, query, key))
            matrices = (_at(pairs, matrix) for matrix in (adjacency, self.mask, reach))
            alpha = coefficients = self.attention(score, *matrices)
            mix = partial(self._sparse_mix, pairs)
        growth *= self.heads
        out = mix_and_project(mix, grid.x, coefficients, growth, self.lin_out)
        out = grid.restore(out)

        if not return_attention_weights:
            return out
        if pairs is None:
            pairs = self._pairs(reach, x.device)
            alpha = _at(pairs, alpha)
        return out, grid.restore_pairs(pairs, alpha.transpose(1, 2), reach)

    def _sparse_mix(self, pairs: Tensor, x: Tensor, alpha: Tensor) -> Tensor:
        x, alpha = x.movedim(2, 0).contiguous(), alpha.movedim(2, 0).contiguous()
        # propagate_type: (x: Tensor, alpha: Tensor)
        out = self.propagate(pairs, x=x, alpha=alpha)
        return out.flatten(-2).movedim(0, 2)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha[:, :, None, :, None] * x_j.unsqueeze(-2)

    def by_head(self, x: Tensor) -> Tensor:
        """Queries or keys as ``[..., heads, d]``."""
        x = x.unflatten(-1, (-1, self.key_channels))
        return F.layer_norm(x, [self.key_channels]).to(x.dtype) if self.qk_norm else x

    def attention(
        self, score: Tensor, a: Tensor, b: OptTensor, reach: OptTensor
    ) -> Tensor:
        """The formula's weights, from ``[G, H, ...]`` products of query and key."""
        size = self.key_channels
        score = score / (size if self.qk_norm else math.sqrt(size))
        alpha = (score + a.unsqueeze(1) if self.adjacency else score).tanh()
        if b is not None:
            alpha = alpha + b
        return alpha if reach is None else alpha * reach.unsqueeze(1)

    def bone_matrices(
        self, grid: JointGrid, edge_index: Tensor, edge_weight: OptTensor
    ) -> tuple[Tensor, OptTensor]:
        """The adjacency and, with ``hops``, which pairs are within reach."""
        grid.connect(edge_index)
        mask = self.edge_mask(edge_index, self.num_joints, like=next(self.parameters()))
        present = mask * grid.is_bone()
        weight = present
        if edge_weight is not None:
            weight = present * edge_weight.to(present.dtype)
            present = present * (edge_weight != 0)
        reach = None if self.hops is None else grid.reach(present, self.hops)
        return grid.adjacency(weight), reach

    def encoding(self, degree: Tensor) -> Tensor:
        """``[G, 1, V, C]``, which is added to the input of queries and keys."""
        encoding = degree.new_zeros(1, self.num_joints, self.in_channels)
        if self.joint_encoding is not None:
            dtype = torch.promote_types(degree.dtype, torch.float32)
            joints = torch.arange(self.num_joints, dtype=dtype, device=degree.device)
            encoding = encoding + self.joint_encoding(joints).to(degree.dtype)
        if self.centrality_encoding is not None:
            encoding = encoding + self.centrality_encoding(degree)
        return encoding.unsqueeze(1)

    def _pairs(self, reach: OptTensor, device: torch.device) -> Tensor:
        """The source and target of each pair that attends, sorted by target."""
        if reach is not None:
            return reach.any(0).nonzero().t().flip(0)
        joints = torch.arange(self.num_joints, device=device)
        return torch.stack(torch.meshgrid(joints, joints, indexing="xy")).flatten(1)

    def uses_dense(self, x: Tensor, edge_index: Tensor) -> bool:
        """Whether this input goes to the dense kernel; tensor values play no part."""
        if self.kernel != "auto" or self.hops is None:
            return self.kernel != "sparse"
        # Where the two cross on a CPU. Matrices gain more than messages do from
        # half precision, and their backward pass is the cheaper one.
        half = compute_dtype(x).itemsize == 2
        inference, training = (1.4, 3.2) if half else (1.0, 1.3)
        joints_per_hop = 100 if self.per_clip else 42
        advantage = training if torch.is_grad_enabled() else inference
        return self.num_joints <= joints_per_hop * self.hops * advantage

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}({self.in_channels}, {self.out_channels}, "
            f"num_joints={self.num_joints}, heads={self.heads})"
        )


def _scores(pairs: Tensor, query: Tensor, key: Tensor) -> Tensor:
    """``[G, H, E]``: each target's query times its source's key, over all frames."""
    query, key = (
        t.permute(2, 0, 3, 1, 4).flatten(3).contiguous() for t in (query, key)
    )
    products = query.index_select(0, pairs[1]) * key.index_select(0, pairs[0])
    return products.sum(-1).movedim(0, 2)


def _at(pairs: Tensor, matrix: OptTensor) -> OptTensor:
    """The entries of ``[..., target, source]`` matrices at the given pairs."""
    return None if matrix is None else matrix[..., pairs[1], pairs[0]]
