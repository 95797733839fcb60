import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import constant, reset
from torch_geometric.typing import OptTensor

from pyg_skeleton.nn.attention_kernels import AttentionKernel, DenseKernel, SparseKernel
from pyg_skeleton.nn.encoding import CentralityEncoding, JointEncoding
from pyg_skeleton.nn.fast.backend import compute_dtype
from pyg_skeleton.nn.fast.convolve import convolve
from pyg_skeleton.nn.fast.tanh import tanh_
from pyg_skeleton.nn.fast.tiles import in_tiles
from pyg_skeleton.nn.joint_grid import FlatJointGrid, JointGrid
from pyg_skeleton.nn.kernel_conv import Kernel, KernelConv, Reduction

MAPS = 4
"""How many tensors of the size of the attention maps a backward pass holds at once."""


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
        kernel: ``"dense"`` multiplies matrices, ``"sparse"`` works on a list
            of pairs of joints, and ``"auto"`` chooses by shape.
        reduction: How the sparse kernel sums: ``"spmm"`` by a sparse product, or
            ``"scatter"`` and ``"segment"`` (with torch-scatter) from messages.
            ``"auto"`` is the first, which is the fastest on a CPU.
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
        weight, present = self.bones(grid, edge_index, edge_weight)
        y = grid.x + self.encoding(grid.degree(weight)).to(x.dtype)
        query, key = self.by_head(self.lin_query(y)), self.by_head(self.lin_key(y))
        query = self.scale * query
        value = grid.x.to(compute_dtype(x))
        graph = grid, weight, present, self.mask, self.hops
        kernel: AttentionKernel
        if self.uses_dense(x, edge_index):
            kernel = DenseKernel(*graph)
        elif self.uses_spmm(x):
            kernel = SparseKernel(*graph).by_products(self.heads)
        else:
            kernel = SparseKernel(*graph).by_messages(self._send)
        growth = self.heads * kernel.rows * max(1, self.key_channels / self.in_channels)

        maps = MAPS * self.heads * kernel.num_pairs / value.shape[2:].numel()
        with_maps = max(growth, maps)
        scores, inputs = grid.scorer(kernel.scores, query, key, with_maps)

        def weights(*given: Any) -> Tensor:
            return self.attention(scores(*given[:-3]), *given[-3:])

        def attend(value: Tensor, *given: Any) -> Tensor:
            return kernel.mix(value, weights(*given))

        def gather(value: Tensor, alpha: Tensor) -> Tensor:
            return self.lin_out(kernel.mix(value, alpha))

        if grid.has_map_by_frame and not return_attention_weights:
            # A frame's weights serve that frame alone, so they need never all exist.
            frames, matrices = [value, *inputs], kernel.matrices
            out = in_tiles(attend, with_maps, frames, matrices, then=self.lin_out)
            return grid.restore(out)
        alpha = weights(*inputs, *kernel.matrices)
        out = grid.restore(in_tiles(gather, growth, [value], [alpha]))
        if not return_attention_weights:
            return out
        if not isinstance(kernel, SparseKernel):
            kernel = SparseKernel(*graph)
            alpha = kernel.at(alpha)
        return out, grid.restore_pairs(kernel.pairs, alpha.mT, kernel.matrices[2])

    def _send(self, pairs: Tensor, x: Tensor, alpha: Tensor) -> Tensor:
        # propagate_type: (x: Tensor, alpha: Tensor)
        return self.propagate(pairs, x=x, alpha=alpha)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha[:, :, None, :, None] * x_j.unsqueeze(-2)

    @property
    def scale(self) -> float:
        return 1 / (self.key_channels if self.qk_norm else math.sqrt(self.key_channels))

    def by_head(self, x: Tensor) -> Tensor:
        """Queries or keys as ``[..., heads, d]``."""
        x = x.unflatten(-1, (-1, self.key_channels))
        return F.layer_norm(x, [self.key_channels]).to(x.dtype) if self.qk_norm else x

    def attention(
        self, score: Tensor, a: Tensor, b: OptTensor, reach: OptTensor
    ) -> Tensor:
        """The formula's weights, from ``[G, H, ...]`` scores, which it overwrites."""
        alpha = tanh_(score.add_(a.unsqueeze(1)) if self.adjacency else score)
        if b is not None:
            alpha = alpha + b.to(alpha.dtype)
        return alpha if reach is None else alpha * reach.unsqueeze(1).to(alpha.dtype)

    def bones(
        self, grid: JointGrid, edge_index: Tensor, edge_weight: OptTensor
    ) -> tuple[Tensor, Tensor]:
        """Each edge's entry in the adjacency, and how far it counts as a bone."""
        grid.connect(edge_index)
        mask = self.edge_mask(edge_index, self.num_joints, like=next(self.parameters()))
        present = mask * grid.is_bone()
        weight = present
        if edge_weight is not None:
            weight = present * edge_weight.to(present.dtype)
            present = present * (edge_weight != 0)
        return weight, present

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

    def uses_dense(self, x: Tensor, edge_index: Tensor) -> bool:
        """Whether this input goes to the dense kernel; tensor values play no part."""
        if self.kernel != "auto" or self.hops is None:
            return self.kernel != "sparse"
        joints = self.num_joints
        frames, pairs = math.prod(x.shape[:-1]) // joints, joints * (1 + 2 * self.hops)
        # A map's scores and tanh cost as much however few channels it then mixes.
        setup = (1.1 if self.per_clip else 0.5) * min(1, x.size(-1) / 32)
        return self.dense_is_cheaper(x, frames, joints**2, pairs, setup)

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}({self.in_channels}, {self.out_channels}, "
            f"num_joints={self.num_joints}, heads={self.heads})"
        )
