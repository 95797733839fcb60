from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import BatchNorm1d, Module


@dataclass  # Not frozen, which torch 2.11 cannot compile.
class Finish:
    """What follows a layer in a network: batch norm, a residual, an activation.

    A layer that is handed one can do all three as it writes its output, where
    otherwise each is a pass over memory.

    Args:
        norm: A batch norm over the last axis; ``None`` once it has been absorbed.
        residual: Added after the norm; of the shape ``[P, T, V, C_out]``.
        slope: The negative slope of a leaky ReLU. 0 is a ReLU, and ``None`` is no
            activation.
    """

    norm: Module | None
    residual: Tensor | None = None
    slope: float | None = None

    def __call__(self, x: Tensor) -> Tensor:
        # In place on the norm's own output: on a view, autograd copies the gradient.
        out = x.contiguous() if self.norm is None else self.norm(x.flatten(0, -2))
        if self.residual is not None:
            out = out.add_(self.residual.reshape(out.shape))
        if self.slope is not None:
            out = F.leaky_relu_(out, self.slope) if self.slope else out.relu_()
        return out.view(x.shape)

    @property
    def is_frozen(self) -> bool:
        """Whether this is inference, with a norm that is a fixed scale and shift."""
        norm = self._plain_norm
        return norm is not None and not norm.training and not torch.is_grad_enabled()

    def absorb(
        self, weight: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Tensor | None, "Finish"]:
        """A convolution's weight, bias and finish that give the same for less."""
        norm = self._plain_norm
        if norm is not None and self.is_frozen:
            scale, shift = scale_and_shift(norm, bias)
            return weight * scale.view(-1, 1, 1), shift, replace(self, norm=None)
        if norm is not None and norm.training and bias is not None and bias.dim() == 1:
            # Batch statistics cancel a bias, so its gradient is zero. Saying so
            # spares a sum over the whole output.
            return weight + 0 * bias.view(-1, 1, 1), bias.detach(), self
        return weight, bias, self

    @property
    def _plain_norm(self) -> BatchNorm1d | None:
        """The norm, unless somebody has changed it or is watching it."""
        norm = self.norm
        if type(norm) is not BatchNorm1d or norm._forward_hooks:
            return None
        usual = norm.affine and norm.track_running_stats and not norm._forward_pre_hooks
        return norm if usual else None


def scale_and_shift(
    norm: BatchNorm1d, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """What adding ``bias`` and then the norm come to in inference."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    offset = -norm.running_mean if bias is None else bias - norm.running_mean
    return scale, torch.addcmul(norm.bias, offset, scale)
