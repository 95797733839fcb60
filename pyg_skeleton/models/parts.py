"""Pieces that the networks' blocks share, all on ``[P, T, V, C]`` tensors."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor
from torch.nn import BatchNorm1d, Identity, Module

from pyg_skeleton.nn import TemporalConv
from pyg_skeleton.nn.finish import Finish


class ConvNorm(Module):
    """A temporal convolution, by default of one frame, and batch norm."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1
    ) -> None:
        super().__init__()
        self.conv = TemporalConv(in_channels, out_channels, kernel_size, stride)
        self.norm = BatchNorm1d(out_channels)

    def forward(
        self, x: Tensor, residual: Tensor | None = None, slope: float | None = None
    ) -> Tensor:
        return self.conv(x, finish=Finish(self.norm, residual, slope))


def shortcut(in_channels: int, out_channels: int, stride: int = 1) -> Module:
    """A residual path: the identity, unless the shape changes."""
    if in_channels == out_channels and stride == 1:
        return Identity()
    return ConvNorm(in_channels, out_channels, stride=stride)


def block_sizes(
    in_channels: int, widths: Sequence[int], strides: Sequence[int] | None
) -> list[tuple[int, int, int]]:
    """Each block's input width, output width and stride."""
    inputs = [in_channels, *widths[:-1]]
    if strides is None:
        strides = [1, *(2 if b > a else 1 for a, b in pairwise(widths))]
    if not widths or len(strides) != len(widths):
        raise ValueError(
            f"Each block needs a width and a stride (got {len(widths)} widths and "
            f"{len(strides)} strides)"
        )
    return list(zip(inputs, widths, strides, strict=True))
