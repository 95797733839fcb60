"""A convolution with fixed weights, which takes in what follows it."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from pyg_skeleton.nn.checks import require_time_axis
from pyg_skeleton.nn.fast.backend import is_eager
from pyg_skeleton.nn.fast.convolve import as_product, convolve
from pyg_skeleton.nn.fast.mix import as_grid
from pyg_skeleton.nn.fast.packed import PackedConv, can_pack
from pyg_skeleton.nn.fast.spectral import spectral_function, spectral_pays
from pyg_skeleton.nn.temporal_conv import TemporalConv

Plan = Callable[..., Tensor]
SHAPES_KEPT = 6
# With fewer multiplications, a plain product is done before oneDNN has started.
MAX_PRODUCT = 2_000_000


class Operator(Module):
    """It treats people one by one, and computes in its input's type. Its input is
    checked, and its kernels are chosen, once for each shape."""

    width: int
    """The channels of its largest tensor."""
    stride = 1

    def __init__(self) -> None:
        super().__init__()
        self.plans: dict[tuple, Plan] = {}

    def forward(self, x: Tensor, *added: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return self.plan(x, *added)(x, *added)
        key = x.shape, x.dtype, added and getattr(added[0], "shape", None)
        if (plan := self.plans.get(key)) is None:
            plan, kept = (
                self.plan(x, *added),
                list(self.plans.items())[1 - SHAPES_KEPT :],
            )
            self.plans = dict([*kept, (key, plan)])
        return plan(x, *added)

    def plan(self, x: Tensor, *added: Any) -> Plan:
        raise NotImplementedError


def scale_and_shift(norm: Any) -> tuple[Tensor, Tensor]:
    """What a batch norm comes to in inference."""
    scale = (_wide(norm.running_var) + norm.eps).rsqrt()
    if not norm.affine:
        return scale, -norm.running_mean * scale
    return norm.weight * scale, norm.bias - norm.running_mean * norm.weight * scale


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


class Affine(Operator):
    """A scale and a shift for each channel, a residual and a leaky ReLU."""

    def __init__(self, like: Tensor, width: int) -> None:
        super().__init__()
        self.width, self.scale = width, _wide(like.new_ones(width))
        self.shift = 0 * self.scale
        self.slope: float | None = None
        self.factors = cache(lambda dtype: (self.scale.to(dtype), self.shift.to(dtype)))

    def then(self, scale: Tensor, shift: Tensor, slope: float | None = None) -> Self:
        self.scale, self.shift = self.scale * scale, self.shift * scale + shift
        self.slope = slope
        return self

    def plan(self, x: Tensor, *added: Any) -> Plan:
        scale, shift = self.factors(x.dtype)
        return self._unfused(lambda x: shift.addcmul(x, scale), [*x.shape])

    def _unfused(self, function: Plan, shape: list[int]) -> Plan:
        def run(x: Tensor, *added: Tensor) -> Tensor:
            out = function(x if x.dim() == 4 else as_grid(x)).view(shape)
            out = (out + added[0]).to(out.dtype) if added else out
            if self.slope is None:
                return out
            return F.leaky_relu_(out, self.slope) if self.slope else out.relu_()

        return run


class Convolution(Affine):
    """:func:`convolve`, and then all that :class:`Affine` does.

    Args:
        weight: ``[C_out, K, C]``.
        bias: ``[C_out]``.
        joint_bias: Gives a further ``[V, C_out]`` for a number of joints.
        layer: The temporal convolution that it stands for, if any.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        joint_bias: Callable[[int], Tensor] | None = None,
        layer: TemporalConv | None = None,
    ) -> None:
        super().__init__(weight, len(weight))
        self.weight, self.joint_bias, self.layer = weight, joint_bias, layer
        self.stride, self.dilation = (layer.stride, layer.dilation) if layer else (1, 1)
        self.shift = self.shift if bias is None else _wide(bias.detach())
        self.tensors = cache(self._tensors)  # For good, as CUDA graphs refer to them.

    @classmethod
    def of(cls, layer: Any) -> Self:
        return cls(layer.weight, layer.bias, layer=layer)

    def plan(self, x: Tensor, *added: Any) -> Plan:
        if self.layer is not None:
            require_time_axis(x, "TemporalConv")
            self.layer.fit_channels(x)
        grid, shape = as_grid(x), [*x.shape[:-1], self.width]
        if self.stride > 1:
            shape[-3] = (shape[-3] + self.stride - 1) // self.stride
        weight, bias = self.tensors(int(x.size(-2)), x.dtype)
        is_small = math.prod(shape[:-1]) * weight.numel() < MAX_PRODUCT
        if grid.is_cpu and is_eager(grid) and x.itemsize > 2 and is_small:
            product = as_product(weight, bias, grid.shape, self.stride, self.dilation)
            return self._unfused(product, shape)
        if not can_pack(grid):
            return self._unfused(
                lambda x: convolve(x, weight, bias, self.stride, self.dilation), shape
            )
        if self.dilation == 1 and spectral_pays(grid, weight, self.stride, True):
            spectral = self._spectral(weight, *grid.shape[:3])
            return self._unfused(lambda x: spectral(x).add_(bias), shape)
        conv, slope = (
            PackedConv(weight, grid.shape, self.stride, self.dilation),
            self.slope,
        )
        if x.dim() != 4 or any(
            list(getattr(own, "shape", [])) != shape for own in added
        ):
            return self._unfused(lambda x: conv(x).add_(bias), shape)
        if bias.dim() == 1:
            return lambda x, added=None: conv(x, bias, added, slope)
        full = bias.expand(shape)
        return lambda x, *added: conv(
            x, None, added[0] + full if added else full, slope
        )

    def _tensors(self, joints: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        weight, bias = self.weight * self.scale.view(-1, 1, 1), self.shift
        if self.joint_bias is not None:
            bias = bias + self.joint_bias(joints) * self.scale
        if not (weight.sum() + bias.sum()).isfinite():  # A fused ReLU would hide it.
            raise ValueError("The network has weights that are NaN or infinite")
        return weight.to(dtype), bias.to(dtype)

    def _spectral(self, weight: Tensor, people: int, frames: int, joints: int) -> Plan:
        def pack(spectrum: Tensor, groups: int) -> PackedConv:
            shape = 1, people, joints, groups * spectrum.size(-1)
            return PackedConv(spectrum, shape, groups=groups)

        return spectral_function(weight, frames, self.stride, pack)
