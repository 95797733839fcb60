"""Input checks that neither wait for a GPU nor break a compiled graph."""

import torch
from torch import Tensor


def require(condition: Tensor, message: str) -> None:
    """Fails unless ``condition`` holds everywhere."""
    if condition.is_cuda or condition.is_meta or torch.compiler.is_compiling():
        torch._assert_async(condition.all(), message)
    elif not condition.all():
        raise ValueError(message)


def require_time_axis(x: Tensor, layer: str) -> None:
    if x.dim() < 3:
        raise ValueError(
            f"{layer} needs x as [..., frames, joints, channels] (got "
            f"{list(x.shape)}). Pass 'batch.dense()' in place of the flat 'batch.x'"
        )
