import math

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn.inits import zeros
from torch_geometric.typing import OptTensor

from pyg_skeleton.nn.checks import require_time_axis
from pyg_skeleton.nn.fast.convolve import convolve
from pyg_skeleton.nn.lazy import LazyLayer


class TemporalConv(LazyLayer):
    r"""A convolution along time, the same for every joint, padded with zeros.

    .. math::
        \mathbf{x}^{\prime}_{t,i} = \mathbf{b} + \sum_{k=-r}^{r}
        \mathbf{W}_k \mathbf{x}_{st + dk, i}

    Args:
        in_channels: Size of each input sample, or ``-1`` to take it from the first
            input.
        out_channels: Size of each output sample.
        kernel_size: The number :math:`2r + 1` of frames that it sees.
        stride: The step :math:`s` between output frames.
        dilation: The step :math:`d` between the frames that it sees.
        bias: If set to :obj:`False`, the layer learns no additive bias.

    Shapes:
        - **input:** node features :math:`(*, T, |\mathcal{V}|, F_{in})`
        - **output:** node features
          :math:`(*, \lceil T / s \rceil, |\mathcal{V}|, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 9,
        stride: int = 1,
        dilation: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if kernel_size % 2 == 0:
            raise ValueError(f"'kernel_size' must be odd (got {kernel_size})")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = kernel_size
        self.stride = stride
        self.dilation = dilation
        self.weight = Parameter(
            torch.empty(out_channels, kernel_size, abs(in_channels))
        )
        self.bias = Parameter(torch.empty(out_channels)) if bias else None
        self.start("weight")

    def reset_parameters(self) -> None:
        if self.in_channels < 0:
            return
        bound = 1 / math.sqrt(self.kernel_size * self.in_channels)
        torch.nn.init.uniform_(self.weight, -bound, bound)
        zeros(self.bias)

    def forward(self, x: Tensor, edge_index: OptTensor = None) -> Tensor:
        """``edge_index`` is ignored; it lets the layer sit among graph layers."""
        require_time_axis(x, "TemporalConv")
        self.fit_channels(x)
        people = x.reshape(-1, *x.shape[-3:])
        out = convolve(people, self.weight, self.bias, self.stride, self.dilation)
        return out.view(*x.shape[:-3], *out.shape[1:])

    def __repr__(self) -> str:
        dilation = f", dilation={self.dilation}" if self.dilation > 1 else ""
        return (
            f"{self.__class__.__name__}({self.in_channels}, {self.out_channels}, "
            f"kernel_size={self.kernel_size}, stride={self.stride}{dilation})"
        )
