"""What both kernels of both graph layers do: K weighted sums over joints, then a
linear map. The sums are large, so on a CPU they are made a few people at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pyg_skeleton.nn.backend import chunk_size, compute_dtype, is_small, on_onednn
from pyg_skeleton.nn.convolve import convolve
from pyg_skeleton.nn.finish import Finish


def mix_and_project(
    mix: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    coefficients: Tensor,
    growth: float,
    weight: Tensor,
    bias: Tensor | None,
    finish: Finish | None,
) -> Tensor:
    """Returns ``convolve(mix(x, coefficients), weight, bias, finish=finish)``.

    Args:
        mix: Maps to ``[P, T, V, K * C]``, each person apart.
        x: ``[P, T, V, C]``.
        coefficients: ``[P or 1, ...]``.
        growth: How many times larger than ``x`` the largest tensor in ``mix`` is.
        weight: ``[C_out, K * C]``.
        bias: As for :func:`convolve`.
        finish: As for :func:`convolve`.
    """
    x, coefficients = x.to(compute_dtype(x)), coefficients.to(compute_dtype(x))
    if finish is not None and not finish.is_frozen:
        # Batch statistics need all the chunks.
        return finish(mix_and_project(mix, x, coefficients, growth, weight, bias, None))

    def project(x: Tensor, coefficients: Tensor, residual: Tensor | None) -> Tensor:
        rest = finish and replace(finish, residual=residual)
        return convolve(mix(x, coefficients), weight, bias, finish=rest)

    residual = None if finish is None else finish.residual
    if residual is not None:  # A layer may have regrouped the frames of x.
        residual = residual.reshape(*x.shape[:3], len(weight))
    return in_chunks(project, growth, x, coefficients, residual)


def dense_mix(x: Tensor, matrix: Tensor) -> Tensor:
    """The sums by a ``[P or 1, target, K, source]`` matrix."""
    people, frames, joints, channels = x.shape
    matrices = matrix.flatten(1, 2).unsqueeze(1)
    if torch.compiler.is_exporting():
        out = matrices @ x
    else:  # Here matmul would fold the frames into one product, with two copies.
        per_frame = matrices.expand(people, frames, -1, -1)
        out = torch.bmm(per_frame.flatten(0, 1), x.flatten(0, 1))
    return out.view(people, frames, joints, matrix.size(2) * channels)


def in_chunks(
    function: Callable[..., Tensor], growth: float, x: Tensor, *others: Tensor | None
) -> Tensor:
    """``function(x, *others)``, whose temporaries are ``growth`` times ``x``.

    Large ones are not kept: the backward pass makes them again, stopping short of
    the last operation. Arguments with one row, or ``None``, go to every chunk.
    """
    if not on_onednn(x) or is_small(x, growth):
        return function(x, *others)
    size = chunk_size(x, growth)

    def split(tensor: Tensor | None) -> Sequence[Tensor | None]:
        # Even a split into one part would cost a copy of the gradient.
        if tensor is None or len(tensor) <= size:
            return [tensor] * -(-len(x) // size)
        return tensor.split(size)

    parts = [
        checkpoint(function, *chunk, use_reentrant=False, preserve_rng_state=False)
        if torch.is_grad_enabled()
        else function(*chunk)
        for chunk in zip(*map(split, (x, *others)), strict=True)
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts)
