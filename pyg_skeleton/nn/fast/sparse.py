"""Products with a sparse matrix for each frame, which write no messages.

Frames lie along the diagonal of one matrix. Its product is an embedding bag, which
unlike torch's sparse tensors has bfloat16. The two functions below are each other's
gradients.
"""

import warnings
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class Pattern:
    """Where the entries of a matrix are. ``index`` has each one's column and row, as
    an ``edge_index`` has a source and a target, and ``size`` the number of each."""

    def __init__(self, index: Tensor, size: tuple[int, int]) -> None:
        self.index, self.size = index, size
        self._compressed: dict[int, tuple[Tensor, Tensor]] = {}

    def product(self, values: Tensor, x: Tensor) -> Tensor:
        """``[N or 1, entries]`` times ``[N, columns, C]`` gives ``[N, rows, C]``."""
        return _Product.apply(self, values, x)

    def mix(self, x: Tensor, values: Tensor) -> Tensor:
        """From ``[P, T, V, C]`` and ``[P or 1, ...]`` values, each joint's K rows side
        by side: ``[P, T, V, K * C]``."""
        (people, frames, joints, channels), values = x.shape, values.flatten(1)
        if frames == 1 or (len(values) == 1 and not values.requires_grad):
            return self.product(values, x.flatten(0, 1)).view(
                people, frames, joints, -1
            )
        # A person's frames share their values, and so go through as channels.
        out = self.product(values, x.transpose(1, 2).flatten(2))
        return out.view(people, joints, -1, frames, channels).movedim(3, 1).flatten(3)

    def dots(self, rows: Tensor, columns: Tensor) -> Tensor:
        """``[N, entries]``: the dot product of each entry's row and column, from
        ``[N, rows, C]`` and ``[N, columns, C]``."""
        return _Dots.apply(self, rows, columns)

    @cached_property
    def transposed(self) -> "Pattern":
        return Pattern(self.index.flip(0), (self.size[1], self.size[0]))

    @cached_property
    def order(self) -> Tensor:
        """The entries, row by row."""
        return self.index[1].argsort(stable=True)

    def compressed(self, frames: int) -> tuple[Tensor, Tensor]:
        """Where each row starts and the last one ends, and each entry's column."""
        if frames not in self._compressed:
            columns, rows = self.index.index_select(1, self.order).int()
            numbers = torch.arange(
                max(self.size[1], frames + 1), device=rows.device
            ).int()
            starts = torch.searchsorted(rows, numbers[: self.size[1]], out_int32=True)
            frame = numbers[: frames + 1].unsqueeze(1)
            self._compressed[frames] = (
                starts.add(frame, alpha=len(rows)).view(-1)[: frames * len(starts) + 1],
                columns.add(frame[:-1], alpha=self.size[0]).view(-1),
            )
        return self._compressed[frames]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(values, x)
        starts, columns = pattern.compressed(len(x))
        weights = values.detach().gather(1, pattern.order.expand_as(values))
        out = F.embedding_bag(
            columns,
            x.detach().flatten(0, 1).contiguous(),
            starts,
            mode="sum",
            per_sample_weights=weights.expand(len(x), -1).flatten(),
            include_last_offset=True,
        )
        return out.view(len(x), -1, x.size(2))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (values, x) = context.pattern, context.saved_tensors
        _, needs_values, needs_x = context.needs_input_grad
        return (
            None,
            pattern.dots(gradient, x).sum_to_size(values.shape)
            if needs_values
            else None,
            pattern.transposed.product(values, gradient) if needs_x else None,
        )


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, pattern: Pattern, rows: Tensor, columns: Tensor
    ) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(rows, columns)
        dtype = torch.promote_types(rows.dtype, torch.float32)
        left, right = (own.flatten(0, 1).to(dtype) for own in (rows, columns))
        starts, places = pattern.compressed(len(rows))
        with warnings.catch_warnings(action="ignore"):  # That CSR is in beta.
            zeros, size = left.new_zeros(len(places)), (len(left), len(right))
            matrix = torch.sparse_csr_tensor(starts, places, zeros, size)
            dots = torch.sparse.sampled_addmm(matrix, left, right.t(), beta=0).values()
        dots = dots.view(len(rows), -1).to(rows.dtype)
        return torch.empty_like(dots).scatter_(1, pattern.order.expand_as(dots), dots)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        pattern, (rows, columns) = context.pattern, context.saved_tensors
        of_columns = pattern.transposed.product(gradient, rows)
        return None, pattern.product(gradient, columns), of_columns
