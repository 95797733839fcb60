from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Dataset

from pyg_skeleton.data import Rate, SkeletonData
from pyg_skeleton.datasets.store import ClipStore
from pyg_skeleton.io.hints import Options
from pyg_skeleton.layout import Layout

Transform = Callable[[SkeletonData], SkeletonData]


class SkeletonDataset(Dataset):
    """Base of the data sets: a selection of the clips in a store.

    Attributes:
        layout: The layout of the clips, before any transform.
        classes: The name of each class.
        mirror_safe: Whether a clip's mirror image is known to keep its class.
        is_numbered: Whether the classes' numbers are the field's, so that they can
            stand for the names.
        group: What :meth:`subject` gives, in a word.
        formats: The options that the files were read with, by format.
    """

    mirror_safe = False
    is_numbered = True
    group = "subject"

    def __init__(
        self,
        store: ClipStore,
        layout: Layout,
        classes: Sequence[str],
        transform: Transform | None,
    ) -> None:
        super().__init__(transform=transform)
        self.store = store
        self.layout = layout
        self.classes = list(classes)
        self.formats: dict[str, Options] = {}

    @abstractmethod
    def includes(self, name: str) -> bool:
        """Whether the stored clip of this name belongs to this split."""

    @abstractmethod
    def label(self, name: str) -> int:
        """The class of the clip of this name."""

    def subject(self, name: str) -> str | None:
        """Who performs the clip of this name, or else its group, if that is known."""
        return None

    def rate(self, name: str) -> Rate:
        """The frame rate of the clip of this name."""
        return Rate()

    def only(self, names: Collection[str]) -> Self:
        """Those of the clips that have these names."""
        wanted = set(names)
        return self.index_select(
            [n for n, own in enumerate(self.names) if own in wanted]
        )

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    @property
    def names(self) -> list[str]:
        """Each clip's id."""
        return [self.store.names[self._rows[index]] for index in self.indices()]

    @property
    def y(self) -> Tensor:
        """Each clip's class."""
        return torch.tensor([self.label(name) for name in self.names], dtype=torch.long)

    @property
    def num_people(self) -> Tensor:
        """The number of people in each clip, which can be zero."""
        rows = [self._rows[index] for index in self.indices()]
        return torch.from_numpy(self.store.shapes[rows, 0])

    def len(self) -> int:
        return len(self._rows)

    def get(self, idx: int) -> SkeletonData:
        name = self.store.names[self._rows[idx]]
        x, confidence = map(torch.from_numpy, self.store[self._rows[idx]])
        clip = SkeletonData(y=torch.tensor([self.label(name)]), name=name)
        return clip.set_dense(x, confidence, self.layout, self.rate(name))

    @cached_property
    def _rows(self) -> list[int]:
        return [row for row, name in enumerate(self.store.names) if self.includes(name)]

    def __getstate__(self) -> dict[str, Any]:
        # What a loader sends to its workers must not grow with the data.
        cached = "_rows", "_division"
        return {key: value for key, value in vars(self).items() if key not in cached}


Clips = SkeletonDataset | Sequence[SkeletonData]


def check_choice(argument: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{argument!r} must be one of {list(choices)} (got {value!r})")
