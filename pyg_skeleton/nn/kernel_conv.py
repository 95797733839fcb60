from typing import Any, Literal, get_args

import torch
import torch_geometric.typing
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import scatter, segment

Kernel = Literal["auto", "dense", "sparse"]
Reduction = Literal["auto", "scatter", "segment"]


class KernelConv(MessagePassing):
    """Base of the layers that have a dense and a sparse kernel.

    Messages are passed with nodes on the first axis, where gathering and
    summing move whole rows, several times faster than on an inner axis.
    """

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

    def sum_messages(self, messages: Tensor, index: Tensor, size: int) -> Tensor:
        if self.reduction != "segment":
            return scatter(messages, index, dim=0, dim_size=size)
        index, order = index.sort(stable=True)
        ptr = torch.searchsorted(index, torch.arange(size + 1, device=index.device))
        return segment(messages.index_select(0, order), ptr)
