from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import segment

from pyg_skeleton.nn.fast.backend import on_onednn
from pyg_skeleton.nn.lazy import LazyLayer

Kernel = Literal["auto", "dense", "sparse"]
Reduction = Literal["auto", "scatter", "segment"]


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

    def uses_segments(self, messages: int, sums: int, like: Tensor) -> bool:
        """Whether torch-scatter does the summing, which needs sorted messages."""
        if self.reduction != "auto":
            return self.reduction == "segment"
        # It has measured faster only in training, on very long segments.
        usable = torch_geometric.typing.WITH_TORCH_SCATTER and on_onednn(like)
        return usable and torch.is_grad_enabled() and messages >= 150 * sums

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        if not self.uses_segments(inputs.size(0), dim_size, inputs):
            # The backward pass of scatter_add is up to ten times slower than this.
            out = inputs.new_zeros(dim_size, *inputs.shape[1:])
            return out.index_add_(0, index, inputs)
        targets = torch.arange(dim_size + 1, device=index.device)
        return segment(inputs, torch.searchsorted(index.contiguous(), targets))
