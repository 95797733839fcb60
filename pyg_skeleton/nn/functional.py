"""The arithmetic under the layers, on channels-last ``[P, T, V, C]`` tensors."""

import torch
import torch.nn.functional as F
from torch import Tensor


def temporal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    dilation: int = 1,
) -> Tensor:
    """Convolves along T with a ``[C_out, K, C_in]`` weight, padding with zeros."""
    # Both permutations are views that a convolution sees as channels-last.
    out = F.conv2d(
        x.permute(0, 3, 1, 2),
        weight.unsqueeze(2).permute(0, 3, 1, 2),
        bias,
        stride=(stride, 1),
        padding=(dilation * (weight.size(1) // 2), 0),
        dilation=(dilation, 1),
    )
    return out.permute(0, 2, 3, 1)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``F.linear``, by the faster route for the device."""
    if not x.is_cpu or x.dtype != torch.float32 or torch.compiler.is_compiling():
        return F.linear(x, weight, bias)
    if x.numel() < 2**15:
        return F.linear(x, weight, bias)
    # A 1x1 convolution goes to oneDNN, twice as fast as MKL on AMD processors.
    out = temporal_conv(x.reshape(1, -1, 1, x.size(-1)), weight.unsqueeze(1), bias)
    return out.view(*x.shape[:-1], -1)


def mix_joints(matrix: Tensor, x: Tensor) -> Tensor:
    """K weighted sums over joints, side by side: ``[P, T, V, K * C]``.

    ``matrix`` is ``[P or 1, target, K, source]``.
    """
    people, frames, joints, channels = x.shape
    per_frame = matrix.flatten(1, 2).unsqueeze(1).expand(people, frames, -1, -1)
    out = torch.bmm(per_frame.flatten(0, 1), x.flatten(0, 1))
    return out.view(people, frames, joints, matrix.size(2) * channels)
