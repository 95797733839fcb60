"""Running a kernel on a few frames at a time, so that what it makes stays small."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from pyg_skeleton.nn.fast.backend import compute_dtype, is_eager

# From 32 MB up, glibc maps fresh pages for every tensor, and faulting them in takes
# longer than the arithmetic. Tensors below this size also stay in a CPU's cache.
CPU_TILE_BYTES = 20 * 2**20
# A GPU needs far more work than that for each launch.
GPU_TILE_BYTES = 512 * 2**20


def in_tiles(
    function: Callable[..., Tensor],
    growth: float,
    frames: Sequence[Tensor],
    shared: Sequence[Tensor | None] = (),
    then: Callable[[Tensor], Tensor] = lambda out: out,
    is_sum: bool = False,
) -> Tensor:
    """``then(function(*frames, *shared))``, which treats each frame by itself.

    Large temporaries are not kept: the backward pass makes them again, stopping short
    of the last operation.

    Args:
        function: Its result has the first two axes of ``frames``.
        growth: How many times larger than ``frames[0]`` its largest tensor is.
        frames: Each is ``[G, T, ...]``: groups of frames.
        shared: Each is ``[G or 1, ...]``, for all frames of a group.
        then: Its input is kept, and so need not be made again.
        is_sum: Whether the result is a sum over each group's frames instead.
    """
    if not is_eager(x := frames[0]):
        return then(function(*frames, *shared))
    limit = CPU_TILE_BYTES if x.is_cpu else GPU_TILE_BYTES
    tiles = x.numel() * compute_dtype(x).itemsize * growth / limit
    if tiles < (0.2 if x.is_cpu else 1):  # It is cheaper to keep than to make again.
        return then(function(*frames, *shared))

    def run(*inputs: Tensor | None) -> Tensor:
        if not torch.is_grad_enabled():
            return function(*inputs)
        return checkpoint(
            function, *inputs, use_reentrant=False, preserve_rng_state=False
        )

    rows = []
    for group in _split([*frames, *shared], 0, tiles):
        parts = _split(group[: len(frames)], 1, tiles / len(x))
        outs = (then(run(*own, *group[len(frames) :])) for own in parts)
        rows.append(reduce(torch.add, outs) if is_sum else _joined(list(outs), 1))
    return _joined(rows, 0)


def _split(tensors: Sequence[Tensor | None], axis: int, count: float) -> list[tuple]:
    """Into about ``count`` parts. A tensor of size one goes to all of them."""
    assert tensors[0] is not None
    length = tensors[0].size(axis)
    size = math.ceil(length / math.ceil(count))
    # Even a split into one part would cost a copy of the gradient.
    parts = (
        [own] * -(-length // size)
        if own is None or own.size(axis) <= size
        else own.split(size, axis)
        for own in tensors
    )
    return list(zip(*parts, strict=True))


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, axis)
