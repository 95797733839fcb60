import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Module, ModuleList

from pyg_skeleton.nn.conv_norm import ConvNorm, normalize
from pyg_skeleton.nn.fast.convolve import max_pool
from pyg_skeleton.nn.temporal_conv import TemporalConv

DILATIONS = (1, 2, 3, 4)


class MultiScaleConv(Module):
    """Six narrow branches along time, joined and mixed: four dilated convolutions, a
    max-pool, and a convolution of one frame. It takes ``[P, T, V, C]``."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        if channels < 6:
            raise ValueError(f"Six branches need a width of 6 or more (got {channels})")
        narrow = channels // 6
        self.widths = [channels - 5 * narrow, *[narrow] * 5]
        self.stride = stride
        # All branches start with a linear map, so one layer serves them. The last
        # has no norm in the paper, but the norm after the join cancels this one.
        self.entry = ConvNorm(channels, channels)
        self.dilated = ModuleList(
            TemporalConv(width, width, 3, stride, dilation)
            for width, dilation in zip(self.widths, DILATIONS, strict=False)
        )
        self.norm = BatchNorm1d(channels)
        self.exit = ConvNorm(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        *inputs, direct = self.entry(x).split(self.widths, dim=-1)
        *inputs, pooled = (h.relu() for h in inputs)
        branches = [conv(h) for conv, h in zip(self.dilated, inputs, strict=True)]
        branches += [max_pool(pooled, self.stride), direct[:, :: self.stride]]
        joined = torch.cat([h.contiguous() for h in branches], dim=-1)
        return self.exit(normalize(self.norm, joined).relu())
