import torch
from torch import Tensor
from torch.nn import BatchNorm1d


class SlotNorm(BatchNorm1d):
    r"""Batch norm of each joint's channels, with other statistics and weights for a
    clip's first person, its second, and so on. Only people who are there count.

    Args:
        num_features: The number of joints, times their channels.
        num_slots: People beyond this many use the last slot.

    Shapes:
        - **input:** node features :math:`(P, T, |\mathcal{V}|, F)`, and each person's
          clip :math:`(P)` *(optional)*. Further people at the end are in the last slot
        - **output:** node features :math:`(P, T, |\mathcal{V}|, F)`
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, num_features: int, num_slots: int = 2) -> None:
        super().__init__(num_slots * num_features)
        self.num_slots = num_slots

    def forward(self, x: Tensor, person_batch: Tensor | None = None) -> Tensor:
        rows, slot = x.flatten(2), torch.arange(x.size(0), device=x.device)
        if person_batch is not None:
            order = slot[: person_batch.size(0)]
            earlier = (person_batch[:, None] == person_batch) & (order[:, None] > order)
            slot = torch.cat([earlier.sum(1), slot[order.size(0) :] + self.num_slots])
        slot = slot.clamp(max=self.num_slots - 1)
        weight, bias, mean, variance = (
            own.view(self.num_slots, -1)
            for own in (self.weight, self.bias, self.running_mean, self.running_var)
        )
        if self.training:
            mean, variance = self._statistics(rows, slot, mean, variance)
        scale = weight * (variance + self.eps).rsqrt()
        out = (rows - mean[slot, None]) * scale[slot, None] + bias[slot, None]
        return out.view_as(x)

    def _statistics(
        self, rows: Tensor, slot: Tensor, old_mean: Tensor, old_variance: Tensor
    ) -> tuple[Tensor, Tensor]:
        def total(values: Tensor) -> Tensor:
            sums = values.sum(1).to(old_mean.dtype)
            return sums.new_zeros(self.num_slots, sums.size(1)).index_add(0, slot, sums)

        count = total(torch.ones_like(rows[..., :1]))
        mean = total(rows) / count.clamp(min=1)
        squares = total((rows - mean[slot, None]).square())
        with torch.no_grad():
            self.num_batches_tracked += 1
            step = (self.momentum or 1 / self.num_batches_tracked) * (count > 1).to(
                count
            )
            old_mean.lerp_(mean, step)
            old_variance.lerp_(squares / (count - 1).clamp(min=1), step)
        return mean, squares / count.clamp(min=1)
