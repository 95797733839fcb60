"""The one convolution under all layers, on channels-last ``[P, T, V, C]`` tensors."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.nn.backend import compute_dtype, on_onednn
from pyg_skeleton.nn.finish import Finish
from pyg_skeleton.nn.spectral import spectral_conv, spectral_pays


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    dilation: int = 1,
    finish: Finish | None = None,
) -> Tensor:
    """Convolves along T, padding with zeros, and then applies ``finish``.

    ``weight`` is ``[C_out, K, C]``, or ``[C_out, C]`` for a linear map. ``bias``
    is ``[C_out]``, or ``[V, C_out]`` for one that differs by joint.
    """
    weight = weight.unsqueeze(1) if weight.dim() == 2 else weight
    if weight.size(1) == 1 and stride > 1:
        # Left to oneDNN, this stride's weight gradient can write out of bounds.
        x, stride = x[:, ::stride].contiguous(), 1
    fast = on_onednn(x)
    # On a GPU, folding a norm for inference launches more kernels than it saves.
    pays = fast or torch.compiler.is_exporting()
    if finish is not None and (pays or (x.is_cuda and not finish.is_frozen)):
        weight, bias, finish = finish.absorb(weight, bias)

    if fast and dilation == 1 and spectral_pays(x, weight, stride):
        out = _plus(spectral_conv(x, weight, stride), bias)
    elif fast and finish and finish.norm is None and _can_fuse():
        return _fused(x, weight, bias, stride, dilation, finish)
    elif bias is not None and bias.dim() == 2:
        out = _plus(_direct(x, weight, None, stride, dilation, fast), bias)
    else:
        out = _direct(x, weight, bias, stride, dilation, fast)
    return out if finish is None else finish(out)


def _direct(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: int,
    dilation: int,
    fast: bool,
) -> Tensor:
    # As a convolution, even a linear map goes to oneDNN, which is over twice as
    # fast as MKL's float32 product on AMD processors.
    if weight.size(1) == 1 and not fast:
        return F.linear(x, weight.squeeze(1), bias)
    padding = dilation * (weight.size(1) // 2)
    sizes = (stride, 1), (padding, 0), (dilation, 1)
    out = F.conv2d(_nchw(x), _nchw(weight.unsqueeze(2)), bias, *sizes)
    return out.permute(0, 2, 3, 1)


def _can_fuse() -> bool:
    """The operator is private to torch, and has no gradient."""
    exists = hasattr(torch.ops.mkldnn, "_convolution_pointwise")
    return exists and not torch.is_grad_enabled()


def _fused(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: int,
    dilation: int,
    finish: Finish,
) -> Tensor:
    """Adds and activates as it writes, through the operator that Inductor uses."""
    dtype, added, slope = compute_dtype(x), finish.residual, finish.slope
    bias = None if bias is None else bias.to(dtype)
    shape = *x[:, ::stride].shape[:3], len(weight)
    added = None if added is None else added.reshape(shape)
    if bias is not None and bias.dim() == 2:
        # At full size, since oneDNN is a hundred times slower if it must broadcast.
        full = bias.expand(shape)
        added, bias = full.contiguous() if added is None else added + full, None

    conv = torch.ops.mkldnn._convolution_pointwise
    sizes = (dilation * (weight.size(1) // 2), 0), (stride, 1), (dilation, 1), 1
    x, weight = _nchw(x.to(dtype)), _nchw(weight.to(dtype).unsqueeze(2))
    if added is None:
        activation = ("none", []) if slope is None else ("leaky_relu", [slope])
        out = conv.default(x, weight, bias, *sizes, *activation, "")
    else:
        # After an addition it offers only a plain ReLU.
        relu = "relu" if slope == 0 else None
        added = _nchw(added.to(dtype))
        out = conv.binary(x, added, weight, bias, *sizes, "add", None, relu, [], None)
        out = F.leaky_relu_(out, slope) if slope else out
    return out.permute(0, 2, 3, 1)


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias.to(x.dtype)


def _nchw(x: Tensor) -> Tensor:
    """A view that a convolution sees as channels-last."""
    return x.permute(0, 3, 1, 2)
