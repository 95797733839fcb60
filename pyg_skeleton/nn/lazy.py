"""``in_channels=-1``, as in PyG: the size comes from the first input."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Module, UninitializedParameter
from torch.nn.parameter import is_lazy


class _Unsized(UninitializedParameter):
    """It passes through a ``state_dict`` as it is."""

    def detach(self) -> Self:
        return self

    def copy_(self, *args: Any, **kwargs: Any) -> Self:
        return self


class LazyLayer(Module):
    """A lazy one is built for one channel, and :meth:`start` drops those weights."""

    in_channels: int
    reset_parameters: Callable[[], None]

    def start(self, *names: str) -> None:
        """Ends a constructor. These parameters' last axis grows with the channels."""
        if self.in_channels >= 0:
            return self.reset_parameters()
        if self.in_channels != -1:
            raise ValueError(f"'in_channels' cannot be {self.in_channels}")
        self._unit_shapes = {name: self.get_parameter(name).shape for name in names}
        for name in names:
            owner, _, key = name.rpartition(".")
            setattr(self.get_submodule(owner), key, _Unsized())

    def fit_channels(self, x: Tensor) -> None:
        """Sizes a lazy layer by ``x``, or else checks that ``x`` fits."""
        if self.in_channels < 0:
            self.set_channels(x.size(-1))
        if x.size(-1) != self.in_channels:
            raise ValueError(
                f"Expected {self.in_channels} channels, and x is {list(x.shape)}"
            )

    @torch.inference_mode(False)
    def set_channels(self, channels: int) -> None:
        self.in_channels = channels
        for name, (*shape, unit) in self._unit_shapes.items():
            parameter: Any = self.get_parameter(name)
            parameter.materialize((*shape, unit * channels))
        self.reset_parameters()

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        if self.in_channels < 0:
            name, shape = next(iter(self._unit_shapes.items()))
            if prefix + name in state and not is_lazy(weight := state[prefix + name]):
                self.set_channels(weight.size(-1) // shape[-1])
        super()._load_from_state_dict(state, prefix, *rest)
