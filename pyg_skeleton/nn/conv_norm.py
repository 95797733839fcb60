from torch import Tensor
from torch.nn import BatchNorm1d, Module

from pyg_skeleton.nn.temporal_conv import TemporalConv


def normalize(norm: Module, x: Tensor) -> Tensor:
    """Applies a norm that takes ``[nodes, channels]`` to ``[..., channels]``."""
    return norm(x.flatten(0, -2)).view_as(x)


class ConvNorm(Module):
    """A :class:`TemporalConv` followed by batch norm.

    Args:
        in_channels: Size of each input sample.
        out_channels: Size of each output sample.
        kernel_size: The number of frames that it sees. With one, it is a linear map.
        stride: The step between output frames.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1
    ) -> None:
        super().__init__()
        self.conv = TemporalConv(in_channels, out_channels, kernel_size, stride)
        self.norm = BatchNorm1d(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return normalize(self.norm, self.conv(x))
