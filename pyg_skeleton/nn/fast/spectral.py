"""A convolution along time with few multiplications, through a Fourier basis.

At each frequency a convolution is one complex product of channels, and

    Re(abc) = 4/3 * sum over the three cube roots w of 1 of Re(aw) Re(bw) Re(cw)

turns that into three real ones. T frames thus cost about 1.5 * (T + K // 2)
products with a channel matrix, where the direct way costs T * K.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.nn.fast.backend import compute_dtype

Function = Callable[[Tensor], Tensor]


def spectral_pays(
    x: Tensor, weight: Tensor, stride: int, is_fixed: bool = False
) -> bool:
    """Whether it beats a direct convolution on a CPU: on wide and short input.

    Costs are in multiplications of a direct convolution, fitted to timings. Fixed
    weights are transformed only once.
    """
    people, frames, joints, _ = x.shape
    out_channels, kernel_size, in_channels = weight.shape
    rows, out_frames = people * joints, math.ceil(frames / stride)
    width = (in_channels + out_channels) / 2
    slowness = compute_dtype(x).itemsize / 2
    # For each product: itself, its pass through memory, and the three transforms.
    cost = in_channels * out_channels * (rows + (50 if is_fixed else 100) * slowness)
    cost += rows * width * (340 + (frames + out_frames) * slowness)
    cost *= 3 * _num_frequencies(frames, kernel_size)
    # The direct way's weight gradient is slow, which raises the bar for it.
    margin = 1.2 if torch.is_grad_enabled() and weight.requires_grad else 0.9
    margin = 1 if is_fixed else margin
    return cost < margin * rows * out_frames * weight.numel()


def spectral_conv(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Convolves ``[P, T, V, C]`` with ``[C_out, K, C]``, padding with zeros."""
    x = x.to(compute_dtype(x))
    return spectral_function(weight.to(x), x.size(1), stride)(x)


def spectral_function(
    weight: Tensor,
    frames: int,
    stride: int,
    pack: Callable[..., Function] | None = None,
) -> Function:
    """With all that follows from the weights made once. ``pack`` takes a grouped
    convolution's ``[C_out, 1, C]`` weight and ``groups``, and gives its function."""
    out_channels, kernel_size, in_channels = weight.shape
    analysis, taps, synthesis = (b.to(weight) for b in _bases(frames, kernel_size))
    spectrum = taps @ weight.transpose(0, 1).flatten(1)
    if weight.dtype == torch.bfloat16:
        spectrum = spectrum.view(-1, out_channels, in_channels)
        return partial(_by_bmm, analysis, spectrum, synthesis[::stride])
    spectrum = spectrum.view(-1, 1, in_channels)
    product = (pack or _grouped_conv)(spectrum, groups=len(taps))
    return partial(_by_grouped_conv, analysis, product, synthesis[::stride])


def _by_bmm(analysis: Tensor, spectrum: Tensor, synthesis: Tensor, x: Tensor) -> Tensor:
    people, _, joints, channels = x.shape
    x = (analysis @ x.transpose(0, 1).flatten(1)).view(len(spectrum), -1, channels)
    out = synthesis @ torch.bmm(x, spectrum.mT).flatten(1)
    return out.view(len(synthesis), people, joints, -1).transpose(0, 1).contiguous()


def _by_grouped_conv(
    analysis: Tensor, product: Function, synthesis: Tensor, x: Tensor
) -> Tensor:
    """In float32 this is the one batched product that goes to oneDNN, not MKL."""
    people, _, joints, _ = x.shape
    series = x.transpose(1, 2).flatten(0, 1)
    x = torch.bmm(analysis.expand(len(series), -1, -1), series)
    out = product(x.view(1, people, joints, -1)).reshape(*x.shape[:2], -1)
    out = torch.bmm(synthesis.expand(len(series), -1, -1), out)
    return out.unflatten(0, (people, joints)).transpose(1, 2).contiguous()


def _grouped_conv(weight: Tensor, groups: int) -> Function:
    weight = weight.unsqueeze(2).movedim(3, 1)
    return lambda x: F.conv2d(x.movedim(3, 1), weight, groups=groups).movedim(1, 3)


def _num_frequencies(frames: int, kernel_size: int) -> int:
    # The period leaves room for the padding, so nothing wraps around.
    return math.ceil((frames + kernel_size // 2) / 2)


def _bases(frames: int, kernel_size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The maps from frames and from taps to products, and from products to frames."""
    count = _num_frequencies(frames, kernel_size)
    # Half-integer frequencies are all complex, so none is a special case.
    frequency = (torch.arange(count, dtype=torch.float64) + 0.5) * math.pi / count
    root = torch.arange(3, dtype=torch.float64) * 2 * math.pi / 3

    def waves(time: Tensor) -> Tensor:
        return (root[:, None, None] + frequency[:, None] * time).cos().flatten(0, 1)

    time, tap = torch.arange(frames), torch.arange(kernel_size) - kernel_size // 2
    return waves(-time), waves(tap), waves(time).t() * (4 / (3 * count))
