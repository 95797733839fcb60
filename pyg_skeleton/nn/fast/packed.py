"""oneDNN's convolution for fixed weights, through the operators that Inductor uses.
They are private to torch, and have no gradient."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.nn.fast.backend import on_onednn
from pyg_skeleton.nn.fast.convolve import nchw, nhwc

_OPERATORS = "_convolution_pointwise", "_reorder_convolution_weight"


def can_pack(x: Tensor) -> bool:
    return on_onednn(x) and all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS)


class PackedConv:
    """:func:`convolve` with its weights in the order that suits an input of ``shape``.

    It adds and activates as it writes. Its ReLU turns NaN into zero.
    """

    def __init__(
        self,
        weight: Tensor,
        shape: tuple[int, ...],
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
    ) -> None:
        padding, (people, frames, joints, channels) = weight.size(1) // 2, shape
        self.sizes = (dilation * padding, 0), (stride, 1), (dilation, 1), groups
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(
            nchw(weight.unsqueeze(2)), *self.sizes, (people, channels, frames, joints)
        )

    def __call__(
        self,
        x: Tensor,
        bias: Tensor | None = None,
        added: Tensor | None = None,
        slope: float | None = None,
    ) -> Tensor:
        """``added`` has the output's shape, and ``slope`` is that of a leaky ReLU."""
        conv = torch.ops.mkldnn._convolution_pointwise
        x, arguments = nchw(x.contiguous()), (self.weight, bias, *self.sizes)
        if added is None:
            activation = ("none", []) if slope is None else ("leaky_relu", [slope])
            return nhwc(conv.default(x, *arguments, *activation, ""))
        # After an addition it offers only a plain ReLU.
        relu, added = (
            "relu" if slope == 0 else None,
            nchw(added.to(x.dtype).contiguous()),
        )
        out = nhwc(conv.binary(x, added, *arguments, "add", None, relu, [], None))
        return F.leaky_relu_(out, slope) if slope else out
