"""A convolution along time with few multiplications, through a Fourier basis.

At each frequency a convolution is one complex product of channels, and

    Re(abc) = 4/3 * sum over the three cube roots w of 1 of Re(aw) Re(bw) Re(cw)

turns that into three real ones. T frames thus cost about 1.5 * (T + K // 2)
products with a channel matrix, where the direct way costs T * K.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.nn.backend import compute_dtype


def spectral_pays(x: Tensor, weight: Tensor, stride: int) -> bool:
    """Whether it beats a direct convolution on a CPU: on wide and short input.

    Costs are in multiplications of a direct convolution, fitted to timings.
    """
    people, frames, joints, _ = x.shape
    out_channels, kernel_size, in_channels = weight.shape
    rows, out_frames = people * joints, math.ceil(frames / stride)
    width = (in_channels + out_channels) / 2
    slowness = compute_dtype(x).itemsize / 2
    # For each product: itself, its pass through memory, and the three transforms.
    cost = in_channels * out_channels * (rows + 100 * slowness)
    cost += rows * width * (340 + (frames + out_frames) * slowness)
    cost *= 3 * _num_frequencies(frames, kernel_size)
    # The direct way's weight gradient is slow, which raises the bar for it.
    margin = 1.2 if torch.is_grad_enabled() and weight.requires_grad else 0.9
    return cost < margin * rows * out_frames * weight.numel()


def spectral_conv(x: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Convolves ``[P, T, V, C]`` with ``[C_out, K, C]``, padding with zeros."""
    x = x.to(compute_dtype(x))
    out_channels, kernel_size, in_channels = weight.shape
    analysis, taps, synthesis = (b.to(x) for b in _bases(x.size(1), kernel_size))
    spectrum = taps @ weight.to(x).transpose(0, 1).flatten(1)
    spectrum = spectrum.view(-1, out_channels, in_channels)
    route = _by_bmm if x.dtype == torch.bfloat16 else _by_grouped_conv
    return route(x, analysis, spectrum, synthesis[::stride]).contiguous()


def _by_bmm(x: Tensor, analysis: Tensor, spectrum: Tensor, synthesis: Tensor) -> Tensor:
    people, _, joints, channels = x.shape
    x = (analysis @ x.transpose(0, 1).flatten(1)).view(len(spectrum), -1, channels)
    out = synthesis @ torch.bmm(x, spectrum.mT).flatten(1)
    return out.view(len(synthesis), people, joints, -1).transpose(0, 1)


def _by_grouped_conv(
    x: Tensor, analysis: Tensor, spectrum: Tensor, synthesis: Tensor
) -> Tensor:
    """In float32 this is the one batched product that goes to oneDNN, not MKL."""
    people, _, joints, channels = x.shape
    series = x.transpose(1, 2).flatten(0, 1)
    x = torch.bmm(analysis.expand(len(series), -1, -1), series)
    out = F.conv2d(
        x.view(1, people, joints, -1).permute(0, 3, 1, 2),
        spectrum.view(-1, 1, 1, channels).permute(0, 3, 1, 2),
        groups=len(spectrum),
    )
    out = out.permute(0, 2, 3, 1).reshape(len(series), len(spectrum), -1)
    out = torch.bmm(synthesis.expand(len(series), -1, -1), out)
    return out.unflatten(0, (people, joints)).transpose(1, 2)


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
