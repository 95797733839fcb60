import torch
from torch import Tensor
from torch.nn import Module

from pyg_skeleton.nn.checks import require_time_axis

Memory = dict[object, Tensor]
"""The frames that each layer keeps from one call to the next."""


def with_past(x: Tensor, frames: int, memory: Memory | None, key: object) -> Tensor:
    """``[P, T, ...]`` with the ``frames`` before it in front. They come from the
    ``memory``, which then keeps the latest; or else they repeat the first frame."""
    if memory is None or (past := memory.get(key)) is None:
        past = x[:, :1].expand(-1, frames, *x.shape[2:])
    both = torch.cat([past, x], 1)
    if memory is not None:
        memory[key] = both[:, x.size(1) :]
    return both


class RecentFrames(Module):
    r"""Stacks each frame with earlier ones, as channels. With a linear map after it, it
    is a causal convolution, which can take a recording a few frames at a time.

    .. math::
        \mathbf{x}^{\prime}_{t,i} = \mathbf{x}_{t - (K - 1) d, i} \, \Vert \, \ldots
        \, \Vert \, \mathbf{x}_{t - d, i} \, \Vert \, \mathbf{x}_{t, i}

    Args:
        kernel_size: The number :math:`K` of frames.
        dilation: The step :math:`d` between them.

    Shapes:
        - **input:** node features :math:`(P, T, |\mathcal{V}|, F)`
        - **output:** node features :math:`(P, T, |\mathcal{V}|, K F)`
    """

    def __init__(self, kernel_size: int = 3, dilation: int = 1) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.history = (kernel_size - 1) * dilation

    def forward(self, x: Tensor, memory: Memory | None = None) -> Tensor:
        """``memory`` is a dictionary, at first empty, that carries the last frames over
        to the next call. Before the very first frame, that frame is repeated."""
        require_time_axis(x, "RecentFrames")
        frames = with_past(x, self.history, memory, self)
        starts = range(0, self.history, self.dilation)
        return torch.cat([frames.narrow(1, at, x.size(1)) for at in starts] + [x], -1)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, dilation={self.dilation}"
