from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Module, ModuleList

from pyg_skeleton.nn.conv_norm import ConvNorm, normalize
from pyg_skeleton.nn.fast.convolve import max_pool
from pyg_skeleton.nn.temporal_conv import TemporalConv


class TemporalBranches(Module):
    r"""Narrow branches along time, side by side: a convolution for each dilation, a
    max-pool, and a linear map. All but the last start with a linear map, batch norm
    and a ReLU. The first takes the channels that do not divide evenly.

    Args:
        channels: Size of each input and output sample.
        stride: The step between output frames.
        kernel_size: The number of frames that each convolution sees.
        dilations: One for each convolution.
        one_entry: If set to :obj:`True`, the last branch has a batch norm too, so that
            one layer starts them all. A norm after the branches cancels that one.

    Shapes:
        - **input:** node features :math:`(P, T, |\mathcal{V}|, F)`
        - **output:** node features :math:`(P, \lceil T / s \rceil, |\mathcal{V}|, F)`
    """

    def __init__(
        self,
        channels: int,
        stride: int = 1,
        kernel_size: int = 3,
        dilations: Sequence[int] = (1, 2, 3, 4),
        one_entry: bool = False,
    ) -> None:
        super().__init__()
        if not (narrow := channels // (count := len(dilations) + 2)):
            raise ValueError(
                f"{count} branches need a width of {count} or more (got {channels})"
            )
        self.widths = [channels - (count - 1) * narrow, *[narrow] * (count - 1)]
        self.stride = stride
        self.entry = ConvNorm(channels, channels if one_entry else channels - narrow)
        self.dilated = ModuleList(
            TemporalConv(width, width, kernel_size, stride, dilation)
            for width, dilation in zip(self.widths, dilations, strict=False)
        )
        self.direct = None if one_entry else TemporalConv(channels, narrow, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        if self.direct is None:
            *inputs, direct = self.entry(x).split(self.widths, dim=-1)
            inputs, direct = [h.relu() for h in inputs], direct[:, :: self.stride]
        else:
            inputs = [h.relu() for h in self.entry(x).split(self.widths[:-1], dim=-1)]
            direct = self.direct(x)
        branches = [conv(h) for conv, h in zip(self.dilated, inputs, strict=False)]
        branches += [max_pool(inputs[-1], self.stride), direct]
        return torch.cat([h.contiguous() for h in branches], dim=-1)


class MultiScaleConv(TemporalBranches):
    """ST-GCN++'s six :class:`TemporalBranches`, and then batch norm, a ReLU and a
    :class:`ConvNorm` that mixes them."""

    def __init__(self, channels: int, stride: int = 1) -> None:
        super().__init__(channels, stride, one_entry=True)
        self.norm = BatchNorm1d(channels)
        self.exit = ConvNorm(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.exit(normalize(self.norm, super().forward(x)).relu())
