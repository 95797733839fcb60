"""The one convolution under all layers, on channels-last ``[P, T, V, C]`` tensors."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.nn.fast.backend import on_onednn
from pyg_skeleton.nn.fast.spectral import spectral_conv, spectral_pays


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    dilation: int = 1,
) -> Tensor:
    """Convolves along T, padding with zeros.

    ``weight`` is ``[C_out, K, C]``, or ``[C_out, C]`` for a linear map. ``bias``
    is ``[C_out]``, or ``[V, C_out]`` for one that differs by joint.
    """
    weight = weight.unsqueeze(1) if weight.dim() == 2 else weight
    if bias is not None and bias.dim() == 2:
        return _plus(convolve(x, weight, None, stride, dilation), bias)
    if weight.size(1) == 1 and stride > 1:
        # Left to oneDNN, this stride's weight gradient can write out of bounds.
        x, stride = x[:, ::stride].contiguous(), 1
    if not on_onednn(x):
        # As a convolution, a linear map only pays with oneDNN, which is over twice as
        # fast as MKL's float32 product on AMD processors.
        if weight.size(1) == 1:
            return F.linear(x, weight.squeeze(1), bias)
    elif dilation == 1 and spectral_pays(x, weight, stride):
        return _plus(spectral_conv(x, weight, stride), bias)
    sizes = (stride, 1), (dilation * (weight.size(1) // 2), 0), (dilation, 1)
    return nhwc(F.conv2d(nchw(x), nchw(weight.unsqueeze(2)), bias, *sizes))


def as_product(
    weight: Tensor, bias: Tensor, shape: Sequence[int], stride: int, dilation: int
) -> Callable[[Tensor], Tensor]:
    """:func:`convolve` for input of one shape, as a product with the rows that each
    output sees. It gives ``[rows, C_out]``."""
    (people, frames, joints, channels), reach = shape, dilation * (weight.size(1) // 2)
    matrix = weight.flatten(1).t().contiguous()
    bias = bias if bias.dim() == 1 else bias.repeat(people * -(-frames // stride), 1)
    if not reach and stride == 1:
        return lambda x: torch.addmm(bias, x.reshape(-1, channels), matrix)
    sizes = people, frames + 2 * reach, joints
    rows = torch.arange(math.prod(sizes)).view(sizes).unfold(1, 2 * reach + 1, stride)
    rows = rows[..., ::dilation].flatten()

    def product(x: Tensor) -> Tensor:
        padded = torch.constant_pad_nd(x, (0, 0, 0, 0, reach, reach))
        seen = padded.reshape(-1, channels).index_select(0, rows)
        return torch.addmm(bias, seen.view(-1, len(matrix)), matrix)

    return product


def max_pool(x: Tensor, stride: int) -> Tensor:
    """The maximum over three frames, of values that are not negative."""
    if x.requires_grad or x.is_cuda:
        return nhwc(F.max_pool2d(nchw(x), (3, 1), (stride, 1), (1, 0)))
    # Several times faster with no indices to record.
    before, now, after = F.pad(x, (0, 0, 0, 0, 1, 1)).unfold(1, 3, stride).unbind(-1)
    return before.maximum(now).maximum(after)


def nchw(x: Tensor) -> Tensor:
    """A view that a convolution sees as channels-last."""
    return x.permute(0, 3, 1, 2)


def nhwc(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias.to(x.dtype)
