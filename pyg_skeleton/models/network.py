from collections.abc import Sequence
from inspect import signature
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ModuleList
from torch_geometric.utils import scatter

from pyg_skeleton.layout import Layout
from pyg_skeleton.nn.backend import chunk_size, on_onednn
from pyg_skeleton.nn.checks import require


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
    _given: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        network = super().__new__(cls)
        vars(network)["_given"] = args, kwargs
        return network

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
        self.first_width = widths[0]
        self.person_slots = person_slots
        features = layout.num_joints * in_channels
        self.input_norm = BatchNorm1d(features) if input_norm else None
        self.head = Linear(widths[-1], num_classes)

    @property
    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments after the layout, as plain data."""
        args, kwargs = self._given
        bound = signature(type(self).__init__).bind(self, *args, **kwargs)
        bound.apply_defaults()
        named = {**bound.arguments, **bound.arguments.get("kwargs", {})}
        return {
            key: value.tolist() if hasattr(value, "tolist") else value
            for key, value in named.items()
            if key not in ("self", "layout", "kwargs")
        }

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
        self.check_input(x)
        if person_batch is None:
            person_batch, batch_size = x.new_zeros(x.size(0), dtype=torch.long), 1
        slots = self.person_slots or 1
        if slots > 1:
            # One all-zero person stands in for every empty slot of the batch.
            x = torch.cat([x, x.new_zeros(1, *x.shape[1:])])
        features = self.forward_features(x).flatten(1, 2)
        people = features.sum(1).to(self.head.weight.dtype) / features.size(1)

        present = people[: person_batch.size(0)]
        total = scatter(present, person_batch, 0, batch_size)
        count = scatter(torch.ones_like(present[:, :1]), person_batch, 0, total.size(0))
        if slots > 1:
            total = total + (slots - count).clamp(min=0) * people[-1]
        return self.head(total / count.clamp(min=slots))

    def forward_features(self, x: Tensor) -> Tensor:
        """The last block's output, of shape ``[P, T', V, width]``."""
        self.check_input(x)
        if self.input_norm is not None:
            x = self.input_norm(x.flatten(2).flatten(0, 1)).view(x.shape)
        if on_onednn(x) and not torch.is_grad_enabled():
            # A fused ReLU turns NaN into zero, which would hide it.
            require(x.isfinite(), "The input has NaN or infinite values")
            # A few people at a time stay in cache, with a graph layer's three sums.
            size = chunk_size(x, growth=3 * self.first_width / self.in_channels)
            if size < len(x) and not any(map(_sees_whole_batch, self.modules())):
                return torch.cat([self.run_blocks(part) for part in x.split(size)])
        return self.run_blocks(x)

    def run_blocks(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def check_input(self, x: Tensor) -> None:
        """Raises an error unless ``x`` has the shape that this network takes."""
        name = self.__class__.__name__
        if not isinstance(x, torch.Tensor) or x.dim() != 4:
            raise ValueError(
                f"{name} needs x as [people, frames, joints, channels]. Call it as "
                "'model(batch.dense(), batch.person_batch())'"
            )
        if x.size(2) != self.layout.num_joints:
            raise ValueError(
                f"This {name} is for the {self.layout.num_joints} joints of "
                f"{self.layout.name!r}, and the input has {x.size(2)}"
            )
        if x.size(3) != self.in_channels:
            raise ValueError(
                f"This {name} has in_channels={self.in_channels}, and the input has "
                f"{x.size(3)} channels"
            )


def _sees_whole_batch(module: Module) -> bool:
    """Batch statistics need all the people at once, and a user's hook expects them."""
    return module.training or bool(module._forward_hooks or module._forward_pre_hooks)
