from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ModuleList

from pyg_skeleton.layout import Layout
from pyg_skeleton.models.parts import InputCheck, MaxPool, MeanPool
from pyg_skeleton.models.registry import arguments_of, remembering


class SkeletonNetwork(Module):
    """Base of the networks: blocks on each person, a mean, and a linear head.

    Args:
        layout: The layout of the input.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        widths: The output channels of each block.
        input_norm: Whether to batch-normalise each joint's input channels.
        person_slots: If given, a clip with fewer people is averaged with
            all-zero ones up to this number, as other toolboxes' weights expect.
    """

    blocks: ModuleList

    def __init_subclass__(cls) -> None:
        remembering(cls)

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int,
        widths: Sequence[int],
        input_norm: bool,
        person_slots: int | None = None,
    ) -> None:
        super().__init__()
        self.layout = layout
        self.num_classes = num_classes
        self.in_channels = in_channels
        self.person_slots = person_slots
        self.check_input = InputCheck(type(self).__name__, layout, in_channels)
        features = layout.num_joints * in_channels
        self.input_norm = BatchNorm1d(features) if input_norm else None
        self.pool: MeanPool | MaxPool = MeanPool(person_slots or 1)
        self.head = Linear(widths[-1], num_classes)

    @property
    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments after the layout, as plain data."""
        return arguments_of(self)

    def reset_parameters(self) -> None:
        """Resets all learnable parameters and batch-norm statistics."""
        for module in self.modules():
            if module is not self and hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]

    def forward(
        self,
        x: Tensor,
        person_batch: Tensor | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """Returns logits of shape ``[clips, classes]``.

        Args:
            x: ``[P, T, V, C]``, the people of all clips: ``batch.dense()``.
            person_batch: ``[P]``, each person's clip: ``batch.person_batch()``.
                Without it, all the people are in one clip.
            batch_size: The number of clips. It saves a host synchronisation.
        """
        return self.forward_head(self.forward_features(x), person_batch, batch_size)

    def forward_head(
        self,
        features: Tensor,
        person_batch: Tensor | None = None,
        batch_size: int | None = None,
    ) -> Tensor:
        """The logits, from what :meth:`forward_features` gives."""
        return self.head(self.pool(features, person_batch, batch_size))

    def forward_features(self, x: Tensor) -> Tensor:
        """The last block's output, of shape ``[P, T', V, width]``. With several
        ``person_slots`` it has one more row, for the empty ones."""
        x = self.with_empty_slot(self.check_input(x))
        if self.input_norm is not None:
            x = self.input_norm(x.flatten(2).flatten(0, 1)).view(x.shape)
        return self.run_blocks(x)

    def with_empty_slot(self, x: Tensor) -> Tensor:
        """One all-zero person stands in for every empty slot of the batch."""
        return F.pad(x, [0] * 7 + [1]) if self.pool.slots > 1 else x

    def run_blocks(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x)
        return x
