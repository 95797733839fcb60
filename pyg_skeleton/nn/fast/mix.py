"""Weighted sums over joints, by matrices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_skeleton.nn.fast.backend import is_eager, on_onednn
from pyg_skeleton.nn.fast.sparse import Pattern


def as_grid(x: Tensor) -> Tensor:
    """``[..., V, C]`` as ``[P, T, V, C]``."""
    return x.reshape(-1, x.size(-3) if x.dim() > 2 else 1, *x.shape[-2:])


def dense_scores(query: Tensor, key: Tensor) -> Tensor:
    """``[P, H, target, source]`` from ``[P, T, V, H, d]``, summed over frames."""
    query, key = (nodes.transpose(1, 3).flatten(3) for nodes in (query, key))
    return query @ key.mT


def dense_mix(x: Tensor, matrix: Tensor) -> Tensor:
    """The sums by a ``[P or 1, target, K, source]`` matrix."""
    people, frames, joints, channels = x.shape
    matrices = matrix.flatten(1, 2)
    sums = matrices.size(1) // joints * channels
    if torch.compiler.is_exporting():
        out = matrices.unsqueeze(1) @ x
    elif joints > channels and is_eager(x) and _would_be_copied(matrix, x):
        # Moving x is cheaper than a matrix, or its gradient, for each frame.
        count = people * frames // len(matrix)
        series = x.reshape(len(matrix), count, joints, channels).transpose(1, 2)
        out = (matrices @ series.flatten(2)).unflatten(2, (count, channels))
        return out.transpose(1, 2).reshape(people, frames, joints, sums)
    else:  # Here matmul would fold the frames into one product, with two copies.
        per_frame = matrices.unsqueeze(1).expand(people, frames, -1, -1)
        out = torch.bmm(per_frame.flatten(0, 1), x.flatten(0, 1))
    return out.view(people, frames, joints, sums)


def _would_be_copied(matrix: Tensor, x: Tensor) -> bool:
    """Only one fixed matrix in full precision serves many frames as it is."""
    is_shared = len(matrix) < x.size(0) * x.size(1)
    return is_shared and (len(matrix) > 1 or matrix.requires_grad or x.itemsize == 2)


def dense_heads(x: Tensor, alpha: Tensor) -> Tensor:
    """:func:`dense_mix` by ``[P, K, target, source]``."""
    if x.size(2) <= x.size(3):
        return dense_mix(x, alpha.transpose(1, 2))
    # Here the sums are smaller than the matrices, and so cheaper to transpose.
    sums = dense_mix(x, alpha).view(*x.shape[:2], alpha.size(1), *x.shape[2:])
    return sums.transpose(2, 3).flatten(3)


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
    slot, source = rows.nonzero().t()
    pattern = Pattern(torch.stack([source, slot]), (joints, len(rows)))
    starts, sources = pattern.compressed(frames)
    starts, weights = starts[:-1], rows[slot, source].repeat(frames)

    def mix(x: Tensor) -> Tensor:
        bags = sources, x.flatten(0, -2), starts
        out = F.embedding_bag(*bags, mode="sum", per_sample_weights=weights)
        return out.view(shape)

    return mix
