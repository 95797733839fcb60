import torch
from torch import Tensor
from torch.nn import BatchNorm1d, Linear, Module, ModuleList
from torch_geometric.utils import scatter

from pyg_skeleton.layout import Layout


class SkeletonNetwork(Module):
    """Base of the networks: blocks on each person, a mean, and a linear head.

    Args:
        layout: The layout of the input.
        num_classes: The number of classes.
        in_channels: The number of channels at each joint of the input.
        out_channels: The width of the last block.
        input_norm: Whether to batch-normalise each joint's input channels.
    """

    blocks: ModuleList

    def __init__(
        self,
        layout: Layout,
        num_classes: int,
        in_channels: int,
        out_channels: int,
        input_norm: bool,
    ) -> None:
        super().__init__()
        self.layout = layout
        self.num_classes = num_classes
        self.in_channels = in_channels
        features = layout.num_joints * in_channels
        self.input_norm = BatchNorm1d(features) if input_norm else None
        self.head = Linear(out_channels, num_classes)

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
        features = self.forward_features(x)
        people = features.flatten(1, 2).sum(1) / features.shape[1:3].numel()
        if person_batch is None:
            return self.head(people.mean(0, keepdim=True))
        return self.head(scatter(people, person_batch, 0, batch_size, reduce="mean"))

    def forward_features(self, x: Tensor) -> Tensor:
        """The last block's output, of shape ``[P, T', V, width]``."""
        self._check(x)
        if self.input_norm is not None:
            x = self.input_norm(x.flatten(2).flatten(0, 1)).view(x.shape)
        return self.run_blocks(x)

    def run_blocks(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _check(self, x: Tensor) -> None:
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
