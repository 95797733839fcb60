"""What the fast paths need to know about where a tensor is computed."""

from functools import cache

import torch
from torch import Tensor


def compute_dtype(x: Tensor) -> torch.dtype:
    """The dtype of a product with ``x``, under autocast or not."""
    device = x.device.type
    if x.dtype == torch.float64 or x.is_meta or not torch.is_autocast_enabled(device):
        return x.dtype
    return torch.get_autocast_dtype(device)


def is_eager(x: Tensor) -> bool:
    """Whether ``x`` has values, and no compiler, exporter or function transform is at
    work. Those refuse recomputation or custom gradients, and get the plain path."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or x.is_meta:
        return False
    return x.numel() > 0 and not torch._C._are_functorch_transforms_active()


def on_onednn(x: Tensor) -> bool:
    """Whether oneDNN convolves ``x`` eagerly, which the fast paths are tuned for."""
    if not x.is_cpu or x.dtype == torch.float64 or not is_eager(x):
        return False
    return bool(torch.backends.mkldnn.enabled) and compute_dtype(x) in _onednn_dtypes()


@cache
def _onednn_dtypes() -> list[torch.dtype]:
    if not torch.backends.mkldnn.is_available():
        return []
    has_bfloat16 = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", bool)()
    return [torch.float32, torch.bfloat16] if has_bfloat16 else [torch.float32]
