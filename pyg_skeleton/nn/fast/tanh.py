"""A faster tanh. On a CPU torch's takes ten times as long as its sigmoid."""

from typing import Any

import torch
from torch import Tensor

from pyg_skeleton.nn.fast.backend import on_onednn


def tanh_(x: Tensor) -> Tensor:
    """In place. Its error is about 1e-7 at any value, and not less near zero."""
    return _Tanh.apply(x) if x.dtype == torch.float32 and on_onednn(x) else x.tanh_()


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        torch.add(x.new_tensor(-1), x.mul_(2).sigmoid_(), alpha=2, out=x)
        context.mark_dirty(x)
        context.save_for_backward(x)
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)
