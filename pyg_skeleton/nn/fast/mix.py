"""What both kernels of both graph layers do: K weighted sums over joints, then a
linear map. The sums are large, so on a CPU they are made a few people at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pyg_skeleton.nn.fast.backend import chunk_size, compute_dtype, is_small, on_onednn


def as_grid(x: Tensor) -> Tensor:
    """``[..., V, C]`` as ``[P, T, V, C]``."""
    return x.reshape(-1, x.size(-3) if x.dim() > 2 else 1, *x.shape[-2:])


def mix_and_project(
    mix: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    coefficients: Tensor,
    growth: float,
    project: Callable[[Tensor], Tensor],
) -> Tensor:
    """Returns ``project(mix(x, coefficients))``.

    Args:
        mix: Maps to ``[P, T, V, K * C]``, each person by themselves.
        x: ``[P, T, V, C]``.
        coefficients: ``[P or 1, ...]``.
        growth: How many times larger than ``x`` the largest tensor in ``mix`` is.
        project: A linear map.
    """
    x, coefficients = x.to(compute_dtype(x)), coefficients.to(compute_dtype(x))
    return in_chunks(lambda *parts: project(mix(*parts)), growth, x, coefficients)


def dense_scores(query: Tensor, key: Tensor) -> Tensor:
    """``[P, H, target, source]`` from ``[P, T, V, H, d]``, summed over frames."""
    query, key = (nodes.transpose(1, 3).flatten(3) for nodes in (query, key))
    return query @ key.mT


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


def channel_mix(x: Tensor, matrix: Tensor) -> Tensor:
    """``[P, T, V, K * C]`` by a ``[P, C, K * source, target]`` matrix for each person
    and channel, which gives ``[P, T, V, C]``."""
    (people, frames, joints, _), channels = x.shape, matrix.size(1)
    rows = x.unflatten(-1, (-1, channels)).transpose(2, 3).flatten(1, 3)
    out = _transposed(rows).view(people, channels, frames, matrix.size(2)) @ matrix
    return _transposed(out.flatten(2)).view(people, frames, joints, channels)


def _transposed(x: Tensor) -> Tensor:
    """``x.mT.contiguous()`` for ``[B, R, C]``."""
    return _Transpose.apply(x) if on_onednn(x) else x.mT.contiguous()


class _Transpose(torch.autograd.Function):
    """Shuffling channels is the one transposition that torch has vectorised."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        batch, rows, columns = x.shape
        image = x.contiguous().view(batch, 1, 1, -1).permute(0, 3, 1, 2)
        return F.channel_shuffle(image, rows).view(batch, columns, rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _transposed(gradient)


def bag_mix(matrix: Tensor, shape: Sequence[int]) -> Callable[[Tensor], Tensor]:
    """:func:`dense_mix` by one matrix, for an output of this shape, as a sparse
    product that writes no messages. Its backward pass is slow."""
    frames = math.prod(shape[:-2])
    rows, joints = matrix.flatten(0, 2), matrix.size(-1)
    (slot, source), frame = rows.nonzero().t(), torch.arange(frames).unsqueeze(1)
    starts = torch.searchsorted(slot.contiguous(), torch.arange(len(rows)))
    sources = (source + frame * joints).flatten()
    starts = (starts + frame * len(slot)).flatten()
    weights = rows[slot, source].repeat(frames)

    def mix(x: Tensor) -> Tensor:
        bags = sources, x.flatten(0, -2), starts
        out = F.embedding_bag(*bags, mode="sum", per_sample_weights=weights)
        return out.view(shape)

    return mix


def in_chunks(
    function: Callable[..., Tensor], growth: float, x: Tensor, *others: Tensor
) -> Tensor:
    """``function(x, *others)``, whose temporaries are ``growth`` times ``x``.

    Large ones are not kept: the backward pass makes them again, stopping short of
    the last operation. Arguments with one row go to every chunk.
    """
    if not on_onednn(x) or is_small(x, growth):
        return function(x, *others)
    size = chunk_size(x, growth)

    def split(tensor: Tensor) -> Sequence[Tensor]:
        # Even a split into one part would cost a copy of the gradient.
        if len(tensor) <= size:
            return [tensor] * -(-len(x) // size)
        return tensor.split(size)

    parts = [
        checkpoint(function, *chunk, use_reentrant=False, preserve_rng_state=False)
        if torch.is_grad_enabled()
        else function(*chunk)
        for chunk in zip(*map(split, (x, *others)), strict=True)
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts)
