"""The dense kernel of both graph layers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pyg_skeleton.nn.backend import compute_dtype, chunk_size, on_onednn
from pyg_skeleton.nn.convolve import convolve
from pyg_skeleton.nn.finish import Finish


def mix_and_project(
    matrix: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    finish: Finish | None,
) -> Tensor:
    """Takes K weighted sums over joints, and maps them to ``C_out`` channels.

    Args:
        matrix: ``[P or 1, target, K, source]``.
        x: ``[P, T, V, C]``.
        weight: ``[C_out, K * C]``.
        bias: As for :func:`convolve`.
        finish: Applied to the result.
    """
    dtype = compute_dtype(x)
    matrix, x = matrix.to(dtype), x.to(dtype)

    def project(matrix: Tensor, x: Tensor, finish: Finish | None = None) -> Tensor:
        return convolve(_mix(matrix, x), weight, bias, finish=finish)

    if not on_onednn(x):
        return project(matrix, x, finish)
    size = chunk_size(x, growth=matrix.size(2))
    xs = _split(x, size)
    matrices = _split(matrix, size) if len(matrix) > 1 else [matrix] * len(xs)
    if finish is not None and finish.is_frozen:
        rests = (
            [None] * len(xs)
            if finish.residual is None
            else _split(finish.residual, size)
        )
        finishes = [replace(finish, residual=rest) for rest in rests]
        return _join(list(map(project, matrices, xs, finishes)))

    # The sums are K times the size of x and cheap, so the backward pass takes
    # them again. It stops short of repeating the projection.
    recomputed = partial(
        checkpoint, project, use_reentrant=False, preserve_rng_state=False
    )
    out = _join(
        list(map(recomputed if torch.is_grad_enabled() else project, matrices, xs))
    )
    return out if finish is None else finish(out)


def _split(x: Tensor, size: int) -> Sequence[Tensor]:
    # Even a split into one part would cost a copy of the gradient.
    return [x] if size >= len(x) else x.split(size)


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _mix(matrix: Tensor, x: Tensor) -> Tensor:
    people, frames, joints, channels = x.shape
    # matmul would fold the frames into one product, at the price of two copies.
    per_frame = matrix.flatten(1, 2).unsqueeze(1).expand(people, frames, -1, -1)
    out = torch.bmm(per_frame.flatten(0, 1), x.flatten(0, 1))
    return out.view(people, frames, joints, matrix.size(2) * channels)
