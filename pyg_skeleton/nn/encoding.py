"""GSTN's two encodings. Like embeddings, they return vectors to add to x."""

import torch
from torch import Tensor
from torch.nn import Module, Parameter


class JointEncoding(Module):
    r"""The sinusoidal encoding of a joint's number :math:`p`, counted from one.

    .. math::
        PE(p, 2i) = \sin(p / 10000^{2i / F}), \qquad
        PE(p, 2i + 1) = \cos(p / 10000^{2i / F})

    Args:
        out_channels: Size :math:`F` of each encoding.

    Shapes:
        - **input:** joint indices :math:`(*)`, from zero. Floating-point
          indices give an output of their dtype
        - **output:** encodings :math:`(*, F)`
    """

    def __init__(self, out_channels: int) -> None:
        super().__init__()
        self.out_channels = out_channels

    def reset_parameters(self) -> None:
        pass

    def forward(self, joint: Tensor) -> Tensor:
        number = joint.unsqueeze(-1) + 1.0
        even = torch.arange(0, self.out_channels, 2, device=joint.device)
        angle = number * 10000.0 ** (-even.to(number.dtype) / self.out_channels)
        waves = torch.stack([angle.sin(), angle.cos()], dim=-1)
        return waves.flatten(-2)[..., : self.out_channels]

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({self.out_channels})"


class CentralityEncoding(Module):
    """A learned embedding of the number of bones at a joint.

    A fractional degree, which weighted or masked bones give, blends the two
    nearest embeddings, so that a bone of weight zero is the same as no bone.

    Args:
        out_channels: Size :math:`F` of each encoding.
        max_degree: Higher degrees share this degree's embedding.

    Shapes:
        - **input:** degrees :math:`(*)`
        - **output:** encodings :math:`(*, F)`
    """

    def __init__(self, out_channels: int, max_degree: int) -> None:
        super().__init__()
        self.out_channels = out_channels
        self.max_degree = max_degree
        self.weight = Parameter(torch.empty(max_degree + 1, out_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight)

    def forward(self, degree: Tensor) -> Tensor:
        degree = degree.clamp(0, self.max_degree)
        below = degree.long()
        above = (below + 1).clamp(max=self.max_degree)
        fraction = (degree - below).unsqueeze(-1).to(self.weight.dtype)
        lookup = torch.nn.functional.embedding
        return lookup(below, self.weight).lerp(lookup(above, self.weight), fraction)

    def __repr__(self) -> str:
        name = self.__class__.__name__
        return f"{name}({self.out_channels}, max_degree={self.max_degree})"
