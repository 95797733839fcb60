from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import segment

from pyg_skeleton.nn.fast.backend import compute_dtype, is_eager
from pyg_skeleton.nn.lazy import LazyLayer

Kernel = Literal["auto", "dense", "sparse"]
Reduction = Literal["auto", "spmm", "scatter", "segment"]

# What a sparse kernel costs, in entries of a dense matrix that multiply one channel:
# each message, and each call. First for full precision, then for half. The CPU's are
# fitted to the grid of docs/kernels.md. CUDA's are estimates from its rates of
# multiplying, of reading memory and of launching kernels.
SPARSE_COSTS = {
    "cpu": ((2.5, 8e6), (4, 24e6)),
    "cuda": ((50, 2e9), (300, 12e9)),
    "messages": ((42, 0), (59, 0)),
}
SORTING = 4
"""Sorting the messages takes as long as sending them in this many frames."""


class KernelConv(LazyLayer, MessagePassing):
    """Base of the layers that have a dense and a sparse kernel.

    Messages are passed with nodes on the first axis, where gathering and
    summing move whole rows, several times faster than on an inner axis.
    """

    propagate: Callable[..., Tensor]
    explain: bool

    def __init__(self, kernel: Kernel, reduction: Reduction, **kwargs: Any) -> None:
        super().__init__(aggr="sum", flow="source_to_target", node_dim=0, **kwargs)
        for value, choices in (kernel, Kernel), (reduction, Reduction):
            if value not in get_args(choices):
                raise ValueError(f"Expected one of {get_args(choices)} (got {value!r})")
        if reduction == "segment" and not torch_geometric.typing.WITH_TORCH_SCATTER:
            raise ImportError(
                "reduction='segment' needs torch-scatter: "
                "pip install --no-build-isolation torch-scatter"
            )
        self.kernel = kernel
        self.reduction = reduction

    def edge_mask(self, edge_index: Tensor, num_nodes: int, like: Tensor) -> Tensor:
        """A one for each edge, or an explainer's mask."""
        ones = like.new_ones(edge_index.size(1))
        return super().explain_message(ones, num_nodes) if self.explain else ones

    def explain_message(self, inputs: Tensor) -> Tensor:
        # The mask has entered through the edges' weights, where both kernels see it.
        return inputs

    def uses_spmm(self, x: Tensor) -> bool:
        """Whether a sparse product takes the place of messages. A compiler fuses those
        itself, and an exporter or a function transform has no such product."""
        return (
            self.reduction in ("auto", "spmm")
            and (x.is_cpu or x.is_cuda)
            and is_eager(x)
        )

    def dense_is_cheaper(
        self, x: Tensor, frames: int, entries: int, messages: int, setup: float = 1
    ) -> bool:
        """For a matrix of these ``entries`` in each frame, against these ``messages``.
        ``setup`` scales the cost of a call."""
        costs = SPARSE_COSTS[x.device.type if self.uses_spmm(x) else "messages"]
        message, call = costs[compute_dtype(x).itemsize == 2]
        if not call:  # Then a compiled graph need not depend on the number of frames.
            return entries <= message * messages
        sparse = (frames + SORTING) * message * messages + setup * call / x.size(-1)
        return frames * entries <= sparse

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        if self.reduction != "segment":
            # The backward pass of scatter_add is up to ten times slower than this.
            out = inputs.new_zeros(dim_size, *inputs.shape[1:])
            return out.index_add_(0, index, inputs)
        targets = torch.arange(dim_size + 1, device=index.device)
        return segment(inputs, torch.searchsorted(index.contiguous(), targets))
