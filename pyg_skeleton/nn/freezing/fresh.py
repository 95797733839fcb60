"""Inference through a frozen copy that follows its network."""

from collections.abc import Callable
from copy import copy as shallow_copy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Identity, Module
from xxhash import xxh3_64_intdigest

from pyg_skeleton.nn.freezing import Frozen, freeze


class _Copy(NamedTuple):
    frozen: Frozen
    structure: list
    measure: Callable[[], list]
    values: list


class FreshlyFrozen:
    """Calls a frozen copy of a network, which is made anew if the network has changed.
    Inputs go to the network's device and type. ``without`` names a module to skip."""

    def __init__(
        self, network: Module, without: str = "", dtype: torch.dtype | None = None
    ) -> None:
        self.network, self.without, self.dtype = network, without, dtype
        self.latest: _Copy | None = None

    def __call__(self, x: Tensor, person_batch: Tensor, batch_size: int) -> Tensor:
        like = next(self.network.parameters())
        return self.current()(x.to(like), person_batch.to(like.device), batch_size)

    def current(self) -> Frozen:
        structure, tensors = _survey(self.network)
        copy = self.latest
        if not copy or copy.structure != structure or copy.values != copy.measure():
            measure = _meter(tensors)
            copy = self.latest = _Copy(self._freeze(), structure, measure, measure())
        return copy.frozen

    def _freeze(self) -> Frozen:
        network = self.network
        if self.without:
            network = shallow_copy(network)
            network._modules = network._modules | {self.without: Identity()}
        return freeze(network, self.dtype)

    def __reduce__(self) -> tuple:
        return FreshlyFrozen, (self.network, self.without, self.dtype)


def _survey(network: Module) -> tuple[list, list[Tensor]]:
    """What the network is made of, and its tensors."""
    marks, found, modules = list[object](), list[Any](), list[Any]([network])
    for module in modules:  # Three times as fast as `modules()` and `parameters()`.
        if module is not None:
            modules += module._modules.values()
            marks += module, *module._forward_hooks, *module._forward_pre_hooks
            found += *module._parameters.values(), *module._buffers.values()
    tensors = [own for own in found if own is not None]
    return marks + [own.data_ptr() for own in tensors], tensors


def _meter(tensors: list[Tensor]) -> Callable[[], list]:
    """Sums up the tensors' values. Their versions would miss writes through ``data``
    and by CUDA graphs, both of which training makes."""
    tensors = [own.detach() for own in tensors]
    if all(own.is_cpu and own.is_contiguous() for own in tensors):
        views: list[Any] = [own.view(-1).view(torch.uint8).numpy() for own in tensors]
        return lambda: list(map(xxh3_64_intdigest, views))
    floats = [own for own in tensors if own.is_floating_point()]
    return lambda: torch.stack(torch._foreach_norm(floats)).tolist()
